"""A map that draws its random numbers by each element's key, so that a restore repeats them."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph.keyed_draws import KeyedDraws, Salts
from tfsnap._graph.seed_variables import SeedVariable
from tfsnap._graph.seeds import derive_seed
from tfsnap._graph.share_draws import constant_shapes
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.steps.user_function import UserFunction, call_with
from tfsnap._read.stream import KEY_SPEC, StreamBuilder


class KeyedFunction(UserFunction):
    """Takes (key, element). Its ops are stateful only for the sake of its own seed variables."""

    draws: KeyedDraws

    @property
    def is_random(self) -> bool:
        return self.draws.is_random

    @property
    def has_effects(self) -> bool:
        return self.draws.has_effects

    @property
    def has_state(self) -> bool:
        return self.draws.has_state

    @property
    def is_pure(self) -> bool:
        return not (self.draws.has_effects or self.draws.reads_variables)

    @property
    def is_stateless(self) -> bool:
        return self.is_pure

    def batched(self, exact: frozenset[int], *, of_batches: bool) -> str:
        return "it draws random numbers"


def _with_keys(dataset: tf.data.Dataset, spec: Spec) -> tf.data.Dataset:
    """Only to trace a function of (key, element) on."""
    return VariantDataset(tf_private.variant_of(dataset), (KEY_SPEC, spec), [dataset])


def draws_by_keys(steps: Sequence[Step]) -> bool:
    """Whether some steps have a random map, and a stream can run them."""
    found = []

    def note(step: Step) -> Step:
        found.append(isinstance(step, Map) and step.function.is_random)
        return step.with_sources(note)

    return all(note(step).streams for step in steps) and any(found)


class Keying:
    """Keys the random maps of one pipeline, which it must be given in their order."""

    def __init__(self) -> None:
        self._maps = itertools.count()
        self._uses: collections.Counter[int] = collections.Counter()
        self._drawn: dict[tuple[int, ...], int] = {}

    def _salt_of(self, variable: SeedVariable, global_seed: int) -> int:
        """A seed that Keras has drawn counts only by which other seeds it equals."""
        seed = variable.seed
        if variable.was_drawn:
            seed = global_seed, self._drawn.setdefault(seed, len(self._drawn)), -1
        earlier = self._uses[variable.identity]  # A later map gets that variable's next numbers.
        self._uses[variable.identity] += 1
        return derive_seed(*seed, *[-2] * earlier)

    def function(self, step: Map, *, on_shares: bool = False, host: int = 0) -> KeyedFunction:
        """`on_shares` draws for the whole batch, and `host` draws that host's own numbers."""
        function = step.function
        variables = function.seed_variables.values()
        of_variables = tuple(self._salt_of(each, function.global_seed or 0) for each in variables)
        salts = Salts(derive_seed(next(self._maps)), of_variables, host)
        if (salts, on_shares) not in function.keyed:
            whole = constant_shapes(function.first_trace.graph) if on_shares else None
            draws = KeyedDraws(function, salts, whole)

            def keyed(key: tf.Tensor, element: Any) -> Any:
                results = draws(key, tf_private.to_flat(function.before, element))
                return tf_private.from_flat(function.after, results)

            keyed.__name__ = function.name
            before = _with_keys(step.stock, function.before)
            made = KeyedFunction.mapped_over(before, tf_private.unconverted(keyed))
            made.draws, function.keyed[salts, on_shares] = draws, made
        return function.keyed[salts, on_shares]

    def __call__(self, step: Step, **options: Any) -> Step:
        if isinstance(step, Map) and step.function.is_random:
            return KeyedMap(step, self.function(step, **options))
        return step.with_sources(self)

    def on_shares(
        self, keyed: tf.data.Dataset, steps: Sequence[Step], host: int
    ) -> tf.data.Dataset:
        """Runs maps and settings as stock's, on (key, share), and drops the keys."""
        for step in steps:
            if isinstance(step, Map):
                keyed = keyed.map(self._keeping_key(step, host), **step.keywords_in_order)
            else:
                keyed = step.again(keyed).stock
        return keyed.map(tf_private.unconverted(lambda _, share: share))

    def _keeping_key(self, step: Map, host: int) -> Callable[..., Any]:
        keyed = self.function(step, host=host) if step.function.is_random else None
        function = (keyed or step.function).for_spec((keyed or step.function).before)

        def mapped(key: tf.Tensor, share: Any) -> Any:
            return key, function(key, share) if keyed else call_with(function, share)

        return tf_private.unconverted(mapped)


class KeyedMap(Step):
    """Two stages: one adds the keys as a first column, and the map takes them."""

    one_for_one = True

    def __init__(self, plain: Map, function: KeyedFunction):
        self.name, self.stock = plain.name, plain.stock
        self._map = plain.with_function(function)

    def again(self, before: tf.data.Dataset) -> Step:
        raise NotImplementedError("Steps are keyed last.")

    def functions(self) -> list[UserFunction]:
        return self._map.functions()

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return self._map.look_back(later, builder).without_first_column()

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        if builder.view_has_the_order:
            builder.stage("view_keys", builder.has_batches)
        else:
            builder.stage("keys", bool(later.cache))
        builder.computed = {column + 1 for column in builder.computed}
        builder.can_share_rows = False
        self._map.add_to(builder, later)
