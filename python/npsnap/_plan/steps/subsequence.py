"""`skip`, `take` and `shard`."""

import dataclasses

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.split_warning import note_half
from npsnap._plan.step import INFINITE, Call, Step
from npsnap._plan.view import LARGEST, View


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Subsequence(Step):
    numbers: tuple[int, ...]  # As they were given.

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Subsequence":
        names = ("num_shards", "index") if call.method == "shard" else ("count",)
        numbers = tuple(host.integer(call.keywords[name]) for name in names)
        if call.method == "shard" and not 0 <= numbers[1] < numbers[0]:
            raise LeftToStock
        note_half(before, call.method, *numbers)
        return cls(inputs=(before,), call=call, numbers=numbers)

    @property
    def name(self) -> str:
        return f"{super().name}({', '.join(map(str, self.numbers))})"

    @property
    def words(self) -> tuple[int, int, int]:
        """The start, the stride and the limit, which is -1 for none."""
        assert self.call
        number = self.numbers[0]
        if self.call.method == "shard":
            return min(self.numbers[1], LARGEST), min(number, LARGEST), -1
        if self.call.method == "take":
            return 0, 1, max(number, -1)
        return (0, 1, 0) if number < 0 else (min(number, LARGEST), 1, -1)

    def length(self, *before: int) -> int:
        (count,), (start, stride, limit) = before, self.words
        if limit == 0 or (limit > 0 and count == INFINITE):
            return limit
        count = count if count < 0 else len(range(start, count, stride))
        return count if limit < 0 else min(count, limit)

    def fuse(self, *views: View) -> View:
        return views[0].then("slice", *self.words)

    def look_back(self, downstream: Downstream) -> Downstream:
        if self.words[:2] == (0, 1):
            return downstream.but(one_for_one=False)
        return downstream.reordering().but(need_final_order=True)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("slice", *self.words)
        return flows[0]
