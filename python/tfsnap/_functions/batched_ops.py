"""For each op with a batched form, how it is run on stacked tensors.

A rule may fail at run time where the rows would not: they are then done one by one. It must never
succeed with another result. A test compares each op here with stock.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfsnap._functions.body import copy_op


class NoBatchedForm(Exception):
    """Of an op or of a function. Its text completes "It runs row by row, since"."""


class Value(NamedTuple):
    """A tensor of the function of one row, for all the rows. ops/function_ops.cc has the terms."""

    tensor: tf.Tensor
    stacked: bool  # False if all the rows have it in common.
    shapes: tf.Tensor | None = None  # Of the rows, if it is uneven.


def stack(value: Value, count: tf.Tensor) -> tf.Tensor:
    if value.stacked:
        return value.tensor
    return tf.broadcast_to(value.tensor, tf.concat([[count], tf.shape(value.tensor, tf.int64)], 0))


@dataclasses.dataclass
class Call:
    """An op of the function of one row, with its inputs in the batched function."""

    op: tf.Operation
    inputs: list[Value]
    count: tf.Tensor

    def refuse(self, what: str) -> NoBatchedForm:
        return NoBatchedForm(f"it has {what}")

    def again(self, inputs: Any = None, **attrs: Any) -> list[tf.Tensor]:
        """The same op, with other inputs or attributes."""
        inputs = [value.tensor for value in self.inputs] if inputs is None else inputs
        return list(copy_op(self.op, inputs, **attrs).outputs)

    def rank(self, i: int) -> int:
        """Of one row's tensor."""
        if (rank := self.op.inputs[i].shape.rank) is None:
            raise self.refuse("an input of unknown rank")
        return int(rank)

    def stacked(self, i: int) -> tf.Tensor:
        return stack(self.inputs[i], self.count)

    def common(self, i: int) -> tf.Tensor:
        """An input that must be the same for all rows."""
        if self.inputs[i].stacked:
            raise self.refuse("an argument that differs from row to row")
        return self.inputs[i].tensor

    def axes(self, i: int, rank: int) -> tf.Tensor:
        """An input that names axes of a row, as axes of the stacked tensor."""
        axes = tf.get_static_value(self.common(i))
        if axes is None or np.any(axes < -rank) or np.any(axes >= rank):
            raise self.refuse("an axis that is no constant in range")
        return tf.constant(axes % max(rank, 1) + 1, self.op.inputs[i].dtype)

    def after(self, first: Any, i: int) -> tf.Tensor:
        """An input with an entry for each axis, with `first` for the axis of the rows."""
        rest = self.common(i)
        return tf.concat([tf.cast([first], rest.dtype), rest], 0)

    def axis_attr(self, rank: int) -> dict[str, int]:
        return {"i": self.op.get_attr("axis") % rank + 1}


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


RULES: dict[str, Callable[[Call], Any]] = {}


def _rule(names: str | frozenset[str]) -> Callable[[Any], Any]:
    ops = _ops(names) if isinstance(names, str) else names
    return lambda function: RULES.update(dict.fromkeys(ops, function))


# On floats, the processor's vector and scalar instructions give these different last bits.
_APPROXIMATE = _ops(
    "Exp Expm1 Log Log1p Sqrt Rsqrt Pow Sin Cos Tanh Sigmoid Softplus Erf Reciprocal Xlogy"
)
# The same holds for sums, which are added up in another order.
ROUNDING = _APPROXIMATE | _ops("Sum Mean Prod Cumsum AddN Softmax MatMul")
# These give floats, but turn a difference in the last bit into a large one.
_JUMPING = _ops("Floor Ceil Round Sign FloorDiv FloorMod DivNoNan")
_BROADCASTING = (
    _APPROXIMATE
    | _JUMPING
    | _ops(
        "Add AddV2 Sub Mul RealDiv Neg Abs Square SquaredDifference Maximum Minimum Relu Relu6 "
        "Cast "
        "Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot IsNan "
        "IsFinite SelectV2 BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift ZerosLike OnesLike "
        "StopGradient"
    )
)
# These work on each value of their first input. Any other input is an argument.
_ON_EACH_VALUE = _ops(
    "AsString StringToNumber StringLength StringLower StringUpper StringStrip StaticRegexReplace "
    "StaticRegexFullMatch StringToHashBucket StringToHashBucketFast StringToHashBucketStrong "
    "EncodeBase64 DecodeBase64 Bucketize CheckNumerics"
)
VALUE_BY_VALUE = _BROADCASTING | _ON_EACH_VALUE | _ops("Identity LookupTableFindV2")
_MOST_IN_SMALL = 4096
_FALLIBLE = _ops(
    "StringToNumber DecodeBase64 CheckNumerics DecodeRaw DecodeCSV ParseExampleV2 Substr Assert "
    "GatherV2 ResourceGather EnsureShape Pow"
)


def is_large(tensor: tf.Tensor) -> bool:
    """Whether one row of it may be so large that a batch would leave the processor's cache."""
    shape = tensor.shape
    if shape.is_fully_defined():
        return bool(shape.num_elements() > _MOST_IN_SMALL)
    return shape.rank is None or list(shape).count(None) > 1 or bool(is_inexact(tensor))


