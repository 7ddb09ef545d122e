"""Rewrites a function of one row into a function of many.

In the result, a tensor that differs from row to row is *stacked*, with the rows as a new first
dimension, or *uneven* if their shapes differ. batched_ops.py and uneven_ops.py have a rule for
each op that can take all the rows at once, so none is ever guessed. The other ops form *stretches*,
which run row by row.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._plan.host import BatchedCode, BatchedForm, Code
from tfsnap._functions import batched_ops, jpeg_crops, row_stretch, uneven_ops
from tfsnap._functions.batched_ops import Call, NoBatchedForm, Value
from tfsnap._functions.body import Body
from tfsnap._functions.element_function import ElementFunction
from tfsnap._functions.idioms import without_idioms
from tfsnap._functions.inlining import Inlining
from tfsnap._functions.pixel_passes import with_pixel_passes


def _exact_tensors(body: Body, results: Sequence[tf.Tensor]) -> set[str]:
    """The names of the floats that must be rounded as in a single row, if some results must."""
    exact = {each.name for each in results if batched_ops.is_inexact(each)}
    for op in reversed(body.ops):
        is_needed = any(each.name in exact for each in op.outputs)
        floats = filter(batched_ops.is_inexact, op.inputs)
        exact |= {each.name for each in (floats if is_needed else batched_ops.sensitive_inputs(op))}
    return exact


def _rounds(op: tf.Operation) -> bool:
    return op.type in batched_ops.ROUNDING or any(each.dtype.is_complex for each in op.inputs)


def _purpose(op: tf.Operation) -> str | None:
    """For `explain`, of an op that is meant to run row by row."""
    if op.name.startswith(jpeg_crops.SCOPE):
        return "decoding only the crop"
    if op.type == "TfsnapPixels":
        return "one pass over the pixels"
    is_draw = op.type.startswith(("StatelessRandom", "StatelessSample", "TfsnapSeed"))
    return "random numbers" if is_draw or op.type == "VarHandleOp" else None


class _Batching:
    """Goes through a body's ops once, and adds each to the open stretch or in its batched form."""

    def __init__(self, body: Body, exact: set[str], count: tf.Tensor, threads: int):
        self._body, self._exact, self._count, self._threads = body, exact, count, threads
        self._values: dict[str, Value] = {}
        self._stretch: list[tf.Operation] = []
        self._to_come = set(body.ops)
        self.checks: list[tf.Operation] = []
        self.by_row: dict[str, str] = {}  # What runs row by row for a reason of its own, and that.

    def run(self, inputs: Sequence[Value | None]) -> list[Value]:
        """None stands for a column that is only passed on."""
        pairs = zip(self._body.inputs, inputs, strict=True)
        self._values = {tensor.name: value for tensor, value in pairs if value}
        for op in self._body.ops:
            try:
                if not self._try_batched(op):
                    self._stretch.append(op)
            except NoBatchedForm as why:
                purpose = _purpose(op)
                self.by_row.setdefault(purpose or op.type, "" if purpose else str(why))
                self._stretch.append(op)
            self._to_come.remove(op)
        if not all(map(row_stretch.can_leave, self._waiting())):
            raise NoBatchedForm("it returns a tensor of unknown rank")
        self._end_stretch()
        return [self._values[each.name] for each in self._body.outputs]

    def _is_used_later(self, tensor: tf.Tensor) -> bool:
        return not self._to_come.isdisjoint(self._body.users(tensor))

    def _waiting(self) -> list[tf.Tensor]:
        """The tensors of the open stretch that are needed after it."""
        made = (tensor for op in self._stretch for tensor in op.outputs)
        return [each for each in made if self._is_used_later(each) or self._body.returns(each)]

    def _may_end_stretch(self) -> bool:
        """A large row is best taken to its end while it is in the cache."""
        return all(
            row_stretch.can_leave(each) and not batched_ops.is_large(each)
            for each in self._waiting()
        )

    def _end_stretch(self) -> None:
        if self._stretch:
            waiting = self._waiting()
            op, values = row_stretch.add_stretch(
                self._stretch, self._values, waiting, self._count, self._threads
            )
            self._values.update(zip((each.name for each in waiting), values, strict=True))
            self.checks.append(op)
            self._stretch = []

    def _try_batched(self, op: tf.Operation) -> bool:
        """False for an op that is better off in the open stretch."""
        known = [self._values.get(each.name) for each in op.inputs]
        if op.type == "VarHandleOp":
            raise NoBatchedForm("each row has a seed of its own")
        if all(value and not value.stacked for value in known):
            results = [Value(t, stacked=False) for t in Call(op, known, self._count).again()]  # type: ignore[arg-type]
        elif None in known and not self._may_end_stretch():
            if op.type not in batched_ops.RULES and not any(
                t.dtype == tf.resource for t in op.inputs
            ):
                raise NoBatchedForm("it has no batched form")
            return False
        else:
            results = self._by_rule(op)
        self._values.update(zip((each.name for each in op.outputs), results, strict=True))
        if op in self._body.checks:
            self.checks += [each.tensor.op for each in results]
        return True

    def _by_rule(self, op: tf.Operation) -> list[Value]:
        rule = uneven_ops.RULES.get(op.type)
        if not rule and op.type not in batched_ops.RULES:
            raise NoBatchedForm("it has no batched form")
        if _rounds(op) and any(each.name in self._exact for each in op.outputs):
            raise NoBatchedForm("a batch would round its floats otherwise")
        if not rule and any(map(self._is_uneven, op.inputs)):
            rule = uneven_ops.ON_UNEVEN.get(op.type)
            if not rule:
                raise NoBatchedForm("its rows differ in shape")
        if any(each.name not in self._values for each in op.inputs):
            self._end_stretch()
        try:
            call = Call(op, [self._values[each.name] for each in op.inputs], self._count)
            return (rule or batched_ops.rewrite)(call)
        except ValueError as error:  # From shape inference, which has limits such as the rank.
            raise NoBatchedForm(f"it refuses a batch: {str(error).splitlines()[0]}") from error

    def _is_uneven(self, tensor: tf.Tensor) -> bool:
        value = self._values.get(tensor.name)
        return value.shapes is not None if value else not tensor.shape.is_fully_defined()


