"""Warns when `take` and `skip` divide a dataset that is shuffled anew in each epoch.

Each half then gets other rows in each epoch, so the model trains on its validation data.
"""

from collections.abc import Hashable

from absl import logging

from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.cache import Cache
from tfsnap._read.steps.read import Read
from tfsnap._read.steps.repeat import Repeat
from tfsnap._read.steps.shuffle import Shuffle

_MOST_REMEMBERED = 4096
_halves: dict[tuple[Hashable, str, int], set[int]] = {}


def changing_order(pipeline: ReadPipeline) -> Hashable | None:
    """A name for the pipeline's order, if it is one pass whose order is new in each epoch."""
    first = pipeline.steps[0]
    for step in reversed(pipeline.steps):
        if isinstance(step, Repeat | Cache) or not isinstance(first, Read):
            break
        if (isinstance(step, Shuffle) and step.reshuffles) or (
            step is first and first.view.is_reshuffled()
        ):
            return first.view.name(), *(
                each.name for each in pipeline.steps[1:] if not each.one_for_one
            )
    return None


def note_half(pipeline: ReadPipeline, method: str, *numbers: int) -> None:
    """Notes a `take(n)`, `skip(n)` or `shard(n, i)` of a pipeline."""
    if numbers[0] <= 0 or (order := changing_order(pipeline)) is None:
        return
    if len(_halves) >= _MOST_REMEMBERED:
        del _halves[next(iter(_halves))]
    calls, half = (
        ("shard", numbers[1]) if method == "shard" else ("take and skip", method == "skip")
    )
    seen = _halves.setdefault((order, calls, numbers[0]), set())
    if len(seen) == 1 and half not in seen:
        logging.warning(
            "tfsnap: this dataset is divided by %s after a shuffle that has a new order in each "
            "epoch, so rows move between the pieces, as from validation into training. Use "
            "`split`, or divide it before the shuffle, or pass reshuffle_each_iteration=False.",
            calls,
        )
    seen.add(half)
