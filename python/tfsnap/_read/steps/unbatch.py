"""`unbatch`."""

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._read.steps.map import add_flat_rows
from tfsnap._read.steps.step import Later, Step, every_column
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import new_key


class Unbatch(Step):
    name = "unbatch"

    def __init__(self, before: tf.data.Dataset, name: str | None = None):
        self.stock = tf.data.Dataset.unbatch(before, name)
        self._before, self._key = before, new_key()

    def again(self, before: tf.data.Dataset) -> "Unbatch":
        return Unbatch(before)

    def with_index(self, before: tf.data.Dataset) -> None:
        return None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        flat = tf_private.flat_specs(self._before.element_spec)
        if not any(spec.shape.rank and spec.shape[0] is not None for spec in flat):
            later = later.but(sizing=every_column(self._before))
        return later.but(
            compute_all=True, fixed_groups=False, one_for_one=False, keep_errors_in_place=True
        )

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        add_flat_rows(self._before, builder)
        builder.stage("unbatch", *builder.examining(later, self._key))
        builder.batch_levels = max(builder.batch_levels - 1, 0)
        builder.can_share_rows, builder.batch_size, builder.all_computed = False, 0, True
        builder.computed = set()
        builder.note(self.name)
