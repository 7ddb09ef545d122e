"""The calls that need each element to have a position, which only those of a view do."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping

from npsnap._plan import schema as schemas
from npsnap._plan.builder import Downstream
from npsnap._plan.calling import FunctionStep
from npsnap._plan.compiler import compile_plan, is_endless, share_in
from npsnap._plan.fusing import Fused, as_view, fuse, never
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.indexing_files import indexed
from npsnap._plan.quotas import quotas_of
from npsnap._plan.seeds import Counter
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import Cache, Filter, Map, Repeat, Shuffle, Subsequence
from npsnap._plan.steps.merging import ZipOfStreams
from npsnap._plan.steps.mix import Mix
from npsnap._plan.steps.read import Read
from npsnap._plan.steps.shuffle import GlobalShuffle
from npsnap._plan.steps.subsets import Split
from npsnap._plan.steps.with_index import WithIndex
from npsnap._plan.steps.zip import Zip
from npsnap._plan.view import View

# Gives a Select of the rows of a plan that a filter keeps.
Evaluate = Callable[[Step, Filter], Step]


def in_the_way(method: str, step: Step) -> TypeError:
    return TypeError(
        f"{method} works on the stored elements. Use it before `{step.name.partition('(')[0]}`."
    )


def _without_filters(plan: Step) -> Step:
    if len(plan.inputs) != 1:
        return plan
    before = _without_filters(plan.before)
    return before if isinstance(plan, Filter) else plan.but(inputs=(before,))


def _is_the_same_in_each_epoch(before: Step, step: Filter, host: Host) -> bool:
    fused = as_view(before)
    if not fused or fused.view.varies or is_endless(before, host):
        return False
    if any(each.counter and each.counter.is_unseeded for each in fused.view.steps):
        return False  # It has another order once hosts share it.
    downstream = step.look_back(Downstream())
    for each in reversed(fused.rest):
        downstream = each.look_back(downstream)
    return not (fused.view.has("index") and 0 in downstream.deciding)  # That column is the epoch.


def with_positions(
    plan: Step, host: Host, method: str, evaluate: Evaluate, *, in_order: bool = True
) -> Step:
    """Reads TFRecord files by their indexes, and evaluates the filters if that gives a view.

    Without `in_order`, the files' records may come in another order.
    """
    plan = indexed(plan, host, method, in_order=in_order)
    first, *rest = plan.chain()
    if as_view(plan) or not as_view(_without_filters(plan)):
        return plan
    program = compile_plan(plan, host)
    if not program.repeatable or program.draws_choose:
        raise ValueError(
            f"{method} evaluates a `filter` once, and this one depends on random numbers, Python "
            "or a variable, so it could keep other rows in the next epoch or on another host. "
            "Filter in the pipeline that you save, or compute a mask and pass it to `select`."
        )
    so_far = first
    for step in rest:
        if not isinstance(step, Filter):
            so_far = step if so_far is step.before else step.moved(so_far)
        elif _is_the_same_in_each_epoch(so_far, step, host):
            so_far = evaluate(so_far, step)
        else:
            return plan
    return so_far


def fused_for(plan: Step, method: str) -> Fused:
    """Raises an error that names the step after which the elements have no positions."""
    if fused := as_view(plan):
        return fused
    if as_view(_without_filters(plan)):
        raise TypeError(
            f"{method} cannot evaluate this `filter` once, since it gets other rows in each epoch. "
            "Filter before `global_shuffle` and `repeat`, and outside any tf.function."
        )
    blocker = next(step for step in plan.chain() if not as_view(_without_filters(step)))
    raise in_the_way(method, share_in(plan) or blocker)


def stored_view(plan: Step, method: str) -> View:
    """The view whose items are the plan's elements."""
    fused = fused_for(plan, method)
    if fused.has_maps:
        raise in_the_way(method, next(step for step in fused.rest if isinstance(step, Map)))
    return fused.view


def _pinned_like(old: Step, new: Step) -> Step:
    """A step that is made again keeps its `at_epoch`."""
    if not (old.counter and new.counter):
        return new
    return new.but(counter=dataclasses.replace(new.counter, pinned=old.counter.pinned))


def with_index(plan: Step, host: Host) -> Step:
    """It goes before any steps that only choose among the elements."""
    if share := share_in(plan):
        raise in_the_way("`with_index`", share)
    plan = indexed(plan, host, "`with_index`")
    if as_view(plan) or len(plan.inputs) != 1:
        view = stored_view(plan, "`with_index`")
        if view.has("index"):
            raise ValueError("The elements have their index already.")
        if view.has("window"):
            raise TypeError("`with_index` works on the stored elements. Use it before `window`.")
        return WithIndex(inputs=(plan,), counter=Counter(host.key()))
    if (moved := plan.with_index(with_index(plan.before, host), host)) is None:
        raise in_the_way("`with_index`", plan)
    return _pinned_like(plan, moved)


