"""What gives a strategy its input, and moves that input to a checkpoint's place."""

import abc
import functools
from typing import Any, NamedTuple

import tensorflow as tf

from npsnap._plan.pipeline import RestorePolicy
from npsnap._plan.seeds import new_key
from npsnap._plan.state import State
from tfsnap._base import tf_private
from tfsnap._native.library import ops

UNKNOWN = int(tf.data.UNKNOWN_CARDINALITY)


def epoch_of(key: Any, at_least: Any = 0, *, reset: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Raises or resets an epoch counter. Returns its value, and a tensor that keeps it alive."""
    with tf.device("CPU:0"):
        epoch, holder = ops.tfsnap_epoch(key, at_least, reset=reset)
    return epoch, holder


def report(loop_key: Any, steps: Any, ended: Any) -> None:
    """Devices prefetch, so only the training loop knows how many steps it has received."""
    with tf.device("CPU:0"):
        ops.tfsnap_received(loop_key, steps, ended)


class Position(NamedTuple):
    """Of an iterator. One that seeks counts the steps since it was started or restored."""

    epoch: int = 0
    steps: int = 0
    ended: bool = False

    @property
    def next_epoch(self) -> int:
        """That of the next iterator. One batch is only a look."""
        return self.epoch + (self.ended or self.steps > 1)


class Feed(abc.ABC):
    """One of the strategy's own iterators, with what it takes to save and to move it."""

    iterator: Any
    loop_key = ""  # For `report`.

    @abc.abstractmethod
    def describe(self) -> Any:
        """Text that says, with the position, where the iterator is."""

    @abc.abstractmethod
    def restore(
        self, description: str, position: Position, accept: RestorePolicy | None = None
    ) -> Position:
        """Moves the iterator, and returns its position."""

    @abc.abstractmethod
    def restore_serialized(self, serialized: tf.Tensor) -> Position:
        """The same, for the checkpoint of an iterator of another kind."""

    @abc.abstractmethod
    def state_at(self, position: Position) -> State: ...

    @abc.abstractmethod
    def go_to_state(self, state: State, strict: bool) -> Position: ...


class StrategyInput(abc.ABC):
    """Makes the strategy's own distributed datasets and iterators."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, epoch_key: str):
        self._strategy, self._options = strategy, options
        self.epoch_key, self.loop_key = epoch_key, new_key()
        with tf.init_scope():
            self._holder = epoch_of(self.epoch_key)[1]

    @functools.cached_property
    def context(self) -> tf.distribute.InputContext:
        contexts = []

        def note(context: tf.distribute.InputContext) -> tf.data.Dataset:
            contexts.append(context)
            return tf.data.Dataset.range(0).batch(1)

        self._strategy.distribute_datasets_from_function(note, self._options)
        return contexts[0]

    @abc.abstractmethod
    def current(self) -> Any:
        """The distributed dataset for a graph to iterate over. It reports under `loop_key`."""

    @abc.abstractmethod
    def feed(self, least_epoch: int = 0, *, exactly: bool = False) -> Feed:
        """A new iterator, at the next epoch or a later one. With `exactly`, at that very one."""

    @abc.abstractmethod
    def steps(self) -> int:
        """The steps in an epoch, the same on all hosts, or a negative cardinality."""


def restart_in_place(iterator: Any, distributed: Any) -> object:
    """Restarts a strategy's iterator on another of its datasets, in the resources that it has.

    The result must be kept alive. No pipeline gets a second iterator, which would reshuffle it.
    """
    sources, keep = tf_private.replica_datasets(iterator, distributed)
    for target, source in zip(tf_private.device_iterators(iterator), sources, strict=True):
        resource = tf_private.iterator_resource(target)
        assert resource is not None
        tf_private.restart_iterator(resource, source)
    return keep
