"""Takes out the ops by which TensorFlow gets the only row of a ragged result.

`tf.strings.split` of one string makes a batch of one, splits that, and spends twenty more ops on
finding its first row, which is simply all the values. Those ops are recognised by comparing them
with a trace of the same call, so a TensorFlow that builds others only loses the gain.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._functions.body import Body, Rewriting, attrs_of
from tfsnap._functions.inlining import Inlining


class _Idiom(NamedTuple):
    call: Callable[[tf.Tensor], tf.Tensor]
    shape: list[int | None]  # Of its argument, which is of strings.
    output: int  # That of the working op which equals the call's result.
    free: int | None = None  # An input of the working op that may have any value.


# By the op that does the work. That op's attributes play no part.
_IDIOMS = {
    "StringSplitV2": _Idiom(tf.strings.split, [], output=1, free=1),
    "StringNGrams": _Idiom(lambda words: tf.strings.ngrams(words, 2), [None], output=0),
}


@functools.cache
def _model(kind: str) -> tf.Tensor:
    with tf_private.new_graph().as_default() as graph:
        argument = tf.compat.v1.placeholder(tf.string, _IDIOMS[kind].shape)
        result = _IDIOMS[kind].call(argument)
    return Inlining().rewrite(Body(graph, [argument], [result], [])).outputs[0]


def _working_op(kind: str, result: tf.Tensor) -> tf.Operation | None:
    """The op of that kind within the idiom whose result this is, if it is one."""
    paired: dict[str, tf.Tensor] = {}
    working: set[tf.Operation] = set()

    def matches(model: tf.Tensor, tensor: tf.Tensor) -> bool:
        if model.name in paired:
            return paired[model.name] is tensor
        paired[model.name] = tensor
        ours, theirs = model.op, tensor.op
        if ours.type == "Placeholder":
            return bool(tensor.shape.rank == model.shape.rank)
        if (ours.type, len(ours.inputs)) != (theirs.type, len(theirs.inputs)):
            return False
        inputs = list(zip(ours.inputs, theirs.inputs, strict=True))
        if ours.type == kind:
            working.add(theirs)
            inputs = [pair for n, pair in enumerate(inputs) if n != _IDIOMS[kind].free]
        elif attrs_of(ours) != attrs_of(theirs):
            return False
        return model.value_index == tensor.value_index and all(matches(*pair) for pair in inputs)

    return working.pop() if matches(_model(kind), result) and len(working) == 1 else None


class _Shortening(Rewriting):
    def __init__(self, kinds: set[str]):
        super().__init__()
        self._kinds = kinds

    def replace(self, op: tf.Operation, made: Mapping[str, tf.Tensor]) -> Sequence[tf.Tensor]:
        for kind in self._kinds if op.type == "StridedSlice" else ():
            if working := _working_op(kind, op.outputs[0]):
                return [made[working.outputs[_IDIOMS[kind].output].name]]
        return super().replace(op, made)


def without_idioms(body: Body) -> Body:
    kinds = _IDIOMS.keys() & {op.type for op in body.ops}
    return _Shortening(kinds).rewrite(body) if kinds else body
