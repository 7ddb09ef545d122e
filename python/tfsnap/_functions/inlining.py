"""Puts the ops of inner functions, and of cheap branches, in the place of their calls."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._functions import batched_ops
from tfsnap._functions.body import Body, Rewriting
from tfsnap._functions.jpeg_crops import can_decode_in_part

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_BRANCHES = ("If", "StatelessIf")
_PASSING = ("Identity", "IdentityN")


def _is_cheap(branch: Body) -> bool:
    """Whether it does no harm to run it for the rows that take the other branch."""
    working = [op for op in branch.ops if op.type not in ("Const", *_PASSING)]
    return all(
        op.type in batched_ops.RULES
        and not batched_ops.may_fail(op)
        and not any(map(batched_ops.is_large, op.outputs))
        for op in working
    )


def _only_flips(branch: Body) -> bool:
    return {op.type for op in branch.ops} <= {"Const", "ReverseV2", *_PASSING}


def _source(tensor: tf.Tensor) -> str:
    while tensor.op.type in ("Identity", "ReverseV2"):
        tensor = tensor.op.inputs[0]
    return str(tensor.name)


def _can_select(first: Body, second: Body) -> bool:
    pairs = list(zip(first.outputs, second.outputs, strict=True))
    if not all(a.dtype.is_numeric or a.dtype in (tf.bool, tf.string) for a, _ in pairs):
        return False
    if _only_flips(first) and _only_flips(second):
        places = [{t.name: n for n, t in enumerate(each.inputs)} for each in (first, second)]
        if all(places[0].get(_source(a), -1) == places[1].get(_source(b)) for a, b in pairs):
            return all(a.shape.rank is not None for a, _ in pairs)
    are_alike = all(a.shape.is_fully_defined() and a.shape == b.shape for a, b in pairs)
    return are_alike and _is_cheap(first) and _is_cheap(second)


def _ensures_what_is_sure(op: tf.Operation) -> bool:
    """Whether it only says what a decoder's attributes do. It would hide a crop from that."""
    if op.type != "EnsureShape" or not can_decode_in_part(decoder := op.inputs[0].op):
        return False
    sure = tf.TensorShape([None, None, decoder.get_attr("channels") or None])
    return bool(sure.is_subtype_of(tf.TensorShape(op.get_attr("shape"))))


class Inlining(Rewriting):
    """A cheap branch becomes both its sides and a choice between their results."""

    has_compiled_call = False

    def replace(self, op: tf.Operation, made: Mapping[str, tf.Tensor]) -> Sequence[tf.Tensor]:
        inputs = [made[each.name] for each in op.inputs]
        if op.type in _PASSING or _ensures_what_is_sure(op):
            return inputs
        if op.type in _CALLS:
            attrs = op.node_def.attr
            self.has_compiled_call |= "_XlaMustCompile" in attrs and attrs["_XlaMustCompile"].b
            return self.add(Body.of(tf_private.called_graph(op, "f", inputs)), inputs)
        # `tf.Assert` puts its op in a branch, so as not to compute the message for nothing.
        if op.type == "Assert" or (op.type == "If" and op.name.endswith("/AssertGuard")):
            self.checks.append(batched_ops.require(inputs[0]))
            return [inputs[0]] * len(op.outputs)
        if op.type in _BRANCHES and inputs[0].dtype == tf.bool and inputs[0].shape.rank == 0:
            condition, *arguments = inputs
            sides = [
                Body.of(tf_private.called_graph(op, f"{side}_branch", arguments))
                for side in ("then", "else")
            ]
            if _can_select(*sides):
                results = zip(*(self.add(side, arguments) for side in sides), strict=True)
                return [a if a is b else tf.where(condition, a, b) for a, b in results]
        return super().replace(op, made)
