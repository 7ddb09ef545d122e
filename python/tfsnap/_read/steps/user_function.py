"""A user's function in a step, and the form in which a stream runs it."""

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._graph.batched_function import BatchedFunction, batched_form
from tfsnap._graph.batched_ops import NoBatchedForm
from tfsnap._graph.element_function import ElementFunction
from tfsnap._read.steps.step import Later
from tfsnap._read.stream import StreamBuilder

_F = TypeVar("_F", bound="UserFunction")


def with_current_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that keeps the values that its free names have now.

    A map over batches of a fixed size is traced again for a host's smaller share, perhaps after
    its loop variable has moved on.
    """
    if not isinstance(function, types.FunctionType):
        return function

    def copy_cell(cell: types.CellType) -> types.CellType:
        try:
            return types.CellType(cell.cell_contents)
        except ValueError:
            return cell

    copy = types.FunctionType(
        function.__code__,
        dict(function.__globals__),
        function.__name__,
        function.__defaults__,
        tuple(map(copy_cell, function.__closure__ or ())),
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__dict__.update(function.__dict__)
    return copy


def call_with(function: Callable[..., Any], element: Any) -> Any:
    """Calls a function as `map` does, which spreads a tuple over the arguments."""
    return function(*element) if type(element) is tuple else function(element)


class UserFunction(ElementFunction):
    def __init__(self, python: Callable[..., Any], traced: Any, before: Spec, after: Spec):
        super().__init__(traced, before)
        self.name = getattr(python, "__name__", type(python).__name__)
        self._python, self.before, self.after = with_current_values(python), before, after
        self.global_seed = arguments.seed_or_global(None)
        self.first_trace = traced  # If this one is for a share, that for whole batches.
        self.keyed: dict[Any, Any] = {}  # The forms that keyed_map.py has made of it.

    @classmethod
    def mapped_over(cls: type[_F], before: tf.data.Dataset, python: Callable[..., Any]) -> _F:
        mapped = tf.data.Dataset.map(before, python)
        return cls(
            python, tf_private.map_function(mapped), before.element_spec, mapped.element_spec
        )

    def fits(self, spec: Spec) -> bool:
        pairs = zip(tf_private.leaves(spec), tf_private.leaves(self.before), strict=True)
        return all(new == old or new.is_subtype_of(old) for new, old in pairs)

    def for_spec(self, spec: Spec) -> Callable[..., Any]:
        """To give to stock: the first trace if that fits, as a second may see other values."""
        if not self.fits(spec):
            return self._python

        @tf_private.unconverted
        def call(*given: Any) -> Any:
            element = given if type(self.before) is tuple else given[0]
            results = self.traced(*tf_private.to_flat(self.before, element))
            return tf_private.from_flat(self.after, tf.nest.flatten(results))

        return call

    @functools.cached_property
    def _batched(self) -> BatchedFunction | str:
        try:
            return batched_form(self)
        except NoBatchedForm as reason:
            return str(reason)

    def batched(self, exact: frozenset[int], *, of_batches: bool) -> BatchedFunction | str:
        """The batched form, or else why there is none. The `exact` results must not be rounded."""
        if of_batches:
            return "its elements are batches"
        if not isinstance(self._batched, str) and self._batched.rounded & exact:
            return "its floats would depend on which rows it is given together"
        return self._batched

    def words(
        self, builder: StreamBuilder, batched: BatchedFunction | str, calls: int
    ) -> list[Any]:
        """As kernels/stream/element_function.h has them."""
        builder.has_impure |= not self.is_pure
        builder.has_state |= self.has_state
        sources = [-1 if source is None else source for source in self.sources]
        words = [calls, *builder.function(self.traced), self.used, sources]
        if isinstance(batched, str):
            return [*words, False]
        return [*words, True, *builder.function(batched.traced), self.valued, self.measured]

    def note(
        self, builder: StreamBuilder, name: str, batched: BatchedFunction | str, *, of_batches: bool
    ) -> None:
        if of_batches or not isinstance(batched, str):
            uneven = any(not self.inputs[c].shape.is_fully_defined() for c in self.valued)
            builder.note(
                name,
                "on batches",
                "but row by row where shapes differ" * (uneven and not of_batches),
            )
        else:
            builder.note(name, "row by row", batched)

    def look_back_from_choice(self, later: Later) -> Later:
        """For a step that chooses or groups elements by this function's result."""
        return later.reordering().but(deciding=later.deciding | self.columns_behind([0]))

    def add_choice(self, builder: StreamBuilder, name: str, later: Later, key: str) -> list[Any]:
        """The first words of such a step's stage."""
        batched = self.batched(frozenset([0]), of_batches=builder.has_batches)
        self.note(builder, name, batched, of_batches=builder.has_batches)
        builder.note_choice(self, name)
        words = self.words(builder, batched, int(self.has_effects))
        return [*builder.examining(later, key), *words]
