"""The inputs of a TfsnapReadDataset node, which ops/dataset_ops.cc describes."""

import tensorflow as tf

from tfsnap._graph.graph import Scope
from tfsnap._graph.nodes import NodeDef

LOAD_KEYS, STEPS, EPOCH_KEY = 1, 4, 5  # Inputs of TfsnapReadDataset.


def epoch_key(scope: Scope, reader: NodeDef) -> bytes:
    return bytes(scope.constant(reader, EPOCH_KEY).item())


def depends_on_epoch(scope: Scope, reader: NodeDef) -> bool:
    steps = scope.constant(reader, STEPS)
    return steps is None or any(step.startswith((b"shuffle", b"index")) for step in steps)


def set_epoch_key(scope: Scope, reader: NodeDef, key: str) -> None:
    reader.input[EPOCH_KEY] = scope.add_constant(key.encode(), tf.string)


def need_final_order(scope: Scope, reader: NodeDef) -> None:
    steps = [*scope.constant(reader, STEPS), b"final"]
    reader.input[STEPS] = scope.add_constant(steps, tf.string)
