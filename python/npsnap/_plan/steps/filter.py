"""`filter`."""

import dataclasses
from typing import Any

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.calling import Choosing, counter_for
from npsnap._plan.host import Host
from npsnap._plan.step import UNKNOWN, Call, Step


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Filter(Choosing):
    # Its mask, once a later step has needed all its verdicts.
    evaluated: list[Any] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Filter":
        made = host.call(before.schema, "filter", call.keywords)
        return cls(
            inputs=(before,),
            call=Call("filter", call.keywords | {"predicate": made.function}, made.original),
            counter=counter_for(made.function, host),
            function=made.function,
        )

    @property
    def name(self) -> str:
        return f"filter({self.function.name})"

    def length(self, *before: int) -> int:
        return UNKNOWN

    def again(self, before: Step, host: Host) -> Step:
        return super().again(before, host).but(evaluated=[])

    def with_index(self, before: Step, host: Host) -> Step:
        predicate = host.on_part(self.function, before.schema, (0, 0), 1, alone=True)
        return self.of(before, host, Call("filter", {"predicate": predicate}))

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("filter", *self.choice(program, downstream, flows[0]))
        return flows[0]
