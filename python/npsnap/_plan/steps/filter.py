"""`filter`."""

import dataclasses
from typing import Any, ClassVar

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.calling import ChoosingStep, counter_for
from npsnap._plan.host import Host
from npsnap._plan.step import UNKNOWN, Call, Step


class PredicateStep(ChoosingStep):
    """A step that keeps some of the elements, by a predicate."""

    method: ClassVar[str]

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> Step:
        made = host.call(before.schema, cls.method, call.keywords)
        return cls(
            inputs=(before,),
            call=Call(cls.method, call.keywords | {"predicate": made.function}, made.original),
            counter=counter_for(made.function, host),
            function=made.function,
        )

    @property
    def name(self) -> str:
        return f"{self.method}({self.function.name})"

    def length(self, *before: int) -> int:
        return UNKNOWN

    def with_index(self, before: Step, host: Host) -> Step:
        predicate = host.on_part(self.function, before.schema, (0, 0), 1, alone=True)
        return self.of(before, host, Call(self.method, {"predicate": predicate}))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Filter(PredicateStep):
    # Its mask, once a later step has needed all its verdicts.
    evaluated: list[Any] = dataclasses.field(default_factory=list)

    method = "filter"

    def again(self, before: Step, host: Host) -> Step:
        return super().again(before, host).but(evaluated=[])

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("filter", *self.choice(program, downstream, flows[0]))
        return flows[0]
