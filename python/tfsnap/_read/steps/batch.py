"""`batch`, `padded_batch` and `ragged_batch`."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._read.steps.step import Later, Step, every_column
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import LARGEST, View

_FEW_ROWS = 4096  # Such a batch is not worth asking for the cardinality.


def stacking(dataset: tf.data.Dataset) -> list[str]:
    return ["stack"] * len(every_column(dataset))


def padding(padded: tf.data.Dataset, builder: StreamBuilder) -> list[Any]:
    """The words that pad as a `padded_batch` of stock's does."""
    words: list[Any] = []
    for column, (shape, value) in enumerate(zip(*tf_private.padding_of(padded), strict=True)):
        sizes = tf.get_static_value(shape).tolist()
        words += ["pad", sizes, builder.tensor(value)]
        # Each host needs the lengths of all the rows, and so has to compute them anyway.
        builder.can_share_rows &= not (-1 in sizes and column in builder.computed)
    return words


def has_static_padding(padded: tf.data.Dataset) -> bool:
    shapes, _ = tf_private.padding_of(padded)
    return all(tf.get_static_value(shape) is not None for shape in shapes)


def look_back_from_batches(later: Later) -> Later:
    return later.but(
        sizing=frozenset(),
        compute_all=later.compute_all or later.ignore_errors,
        fixed_groups=True,
        one_for_one=False,
    )


class Batch(Step):
    """`fixed` says whether stock fuses it with a map, after which an error costs a whole batch."""

    method = "batch"

    def __init__(self, before: tf.data.Dataset, *, fixed: bool = False, **keywords: Any):
        self.stock = getattr(tf.data.Dataset, self.method)(before, **keywords)
        self._before, self._keywords, self._fixed = before, keywords, fixed
        self.size = arguments.constant_integer(keywords["batch_size"], 1) or 0
        drop = tf.get_static_value(keywords["drop_remainder"])
        self.streams = self.size > 0 and isinstance(drop, bool | np.bool_)
        self._drops, self.name = bool(drop), f"{self.method}({self.size})"

    def again(self, before: tf.data.Dataset) -> "Batch":
        return type(self)(before, fixed=self._fixed, **self._keywords)

    def fuse(self, view: View) -> View | None:
        fuses = self.streams and self.method == "batch"
        return view.batched(min(self.size, LARGEST), self._drops) if fuses else None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        in_place = self._fixed and later.keep_errors_in_place
        return look_back_from_batches(later).but(keep_errors_in_place=in_place)

    def _collation(self, builder: StreamBuilder) -> list[Any]:
        return stacking(self._before)

    def _least_size(self, size: int) -> tuple[int, int]:
        """The bytes of a row, and the rows of the first batch, as far as they are known."""
        plain = (s for s in tf_private.flat_specs(self._before.element_spec) if s.dtype.is_numeric)
        row_bytes = min(sum((s.shape.num_elements() or 0) * s.dtype.size for s in plain), LARGEST)
        if size <= _FEW_ROWS or not tf.executing_eagerly():
            return row_bytes, 0
        count = int(self._before.cardinality())
        return row_bytes, size if count == tf.data.INFINITE_CARDINALITY else min(
            max(count, 0), size
        )

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        is_last = later.one_for_one and not builder.has_batches
        builder.begin_batches(self.size * (-1 if self._drops else 1))
        size = min(self.size, LARGEST)
        words = [[], size, self._drops, self._fixed, is_last, *self._least_size(size)]
        builder.stage("batch", *self._collation(builder), *words)
        builder.note(self.name)


class PaddedBatch(Batch):
    method = "padded_batch"

    def __init__(self, before: tf.data.Dataset, *, fixed: bool = False, **keywords: Any):
        super().__init__(before, **keywords)
        self.streams &= has_static_padding(self.stock)

    def with_index(self, before: tf.data.Dataset) -> Step | None:
        is_default = self._keywords["padded_shapes"] is self._keywords["padding_values"] is None
        return self.again(before) if is_default else None

    def _collation(self, builder: StreamBuilder) -> list[Any]:
        return padding(self.stock, builder)


class RaggedBatch(Batch):
    method = "ragged_batch"

    def __init__(self, before: tf.data.Dataset, *, fixed: bool = True, **keywords: Any):
        super().__init__(before, fixed=True, **keywords)  # Stock's is a map and a batch.

    def _collation(self, builder: StreamBuilder) -> list[Any]:
        words: list[Any] = []
        rows, batches = (tf_private.leaves(d.element_spec) for d in (self._before, self.stock))
        for row, batch in zip(rows, batches, strict=True):
            if isinstance(row, tf.TensorSpec) and isinstance(batch, tf.RaggedTensorSpec):
                words += ["ragged", batch.ragged_rank - 1, batch.row_splits_dtype == tf.int32]
            else:
                words += ["stack"] * len(tf_private.flat_specs(row))
        return words
