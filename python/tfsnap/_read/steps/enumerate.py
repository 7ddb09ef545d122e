"""`enumerate`."""

from typing import Any

import tensorflow as tf

from tfsnap._base import arguments
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import LARGEST


class Enumerate(Step):
    name = "enumerate"

    def __init__(self, before: tf.data.Dataset, start: Any, name: str | None = None):
        self.stock = tf.data.Dataset.enumerate(before, start, name)
        self._start = arguments.constant_integer(start)
        self.streams = self._start is not None and self._start < LARGEST

    def again(self, before: tf.data.Dataset) -> "Enumerate":
        return Enumerate(before, self._start)

    def with_index(self, before: tf.data.Dataset) -> None:
        return None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return later.without_first_column().but(one_for_one=False)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.stage("enumerate", self._start)
        builder.computed = {column + 1 for column in builder.computed}
        builder.can_share_rows, builder.batch_size = False, 0
        builder.note(self.name)
