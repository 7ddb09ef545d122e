"""A step of a view that comes after `map` and `batch`, as `global_shuffle` may."""

from collections.abc import Callable

import tensorflow as tf

from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import View


class Reorder(Step):
    """Stock has no such step, and a stream has none, so the whole pipeline must be a view's."""

    streams = False

    def __init__(self, name: str, change: Callable[[View], View], built: tf.data.Dataset):
        self.name, self._change, self.stock = name, change, built

    def again(self, before: tf.data.Dataset) -> "Reorder":
        return self

    def fuse(self, view: View) -> View:
        return self._change(view)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.note(self.name)
