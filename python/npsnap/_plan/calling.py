"""The base of the steps that call a user's function."""

import dataclasses
import math
import os
from typing import Any

from npsnap._plan.builder import FUNCTION, Downstream, Flow, Note, Program
from npsnap._plan.host import BatchedCode, Function, Host
from npsnap._plan.seeds import Counter, derive_seed
from npsnap._plan.step import Step


def counter_for(function: Function, host: Host) -> Counter | None:
    """Its seeds are for the draws with no seed, for the ops with one, and for each generator.

    A generator goes on from step to step, as in stock. Hosts may have made other steps, so in a
    shared pipeline only that pipeline's count.
    """
    if not function.is_random:
        return None
    counter = host.counter()
    given = counter.global_seed or 0
    going_on = [derive_seed(given, n) if n else given for n in function.generators.values()]
    return dataclasses.replace(
        counter,
        seeds=(*counter.seeds, given, *going_on),
        shared_seeds=(None, 0, *[0] * len(going_on)),
    )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FunctionStep(Step):
    function: Function
    calls: int | None = None  # As many at once as the user has asked for; 0 for one on each core.

    def again(self, before: Step, host: Host) -> Step:
        return self.moved(before).but(counter=counter_for(self.function, host), token=object())

    @property
    def threads(self) -> int:
        """The most calls at once, or 0 for one on each core."""
        return int(self.function.has_effects)

    def batched(self, exact: frozenset[int]) -> BatchedCode | str:
        """The batched form, or else why there is none. The `exact` results must not be rounded."""
        if self.before.batch_levels:
            return "its elements are batches"
        return self.function.batched(exact, self.threads)

    def words(self, program: Program, flow: Flow, batched: BatchedCode | str) -> list[Any]:
        """As core/stream/element_function.h has them."""
        function, slot, draws = self.function, -1, []
        if self.counter:
            follows = program.counting_slots(flow)
            slot = program.slot(self.counter, FUNCTION, follows=follows, sources=flow.sources)
        for draw in function.draws:
            # A later call of a layer or a generator gets its next numbers.
            earlier = program.count_use(draw) if draw.generator else 0
            root = (
                2 + [*function.generators].index(draw.generator)
                if draw.generator
                else draw.is_given
            )
            draws += [root, derive_seed(draw.salt, earlier) if earlier else draw.salt]
        if function.has_state:
            program.with_state.append(function.name)
        sources = [-1 if source is None else source for source in function.sources]
        where = "the batch that ends with row" if flow.batch_levels else "row"
        code = program.function(function.code, f"`{self.name}` has failed on {where}")
        words = [slot, draws, self.threads, *code, function.used, sources]
        if isinstance(batched, str):
            program.notes[self.token] = (
                Note("on batches") if self.before.batch_levels else Note("row by row", batched)
            )
            return [*words, 0]
        program.notes[self.token] = (
            Note("in stretches", f"row by row: {', '.join(batched.by_row)}", batched.by_row)
            if batched.by_row
            else Note("on batches")
        )
        words.append(len(batched.forms))
        for form in batched.forms:
            words += [*program.function(form.code), form.valued, form.measured]
        return words

    def limit_lead(
        self, program: Program, flow: Flow, downstream: Downstream, *, while_choosing: bool
    ) -> None:
        """If it matters when the function is called, it runs no further ahead than in stock."""
        if self.function.is_pure:
            return
        calls = 0 if self.calls is None else self.calls or len(os.sched_getaffinity(0))
        ahead = math.floor(downstream.prefetch) + math.ceil(
            calls / (downstream.per_element or math.inf)
        )
        if while_choosing:
            # It examines a block of elements at once, which takes the place of one that is early.
            block, ahead = (
                (downstream.per_element, ahead - 1)
                if ahead and downstream.per_element
                else (1, ahead)
            )
            if downstream.per_element == 1:
                block, ahead = max(calls, 1), max(ahead + 1 - max(calls, 1), 0)
            program.block = min(block, program.block or block)
            flow.is_impure = True
        program.ahead = ahead if program.ahead is None else min(ahead, program.ahead)

    def note_choice(self, program: Program) -> None:
        """Its results decide which elements come."""
        program.repeatable &= self.function.is_pure
        program.draws_choose |= self.function.is_surely_random


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ChoosingStep(FunctionStep):
    """A step that chooses or groups elements by its function's one result."""

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering().but(
            deciding=downstream.deciding | self.function.columns_behind([0])
        )

    def choice(self, program: Program, downstream: Downstream, flow: Flow) -> list[Any]:
        """The first words of its stage."""
        self.note_choice(program)
        self.limit_lead(program, flow, downstream, while_choosing=True)
        words = self.words(program, flow, self.batched(frozenset([0])))
        return [not flow.is_impure, *words]
