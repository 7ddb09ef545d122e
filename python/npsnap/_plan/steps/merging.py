"""`concatenate`, `choose_from_datasets`, `sample_from_datasets`, and `zip` of any datasets."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from npsnap._base import arguments
from npsnap._plan import nests
from npsnap._plan import schema as schemas
from npsnap._plan.builder import SAMPLE, Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Column, Schema
from npsnap._plan.seeds import Key
from npsnap._plan.step import INFINITE, UNKNOWN, Call, Step
from npsnap._plan.steps.share import Share
from npsnap._plan.steps.shuffle import GlobalShuffle


def _reshuffles_in(plan: Step) -> set[Key]:
    counters = (step.counter for step in plan.walk() if isinstance(step, GlobalShuffle))
    return {each.key for each in counters if each and not each.keeps_order and each.pinned is None}


def _checked(inputs: Sequence[Any], host: Host) -> tuple[Step, ...]:
    if not all(isinstance(each, Step) for each in inputs):
        raise LeftToStock("one of its datasets is not from tfsnap")
    if any(isinstance(step, Share) for each in inputs for step in each.chain()):
        raise LeftToStock("it comes after `host_shard`")
    shuffles = [key for each in inputs for key in _reshuffles_in(each)]
    if len(set(shuffles)) < len(shuffles):  # They would have to take turns at its epochs.
        raise LeftToStock("its datasets have one `global_shuffle`. Give each its own")
    if not host.is_eager:
        raise LeftToStock("it is in a tf.function")
    return tuple(inputs)


def _common_schema(sources: Sequence[Step]) -> Schema:
    def outline(schema: Schema) -> Any:
        return schemas.map_leaves(lambda _: "a value", schema)

    common = sources[0].schema
    for number, other in enumerate(each.schema for each in sources):
        leaves = [*map(schemas.common_leaf, schemas.leaves(common), schemas.leaves(other))]
        if None in leaves or nests.difference(outline(common), outline(other), exact=True):
            raise TypeError(
                f"The elements of datasets 0 and {number} are incompatible: "
                f"{nests.difference(common, other, exact=False)}. Map them to the same form."
            )
        common = schemas.with_leaves(common, leaves)
    return common


class Merging(Step):
    """A step of stock's with several inputs. By default each element is from one of them."""

    makes_elements = True

    @property
    def sources(self) -> tuple[Step, ...]:
        return self.inputs

    @property
    def batch_levels(self) -> int:
        return min(each.batch_levels for each in self.sources)

    def _schema(self) -> Schema:
        return _common_schema(self.sources)

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering().but(per_element=None)


