"""Datasets and tensors as self-contained graphs, which another process can load."""

import tensorflow as tf

from tfsnap._graph.graph import Graph


def serialize_dataset(variant: tf.Tensor) -> bytes:
    """A dataset as one graph, with its data and its resources, as stock sends it to workers."""
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE.value
    with tf.device("CPU:0"):
        graph = tf.raw_ops.DatasetToGraphV2(
            input_dataset=variant, external_state_policy=ignore, strip_device_assignment=True
        )
    return bytes(graph.numpy())


def serialize_tensors(tensors: list[tf.Tensor]) -> bytes:
    """Tensors of any kind, resources and datasets too. Raises OpError for those with no graph."""
    tensors = [tf.constant(0), *tensors]
    with tf.device("CPU:0"):
        holder = tf.raw_ops.TensorDataset(
            components=tensors, output_shapes=[tensor.shape for tensor in tensors]
        )
    return serialize_dataset(holder)


def deserialize_tensors(encoded: bytes) -> list[tf.Tensor]:
    with tf.device("CPU:0"):
        graph = Graph.of(tf.raw_ops.DatasetFromGraph(graph_def=encoded), nested=False)
    return [graph.captured[name] for name in graph.node(graph.output).input[1:]]
