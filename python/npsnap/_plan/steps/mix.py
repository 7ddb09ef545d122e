"""`mix`."""

import dataclasses

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.step import INFINITE, UNKNOWN, Step
from npsnap._plan.view import View

Schedule = list[tuple[int, list[int]]]  # The first position of each phase, and its quotas.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Mix(Step):
    schedule: Schedule
    seed: int | None
    global_seed: int | None = None  # When it was made.

    name = "mix"

    @property
    def _words(self) -> tuple[str, list[int]]:
        """The name of the kernels' step, and its numbers after the seed."""
        if len(self.schedule) == 1:
            return "mix", self.schedule[0][1]
        return "mixes", [
            len(self.inputs),
            *(n for at, quotas in self.schedule for n in (at, *quotas)),
        ]

    def length(self, *before: int) -> int:
        return INFINITE if set(before) == {INFINITE} else UNKNOWN

    def fuse(self, *views: View) -> View | None:
        name, numbers = self._words
        if any(view.batches or view.has("window") for view in views):
            return None
        return View.joining(views, views[0].schema, name, self.seed or 0, *numbers)

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering().but(per_element=None)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        name, numbers = self._words
        program.stage(name, self.seed or 0, numbers, [*map(program.length, self.inputs)])
        return Flow.merging(flows)
