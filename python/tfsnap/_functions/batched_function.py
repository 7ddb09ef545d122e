"""Rewrites a function of one row into a function of many, op by op.

In the result, a tensor that differs from row to row is *stacked*: it has the rows as a new first
dimension. `batched_ops.py` has a rule for each op that can take such a tensor. A function with
any other op has no batched form, so none is ever guessed.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._plan.host import BatchedCode, Code
from tfsnap._base import tf_private
from tfsnap._functions import batched_ops
from tfsnap._functions.batched_ops import Call, NoBatchedForm, Value
from tfsnap._functions.element_function import ElementFunction, needed_ops

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class _Rewriter:
    def __init__(self, count: tf.Tensor):
        self._count = count
        self.may_fail = False

    def run(
        self, graph: tf.Graph, ops: list[tf.Operation], inputs: Sequence[Value | None]
    ) -> dict[str, Any]:
        """The value of each tensor, by name. None stands for a column that is only passed on."""
        values = {tensor.name: value for tensor, value in zip(graph.inputs, inputs, strict=True)}
        for op in ops:
            if op.type not in ("Placeholder", "NoOp"):
                results = self._rewrite(op, [values[tensor.name] for tensor in op.inputs])
                values.update(zip((tensor.name for tensor in op.outputs), results, strict=True))
        return values

    def _rewrite(self, op: tf.Operation, inputs: list[Any]) -> list[Any]:
        if op.type in ("Identity", "IdentityN"):
            return inputs
        if op.type in _CALLS:
            body = tf_private.called_graph(op)
            roots = [*(result.op for result in body.outputs), *body.control_outputs]
            values = self.run(body, needed_ops(body, roots), inputs)
            return [values[result.name] for result in body.outputs]
        if op.type == "If" and op.name.endswith("/AssertGuard"):
            # `tf.Assert` puts its op in a branch, so as not to compute the message for nothing.
            self.may_fail = True
            return [batched_ops.require(inputs[0])] * len(op.outputs)
        if any(value.HasField("func") or value.list.func for value in op.node_def.attr.values()):
            raise NoBatchedForm(f"it has a branch or a loop ({op.type})")
        call = Call(op, inputs, self._count)
        self.may_fail |= batched_ops.may_fail(call)
        if not any(value.stacked for value in inputs):
            return [Value(tensor, stacked=False) for tensor in call.again()]
        return batched_ops.rewrite(call)


def batched_form(function: ElementFunction) -> BatchedCode:
    """Raises NoBatchedForm, with the reason."""
    if function.has_effects:
        raise NoBatchedForm(
            "it draws random numbers" if function.is_random else "it runs Python or changes state"
        )
    valued, measured = function.valued, function.measured
    signature = [tf.TensorSpec([], tf.int64)]
    for column in valued + measured:
        row = function.inputs[column]
        if row.dtype == tf.variant or row.shape.rank is None:
            raise NoBatchedForm("it uses a tensor that is ragged, sparse or of unknown rank")
        stacked = tf.TensorSpec([None, *row.shape], row.dtype)
        signature.append(
            stacked if column in valued else tf.TensorSpec([None, row.shape.rank], tf.int64)
        )
    found: dict[str, Any] = {}

    def batched(count: tf.Tensor, *given: tf.Tensor) -> list[tf.Tensor]:
        columns = {
            column: Value(tensor, stacked=True, only_shape=column in measured)
            for column, tensor in zip(valued + measured, given, strict=True)
        }
        captured = [Value(tf.identity(t), stacked=False) for t in function.traced.captured_inputs]
        inputs = [*map(columns.get, range(len(function.inputs))), *captured]
        rewriter = _Rewriter(count)
        values = rewriter.run(function.graph, function.working_ops, inputs)
        results = {r: values[function.graph.outputs[r].name] for r in function.computed}
        found["rounded"] = frozenset(r for r, value in results.items() if value.rounded)
        found["may_fail"] = rewriter.may_fail
        return [batched_ops.stack(value, count) for value in results.values()] or [count]

    try:
        traced = tf.function(batched, autograph=False).get_concrete_function(*signature)
    except ValueError as error:  # From shape inference, which has limits such as the rank.
        raise NoBatchedForm(
            f"one of its ops refuses a batch: {str(error).splitlines()[0]}"
        ) from error
    return BatchedCode(Code(traced, traced.captured_inputs), **found)


def keeps_rows_apart(function: ElementFunction) -> bool:
    """Whether a function of a batch surely gives for some of the rows what it gives for all."""
    ranks = {tensor.name: tensor.shape.rank for tensor in function.inputs}
    for op in function.working_ops:
        own = {ranks[tensor.name] for tensor in op.inputs if tensor.name in ranks}
        if not own:
            continue
        rank = own.pop()
        if own or not rank or op.type not in batched_ops.VALUE_BY_VALUE:
            return False
        for tensor in (*op.inputs, *op.outputs):
            if tensor.shape.rank is None or tensor.shape.rank > rank:
                return False
        for other in (tensor.shape for tensor in op.inputs if tensor.name not in ranks):
            if other.rank == rank and other[0] != 1:
                return False
        ranks.update((tensor.name, rank) for tensor in op.outputs)
    results = (function.graph.outputs[result].name for result in function.computed)
    if function.has_effects or batched_ops.may_depend_on_size(function.working_ops):
        return False
    return all(name in ranks for name in results)


def exact_inputs(function: ElementFunction, exact_results: frozenset[int]) -> frozenset[int]:
    """The columns that must not be rounded otherwise than in single rows, if some results must."""
    tensors = [t for op in function.working_ops for t in batched_ops.sensitive_inputs(op)]
    return function.columns_of(tensors) | function.columns_behind(exact_results)
