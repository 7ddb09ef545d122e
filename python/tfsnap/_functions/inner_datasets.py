"""What the dataset is that the function of an `interleave` or a `flat_map` makes."""

from typing import Any

import tensorflow as tf

from npsnap._plan.steps.interleave import InnerSpec
from tfsnap._base import tf_private
from tfsnap._functions.element_function import ElementFunction
from tfsnap._graph import op_kinds

_IN_FUNCTION = "the dataset that its function makes"


def _made_by(tensor: tf.Tensor) -> tf.Operation:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor.op


def _are_the_columns(tensors: Any, trace: ElementFunction) -> bool:
    return [*map(_made_by, tensors)] == [column.op for column in trace.inputs]


def _batches(last: tf.Operation, trace: ElementFunction) -> tuple[int, bool] | None:
    def sides(op: tf.Operation) -> list[tf.Operation]:
        return (
            [each for side in op.inputs for each in sides(_made_by(side))]
            if op.type == "ZipDataset"
            else [op]
        )

    batches = sides(last)
    if any(op.type != "BatchDatasetV2" for op in batches):
        return None
    windows = [each for op in batches for each in sides(_made_by(op.inputs[0]))]
    given = [[tf.get_static_value(each) for each in op.inputs[1:]] for op in batches]
    if windows != [column.op for column in trace.inputs] or any(each != given[0] for each in given):
        return None
    size, drops = given[0]
    return None if size is None or drops is None else (int(size), bool(drops))


def _records(last: tf.Operation, trace: ElementFunction) -> str | None:
    if last.type != "FlatMapDataset" or len(last.inputs) > 1:
        return None
    names = _made_by(last.inputs[0])
    flattened = _made_by(names.inputs[0]) if names.type == "TensorSliceDataset" else names
    if flattened.type != "Reshape" or not _are_the_columns(flattened.inputs[:1], trace):
        return None
    if trace.inputs[0].shape.rank != 0:
        return None
    body = tf_private.called_graph(last, "f", trace.inputs)
    reader = _made_by(body.outputs[0])
    if reader.type != "TFRecordDataset" or _made_by(reader.inputs[0]) is not body.inputs[0].op:
        return None
    given = tf.get_static_value(reader.inputs[1])
    return next((kind for kind in ("", "GZIP", "ZLIB") if given == kind.encode()), None)


def _obstacle(trace: ElementFunction) -> str:
    ops = {node.op for node in trace.nodes}
    if trace.is_random or ops & {*op_kinds.SEEDED, *op_kinds.SHUFFLES}:
        return f"{_IN_FUNCTION} is shuffled or random"
    if trace.has_effects or ops & {*op_kinds.READ_VARIABLES}:
        return "its function runs Python, or has state or variables"
    if ops & {*op_kinds.INTERLEAVES} or any(
        node.attr["deterministic"].s == b"false"
        for node in trace.nodes
        if "deterministic" in node.attr
    ):
        return f"{_IN_FUNCTION} has an order that may depend on the machine"
    if any(each.dtype == tf.variant for each in trace.traced.captured_inputs):
        return "its function uses a dataset from outside"
    return ""


def inner_of(trace: ElementFunction) -> InnerSpec:
    last = _made_by(trace.graph.outputs[0])
    if trace.graph.control_outputs and any(op.type == "Assert" for op in trace.working_ops):
        return InnerSpec(_obstacle(trace))
    slices = last.type == "TensorSliceDataset" and _are_the_columns(last.inputs, trace)
    slices &= all(column.shape.rank for column in trace.inputs)
    return InnerSpec(_obstacle(trace), slices, _batches(last, trace), _records(last, trace))
