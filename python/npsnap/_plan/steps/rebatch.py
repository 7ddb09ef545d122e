"""`rebatch`."""

import dataclasses

import numpy as np

from npsnap._base import arguments
from npsnap._plan import schema as schemas
from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Schema
from npsnap._plan.step import Call, Step
from npsnap._plan.steps.batch import collation
from npsnap._plan.steps.unbatch import Unbatch


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Rebatch(Step):
    sizes: list[int]  # They take turns.
    drops: bool

    makes_elements = True

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Rebatch":
        Unbatch.of(before, host, call)  # Raises for elements that have no rows.
        given = arguments.plain(call.keywords["batch_size"])
        if not (sizes := [*given] if np.ndim(given) else [given]):
            raise LeftToStock
        return cls(
            inputs=(before,),
            call=call,
            sizes=[host.integer(size, 1) for size in sizes],
            drops=host.flag(call.keywords["drop_remainder"]),
        )

    @property
    def _rows(self) -> Unbatch:
        return Unbatch(inputs=self.inputs)

    @property
    def _one_size(self) -> int | None:
        return self.sizes[0] if len({*self.sizes}) == 1 else None

    @property
    def name(self) -> str:
        return f"rebatch({', '.join(map(str, self.sizes))})"

    @property
    def batch_levels(self) -> int:
        return self._rows.batch_levels + 1

    def _schema(self) -> Schema:
        size, rows = self._one_size, self._rows.rows_in_each
        is_always_full = self.drops or (size and rows and rows % size == 0)
        return schemas.batched(self._rows.schema, size if is_always_full else None)

    def length(self, *before: int) -> int:
        if (rows := self._rows.length(*before)) < 0:
            return rows
        rounds, left = divmod(rows, sum(self.sizes))
        ends = np.cumsum(self.sizes)
        more = ends <= left if self.drops else ends - self.sizes < left
        return rounds * len(self.sizes) + int(more.sum())

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        return self._rows.look_back(downstream.batching(None))

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        flow = self._rows.add_to(program, downstream.batching(None), *flows)
        program.stage("groups", self.sizes, self.drops)
        flow.begin_batches()
        program.stage("collate", *collation(program, flow, self._rows.schema))
        return flow
