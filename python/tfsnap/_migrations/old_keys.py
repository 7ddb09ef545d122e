"""The random numbers of version 2, whose maps took a first column with a count as their key."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Draw
from npsnap._plan.schema import Column, Schema
from npsnap._plan.seeds import derive_seed
from npsnap._plan.step import Step
from npsnap._plan.steps import Map
from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import blank_dataset
from tfsnap._functions import stateless_twins
from tfsnap._functions.keyed_draws import KeyedDraws
from tfsnap._functions.seed_variables import SeedVariable
from tfsnap._functions.user_function import UserFunction
from tfsnap._graph.graph import Scope
from tfsnap._graph.nodes import NodeDef
from tfsnap._native.library import ops

KEY_SPEC = tf.TensorSpec([2], tf.int64)
_LEAST_DRAWN_SEED = 2**16  # A layer's seed from this on was taken for none.


class _OldDraws(KeyedDraws):
    roots = ("tfsnap_key",)
    entering = turning = 0

    def __init__(self, function: UserFunction, unseeded: int, of_variables: Sequence[int]):
        self._unseeded, self._variable_salts = unseeded, iter(of_variables)
        super().__init__(function.trace, function.seed_variables)

    def _seed_of(self, variable: SeedVariable) -> int:
        return self._argument(Draw(False, next(self._variable_salts)))

    def _key(self, scope: Scope, node: NodeDef, seed: int | None, results: Any) -> bool:
        if node.op not in stateless_twins.TWINS:
            return False
        seeds = node.attr["seed"].i, node.attr["seed2"].i
        salt = derive_seed(*seeds) if any(seeds) else derive_seed(self._unseeded, next(self._sites))
        stateless_twins.replace(scope, node, self._salted(scope, 0, salt))
        return True


class _OldFunction(UserFunction):
    """Takes (key, element). Its ops are stateful only for the sake of its own seed variables."""

    old: _OldDraws
    is_random = False

    def batched(self, exact: frozenset[int], threads: int) -> str:
        return "it draws random numbers"

    @property
    def _nodes(self) -> list[NodeDef]:
        return self.old.left


class OldKeying:
    """Keys the random maps of one plan, which it must be given in their order."""

    def __init__(self) -> None:
        self._maps = itertools.count()
        self._uses = collections.Counter[int]()
        self._drawn: dict[tuple[int, ...], int] = {}

    def _salt_of(self, variable: SeedVariable, global_seed: int) -> int:
        seed = variable.seed
        if not variable.is_given or max(map(abs, seed)) >= _LEAST_DRAWN_SEED:
            seed = global_seed, self._drawn.setdefault(seed, len(self._drawn)), -1
        earlier = self._uses[variable.identity]
        self._uses[variable.identity] += 1
        return derive_seed(*seed, *[-2] * earlier)

    def function(self, step: Map) -> UserFunction:
        function: Any = step.function
        global_seed = (step.counter and step.counter.global_seed) or 0
        salts = [self._salt_of(each, global_seed) for each in function.seed_variables.values()]
        old = _OldDraws(function, derive_seed(next(self._maps)), salts)

        @tf_private.unconverted
        def keyed(key: tf.Tensor, element: Any) -> Any:
            seeds = [ops.tfsnap_seed(key, draw.salt) if draw.salt else key for draw in old.draws]
            results = old(tf_private.to_flat(function.before, element), seeds)
            return tf_private.from_flat(function.after, results)

        keyed.__name__ = function.name
        made: Any = _OldFunction.of(keyed, blank_dataset((KEY_SPEC, function.before)))
        made.old = made.trace.traced.calls_functions_of = old
        return made


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Keys(Step):
    """The stage that kernels/migrations/keys.h describes."""

    used: bool
    cached: bool

    name = "keys"

    def _schema(self) -> Schema:
        return (Column("int64", (2,)), self.before.schema) if self.used else self.before.schema

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.without_first_column() if self.used else downstream

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        program.stage("keys", self.cached, self.used)
        if self.used:
            flow.computed, flow.can_share_rows = {column + 1 for column in flow.computed}, False
        return flow
