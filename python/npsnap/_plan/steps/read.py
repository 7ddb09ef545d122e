"""The steps at which a program begins: a view, and the end of the maps on its batches' rows."""

import dataclasses
from collections.abc import Hashable
from typing import Any

from npsnap._plan import schema as schemas
from npsnap._plan.builder import GLOBAL_SHUFFLE, Downstream, Flow, Program
from npsnap._plan.schema import Schema
from npsnap._plan.step import Step
from npsnap._plan.steps.batch import collation
from npsnap._plan.steps.map import Map, MapTiming
from npsnap._plan.view import View


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Read(Step):
    """`load` makes one, and fusing makes one that stands for several steps."""

    view: View
    opened: bool = False  # Whether it gives the rows of the view's batches, for a Restack.
    holder: Any = None  # Of the host's. It keeps the snapshots open.

    @property
    def record_files(self) -> list[str]:
        return [name for place in self.view.locations for name in place.record_files]

    @property
    def name(self) -> str:
        return "TFRecordDataset" if self.record_files else "load"

    @property
    def identity(self) -> Hashable:
        return tuple(str(place.path) for place in self.view.locations)

    def _schema(self) -> Schema:
        return schemas.unbatched(self.view.schema) if self.opened else self.view.schema

    @property
    def batch_levels(self) -> int:
        return len(self.view.batches) - self.opened

    def fuse(self, *views: View) -> View:
        return self.view

    def _add_slots(self, program: Program) -> tuple[list[int], list[int]]:
        """Returns a step's number and its slot for each that has one, and the slots of the keys."""
        index = next((step.counter for step in self.view.steps if step.name == "index"), None)
        pairs: list[int] = []
        trees: list[Flow] = []
        for number, step in enumerate(step for step in self.view.steps if step.chooses):
            taken = [trees.pop() for _ in range(step.joins)][::-1]
            tree = Flow(
                taken[0].first_slot if taken else len(program.slots),
                [s for t in taken for s in t.sources],
            )
            trees.append(tree)
            if step.name == "repeat":
                program.repeat_slots(range(tree.first_slot, len(program.slots)), step.numbers[0])
            elif step.name == "shuffle":
                pairs += [number, program.slot(step.counter, GLOBAL_SHUFFLE)]
                for slot in program.slots[tree.first_slot :]:
                    if index and slot.key is index.key:  # An index shows its shuffle's epoch.
                        slot.follows.append(pairs[-1])
            elif step.name in ("source", "zip", "window") and (index or program.has_draws):
                pairs += [number, program.slot(index if step.name == "source" else None)]
                tree.sources = [pairs[-1]]
        return pairs, trees[0].sources

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        view = self.view.then("final") if downstream.need_final_order else self.view
        first_slot = len(program.slots)
        pairs, sources = self._add_slots(program)
        name = "elements" if downstream.is_view else "items"
        program.stage(name, program.tensor(view), self.opened, program.slot(), pairs)
        flow = Flow(first_slot, sources)
        for size, drops in () if self.opened else view.batches:
            flow.begin_batches(size, drops)
        flow.can_share_rows &= flow.batch_levels == 1
        return flow


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Restack(Step):
    size: int
    drops: bool

    name = "batch"
    added_levels = 1

    def _schema(self) -> Schema:
        return schemas.batched(self.before.schema, self.size if self.drops else None)

    def _for_rows(self, downstream: Downstream) -> Downstream:
        return downstream.batching(self.size).but(one_for_one=downstream.one_for_one)

    def _when(self, downstream: Downstream) -> MapTiming:
        """The rows' maps run when their batch is computed. That is as early as any of them asks."""
        when, downstream = MapTiming.LATE, self._for_rows(downstream)
        for step in reversed(self.before.chain()):
            when = max(when, step.schedule(downstream)[1]) if isinstance(step, Map) else when
            downstream = step.look_back(downstream)
        return when

    def look_back(self, downstream: Downstream) -> Downstream:
        is_early = self._when(downstream) != MapTiming.LATE
        rows = self._for_rows(downstream)
        return rows.but(need_late_maps=True, compute_all=rows.compute_all or is_early)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        program.stage("restack", *collation(program, flow, self.before.schema))
        flow.begin_batches(self.size, self.drops)
        if (when := self._when(downstream)) != MapTiming.LATE:
            program.stage("map", not flow.is_impure, when, False)
            flow.can_share_rows, flow.all_computed = False, True
        return flow
