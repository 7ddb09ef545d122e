"""What the steps have in common that make an *inner dataset* of each element."""

import dataclasses
import os
from typing import Any, NamedTuple

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.seeds import Counter
from npsnap._plan.step import UNKNOWN, Step

AUTOTUNE = -1
# In a shared pipeline, this stands where stock takes a number from the machine's cores.
SHARED_CYCLE = 16
_LONGEST_CYCLE, _MOST_THREADS = 1 << 20, 1024


class Cycle(NamedTuple):
    """As core/stream/interleaving_stage.h has them."""

    length: int = 1  # 0 if it depends on the machine.
    block: int = 1
    threads: int = 0

    @classmethod
    def of(cls, given: dict[str, Any], host: Host) -> "Cycle":
        """From the arguments of `interleave`, or those of `flat_map`."""
        length, block, calls = (
            None if given.get(name) is None else host.integer(given[name], AUTOTUNE)
            for name in ("cycle_length", "block_length", "num_parallel_calls")
        )
        if "cycle_length" not in given:
            return cls()
        is_open = length is None or length == AUTOTUNE
        if 0 in (length, block, calls) or block == AUTOTUNE:
            raise LeftToStock
        if length is not None and not is_open and not (calls or 0) <= length <= _LONGEST_CYCLE:
            raise LeftToStock
        return cls(0 if is_open else length or 0, block or 1, min(calls or 0, _MOST_THREADS))

    def counter(self, host: Host) -> Counter | None:
        """Its seed is the length that stock takes here, so that a state records it."""
        if self.length:
            return None
        cores = len(os.sched_getaffinity(0))
        own = -(-cores // 3) if self.threads == AUTOTUNE else min(self.threads or cores, cores)
        shared = min(self.threads, SHARED_CYCLE) if self.threads > 0 else SHARED_CYCLE
        return Counter(host.key(), (own,), (shared,), keeps_order=True)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class CycleStep(Step):
    cycle: Cycle

    makes_elements = True

    @property
    def batch_levels(self) -> int:
        return 0

    def length(self, *before: int) -> int:
        return UNKNOWN

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def _looking_at(self, columns: frozenset[int], downstream: Downstream) -> Downstream:
        return Downstream(
            columns,
            ignore_errors=downstream.ignore_errors,
            compute_all=True,
            one_for_one=False,
            need_final_order=True,
            per_element=None,
        )

    def _cycle_words(self, program: Program) -> list[int]:
        slot = program.slot(self.counter) if self.counter else -1
        return [self.cycle.length, slot, self.cycle.block, self.cycle.threads]

    @staticmethod
    def _after(flow: Flow) -> Flow:
        return Flow(flow.first_slot, flow.sources, flow.shuffles, is_impure=flow.is_impure)