class Batcher:
    """Makes the batched forms of a function. Its methods raise NoBatchedForm, with the reason.

    Args:
        function: As the user has written it.
        code: The same as it runs for one row, and so with seeds after the columns.
    """

    def __init__(self, function: ElementFunction, code: Code):
        self._function, self._captured = function, code.captured
        inlining = Inlining()
        body = inlining.rewrite(Body.of(code.body.graph, function.computed))
        self._is_compiled = inlining.has_compiled_call
        self._body = body if self._is_compiled else with_pixel_passes(without_idioms(body))
        self._seeds = len(body.inputs) - len(function.inputs) - len(code.captured)
        if any(function.inputs[c].shape.rank is None for c in function.valued + function.measured):
            raise NoBatchedForm("it takes a tensor of unknown rank")

    def batched(self, exact_results: frozenset[int], threads: int) -> BatchedCode:
        """Rows of an open shape get a first form for when they have one shape after all."""
        function, body = self._function, self._body
        # A row's values must repeat after a restore, in whichever batch it then comes.
        pairs = zip(function.computed, body.outputs, strict=True)
        exact = _exact_tensors(body, [t for r, t in pairs if r in exact_results or self._seeds])
        form, by_row = self._form(exact, threads, [])
        forms = [form]
        if open_ := [c for c in function.valued if not function.inputs[c].shape.is_fully_defined()]:
            with contextlib.suppress(NoBatchedForm):
                forms.append(self._form(exact, threads, open_)[0])
        if by_row and self._is_compiled:
            raise NoBatchedForm("it calls a function that XLA compiles for one row")
        return BatchedCode(forms, bool(by_row) or any(map(batched_ops.may_fail, body.ops)), by_row)

    def _form(
        self, exact: set[str], threads: int, uneven: list[int]
    ) -> tuple[BatchedForm, dict[str, str]]:
        columns, valued = self._function.inputs, self._function.valued
        measured, by_row = self._function.measured + uneven, {}
        signature = [tf.TensorSpec([], tf.int64)]
        for column in valued:
            shape = None if column in uneven else [None, *columns[column].shape]
            signature.append(tf.TensorSpec(shape, columns[column].dtype))
        signature += [tf.TensorSpec([None, columns[c].shape.rank], tf.int64) for c in measured]
        signature += [tf.TensorSpec([None, 2], tf.int64)] * self._seeds

        def batched(count: tf.Tensor, *given: tf.Tensor) -> list[tf.Tensor]:
            rest = iter(given)
            values, shapes = ({c: next(rest) for c in listed} for listed in (valued, measured))
            inputs: list[Any] = [
                Value(values.get(c), True, shapes.get(c)) if c in values or c in shapes else None
                for c in range(len(columns))
            ]
            inputs += [Value(seeds, stacked=True) for seeds in rest]
            inputs += [Value(tf.identity(each), stacked=False) for each in self._captured]
            batching = _Batching(self._body, exact, count, threads)
            results = batching.run(inputs)
            by_row.update(batching.by_row)
            with tf.control_dependencies(batching.checks):
                checked = tf.identity(count)
            outputs = [batched_ops.stack(value, count) for value in results]
            outputs += [count if value.shapes is None else value.shapes for value in results]
            return [*outputs, checked]

        traced = tf.function(batched, autograph=False).get_concrete_function(*signature)
        return BatchedForm(Code(traced, traced.captured_inputs), valued, measured), by_row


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
