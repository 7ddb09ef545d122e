"""`prefetch` and `with_options`, which change no element."""

from typing import Any

import tensorflow as tf

from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder


class Setting(Step):
    one_for_one = True

    def __init__(
        self, before: tf.data.Dataset, method: str, argument: Any, name: str | None = None
    ):
        self.stock = getattr(tf.data.Dataset, method)(before, argument, name)
        self.name, self.argument = method, argument

    def again(self, before: tf.data.Dataset) -> "Setting":
        return Setting(before, self.name, self.argument)

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        builder.asked_to_look_ahead |= self.name == "prefetch"
        return later

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.note(self.name, why="the reader works ahead by itself" * (self.name == "prefetch"))
