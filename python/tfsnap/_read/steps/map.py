"""`map`."""

import copy
import enum
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._graph.batched_function import BatchedFunction, exact_inputs, keeps_rows_apart
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.steps.user_function import UserFunction
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import new_key


class When(enum.IntEnum):
    """When a stream runs a map; kernels/stream/stages/map.cc has more."""

    LATE = 0
    IN_PASSING = 1
    DECIDING = 2


class Map(Step):
    one_for_one = True

    def __init__(
        self,
        before: tf.data.Dataset,
        function: Callable[..., Any] | UserFunction,
        keywords: dict[str, Any],
        *,
        of_batches: bool,
    ):
        known = function if isinstance(function, UserFunction) else None
        known = known if known and known.fits(before.element_spec) else None
        python = (
            function.for_spec(before.element_spec)
            if isinstance(function, UserFunction)
            else function
        )
        self.stock = tf.data.Dataset.map(before, python, **keywords)
        self.function: UserFunction = known or UserFunction(
            python,
            tf_private.map_function(self.stock),
            before.element_spec,
            self.stock.element_spec,
        )
        if isinstance(function, UserFunction) and not known:
            self.function.first_trace = function.first_trace
            self.function.global_seed = function.global_seed
        self.name, self._key = f"map({self.function.name})", new_key()
        self._keywords, self._of_batches = keywords, of_batches
        # Such a map wants more threads than there are cores.
        self.streams = not keywords.get("use_unbounded_threadpool")

    @property
    def keywords_in_order(self) -> dict[str, Any]:
        """A position means something only if elements keep their order."""
        return self._keywords | ({"deterministic": True} if self._is_parallel else {})

    def again(self, before: tf.data.Dataset) -> "Map":
        return Map(before, self.function, self.keywords_in_order, of_batches=self._of_batches)

    def with_function(self, function: UserFunction) -> "Map":
        """Only for a stream, since `stock` stays as it is."""
        changed = copy.copy(self)
        changed.function = function
        return changed

    def functions(self) -> list[UserFunction]:
        return [self.function]

    def with_index(self, before: tf.data.Dataset) -> None:
        return None

    @property
    def _is_parallel(self) -> bool:
        return self._keywords.get("num_parallel_calls") is not None

    @property
    def _calls(self) -> int:
        """The most calls at once, or 0 for one on each core."""
        if self._is_parallel:
            return max(arguments.constant_integer(self._keywords["num_parallel_calls"]) or 0, 0)
        return int(not self.function.is_stateless or bool(self._keywords.get("synchronous")))

    @property
    def fuses_with_batch(self) -> bool:
        """Whether stock would run this and a `batch` after it as one op."""
        return self._is_parallel or self._calls == 0

    def _plan(self, later: Later, builder: StreamBuilder) -> tuple[BatchedFunction | str, When]:
        every_result = frozenset(self.function.computed)
        batched = self.function.batched(
            later.deciding | later.exact if later.fixed_groups else every_result,
            of_batches=self._of_batches,
        )
        when = self._when(later, builder, batched)
        if when != When.LATE:
            batched = self.function.batched(every_result, of_batches=self._of_batches)
        return batched, when

    def _when(self, later: Later, builder: StreamBuilder, batched: BatchedFunction | str) -> When:
        function, is_cheap = self.function, not isinstance(batched, str)
        cannot_fail = not isinstance(batched, str) and not batched.may_fail and function.is_pure
        if builder.view_has_the_order or cannot_fail:
            return When.LATE
        decides = not later.deciding.isdisjoint(function.computed)
        if later.ignore_errors or (decides and not function.is_pure):
            return When.DECIDING
        if decides and not is_cheap:
            return When.IN_PASSING  # So that it runs once, and not again for the output.
        # Single rows are computed together, and again one by one if one of them fails.
        once = not function.has_effects or later.fixed_groups or self._of_batches
        in_place = later.keep_errors_in_place and once
        return When.LATE if in_place or builder.shares else When.IN_PASSING

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        builder.asked_to_look_ahead |= self._is_parallel
        behind = self.function.columns_behind
        later_here = later.but(
            deciding=behind(later.deciding),
            sizing=behind(later.sizing),
            exact=exact_inputs(self.function, later.exact),
        )
        if self._plan(later, builder)[1] == When.LATE:
            return later_here
        return later_here.but(compute_all=True, fixed_groups=False)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        function, (batched, when) = self.function, self._plan(later, builder)
        words = function.words(builder, batched, self._calls)
        builder.stage("map", *builder.examining(later, self._key), when, True, *words)
        function.note(builder, self.name, batched, of_batches=self._of_batches)
        if not (later.deciding | later.sizing).isdisjoint(function.computed):
            builder.note_choice(function, self.name)
        if isinstance(batched, str) and not self._of_batches and function.working_ops:
            builder.costly.append((self.name, when != When.LATE or later.compute_all))
        builder.in_order |= when == When.LATE and function.has_effects and self._calls == 1
        builder.all_computed = when != When.LATE
        builder.computed = {
            r
            for r, source in enumerate(function.sources)
            if source is None or source in builder.computed
        }
        if builder.shares and builder.can_share_rows and not builder.view_has_the_order:
            builder.can_share_rows = when == When.LATE and keeps_rows_apart(function)


def exact_before(steps: Sequence[Step]) -> frozenset[int]:
    """`Later.exact` for maps and settings that come after a stream."""
    exact: frozenset[int] = frozenset()
    for step in reversed(steps):
        exact = exact_inputs(step.function, exact) if isinstance(step, Map) else exact
    return exact


def add_flat_rows(before: tf.data.Dataset, builder: StreamBuilder) -> None:
    """Makes each column of a batch a tensor whose first dimension is the rows."""
    leaves = tf_private.leaves(before.element_spec)
    if all(flat.dtype != tf.variant for flat in tf_private.flat_specs(before.element_spec)):
        return

    @tf_private.unconverted
    def flat_rows(*element: Any) -> tuple[tf.Tensor, ...]:
        return tuple(
            tensor
            for leaf, value in zip(leaves, tf_private.leaves(element), strict=True)
            for tensor in (
                [value] if isinstance(leaf, tf.TensorSpec) else tf_private.to_flat_rows(leaf, value)
            )
        )

    words = UserFunction.mapped_over(before, flat_rows).words(builder, "it is for batches", 1)
    builder.stage("map", *builder.examining(Later(), "-"), When.LATE, True, *words)
