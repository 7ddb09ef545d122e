"""`repeat`."""

from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import LARGEST, View


class Repeat(Step):
    def __init__(self, before: tf.data.Dataset, count: Any, name: str | None = None):
        self.stock = tf.data.Dataset.repeat(before, count, name)
        times = -1 if count is None else arguments.constant_integer(count)
        self.streams, self._count, self._times = times is not None, count, max(times or 0, -1)
        self.name = f"repeat({'' if count is None else times})"
        # Stock's repeat begins one pass more than it needs, unless it is fused with a shuffle.
        self._spare_pass = self._times > 1 and not tf_private.is_shuffle(before)

    def again(self, before: tf.data.Dataset) -> "Repeat":
        return Repeat(before, self._count)

    def fuse(self, view: View) -> View | None:
        return view.then("repeat", self._times) if self.streams else None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        passes = later.passes * (max(self._times, 1) + self._spare_pass)
        return later.but(passes=min(passes, LARGEST), one_for_one=False)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.stage("repeat", self._times, self._spare_pass, builder.counts_passes)
        builder.note(self.name)
