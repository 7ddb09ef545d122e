"""`cache`, in memory."""

from typing import Any

import tensorflow as tf

from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import SharedKey, StreamBuilder


class Cache(Step):
    def __init__(self, before: tf.data.Dataset, filename: Any, name: str | None = None):
        self.stock = tf.data.Dataset.cache(before, filename, name)
        in_memory = isinstance(filename, str | bytes) and not filename
        self.name = "cache()" if in_memory else "cache(filename)"
        self.streams = in_memory and tf.executing_eagerly()  # As for a shuffle.
        self._filename = filename
        self._key = SharedKey() if self.streams else None

    def again(self, before: tf.data.Dataset) -> "Cache":
        return Cache(before, self._filename)

    def _key_in(self, builder: StreamBuilder) -> str:
        """`distribute` has another order, and keys give other values. Each has its own cache."""
        assert self._key
        return self._key.text + builder.epoch_key * (builder.epoch is not None or builder.is_keyed)

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return later.but(
            cache=self._key_in(builder),
            passes=1,
            fixed_groups=False,
            compute_all=later.compute_all or bool(later.deciding),
        )

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.stage("cache", builder.keep(self._key_in(builder)))
        builder.can_share_rows = builder.counts_passes = builder.all_computed = False
        builder.note(self.name, why="it keeps each row's values once they have been computed")
