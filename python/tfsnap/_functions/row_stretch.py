"""A stretch: some of a batched function's ops, which one `TfsnapEachRow` runs for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._functions.batched_ops import NoBatchedForm, Value
from tfsnap._functions.body import add_op, attrs_of
from tfsnap._graph.nodes import function_attrs

_COMMON, _STACKED, _UNEVEN = range(3)


def can_leave(tensor: tf.Tensor) -> bool:
    """Whether the rows of a tensor can be put together for the ops after its stretch."""
    if tensor.dtype == tf.variant:
        return bool(tensor.shape.is_fully_defined())
    return tensor.dtype != tf.resource and tensor.shape.rank is not None


def _encoded(op: tf.Operation, functions: list[dict[str, str]]) -> bytes:
    """Adds the op's functions to the list."""
    inputs = [f"input{n}" for n in range(len(op.inputs))]
    node = tf.compat.v1.NodeDef(name=op.type, op=op.type, input=inputs, attr=attrs_of(op))
    for function in function_attrs(node):
        tf_private.copy_function(function.name, op.graph)
        functions.append({"name": function.name})
        function.name = str(len(functions) - 1)
    return bytes(node.SerializeToString(deterministic=True))


def _listed(**values: Sequence[Any]) -> Any:
    return tf.compat.v1.AttrValue(list=values)


def add_stretch(
    ops: Sequence[tf.Operation],
    values: Mapping[str, Value],
    returned: Sequence[tf.Tensor],
    count: tf.Tensor,
    threads: int,
) -> tuple[tf.Operation, list[Value]]:
    """`values` has the tensors from before the stretch, by name. It gives those in `returned`."""
    own = [tensor.name for op in ops for tensor in op.outputs]
    read = [tensor.name for op in ops for tensor in op.inputs]
    taken = [name for name in dict.fromkeys(read) if name not in own]
    registers = {name: number for number, name in enumerate([*taken, *own])}
    for op in (op for op in ops if not op.type.startswith("LookupTable")):
        # It may be on a GPU, and a stretch runs on the processor.
        if any(each.dtype == tf.resource and each.name in taken for each in op.inputs):
            raise NoBatchedForm(f"its {op.type} has no batched form, and reads a variable")
    kinds, inputs = [], []
    for value in map(values.__getitem__, taken):
        kinds.append(
            _COMMON if not value.stacked else _STACKED if value.shapes is None else _UNEVEN
        )
        inputs += [value.tensor] if value.shapes is None else [value.tensor, value.shapes]
    types = []
    for tensor in returned:
        types += [tensor.dtype] if tensor.shape.is_fully_defined() else [tensor.dtype, tf.int64]
    functions: list[dict[str, str]] = []
    attrs = {
        "Tin": _listed(type=[each.dtype.as_datatype_enum for each in inputs]),
        "Tout": _listed(type=[each.as_datatype_enum for each in types]),
        "kinds": _listed(i=kinds),
        "nodes": _listed(s=[_encoded(op, functions) for op in ops]),
        "functions": _listed(func=functions),
        "wires": _listed(i=[registers[name] for name in read]),
        "returned": _listed(i=[registers[tensor.name] for tensor in returned]),
        "shapes": _listed(shape=[tensor.shape.as_proto() for tensor in returned]),
        "threads": tf.compat.v1.AttrValue(i=threads),
    }
    made = add_op("TfsnapEachRow", [count, *inputs], attrs)
    outputs, results = iter(made.outputs), []
    for tensor in returned:
        rows = next(outputs)
        if tensor.shape.is_fully_defined():
            rows.set_shape([None, *tensor.shape])
            results.append(Value(rows, stacked=True))
        else:
            (shapes := next(outputs)).set_shape([None, tensor.shape.rank])
            results.append(Value(rows, stacked=True, shapes=shapes))
    return made, results
