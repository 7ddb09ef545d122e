"""Reads and edits single nodes of a graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

NodeDef = Any  # tf.compat.v1.NodeDef


def producer(input_name: str) -> str:
    """The name of the node, or of the function argument, behind an input."""
    return input_name.lstrip("^").partition(":")[0]


def value_of(constant: NodeDef) -> Any:
    """The array in a Const node. `tf.make_ndarray` cannot read all strings."""
    tensor = constant.attr["value"].tensor
    if tensor.dtype != tf.string.as_datatype_enum:
        return tf.make_ndarray(tensor)
    with tf.device("CPU:0"):
        return np.asarray(tf.io.parse_tensor(tensor.SerializeToString(), tf.string).numpy(), object)


def output_attr_values(flat_spec: Sequence[tf.TensorSpec]) -> dict[str, Any]:
    """For `Scope.add`, the attributes that say what a dataset yields."""
    return {
        "output_types": {"list": {"type": [s.dtype.as_datatype_enum for s in flat_spec]}},
        "output_shapes": {"list": {"shape": [s.shape.as_proto() for s in flat_spec]}},
    }


def function_attrs(node: NodeDef) -> Iterator[Any]:
    """The attribute values by which a node names functions."""
    for _, value in sorted(node.attr.items()):
        yield from [value.func] if value.HasField("func") else value.list.func


def set_inputs(node: NodeDef, inputs: list[str]) -> None:
    controls = [name for name in node.input if name.startswith("^")]
    node.input[:] = inputs + controls


def data_inputs(node: NodeDef) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def add_input(node: NodeDef, name: str) -> None:
    set_inputs(node, [*data_inputs(node), name])


def become(node: NodeDef, op: str, drop_inputs: int, attrs: tuple[str, ...]) -> None:
    inputs = data_inputs(node)
    set_inputs(node, inputs[: len(inputs) - drop_inputs])
    node.op = op
    for name in set(node.attr) - {"f", "Targuments", "output_types", "output_shapes", *attrs}:
        del node.attr[name]