def _quotas(fractions: Iterable[float]) -> tuple[int, ...]:
    if not isinstance(fractions, Iterable) or isinstance(fractions, Mapping | str):
        raise TypeError(f"`fractions` must be a list, such as [0.9, 0.1]; got {fractions!r}.")
    given = [float(fraction) for fraction in fractions]
    if not all(fraction >= 0 for fraction in given) or not math.isclose(
        sum(given), 1, abs_tol=1e-6
    ):
        raise ValueError(f"The fractions must not be negative, and must add up to 1; got {given}.")
    return tuple(quotas_of(given))


def _before_reordering(plan: Step) -> tuple[Step, list[Step]]:
    """Takes off the steps from the first shuffle, `repeat` or `cache` on, if all go by rows."""
    steps, reorders = plan.chain(), GlobalShuffle | Shuffle | Repeat | Cache
    at = len(steps)
    while at > 1 and (
        steps[at - 1].one_for_one or isinstance(steps[at - 1], reorders | Filter | WithIndex)
    ):
        at -= 1
    # Rows that are filtered after a shuffle of the stored ones are divided first.
    leading = fuse(plan, never).chain()[0]
    stored = (
        [step.name for step in leading.view.steps if step.chooses]
        if isinstance(leading, Read)
        else [""]
    )
    is_reordered = stored[-1] in ("shuffle", "repeat")
    while at < len(steps) and not isinstance(steps[at], reorders):
        if is_reordered and isinstance(steps[at], Filter):
            break
        at += 1
    return steps[at - 1], steps[at:]


def split(
    plan: Step, host: Host, fractions: Iterable[float], seed: int, evaluate: Evaluate | None
) -> list[Step]:
    """A row's side goes by its place before any shuffle or repeat, which are then done again."""
    quotas = _quotas(fractions)
    plan = indexed(plan, host, "`split`", in_order=False, keeps_shuffling=True)
    head, tail = _before_reordering(plan)
    head = with_positions(head, host, "`split`", evaluate) if evaluate else head
    view = fused_for(head, "`split`").view
    if view.varies or view.has("repeat"):
        raise ValueError(
            "`split` needs each row once, and in the same place in every epoch. Split before "
            "`global_shuffle` and `repeat`, and before any `mix` or `take` that follows those."
        )
    sides = []
    for number in range(len(quotas)):
        side: Step = Split(inputs=(head,), seed=seed, quotas=quotas, side=number)
        for step in tail:
            side = _pinned_like(step, step.again(side, host))
        sides.append(side)
    return sides


def with_step(plan: Step, kind: type[Step], host: Host, call: Call) -> tuple[Step, Step]:
    """The plan after a call of one of stock's methods, and the step for that."""
    share = share_in(plan)
    if not share or kind.one_for_one:
        step = kind.of(plan, host, call)
        return step, step
    if kind not in (Subsequence, Repeat):
        raise LeftToStock("it comes after `host_shard`")
    step = kind.of(share.before, host, call)
    so_far: Step = step
    for each in plan.chain()[len(share.chain()) - 1 :]:
        so_far = each.moved(so_far)
    return so_far, step


def can_join(side: Step) -> bool:
    fused = as_view(side)
    return bool(fused and not fused.view.batches and not fused.view.has("index", "pack", "window"))


def join(outline: object, sides: list[Step], host: Host) -> Step:
    """`outline` is a nest with a leaf for each side. Their maps come after the joined view."""

    def without_maps(step: Step) -> Step:
        return step.before if step.one_for_one else step

    plan: Step = Zip(
        inputs=tuple(side.changed(without_maps) for side in sides),
        outline=outline,
        sides=tuple(sides),
    )
    for number, side in enumerate(sides):
        for step in fused_for(side, "`zip`").rest:
            if isinstance(step, Map):
                assert step.call
                function = host.on_part(step.function, plan.schema, outline, number)
                call = Call("map", step.call.keywords | {"map_func": function})
                plan = Map.of(plan, host, call).but(counter=step.counter)
            else:
                plan = step.moved(plan)
    return plan


def zipped(outline: object, sides: list[Step], host: Host) -> Step:
    """Sides whose elements have positions give elements that have them too."""
    if all(map(can_join, sides)):
        return join(outline, sides, host)
    return ZipOfStreams.of_sides(outline, sides, host)


def with_dense_vectors(plan: Step, host: Host) -> Step:
    """With the rows of ragged tensors as plain vectors."""
    if schemas.with_dense_rows(plan.schema) == plan.schema:
        return plan
    is_streams_mix = any(isinstance(step, Mix) and not as_view(step) for step in plan.walk())
    if is_streams_mix or any(step.added_levels or step.makes_elements for step in plan.walk()):
        return Map.of(plan, host, Call("map", {"map_func": host.identity(plan.schema)}))

    def dense(step: Step) -> Step:
        if isinstance(step, Read):
            return step.but(
                view=dataclasses.replace(step.view, schema=schemas.with_dense_rows(step.schema))
            )
        if isinstance(step, FunctionStep) and step.call:
            return step.of(step.before, host, step.call).but(counter=step.counter)
        return step

    return plan.changed(dense)
