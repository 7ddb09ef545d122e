"""`shuffle`, which goes through a buffer as stock's does."""

from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._graph.seeds import derive_seed
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import SharedKey, StreamBuilder
from tfsnap._read.view import LARGEST, new_key


class Shuffle(Step):
    def __init__(
        self,
        before: tf.data.Dataset,
        size: Any,
        seed: Any,
        reshuffle: bool,
        name: str | None = None,
    ):
        self.stock = tf.data.Dataset.shuffle(before, size, seed, reshuffle, name)
        self._call, self.reshuffles = (size, seed), bool(reshuffle)
        self._size = arguments.constant_integer(size) or 0
        self.name = f"shuffle({self._size})"
        if self._size == tf.data.UNKNOWN_CARDINALITY:
            self._size, self.name = LARGEST, "shuffle(all)"
        # In a graph, each run makes a new shuffle, and only stock's op knows when that is.
        self.streams = self._size > 0 and tf.executing_eagerly()
        self._label = "none" if seed is None else arguments.constant_integer(seed)
        self._key = SharedKey() if self.streams else None

    def again(self, before: tf.data.Dataset) -> "Shuffle":
        return Shuffle(before, *self._call, self.reshuffles)

    def for_hosts(self, before: tf.data.Dataset, place: int) -> "Shuffle":
        size, seed = self._call
        step = Shuffle(before, size, derive_seed(place) if seed is None else seed, self.reshuffles)
        step._label = self._label
        return step

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return later.reordering()

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        assert self._key
        first, second = map(int, tf_private.shuffle_seeds(self.stock))
        key, passes = self._key.text, builder.passes_per_epoch(later)
        if builder.epoch is not None:
            # `distribute` gives each epoch its own seeds, as it does when it replays a pipeline.
            epoch = builder.epoch * (self.reshuffles and not later.cache)
            if not (first or second):
                first = derive_seed(len(builder.stages), epoch)
            elif epoch:
                first = derive_seed(first, epoch)
            key, passes = new_key(), 0 if later.cache else -1
        builder.counts_passes |= passes < 0
        builder.stage(
            "shuffle",
            builder.keep(key),
            passes,
            self._size,
            self.reshuffles,
            first,
            second,
            self._label,
        )
        builder.note(self.name, why="it shuffles the numbers of the rows, in stock's order")
