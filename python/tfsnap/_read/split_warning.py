"""Warns when `take` and `skip` divide a dataset that is shuffled anew in each epoch.

Each half then gets other rows in each epoch, so the model trains on its validation data.
"""

from collections.abc import Hashable
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import arguments, tf_private
from tfsnap._base.variant_dataset import VariantDataset

_MOST_REMEMBERED = 4096
_halves: dict[tuple[Hashable, str, int], set[int]] = {}


def note_half(order: Hashable, method: str, *numbers: int) -> None:
    """Notes a `take(n)`, `skip(n)` or `shard(n, i)` of the shuffled dataset that `order` names."""
    if numbers[0] <= 0:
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
            "epoch, so rows move between the pieces, as from validation into training. Divide it "
            "before the shuffle, or pass reshuffle_each_iteration=False.",
            calls,
        )
    seen.add(half)


@tf_private.unconverted
class Reshuffled(VariantDataset):
    """The result of stock's `shuffle`, which differs from it only in giving that warning."""

    def __init__(self, dataset: tf.data.Dataset, order: Hashable):
        super().__init__(tf_private.variant_of(dataset), dataset.element_spec, [dataset])
        self._order = order

    def _note(self, method: str, *given: Any) -> None:
        numbers = [n for n in map(arguments.constant_integer, given) if n is not None]
        if len(numbers) == len(given):
            note_half(self._order, method, *numbers)

    def take(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        self._note("take", count)
        return super().take(count, name)

    def skip(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        self._note("skip", count)
        return super().skip(count, name)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> tf.data.Dataset:
        self._note("shard", num_shards, index)
        return super().shard(num_shards, index, name)

    def map(self, *args: Any, **keywords: Any) -> "Reshuffled":
        return Reshuffled(super().map(*args, **keywords), self._order)

    def filter(self, *args: Any, **keywords: Any) -> "Reshuffled":
        return Reshuffled(super().filter(*args, **keywords), self._order)

    def prefetch(self, *args: Any, **keywords: Any) -> "Reshuffled":
        return Reshuffled(super().prefetch(*args, **keywords), self._order)

    def batch(self, batch_size: Any, *args: Any, **keywords: Any) -> "Reshuffled":
        batched = Reshuffled(super().batch(batch_size, *args, **keywords), (self._order, "batch"))
        tf_private.show_as_batched(batched, batch_size)
        return batched
