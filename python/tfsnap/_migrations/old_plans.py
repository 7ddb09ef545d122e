"""A plan as version 2 compiled it, with the same stages in the same order."""

import dataclasses
import enum
import functools

from npsnap._plan.builder import Program
from npsnap._plan.compiler import compile_fused
from npsnap._plan.fusing import Fused, as_view, fuse, never
from npsnap._plan.step import Step
from npsnap._plan.steps import Cache, Map, Repeat, TakeWhile
from npsnap._plan.steps.listed import Listed
from npsnap._plan.steps.mix import Mix
from npsnap._plan.steps.read import Read
from npsnap._plan.steps.share import Share
from npsnap._plan.steps.shuffle import GlobalShuffle, ShuffleOfAll
from tfsnap._base import tf_private
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations.old_keys import Keys, OldKeying


def with_old_seeds(plan: Step) -> Step:
    """A `global_shuffle` or a `mix` with no seed took the global one.

    If that was not set either, the shuffle's seed came from its snapshots.
    """

    def changed(step: Step) -> Step:
        if isinstance(step, Mix) and step.seed is None:
            return step.but(seed=step.global_seed)
        if isinstance(step, ShuffleOfAll) and step.counter:
            seed = (step.counter.global_seed or 0) if step.seed is None else step.seed
            first = step.counter.global_seed
            seeds = (tf_private.NO_GLOBAL_SEED if first is None else first, seed % (2**31 - 1))
            counter = dataclasses.replace(step.counter, seeds=seeds, shared_seeds=seeds)
            return step.but(seed=seed, counter=counter)
        if isinstance(step, GlobalShuffle) and step.counter and step.seed is None:
            counter = dataclasses.replace(
                step.counter, seeds=(), shared_seeds=(), keeps_order=False
            )
            return step.but(seed=counter.global_seed, counter=counter)
        return step

    return plan.changed(changed)


def with_old_repeats(fused: Step) -> Step:
    """A repeat that was cut short went on with its next pass as if it had not been."""

    def changed(step: Step) -> Step:
        if not isinstance(step, Read):
            return step
        steps = (
            each._replace(numbers=each.numbers[:1]) if each.name == "repeat" else each
            for each in step.view.steps
        )
        return step.but(view=dataclasses.replace(step.view, steps=tuple(steps)))

    return fused.changed(changed)


def _as_a_stream(plan: Step) -> Step:
    """Positional steps went before settings, and only in the main line, but never before a map."""
    main = {step.token for step in plan.chain()}

    def may_move(fused: Fused, step: Step) -> bool:
        is_plain = step.token in main and not isinstance(step, Repeat) and not step.added_levels
        return never(fused, step) or (is_plain and not fused.has_maps)

    return fuse(plan, may_move)


def was_left_to_stock(plan: Step) -> bool:
    """Whether the plan has a step that was stock's, as then were all after it, or did not exist."""

    def is_such(step: Step) -> bool:
        if isinstance(step, Read):
            return bool(step.record_files)
        is_unbatch = step.call and step.call.method in ("flat_map", "interleave")
        return step.makes_elements or isinstance(step, TakeWhile | Listed) or bool(is_unbatch)

    return any(map(is_such, plan.walk()))


def unshared(plan: Step) -> Step:
    return next((step.before for step in plan.chain() if isinstance(step, Share)), plan)


class Layout(enum.Enum):
    VIEW = enum.auto()  # Its state had no bookmark.
    STREAM = enum.auto()  # With stock's random numbers, or with none.
    KEYED = enum.auto()  # With keys in its bookmark, of which today's draws have no need.
    OLD_KEYS = enum.auto()  # It goes on drawing by those.


class OldPipeline(Pipeline):
    op = "tfsnap_old_plan"

    def __init__(self, plan: Step, layout: Layout):
        super().__init__(plan)
        self.layout = layout

    def with_plan(self, plan: Step) -> "OldPipeline":
        return OldPipeline(plan, self.layout)

    def _with_keys(self, step: Step, keying: OldKeying, *, cached: bool, is_shared: bool) -> Step:
        """`is_shared` holds until the step that takes the share."""
        cached |= isinstance(step, Cache)
        below = is_shared and not isinstance(step, Share)
        step = step.but(
            inputs=tuple(
                self._with_keys(each, keying, cached=cached, is_shared=below)
                for each in step.inputs
            )
        )
        if is_shared or not isinstance(step, Map) or not step.function.is_random:
            return step
        keys = Keys(inputs=step.inputs, used=self.layout == Layout.OLD_KEYS, cached=cached)
        return (
            step.but(inputs=(keys,), function=keying.function(step), counter=None)
            if keys.used
            else step.but(inputs=(keys,))
        )

    @functools.cached_property
    def program(self) -> Program:
        plan = with_old_seeds(self.plan)
        fused = with_old_repeats(fuse(plan) if self.layout == Layout.VIEW else _as_a_stream(plan))
        if self.layout in (Layout.KEYED, Layout.OLD_KEYS):
            fused = self._with_keys(fused, OldKeying(), cached=False, is_shared=bool(self.share))
        program = compile_fused(fused, self.host, may_be_view=self.layout == Layout.VIEW)[0]
        # Stock's random numbers have chosen the rows in its buffers.
        program.repeatable &= not (self.layout == Layout.STREAM and program.draws_choose)
        # A batch counted as the last step though a cache came after it.
        names = [stage.split()[0] for stage in program.stages]
        for n, words in enumerate(stage.split() for stage in program.stages):
            later = set(names[n + 1 :])
            is_first = (
                not {"batch", "collate"} & {*names[:n]}
                or "unbatch" in names[:n]
                or "pack" in names[:n]
            )
            if (
                words[0] == "batch"
                and is_first
                and "cache" in later
                and later <= {"map", "keys", "cache", "share"}
            ):
                program.stages[n] = " ".join([*words[:-3], "1", *words[-2:]])
        return program


def layouts_of(pipeline: Pipeline, *, has_bookmark: bool) -> list[OldPipeline]:
    """Those that a state of the pipeline may be from."""
    plan = unshared(pipeline.plan)
    if was_left_to_stock(plan):
        layouts = []
    elif not has_bookmark:
        layouts = [Layout.VIEW] if as_view(plan) else []
    elif any(isinstance(step, Map) and step.function.is_random for step in plan.walk()):
        layouts = [
            Layout.OLD_KEYS if pipeline.program.draws_choose else Layout.KEYED,
            Layout.STREAM,
        ]
    else:
        layouts = [Layout.STREAM]
    return [OldPipeline(pipeline.plan, layout) for layout in layouts]
