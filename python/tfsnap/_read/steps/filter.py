"""`filter`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.steps.user_function import UserFunction, call_with
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import new_key


class Filter(Step):
    def __init__(
        self,
        before: tf.data.Dataset,
        predicate: Callable[..., Any] | UserFunction,
        name: str | None = None,
    ):
        known = predicate if isinstance(predicate, UserFunction) else None
        python = (
            predicate.for_spec(before.element_spec)
            if isinstance(predicate, UserFunction)
            else predicate
        )
        self.stock = tf.data.Dataset.filter(before, python, name)
        self.predicate = known or UserFunction(
            python,
            tf_private.filter_function(self.stock),
            before.element_spec,
            tf.TensorSpec([], tf.bool),
        )
        self.name, self._key = f"filter({self.predicate.name})", new_key()
        self.mask: np.ndarray | None = None  # Its verdicts, once a later step has needed them all.

    def again(self, before: tf.data.Dataset) -> "Filter":
        return Filter(before, self.predicate)

    def with_index(self, before: tf.data.Dataset) -> "Filter":
        predicate = self.predicate.for_spec(before.element_spec[1])
        return Filter(before, tf_private.unconverted(lambda _, row: call_with(predicate, row)))

    def functions(self) -> list[UserFunction]:
        return [self.predicate]

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return self.predicate.look_back_from_choice(later)

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        builder.stage("filter", *self.predicate.add_choice(builder, self.name, later, self._key))
