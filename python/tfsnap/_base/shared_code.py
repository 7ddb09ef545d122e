"""Has the code that tfsnap shares with npsnap take TensorFlow's values, and raise its errors."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from npsnap._base import arguments, errors
from tfsnap._base import tf_private

errors.also_raise_as(tf_private.error_class)
arguments.plain.register(tf.Tensor, tf.get_static_value)
arguments.plain.register(tf.Variable, lambda _: None)


@contextlib.contextmanager
def with_our_errors() -> Iterator[None]:
    """For calls of TensorFlow whose errors that code has to catch."""
    try:
        yield
    except tf.errors.OpError as error:
        if isinstance(error, errors.Error):
            raise
        raise errors.from_code(error.error_code, error.message) from None
