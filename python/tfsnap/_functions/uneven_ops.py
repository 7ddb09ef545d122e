"""The rules for ops that take or give tensors whose rows differ in shape."""

from collections.abc import Callable

import tensorflow as tf

from tfsnap._functions import batched_ops
from tfsnap._functions.batched_ops import Call, Value


def _value_by_value(call: Call) -> list[Value]:
    """It cannot tell where one row ends and the next begins."""
    shapes = next(value.shapes for value in call.inputs if value.shapes is not None)
    for value, tensor in zip(call.inputs, call.op.inputs, strict=True):
        is_scalar = not value.stacked and (tensor.shape.rank == 0 or tensor.dtype == tf.resource)
        if not (value.shapes is shapes or is_scalar):
            raise call.refuse("inputs whose shapes differ from row to row")
    (result,) = batched_ops.RULES[call.op.type](call)
    return [Value(result, stacked=True, shapes=shapes)]


def _measure(call: Call) -> list[Value]:
    shapes = tf.cast(call.inputs[0].shapes, call.op.outputs[0].dtype)
    return [Value(shapes if call.op.type == "Shape" else tf.reduce_prod(shapes, 1), stacked=True)]


def _parse_example(call: Call) -> list[Value]:
    op = call.op
    sparse, ragged = op.get_attr("num_sparse"), len(op.get_attr("ragged_value_types"))
    dense = list(map(tf.TensorShape, op.get_attr("dense_shapes")))
    has_splits = any(each.consumers() for each in op.outputs[len(op.outputs) - ragged :])
    if call.rank(0) or has_splits or not all(shape.is_fully_defined() for shape in dense):
        raise call.refuse("a feature that a batch would pad")
    parsed = call.again([call.stacked(0), *map(call.common, range(1, len(call.inputs)))])
    results = [Value(each, stacked=True) for each in parsed]
    for at in range(sparse):
        rows, places = tf.unstack(parsed[at], 2, axis=1)
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, call.count)[:, None]
        results[at] = Value(places, True, tf.pad(lengths, [[0, 0], [0, 1]], constant_values=1))
        results[sparse + at] = Value(parsed[sparse + at], True, lengths)
        results[2 * sparse + at] = Value(lengths, stacked=True)
    for at in range(3 * sparse + len(dense), len(parsed) - ragged):
        splits = tf.cast(parsed[at + ragged], tf.int64)
        results[at] = Value(parsed[at], True, (splits[1:] - splits[:-1])[:, None])
    return results


def _sparse_to_dense(call: Call) -> list[Value]:
    """A parsed list has no gaps."""
    indices, shape = call.op.inputs[:2]
    parse, (_, sizes, values, _) = indices.op, call.inputs
    is_list = (
        parse.type == "ParseExampleV2"
        and indices.value_index < parse.get_attr("num_sparse")
        and shape is parse.outputs[indices.value_index + 2 * parse.get_attr("num_sparse")]
    )
    if not is_list or values.shapes is not sizes.tensor:
        raise call.refuse("indices that are not those of a parsed list")
    return [values]


def _serialize_sparse(call: Call) -> list[Value]:
    """It gives the whole batch as one sparse tensor, which only the reader can take apart."""
    (indices, values, _), (result,) = call.inputs, call.op.outputs
    rank = call.op.inputs[2].shape.num_elements()
    are_uneven = indices.shapes is not None and values.shapes is not None
    if not (are_uneven and rank) or result.dtype != tf.variant or result.consumers():
        raise call.refuse("a result that is not the function's")
    lengths, shapes = values.shapes[:, 0], call.stacked(2)  # type: ignore[index]
    batched_ops.require(indices.shapes[:, 0] == lengths)  # type: ignore[index]
    rows = tf.repeat(tf.range(call.count), lengths)
    batch = tf.raw_ops.SerializeSparse(
        sparse_indices=tf.concat([rows[:, None], tf.reshape(indices.tensor, [-1, rank])], 1),
        sparse_values=tf.reshape(values.tensor, [-1]),
        sparse_shape=tf.concat([[call.count], tf.reduce_max(shapes, 0)], 0),
        out_type=tf.variant,
    )
    return [Value(batch, stacked=True, shapes=shapes)]


Rule = Callable[[Call], list[Value]]
# For any inputs.
RULES: dict[str, Rule] = {
    "ParseExampleV2": _parse_example,
    "SparseToDense": _sparse_to_dense,
    "SerializeSparse": _serialize_sparse,
}
# For an uneven input.
ON_UNEVEN: dict[str, Rule] = {
    **dict.fromkeys(batched_ops.VALUE_BY_VALUE - {"Identity"}, _value_by_value),
    "Shape": _measure,
    "Size": _measure,
}
