"""What gives a strategy its input, and moves that input to a checkpoint's place."""

import abc
from typing import Any

import tensorflow as tf

from tfsnap._base import errors, tf_private
from tfsnap._native.library import ops
from tfsnap._read.stream import SharedKey
from tfsnap._read.view import new_key

UNKNOWN = int(tf.data.UNKNOWN_CARDINALITY)


def epoch_of(key: Any, at_least: Any = 0, *, reset: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Raises or resets an epoch counter. Returns its value, and a tensor that keeps it alive."""
    with tf.device("CPU:0"):
        epoch, holder = ops.tfsnap_epoch(key, at_least, reset=reset)
    return epoch, holder


def differs(what: str) -> tf.errors.OpError:
    return errors.make(
        tf.errors.FailedPreconditionError, f"Cannot restore the distributed iterator: {what}."
    )


def with_bookmark(description: str, history: SharedKey | None, steps: Any) -> tf.Tensor:
    """What `restart` takes, for an iterator that has given `steps` elements."""
    with tf.device("CPU:0"):
        if not history:
            return tf.constant(description)
        return tf.strings.join([description, ops.tfsnap_bookmark(history.text, steps)], "\n")


class StrategyInput(abc.ABC):
    """Makes the strategy's own distributed datasets, each starting at a given place."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, epoch_key: str = ""):
        self._strategy, self._options = strategy, options
        self.epoch_key = epoch_key or new_key()
        self.history: SharedKey | None = None  # Of the last dataset, if it keeps bookmarks.
        with tf.init_scope():
            self._holder = epoch_of(self.epoch_key)[1]

    @abc.abstractmethod
    def current(self) -> Any:
        """The distributed dataset whose new iterators are at the start of the current epoch."""

    @abc.abstractmethod
    def steps(self) -> int:
        """The steps in an epoch, the same on all hosts, or a negative cardinality."""

    @abc.abstractmethod
    def describe(self) -> str:
        """What a checkpoint must agree with."""

    @abc.abstractmethod
    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        """Moves one of the strategy's iterators; the result must be kept alive with it."""


def restart_in_place(iterator: Any, distributed: Any) -> object:
    """Restarts a strategy's iterator on another of its datasets, in the resources that it has.

    The result must be kept alive. No pipeline gets a second iterator, which would reshuffle it.
    """
    sources, keep = tf_private.replica_datasets(iterator, distributed)
    for target, source in zip(tf_private.device_iterators(iterator), sources, strict=True):
        resource = tf_private.iterator_resource(target)
        assert resource is not None
        with tf.device(resource.device):
            tf.raw_ops.MakeIterator(dataset=tf_private.variant_of(source), iterator=resource)
    return keep
