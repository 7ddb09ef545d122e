"""`skip`, `take` and `shard`."""

from typing import Any

import tensorflow as tf

from tfsnap._base import arguments
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import LARGEST, View


class Subsequence(Step):
    def __init__(self, before: tf.data.Dataset, method: str, *given: Any, name: str | None = None):
        self.stock = getattr(tf.data.Dataset, method)(before, *given, name=name)
        self._call = method, *given
        numbers: list[Any] = [arguments.constant_integer(value) for value in given]
        self.method, self.numbers = method, numbers
        self.name = f"{method}({', '.join(map(str, numbers))})"
        self.streams = None not in numbers and (method != "shard" or 0 <= numbers[1] < numbers[0])

    def again(self, before: tf.data.Dataset) -> "Subsequence":
        return Subsequence(before, *self._call)

    @property
    def _words(self) -> tuple[int, int, int]:
        """The start, the stride and the limit, which is -1 for none."""
        number = self.numbers[0]
        if self.method == "shard":
            return min(self.numbers[1], LARGEST), min(number, LARGEST), -1
        if self.method == "take":
            return 0, 1, max(number, -1)
        return (0, 1, 0) if number < 0 else (min(number, LARGEST), 1, -1)

    def fuse(self, view: View) -> View | None:
        return view.then("slice", *self._words) if self.streams else None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        if self._words[:2] == (0, 1):
            return later.but(one_for_one=False)
        builder.needs_final_order = True  # Other readers take what this one leaves.
        return later.reordering()

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.stage("slice", *self._words)
        builder.note(self.name)
