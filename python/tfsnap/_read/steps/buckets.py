"""`bucket_by_sequence_length`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._base import arguments
from tfsnap._read.steps.batch import has_static_padding, look_back_from_batches, padding, stacking
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.steps.user_function import UserFunction
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import new_key


class Buckets(Step):
    name = "bucket_by_sequence_length"

    def __init__(
        self, before: tf.data.Dataset, length: Callable[..., Any] | UserFunction, **keywords: Any
    ):
        python = (
            length.for_spec(before.element_spec) if isinstance(length, UserFunction) else length
        )
        self.stock = tf.data.Dataset.bucket_by_sequence_length(before, python, **keywords)
        self._before, self._keywords, self._key = before, keywords, new_key()
        self._length = (
            length if isinstance(length, UserFunction) else UserFunction.mapped_over(before, length)
        )
        self._boundaries, self._sizes = (
            [arguments.constant_integer(number, 1) or 0 for number in keywords[name]]
            for name in ("bucket_boundaries", "bucket_batch_sizes")
        )
        self._padded = None
        if not keywords["no_padding"]:
            shapes = keywords["padded_shapes"] or tf.compat.v1.data.get_output_shapes(before)
            self._padded = tf.data.Dataset.padded_batch(
                before, 1, shapes, keywords["padding_values"]
            )
        (result,) = self._length.graph.outputs
        self.streams = (
            all(self._boundaries + self._sizes)
            and self._boundaries == sorted(self._boundaries)
            and result.dtype in (tf.int32, tf.int64)
            and isinstance(keywords["drop_remainder"], bool)
            and (self._padded is None or has_static_padding(self._padded))
        )

    def again(self, before: tf.data.Dataset) -> "Buckets":
        return Buckets(before, self._length, **self._keywords)

    def with_index(self, before: tf.data.Dataset) -> None:
        return None

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return self._length.look_back_from_choice(look_back_from_batches(later))

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        words = self._length.add_choice(builder, self.name, later, self._key)
        to_boundary = bool(self._padded and self._keywords["pad_to_bucket_boundary"])
        builder.stage(
            "buckets",
            *words,
            self._boundaries,
            self._sizes,
            self._keywords["drop_remainder"],
            to_boundary,
        )
        builder.begin_batches(0)
        builder.stage(
            "collate",
            *(padding(self._padded, builder) if self._padded else stacking(self._before)),
            [],
        )
