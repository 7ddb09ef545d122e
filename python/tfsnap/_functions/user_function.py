"""A user's function as it was traced when its step was made. It is `_plan.host.Function`."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from npsnap._plan.host import BatchedCode, Code, Draw
from npsnap._plan.steps.interleave import InnerSpec
from tfsnap._base import specs, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import blank_dataset
from tfsnap._functions import batched_function
from tfsnap._functions.batched_ops import NoBatchedForm, is_inexact
from tfsnap._functions.element_function import ElementFunction
from tfsnap._functions.inner_datasets import inner_of
from tfsnap._functions.keyed_draws import KeyedDraws
from tfsnap._functions.seed_variables import seed_variables
from tfsnap._graph import op_kinds
from tfsnap._graph.nodes import NodeDef
from tfsnap._graph.portable import PortableFunction

_CALLS = ("If", "While", "Case", "StatefulPartitionedCall")  # As stateful as what they call.
_steps_calling = collections.Counter[int]()  # By the identity of a seed variable.


def call_with(function: Callable[..., Any], element: Any) -> Any:
    """Calls a function as `map` does, which spreads a tuple over the arguments."""
    return function(*element) if type(element) is tuple else function(element)


def element_of(spec: Spec, given: tuple[Any, ...]) -> Any:
    """The reverse."""
    return given if type(spec) is tuple else given[0]


def as_code(body: Callable[..., Any], signature: list[tf.TensorSpec]) -> Code:
    traced = tf.function(body, autograph=False).get_concrete_function(*signature)
    return Code(traced, traced.captured_inputs)


class UserFunction:
    """`python` is never called again. It keeps alive what the trace uses, such as tables."""

    def __init__(self, python: Callable[..., Any], traced: Any, before: Spec, after: Spec):
        self.python, self.before, self.after = python, before, after
        self.name = getattr(python, "__name__", type(python).__name__)
        self.schema = specs.as_schema(after)
        self.trace = ElementFunction(traced, before)
        self._batched: dict[tuple[frozenset[int], int], BatchedCode | str] = {}
        self.seed_variables = seed_variables(traced)
        given = (each.identity for each in self.seed_variables.values() if each.is_given)
        self.generators = {identity: _steps_calling[identity] for identity in given}

    def note_step(self) -> None:
        _steps_calling.update(self.generators.keys())

    @classmethod
    def of(cls, python: Callable[..., Any], before: tf.data.Dataset) -> "UserFunction":
        with tf_private.marking_given_seeds():
            mapped = tf.data.Dataset.map(before, python)
        return cls(
            python, tf_private.map_function(mapped), before.element_spec, mapped.element_spec
        )

    def _calling(self, flat: Callable[..., Any]) -> Callable[..., Any]:
        before, after = self.before, self.after

        @tf_private.unconverted
        def call(*given: Any) -> Any:
            results = flat(*tf_private.to_flat(before, element_of(before, given)))
            return tf_private.from_flat(after, tf.nest.flatten(results))

        call.__name__, call.holder = self.name, vars(self).get("python")  # type: ignore[attr-defined]
        return call

    def as_callable(self) -> Callable[..., Any]:
        """To give to stock. It calls the trace, since a second one may see other values."""
        return self._calling(self.trace.traced)

    def __getstate__(self) -> tuple[Any, ...]:
        portable = PortableFunction(self.trace.traced)
        return self.name, self.before, self.after, self.seed_variables, portable

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.name, self.before, self.after, variables, portable = state
        for place, variable in variables.items():
            portable.captured[place].tfsnap_seed = variable
        vars(self).update(vars(self.of(self._calling(portable), blank_dataset(self.before))))

    @property
    def sources(self) -> list[int | None]:
        return self.trace.sources

    @property
    def used(self) -> list[int]:
        return self.trace.used

    @property
    def does_work(self) -> bool:
        return bool(self.trace.working_ops)

    def columns_behind(self, results: Iterable[int]) -> frozenset[int]:
        return self.trace.columns_behind(results)

    def exact_inputs(self, exact_results: frozenset[int]) -> frozenset[int]:
        return batched_function.exact_inputs(self.trace, exact_results)

    @functools.cached_property
    def keeps_rows_apart(self) -> bool:
        return batched_function.keeps_rows_apart(self.trace)

    @functools.cached_property
    def inner(self) -> InnerSpec:
        """For a function that returns a dataset."""
        return inner_of(self.trace)

    @functools.cached_property
    def _batcher(self) -> batched_function.Batcher:
        return batched_function.Batcher(self.trace, self.code)

    def batched(self, exact: frozenset[int], threads: int) -> BatchedCode | str:
        if self.has_effects:
            return "it runs Python or changes state"
        outputs = self.trace.graph.outputs
        key = frozenset(r for r in exact if is_inexact(outputs[r])), threads
        if key not in self._batched:
            try:
                self._batched[key] = self._batcher.batched(*key)
            except NoBatchedForm as reason:
                self._batched[key] = str(reason)
        return self._batched[key]

    @functools.cached_property
    def is_random(self) -> bool:
        return self.trace.is_random

    @property
    def is_surely_random(self) -> bool:
        return self.is_random

    @functools.cached_property
    def _keyed(self) -> KeyedDraws:
        return KeyedDraws(self.trace, self.seed_variables)

    @property
    def draws(self) -> list[Draw]:
        return self._keyed.draws if self.is_random else []

    @functools.cached_property
    def code(self) -> Code:
        if not self.is_random:
            return Code(self.trace.traced, self.trace.traced.captured_inputs)
        count, keyed = len(self.trace.inputs), self._keyed
        signature = [tf.TensorSpec(column.shape, column.dtype) for column in self.trace.inputs]
        signature += [tf.TensorSpec([2], tf.int64)] * len(keyed.draws)
        return as_code(lambda *given: keyed(given[:count], given[count:]), signature)

    @property
    def _nodes(self) -> list[NodeDef]:
        """As it runs, and so without the random numbers that are keyed."""
        return self._keyed.left if self.is_random else self.trace.nodes

    @functools.cached_property
    def has_effects(self) -> bool:
        return any(map(op_kinds.has_effect, self._nodes))

    @functools.cached_property
    def has_state(self) -> bool:
        return any(op_kinds.is_random(node) or op_kinds.has_state(node) for node in self._nodes)

    @functools.cached_property
    def is_pure(self) -> bool:
        return not (
            self.has_effects or any(node.op in op_kinds.READ_VARIABLES for node in self._nodes)
        )

    @functools.cached_property
    def is_stateless(self) -> bool:
        """By TensorFlow's stricter rule, under which stock makes a map parallel by itself."""
        ops = {node.op for node in self._nodes} - {"Assert", *_CALLS}
        return not any(map(tf_private.is_stateful, ops))
