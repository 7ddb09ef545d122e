"""The inputs of a TfsnapReadDataset node, which ops/dataset_ops.cc describes."""

import tensorflow as tf

from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef

LOAD_KEYS, STEPS, EPOCH_KEY = 1, 4, 5  # Inputs of TfsnapReadDataset.


def epoch_key(graph: Graph, reader: NodeDef) -> bytes:
    return bytes(graph.top.constant(reader, EPOCH_KEY).item())


def need_final_order(scope: Scope, reader: NodeDef) -> None:
    steps = [*scope.constant(reader, STEPS), b"final"]
    reader.input[STEPS] = scope.add_constant(steps, tf.string)
