"""The one rewrite of a plan: positional steps go before maps, and become one view.

A map gives one element for each that it takes. So it can as well run after the steps that choose
by position, and then runs only on the rows that those keep.
"""

from collections.abc import Callable
from typing import NamedTuple

from npsnap._plan.step import Step
from npsnap._plan.steps import IgnoreErrors, Map, Prefetch
from npsnap._plan.steps.mix import Mix
from npsnap._plan.steps.read import Read, Restack
from npsnap._plan.steps.window import StackedWindows
from npsnap._plan.view import View


class Fused(NamedTuple):
    """A view, and the maps and settings that come after it."""

    view: View
    on_rows: tuple[Step, ...] = ()  # Those from before the view was batched.
    on_batches: tuple[Step, ...] = ()

    @property
    def rest(self) -> tuple[Step, ...]:
        return self.on_rows + self.on_batches

    @property
    def has_maps(self) -> bool:
        return any(isinstance(step, Map) for step in self.rest)

    def as_plan(self) -> Step:
        opened = bool(self.view.batches) and any(isinstance(step, Map) for step in self.on_rows)
        plan: Step = Read(view=self.view, opened=opened)
        for step in self.on_rows:
            plan = step.but(inputs=(plan,))
        if opened:
            size, drops = self.view.batches[0]
            plan = Restack(inputs=(plan,), size=size, drops=drops)
        for step in self.on_batches:
            plan = step.but(inputs=(plan,))
        return plan


MayMove = Callable[[Fused, Step], bool]  # Whether a step may go before the maps and settings.


def always(fused: Fused, step: Step) -> bool:
    return True


def never(fused: Fused, step: Step) -> bool:
    return not fused.rest


def _but_not_before_maps(fused: Fused, step: Step) -> bool:
    return not fused.has_maps


def _then(step: Step, inputs: list[Fused], may_move: MayMove) -> Fused | None:
    if step.one_for_one:
        same, on_rows, on_batches = inputs[0]
        return (
            Fused(same, on_rows, (*on_batches, step))
            if same.batches
            else Fused(same, (*on_rows, step))
        )
    if isinstance(step, Mix) and any(each.has_maps for each in inputs):
        return None  # Each map is for the rows of one input.
    if len(inputs) == 1 and not may_move(inputs[0], step):
        return None
    # A map is for single rows. With `never`, the plan is to keep the ops that stock has for it.
    if isinstance(step, StackedWindows) and (inputs[0].has_maps or may_move is never):
        return None
    # A map may give all batches one shape, which a view cannot know.
    if step.added_levels and inputs[0].view.batches and inputs[0].rest:
        return None
    view = step.fuse(*(each.view for each in inputs))
    on_rows = tuple(moved.moved(moved.before) for each in inputs for moved in each.on_rows)
    if isinstance(step, Mix):  # An input's prefetch says nothing of the mixture.
        on_rows = tuple(each for each in on_rows if not isinstance(each, Prefetch))
    on_batches = tuple(moved.moved(moved.before) for each in inputs for moved in each.on_batches)
    return Fused(view, on_rows, on_batches) if view else None


def _fuse(step: Step, may_move: MayMove) -> Fused | Step:
    if step.needs_view or (isinstance(step, Mix) and may_move is not always and as_view(step)):
        may_move = always
    # A map whose errors are ignored decides which rows come, so it keeps its place.
    below = (
        _but_not_before_maps if isinstance(step, IgnoreErrors) and may_move is always else may_move
    )
    inputs = [_fuse(before, below) for before in step.inputs]
    views = [each for each in inputs if isinstance(each, Fused)]
    if len(views) == len(inputs) and (fused := _then(step, views, may_move)):
        return fused
    return step.but(
        inputs=tuple(each.as_plan() if isinstance(each, Fused) else each for each in inputs)
    )


def fuse(plan: Step, may_move: MayMove = always) -> Step:
    fused = _fuse(plan, may_move)
    return fused.as_plan() if isinstance(fused, Fused) else fused


def as_view(plan: Step) -> Fused | None:
    """If a view can do all of the plan's choosing."""
    fused = _fuse(plan, always)
    return fused if isinstance(fused, Fused) else None
