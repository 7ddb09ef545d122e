"""`enumerate`."""

import dataclasses

from npsnap._plan.builder import BatchSize, Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Call, Step
from npsnap._plan.view import LARGEST


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Enumerate(Step):
    start: int

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Enumerate":
        if (start := host.integer(call.keywords["start"])) >= LARGEST:
            raise LeftToStock
        return cls(inputs=(before,), call=call, start=start)

    def _schema(self) -> Schema:
        return Column("int64", ()), self.before.schema

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.without_first_column().but(one_for_one=False)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        program.stage("enumerate", self.start)
        flow.computed = {column + 1 for column in flow.computed}
        flow.can_share_rows, flow.batch = False, BatchSize()
        return flow
