"""The first step of a pipeline, which reads a view."""

from collections.abc import Sequence

import tensorflow as tf

from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import View


class Read(Step):
    def __init__(self, view: View, names: Sequence[str]):
        self.view, self.names = view, tuple(names)
        self.name, self.stock = self.names[-1], view.read()

    def again(self, before: tf.data.Dataset) -> "Read":
        return self

    def views(self) -> list[View]:
        return [self.view]

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.read(self.view, later)
        for name in self.names:
            builder.note(name)
