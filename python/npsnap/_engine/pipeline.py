"""A plan with its program, from which every iterator gets its run."""

import functools
from collections.abc import Iterator
from typing import Any

from npsnap._engine.host import NumPyHost
from npsnap._native.module import core
from npsnap._plan import elements
from npsnap._plan import schema as schemas
from npsnap._plan.explain import TimedRun
from npsnap._plan.pipeline import BasePipeline, Use
from npsnap._plan.step import Step
from npsnap._plan.view import View

# While one thread joins the results of helpers into a batch, another keeps them at work.
_THREADS_FOR_HELPERS = 2


class Pipeline(BasePipeline):
    host: NumPyHost

    def __init__(self, plan: Step):
        super().__init__(plan, NumPyHost())

    def with_plan(self, plan: Step) -> "Pipeline":
        return Pipeline(plan)

    @functools.cached_property
    def assemble(self) -> elements.Assemble:
        return elements.assembler(self.plan.schema)

    def for_core(self, use: Use) -> "core.Program":
        program = self.program
        inputs = [self.host.reader(x) if isinstance(x, View) else x for x in program.tensors]
        made = core.Program(*program.slot_words(), inputs, use.shared)
        made.stages, made.functions, made.places = program.stages, program.functions, program.places
        made.columns = schemas.width(self.plan.schema)
        made.audience, made.has_looks = use.audience, bool(use.audience)
        made.least_epoch, made.is_timed = use.least_epoch, use.is_timed
        made.counts_after, made.end_counts = self.counting(use)
        made.threads = _THREADS_FOR_HELPERS if program.has_draws else 0
        made.together, made.repeatable = program.together, program.repeatable
        return made

    def run(self, use: Use) -> "core.Run":
        return core.Run(self.for_core(use), use.start, use.accept)

    def timed_run(self, use: Use) -> TimedRun:
        run = self.run(use)
        return TimedRun(iter(run.next, None), lambda: [(each, "") for each in run.times()])

    def elements(self) -> Iterator[Any]:
        """For npsnap's own use: as every host gets them. An error does not end it."""
        return map(self.assemble, iter(self.run(Use(shared=True)).next, None))