def may_fail(op: tf.Operation) -> bool:
    """Whether an op can raise an error for some row. In doubt, it can."""
    if op.type in ("FloorDiv", "FloorMod") and op.outputs[0].dtype.is_integer:
        divisor = tf.get_static_value(op.inputs[1])
        if divisor is None or not np.all(divisor):
            return True
    tensors = (t for t in (*op.inputs, *op.outputs) if t.dtype != tf.resource)
    is_static = op.type in ("Shape", "Size") or all(t.shape.is_fully_defined() for t in tensors)
    return op.type in _FALLIBLE or not is_static


def is_inexact(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def sensitive_inputs(op: tf.Operation) -> list[tf.Tensor]:
    """The floats whose last bit can make a large difference to an op's results."""
    is_smooth = op.type in RULES.keys() - _JUMPING and all(map(is_inexact, op.outputs))
    if is_smooth or op.type in ("Shape", "Size", "Identity", "IdentityN"):
        return []
    return [*filter(is_inexact, op.inputs)]


def _truncates(op: tf.Operation) -> bool:
    return op.type == "Cast" and is_inexact(op.inputs[0]) and op.outputs[0].dtype.is_integer


def may_depend_on_size(ops: list[tf.Operation]) -> bool:
    """Whether more than the last bits can depend on how many values the ops get at once."""
    rounds = any(op.type in ROUNDING for op in ops)
    return any(_truncates(op) or (rounds and sensitive_inputs(op)) for op in ops)


def rewrite(call: Call) -> list[Value]:
    """For an op in RULES whose inputs are stacked or common."""
    results = RULES[call.op.type](call)
    if isinstance(results, Value):
        return [results]
    results = results if isinstance(results, list) else [results]
    for result, of_one_row in zip(results, call.op.outputs, strict=True):
        result.set_shape(tf.TensorShape([None]).concatenate(of_one_row.shape))
    return [Value(result, stacked=True) for result in results]


def _raised(call: Call, i: int, rank: int) -> tf.Tensor:
    """An input that broadcasts against stacked rows of a rank, as it does against one."""
    tensor = call.inputs[i].tensor
    for _ in range(rank - call.rank(i) if call.inputs[i].stacked else 0):
        tensor = tf.expand_dims(tensor, 1)
    return tensor


def _all_raised(call: Call) -> list[tf.Tensor]:
    every = range(len(call.inputs))
    return [_raised(call, i, max(map(call.rank, every))) for i in every]


@_rule(_BROADCASTING)
def _broadcasting(call: Call) -> Any:
    if _truncates(call.op):  # Out of range, vector instructions saturate and scalar ones wrap.
        floats, to = call.inputs[0].tensor, call.op.outputs[0].dtype
        floats = floats if floats.dtype == tf.float64 else tf.cast(floats, tf.float32)
        require((floats > to.min - 1.0) & (floats < to.max + 1.0))
    # Otherwise `==` gives one False for shapes that do not fit.
    strict = (
        {"incompatible_shape_error": {"b": True}} if call.op.type in ("Equal", "NotEqual") else {}
    )
    return call.again(_all_raised(call), **strict)


@_rule("BiasAdd")
def _bias_add(call: Call) -> Any:
    if call.op.get_attr("data_format") != b"NHWC":
        raise call.refuse("its channels first")
    return call.again([call.stacked(0), call.common(1)])


@_rule(_ON_EACH_VALUE | _ops("DecodeRaw DecodeCSV"))
def _on_first(call: Call) -> Any:
    return call.again([call.stacked(0), *map(call.common, range(1, len(call.inputs)))])


@_rule("Substr ClipByValue")
def _with_scalars(call: Call) -> Any:
    if call.rank(1) or call.rank(2):
        raise call.refuse("arguments that are not scalars")
    return call.again([call.stacked(0), call.common(1), call.common(2)])


@_rule("Softmax")
def _softmax(call: Call) -> Any:
    return call.again()


@_rule("LookupTableFindV2")
def _lookup(call: Call) -> Any:
    return call.again([call.common(0), call.stacked(1), call.common(2)])


@_rule("StringJoin")
def _join(call: Call) -> Any:
    """Its inputs are scalars, or have one shape."""
    every = range(len(call.inputs))
    widest = max(every, key=call.rank)
    shape = tf.shape(call.stacked(widest))
    raised = _all_raised(call)
    return call.again(
        [call.stacked(i) if call.rank(i) else tf.broadcast_to(raised[i], shape) for i in every]
    )


@_rule("AddN")
def _add_n(call: Call) -> Any:
    return call.again([*map(call.stacked, range(len(call.inputs)))])


@_rule("Pack")
def _pack(call: Call) -> Any:
    return call.again(
        [*map(call.stacked, range(len(call.inputs)))], axis=call.axis_attr(call.rank(0) + 1)
    )


@_rule("Unpack")
def _unpack(call: Call) -> Any:
    return call.again(axis=call.axis_attr(call.rank(0)))


@_rule("ConcatV2")
def _concat(call: Call) -> Any:
    last = len(call.inputs) - 1
    return call.again([*map(call.stacked, range(last)), call.axes(last, call.rank(0))])


@_rule("Split")
def _split(call: Call) -> Any:
    return call.again([call.axes(0, call.rank(1)), call.stacked(1)])


@_rule("SplitV")
def _split_v(call: Call) -> Any:
    return call.again([call.stacked(0), call.common(1), call.axes(2, call.rank(0))])


@_rule("Sum Mean Prod Max Min All Any ArgMax ArgMin Cumsum ReverseV2 ReduceJoin")
def _along_axes(call: Call) -> Any:
    return call.again([call.stacked(0), call.axes(1, call.rank(0))])


@_rule("ExpandDims")
def _expand_dims(call: Call) -> Any:
    return call.again([call.stacked(0), call.axes(1, call.rank(0) + 1)])


@_rule("Squeeze")
def _squeeze(call: Call) -> Any:
    axes, shape = call.op.get_attr("squeeze_dims"), call.op.inputs[0].shape
    if not axes and not shape.is_fully_defined():
        raise call.refuse("no axis, on a shape that is not static")
    axes = [axis % call.rank(0) for axis in axes] or [i for i, n in enumerate(shape) if n == 1]
    return tf.squeeze(call.stacked(0), [axis + 1 for axis in axes]) if axes else call.stacked(0)


@_rule("Transpose")
def _transpose(call: Call) -> Any:
    return tf.transpose(call.stacked(0), [0, *tf.get_static_value(call.axes(1, call.rank(0)))])


@_rule("Reshape")
def _reshape(call: Call) -> Any:
    if call.rank(1) != 1:
        raise call.refuse("a shape that is no vector")
    return call.again([call.stacked(0), call.after(call.count, 1)])


@_rule("BroadcastTo")
def _broadcast_to(call: Call) -> Any:
    if (rank := call.op.outputs[0].shape.rank) is None:
        raise call.refuse("a result of unknown rank")
    return call.again([_raised(call, 0, rank), call.after(call.count, 1)])


@_rule("Tile")
def _tile(call: Call) -> Any:
    return call.again([call.stacked(0), call.after(1, 1)])


@_rule("Pad PadV2")
def _pad(call: Call) -> Any:
    return call.again(
        [call.stacked(0), call.after([0, 0], 1), *map(call.common, range(2, len(call.inputs)))]
    )


@_rule("Slice")
def _slice(call: Call) -> Any:
    return call.again([call.stacked(0), call.after(0, 1), call.after(-1, 2)])


@_rule("StridedSlice")
def _strided_slice(call: Call) -> Any:
    masks = {
        f"{name}_mask": {"i": call.op.get_attr(f"{name}_mask") << 1 | (name in ("begin", "end"))}
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    }
    return call.again(
        [call.stacked(0), call.after(0, 1), call.after(0, 2), call.after(1, 3)], **masks
    )


@_rule("GatherV2")
def _gather(call: Call) -> Any:
    params, indices, _ = call.inputs
    axis = call.axes(2, call.rank(0))
    if call.op.get_attr("batch_dims") or not (params.stacked or tf.get_static_value(axis) == 1):
        raise call.refuse("batch_dims, or an inner axis of a common table")
    if not params.stacked:
        return call.again()
    return call.again([params.tensor, indices.tensor, axis], batch_dims={"i": int(indices.stacked)})


@_rule("ResourceGather")
def _gather_variable(call: Call) -> Any:
    if call.op.get_attr("batch_dims"):
        raise call.refuse("batch_dims")
    return call.again()


@_rule("OneHot")
def _one_hot(call: Call) -> Any:
    return call.again(
        [call.stacked(0), *map(call.common, (1, 2, 3))], axis=call.axis_attr(call.rank(0) + 1)
    )


@_rule("MatMul")
def _matmul(call: Call) -> Any:
    transposed = {name: call.op.get_attr(name) for name in ("transpose_a", "transpose_b")}
    return tf.matmul(*(value.tensor for value in call.inputs), **transposed)


@_rule("Shape Size")
def _measure(call: Call) -> Any:
    shape = tf.shape(call.stacked(0), call.op.outputs[0].dtype)[1:]
    return Value(shape if call.op.type == "Shape" else tf.reduce_prod(shape), stacked=False)


@_rule("EnsureShape")
def _ensure_shape(call: Call) -> Any:
    shape = tf.TensorShape([None]).concatenate(tf.TensorShape(call.op.get_attr("shape")))
    return tf.ensure_shape(call.stacked(0), shape)


def require(condition: tf.Tensor) -> tf.Operation:
    """Fails unless a condition holds throughout. Single calls then give the user's message."""
    holds = condition if condition.shape.rank == 0 else tf.reduce_all(condition)
    return tf.raw_ops.Assert(condition=holds, data=["A row fails."])


@_rule("Assert")
def _assert(call: Call) -> Any:
    require(call.inputs[0].tensor)
    return []
