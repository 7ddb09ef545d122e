"""`prefetch` and `with_options`, which change no element."""

import dataclasses

from npsnap._plan.builder import Downstream, Flow, Note, Program
from npsnap._plan.host import Host
from npsnap._plan.step import Call, Step


class WithOptions(Step):
    """The host finds the options in its call."""

    one_for_one = True


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Prefetch(Step):
    size: int

    one_for_one = True

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Prefetch":
        given = call.keywords["buffer_size"]
        size = -1 if given is None else host.integer(given, -1)
        # Stock's tuner begins with one element.
        return cls(inputs=(before,), call=call, size=1 if size < 0 else size)

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.but(
            prefetch=downstream.prefetch
            + (self.size / downstream.per_element if downstream.per_element else 0)
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.notes[self.token] = Note(why="the reader works ahead by itself")
        return flows[0]