class Concatenate(Merging):
    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Concatenate":
        """The call has the other dataset's plan."""
        keywords = dict(call.keywords)
        inputs = _checked([before, keywords.pop("dataset")], host)
        _common_schema(inputs)
        return cls(inputs=inputs, call=Call(call.method, keywords))

    def length(self, *before: int) -> int:
        return INFINITE if INFINITE in before else UNKNOWN if UNKNOWN in before else sum(before)

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.but(one_for_one=False)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("concatenate")
        return Flow.merging(flows)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Choose(Merging):
    """Its last input has the choices."""

    stops: bool

    name = "choose_from_datasets"

    @classmethod
    def among(cls, datasets: Sequence[Any], choices: Any, stops: Any, host: Host) -> "Choose":
        if not datasets:
            raise ValueError("`datasets` is empty.")
        inputs = _checked([*datasets, choices], host)
        if choices.schema != Column("int64", ()):
            raise TypeError(f"`choice_dataset` must give int64 scalars; got {choices.schema}.")
        _common_schema(datasets)
        return cls(inputs=inputs, stops=host.flag(stops))

    @property
    def sources(self) -> tuple[Step, ...]:
        return self.inputs[:-1]

    def length(self, *before: int) -> int:
        return before[-1] if {*before[:-1]} == {INFINITE} else UNKNOWN

    def look_back_at_each(self, downstream: Downstream) -> list[Downstream]:
        choosing = Downstream(frozenset([0]), compute_all=True, one_for_one=False, per_element=None)
        return [*super().look_back_at_each(downstream)[:-1], choosing.but(need_final_order=True)]

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("choose", self.stops, len(self.sources))
        return Flow.merging(flows[:-1])


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Merging):
    weights: np.ndarray | None
    seed: int | None
    stops: bool
    rerandomizes: bool

    name = "sample_from_datasets"

    @classmethod
    def among(
        cls, datasets: Sequence[Any], weights: Any, seed: Any, stops: Any, anew: Any, host: Host
    ) -> Step:
        if not datasets:
            raise ValueError("`datasets` is empty.")
        inputs = _checked(datasets, host)
        if weights is not None:
            given = arguments.plain(weights)
            given = np.asarray(given, None if isinstance(given, np.ndarray) else np.float32)
            if given.shape != (len(inputs),) or not np.isfinite(given).all() or (given < 0).any():
                raise ValueError(
                    f"`weights` needs a number, finite and not negative, for each of the "
                    f"{len(inputs)} datasets; got {weights}."
                )
            if not given.any():
                raise ValueError("The weights are all 0.")
            inputs, weights = tuple(np.array(inputs, object)[given > 0]), given[given > 0]
        if len(inputs) == 1:
            return inputs[0]
        _common_schema(inputs)
        seed = None if seed is None else host.integer(seed)
        counter = host.shuffle_counter(seed)
        # The third seed says whether each pass has new draws, as it has in stock with no seed.
        is_open = seed is None and counter.global_seed is None
        counter = dataclasses.replace(
            counter,
            seeds=(*counter.seeds, int(bool(anew) or is_open)),
            shared_seeds=(*counter.shared_seeds, int(bool(anew) or seed is None)),
        )
        return cls(
            inputs=inputs,
            counter=counter,
            weights=weights,
            seed=seed,
            stops=host.flag(stops),
            rerandomizes=bool(anew),
        )

    def length(self, *before: int) -> int:
        is_endless = {*before} == {INFINITE} or (INFINITE in before and not self.stops)
        return INFINITE if is_endless else UNKNOWN

    def _totals(self) -> list[int]:
        """The bits of the running sums, which stock's multinomial computes from logarithms."""
        logits = np.zeros(len(self.inputs)) if self.weights is None else np.log(self.weights)
        shares = [math.exp(float(logit) - float(logits.max())) for logit in logits]
        return np.cumsum(shares).view(np.int64).tolist()

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        flow, slot = Flow.merging(flows), program.slot(self.counter, SAMPLE)
        label = "none" if self.seed is None else self.seed
        program.stage("sample", self.stops, slot, label, self._totals())
        flow.shuffles.append(slot)
        return flow


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ZipOfStreams(Merging):
    outline: Any  # A nest with a leaf for each input.

    name = "zip"

    @classmethod
    def of_sides(cls, outline: Any, sides: Sequence[Step], host: Host) -> "ZipOfStreams":
        return cls(inputs=_checked(sides, host), outline=outline)

    def _schema(self) -> Schema:
        return schemas.with_leaves(self.outline, (side.schema for side in self.inputs))

    def length(self, *before: int) -> int:
        finite = [count for count in before if count != INFINITE]
        return min(finite, default=INFINITE)

    @property
    def _columns(self) -> list[range]:
        """Those of each side."""
        ends = np.cumsum([0, *(schemas.width(side.schema) for side in self.inputs)]).tolist()
        return [*map(range, ends, ends[1:])]

    def look_back_at_each(self, downstream: Downstream) -> list[Downstream]:
        def within(columns: range) -> Downstream:
            deciding, sizing, exact = (
                frozenset(c - columns.start for c in wanted if c in columns)
                for wanted in (downstream.deciding, downstream.sizing, downstream.exact)
            )
            own = downstream.but(deciding=deciding, sizing=sizing, exact=exact)
            return own.but(one_for_one=False, need_final_order=True)

        return [*map(within, self._columns)]

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("zip", len(flows))
        flow = Flow.merging(flows)
        sides = zip(self._columns, flows, strict=True)
        flow.computed = {columns[c] for columns, side in sides for c in side.computed}
        return flow
