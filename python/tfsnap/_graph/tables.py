"""Makes a lookup table reach another process with the contents that it has in this one.

TensorFlow serialises a table that was filled from a file as the name of that file. By now the name
may mean another file, or the file may have changed.
"""

import contextlib
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._graph.graph import Graph
from tfsnap._graph.paths import resolve_serialized
from tfsnap._graph.serialization import deserialize_tensors, serialize_tensors


def _entries(handle: tf.Tensor, types: dict[str, tf.DType]) -> list[np.ndarray]:
    keys, values = (t.numpy() for t in tf.raw_ops.LookupTableExportV2(table_handle=handle, **types))
    order = np.argsort(keys)
    return [keys[order], values[order]]


def table_with_contents(handle: tf.Tensor, folder: str) -> Any:
    """A table that holds its entries itself, if `handle` is of one whose file has others."""
    try:
        encoded = serialize_tensors([handle])
    except tf.errors.OpError:
        return None
    nodes = Graph.parse(encoded).definition.node
    if not any(node.op.startswith("InitializeTableFromTextFile") for node in nodes):
        return None
    attrs = next(node.attr for node in nodes if "key_dtype" in node.attr)
    types = {f"T{name}s": tf.as_dtype(attrs[f"{name}_dtype"].type) for name in ("key", "value")}
    with tf.device("CPU:0"):
        entries = _entries(handle, types)
        with contextlib.suppress(tf.errors.OpError):
            (again,) = deserialize_tensors(resolve_serialized(encoded, folder) or encoded)
            if all(map(np.array_equal, entries, _entries(again, types))):
                return None
        filled = tf.lookup.KeyValueTensorInitializer(*entries, *types.values())
        return tf.lookup.StaticHashTable(filled, tf.zeros([], types["Tvalues"]))
