"""Turns a plan into a program, and answers what else can be asked of a whole plan."""

import collections
import dataclasses
import functools

from npsnap._plan.builder import KINDS, Downstream, Flow, Program
from npsnap._plan.calling import FunctionStep
from npsnap._plan.fusing import as_view, fuse
from npsnap._plan.host import Host
from npsnap._plan.step import INFINITE, UNKNOWN, Step
from npsnap._plan.steps import Cache, Shuffle, Subsequence, TakeWhile
from npsnap._plan.steps.merging import Merging
from npsnap._plan.steps.read import Read, Restack
from npsnap._plan.steps.share import Share


def length_of(plan: Step, host: Host) -> int:
    if isinstance(plan, Restack):
        return length_of(plan.before, host)
    if fused := as_view(plan):
        return host.count(fused.view)
    return plan.length(*(length_of(before, host) for before in plan.inputs))


def is_endless(plan: Step, host: Host) -> bool:
    """Unlike the length, this is also known after a filter or the like."""
    for step in reversed(plan.chain()):
        if (length := length_of(step, host)) != UNKNOWN:
            return length == INFINITE
        if isinstance(step, TakeWhile) or (isinstance(step, Subsequence) and step.words[2] >= 0):
            break
    return False


def share_in(plan: Step) -> Share | None:
    return next((step for step in plan.chain() if isinstance(step, Share)), None)


def at_epoch(plan: Step, epoch: int) -> Step:
    """A cache keeps its order, so the steps before one stay as they are."""
    counter = plan.counter and dataclasses.replace(plan.counter, pinned=epoch)
    inputs = (
        plan.inputs
        if isinstance(plan, Cache)
        else tuple(at_epoch(each, epoch) for each in plan.inputs)
    )
    return plan.but(inputs=inputs, counter=counter)


def from_position(plan: Step, first: int) -> Step:
    """A shared plan whose steps count their positions from `first`."""
    return plan.changed(
        lambda step: step.but(first_position=first) if isinstance(step, Share) else step
    )


def _add(step: Step, program: Program, downstream: Downstream) -> Flow:
    inputs = zip(step.inputs, step.look_back_at_each(downstream), strict=True)
    flow = step.add_to(program, downstream, *(_add(each, program, after) for each, after in inputs))
    added = len(program.stages) - len(program.labels)
    program.labels += [step.name] * added
    program.tokens += [step.token] * added
    return flow


def compile_fused(plan: Step, host: Host, *, may_be_view: bool = True) -> tuple[Program, Flow]:
    """Also gives what is known of the program's elements."""
    steps, share = list(plan.walk()), share_in(plan)
    is_view = may_be_view and all(
        step.one_for_one or isinstance(step, Read | Restack | Share) for step in steps
    )
    has_draws = any(isinstance(step, FunctionStep) and step.counter for step in steps)
    program = Program(host, functools.partial(length_of, host=host), has_draws, is_view)
    if any(isinstance(step, Merging) for step in steps):
        keys = (step.counter.key for step in steps if isinstance(step, Shuffle) and step.counter)
        program.turns = {key: n for key, n in collections.Counter(keys).items() if n > 1}
    for kind in KINDS if share else ():
        program.uses["position", kind] = share.first_position if share else 0
    flow = _add(plan, program, Downstream(is_view=is_view, need_late_maps=is_view or bool(share)))
    program.batch = flow.batch
    program.together &= not flow.batch_levels
    return program, flow


def compile_plan(plan: Step, host: Host) -> Program:
    return compile_fused(fuse(plan), host)[0]


def when_epochs_count(plan: Step, host: Host) -> tuple[int, bool]:
    """Where looks do not count: after how many elements an epoch does, and whether at its end."""
    share = share_in(plan)
    dataset = share.dataset if share else plan
    added = share.before.chain()[len(dataset.chain()) :] if share else []
    takes_one = any(isinstance(step, Subsequence) and step.words[2] in (0, 1) for step in added)
    return 1 if length_of(dataset, host) == 1 else 2, not takes_one
