"""`repeat`."""

import dataclasses

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host
from npsnap._plan.step import INFINITE, Call, Step
from npsnap._plan.steps.shuffle import Shuffle
from npsnap._plan.view import View


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Repeat(Step):
    times: int  # -1 is for ever.

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Repeat":
        count = call.keywords["count"]
        return cls(
            inputs=(before,), call=call, times=-1 if count is None else max(host.integer(count), -1)
        )

    @property
    def name(self) -> str:
        return f"repeat({'' if self.times < 0 else self.times})"

    def length(self, *before: int) -> int:
        (once,) = before
        if 0 in (once, self.times):
            return 0
        return INFINITE if self.times < 0 else once if once < 0 else once * self.times

    def fuse(self, *views: View) -> View:
        return views[0].repeated(self.times)

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.but(one_for_one=False)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        # Stock's repeat begins one pass more than it needs, unless it is fused with a shuffle.
        has_spare = self.times > 1 and not isinstance(self.before, Shuffle)
        program.stage("repeat", self.times, has_spare, bool(flow.shuffles))
        program.repeat_slots(range(flow.first_slot, len(program.slots)), self.times)
        for slot in flow.shuffles:
            program.slots[slot].per_epoch += has_spare
        return flow
