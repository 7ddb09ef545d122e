"""Finds the pieces of a shuffled dataset that do not stay apart.

Where `take` and `skip` have cut those, the model would train on its validation data.
"""

import functools
from collections.abc import Hashable, Iterator

from npsnap._base.log import logger
from npsnap._plan.step import Step

_MOST_REMEMBERED = 4096


@functools.lru_cache(_MOST_REMEMBERED)
def _seen(whole: Hashable) -> set[int]:
    """The pieces of it that this process has met."""
    return set()


def _reshuffles(step: Step) -> bool:
    return getattr(step, "reshuffles", False)


def _is(step: Step, *methods: str) -> bool:
    return bool(step.call and step.call.method in methods)


def changing_order(plan: Step) -> Hashable | None:
    """A name for the plan's order, if it is one pass whose order is new in each epoch."""
    for step in reversed(plan.chain()):
        if _is(step, "repeat", "cache"):
            break
        if _reshuffles(step):
            choosing = (each for each in plan.walk() if not each.one_for_one)
            return tuple(each.identity for each in choosing)
    return None


def _half(method: str, *numbers: int) -> tuple[tuple[str, int], int]:
    """A way to divide a dataset, and which of its pieces a call keeps."""
    if method == "shard":
        return ("shard", numbers[0]), numbers[1]
    return ("take and skip", numbers[0]), method == "skip"


def pieces_that_sharing_moves(plan: Step) -> Iterator[tuple[Hashable, int]]:
    """Its pieces of fixed orders that are other ones in a shared pipeline, each with its whole."""
    for cut in plan.walk():
        if not (cut.call and _is(cut, "take", "skip", "shard")):
            continue
        counters = [step.counter for step in cut.walk() if step.counter]
        fixed = [c.seeds for c in counters if c.keeps_order and c.seeds != c.shared_seeds]
        if fixed:
            way, half = _half(cut.call.method, *getattr(cut, "numbers", ()))
            steps = [step.identity for step in cut.before.walk() if not step.one_for_one]
            yield (*steps, *fixed, way), half


def check_pieces(plan: Step, *, shared: bool) -> None:
    """Raises if this process reads one piece of such an order shared, and another not."""
    for whole, half in pieces_that_sharing_moves(plan):
        if _seen((whole, not shared)) - {half}:
            raise ValueError(
                "This dataset is a piece of a shuffle with reshuffle_each_iteration=False, and so "
                "is another one that is in use. Hosts share only one of them, which thereby has "
                "another order, so the two would overlap. Divide the rows with `split`, or read "
                "the other piece through `host_shard(0, 1)`."
            )
        _seen((whole, shared)).add(half)


def note_half(plan: Step, method: str, *numbers: int) -> None:
    """Notes a `take(n)`, `skip(n)` or `shard(n, i)` of a plan."""
    if numbers[0] <= 0 or (order := changing_order(plan)) is None:
        return
    way, half = _half(method, *numbers)
    seen = _seen((order, way))
    if len(seen) == 1 and half not in seen:
        logger.warning(
            "tfsnap: this dataset is divided by %s after a shuffle that has a new order in each "
            "epoch, so rows move between the pieces, as from validation into training. Use "
            "`split`, or divide it before the shuffle, or pass reshuffle_each_iteration=False.",
            way[0],
        )
    seen.add(half)
