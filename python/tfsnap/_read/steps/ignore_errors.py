"""`ignore_errors`."""

from typing import Any

import tensorflow as tf

from tfsnap._read.steps.map import When
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import new_key


class IgnoreErrors(Step):
    name = "ignore_errors"

    def __init__(self, before: tf.data.Dataset, log_warning: Any, name: str | None = None):
        self.stock = tf.data.Dataset.ignore_errors(before, log_warning, name)
        self._logs, self._key = bool(log_warning), new_key()

    def again(self, before: tf.data.Dataset) -> "IgnoreErrors":
        return IgnoreErrors(before, self._logs)

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return later.reordering().but(ignore_errors=True, fixed_groups=False)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        # Maps that can fail have run by now. What is left is reading, whose errors a host must
        # not skip, and making batches.
        computes = not builder.all_computed and (builder.has_batches or not builder.shares)
        builder.stage("map", *builder.examining(later, self._key), When.DECIDING * computes, False)
        builder.stage("ignore_errors", self._logs)
        builder.can_share_rows &= not computes
        builder.note(self.name)
