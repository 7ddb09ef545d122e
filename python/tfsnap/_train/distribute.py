"""`tfsnap.distribute`: the strategy's own input, with a count of the steps that are consumed."""

import functools
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from absl import logging

from npsnap._plan.seeds import new_key
from npsnap._plan.state import State
from npsnap._plan.step import Step
from npsnap._plan.steps import Interleave
from npsnap._plan.steps.window import StackedWindows
from tfsnap._base import tf_private
from tfsnap._native.library import ops
from tfsnap._read import checkpoints
from tfsnap._read.dataset import pipeline_of
from tfsnap._train.replaying_input import ReplayingInput
from tfsnap._train.seeking_input import SeekingInput
from tfsnap._train.strategy_input import UNKNOWN, Feed, Position, StrategyInput, epoch_of, report

# A replayed dataset's count of epochs lives as long as the dataset: its key, and what holds it.
_epoch_counts: weakref.WeakKeyDictionary[Any, tuple[str, tf.Tensor]] = weakref.WeakKeyDictionary()


class _Spec(tf.TypeSpec):
    """The type of a distributed dataset or iterator: its class, and its parts' types."""

    def __init__(self, is_iterator: bool, parts: tuple[Any, ...]):
        self._is_iterator, self._parts = is_iterator, tuple(parts)

    @property
    def value_type(self) -> type:
        return DistributedIterator if self._is_iterator else DistributedDataset

    def _serialize(self) -> tuple[Any, ...]:
        return self._is_iterator, self._parts

    @property
    def _component_specs(self) -> Any:
        return self._parts

    def _to_components(self, value: Any) -> Any:
        return tuple(value._parts())

    def _from_components(self, components: Any) -> Any:
        if self._is_iterator:
            return DistributedIterator(None, _IteratorParts(*components))
        return DistributedDataset(None, _DatasetParts(*components))


class _Composite(tf_private.CompositeTensor):
    def _parts(self) -> Any:
        raise NotImplementedError

    @property
    def _type_spec(self) -> _Spec:
        return _Spec(
            isinstance(self, DistributedIterator),
            tuple(map(tf.type_spec_from_value, self._parts())),
        )

    @property
    def type_spec(self) -> tf.TypeSpec:
        """The spec to put in an `input_signature`."""
        return self._type_spec


class _IteratorParts(NamedTuple):
    inner: Any  # The strategy's iterator.
    epoch_key: tf.Tensor  # Names the count of a replay's epochs.
    loop_key: tf.Tensor  # For `report`.
    length: tf.Tensor  # The steps in an epoch, or a negative cardinality.
    position: tf.Tensor  # A handle to the variable that holds a Position.
    made: tf.Tensor  # When, in seconds.


@tf_private.unconverted
class DistributedIterator(
    _Composite, tf.distribute.DistributedIterator, checkpoints.CheckpointedIterator
):
    """Goes into a `tf.train.Checkpoint`; a restore also moves it for functions already traced."""

    def __init__(self, feed: Feed | None, parts: _IteratorParts):
        self._feed, self._own = feed, parts

    def _parts(self) -> _IteratorParts:
        return self._own

    @property
    def element_spec(self) -> Any:
        return self._own.inner.element_spec

    def _position(self) -> tf.Tensor:
        return tf.raw_ops.ReadVariableOp(resource=self._own.position, dtype=tf.int64)

    def _count(self, has_value: Any) -> None:
        own = self._own
        with tf.device("CPU:0"):
            epoch, steps, _ = tf.unstack(self._position(), 3)
            steps += tf.cast(has_value, tf.int64)
            ended = tf.cast(tf.logical_not(has_value) | tf.equal(steps, own.length), tf.int64)
            tf.raw_ops.AssignVariableOp(
                resource=own.position, value=tf.stack([epoch, steps, ended])
            )
            epoch_of(own.epoch_key, epoch + tf.maximum(ended, tf.cast(steps > 1, tf.int64)))
            report(own.loop_key, steps, tf.logical_not(has_value))
            first = tf.equal(steps, 1) & has_value
            if not tf.executing_eagerly():
                log = tf.compat.v1.logging.info
                words = "tfsnap: the first batch came after", _now() - own.made, "s."
                tf.cond(first, lambda: tf.print(*words, output_stream=log), tf.no_op)
            elif first:
                logging.info("tfsnap: the first batch came after %.3f s.", time.time() - own.made)

    def get_next_as_optional(self) -> tf.experimental.Optional:
        """The next step's input, or an optional with no value once all replicas have ended."""
        optional = self._own.inner.get_next_as_optional()
        self._count(optional.has_value())
        return optional

    def get_next(self, name: str | None = None) -> Any:
        """The next step's input; raises `tf.errors.OutOfRangeError` at the end."""
        try:
            value = self._own.inner.get_next()
        except tf.errors.OutOfRangeError:
            self._count(tf.constant(False))
            raise
        with tf.control_dependencies(_tensors(value)):
            self._count(tf.constant(True))
        return value

    def __iter__(self) -> "DistributedIterator":
        return self

    def __next__(self) -> Any:
        try:
            return self.get_next()
        except tf.errors.OutOfRangeError:
            raise StopIteration from None

    @property
    def _eager_feed(self) -> Feed:
        if self._feed is None:
            raise TypeError(
                "Only an iterator that was made eagerly has a state to save or restore."
            )
        return self._feed

    def _set_position(self, position: Position) -> None:
        epoch_of(self._own.epoch_key, position.next_epoch, reset=True)
        tf.raw_ops.AssignVariableOp(
            resource=self._own.position, value=tf.constant([*map(int, position)], tf.int64)
        )

    def get_state(self) -> State:
        """As `ResumableIterator.get_state`. It is the same on every host."""
        epoch, steps, ended = map(int, self._position())
        return self._eager_feed.state_at(Position(epoch, steps, bool(ended)))

    def set_state(self, state: State, strict: bool = True) -> None:
        """As `ResumableIterator.set_state`."""
        self._set_position(self._eager_feed.go_to_state(state, strict))

    state_dict, load_state_dict = get_state, set_state

    def tensors_to_save(self) -> checkpoints.Tensors:
        with tf.device("CPU:0"):
            version = tf.constant(checkpoints.DISTRIBUTED_VERSION, tf.int64)
            description = tf.convert_to_tensor(self._eager_feed.describe())
            return dict(
                zip(checkpoints.DISTRIBUTED, (version, description, self._position()), strict=True)
            )

    def restore_serialized(self, serialized: tf.Tensor) -> None:
        self._set_position(self._eager_feed.restore_serialized(serialized))

    def restore_described(self, description: str, epoch: int, steps: int, ended: bool) -> None:
        self._set_position(self._eager_feed.restore(description, Position(epoch, steps, ended)))


def _now() -> tf.Tensor:
    """`tf.timestamp` is refused under op determinism, though this one is only for the log."""
    with tf.device("CPU:0"):
        return ops.tfsnap_time()


def _tensors(value: Any) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(value, expand_composites=True) if tf.is_tensor(leaf)]


class _DatasetParts(NamedTuple):
    inner: Any  # The strategy's dataset.
    epoch_key: tf.Tensor
    loop_key: tf.Tensor
    length: tf.Tensor


@tf_private.unconverted
class DistributedDataset(_Composite, tf.distribute.DistributedDataset):
    """What `distribute` returns. A new iterator takes the next epoch, unless after a look."""

    def __init__(
        self, make_input: Callable[[], StrategyInput] | None, parts: _DatasetParts | None = None
    ):
        self._make_input, self._given = make_input, parts

    @functools.cached_property
    def _input(self) -> StrategyInput:
        assert self._make_input
        with tf.init_scope():
            return self._make_input()

    def _parts_around(self, inner: Any, loop_key: str) -> _DatasetParts:
        with tf.device("CPU:0"):
            keys = tf.constant(self._input.epoch_key), tf.constant(loop_key)
            return _DatasetParts(inner, *keys, tf.constant(self._input.steps(), tf.int64))

    def _parts(self) -> _DatasetParts:
        return self._given or self._parts_around(self._input.current(), self._input.loop_key)

    @functools.cached_property
    def element_spec(self) -> Any:
        return self._parts().inner.element_spec

    @property
    def cardinality(self) -> int:
        """The steps in an epoch, or tf.data's constant for infinite or unknown."""
        return UNKNOWN if self._make_input is None else self._input.steps()

    def __iter__(self) -> DistributedIterator:
        made = _now()
        feed = self._input.feed() if tf.executing_eagerly() and self._make_input else None
        inner, epoch_key, loop_key, length = (
            self._parts_around(feed.iterator, feed.loop_key) if feed else self._parts()
        )
        with tf.device("CPU:0"):
            position = tf_private.anonymous_variable(tf.int64, [3])
            start = tf.stack([epoch_of(epoch_key)[0], 0, 0])
            tf.raw_ops.AssignVariableOp(resource=position, value=start)
        return DistributedIterator(
            feed, _IteratorParts(iter(inner), epoch_key, loop_key, length, position, made)
        )

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        """Folds `reduce_func(state, step's input)` over an epoch."""
        iterator = iter(self)

        def step(optional: tf.experimental.Optional, state: Any) -> tuple[Any, Any]:
            state = reduce_func(state, optional.get_value())
            return iterator.get_next_as_optional(), state

        return tf.while_loop(
            lambda optional, _: optional.has_value(),
            step,
            (iterator.get_next_as_optional(), initial_state),
            parallel_iterations=1,
        )[1]


def _epoch_key_for(source: Any) -> str:
    if not isinstance(source, tf.data.Dataset):
        return new_key()
    if source not in _epoch_counts:
        _epoch_counts[source] = (key := new_key()), epoch_of(key)[1]
    return _epoch_counts[source][0]


def _hides_batches(plan: Step) -> bool:
    """Whether its elements may be batches that inner datasets have made, which only stock cuts."""
    inner = (step for step in plan.walk() if isinstance(step, Interleave | StackedWindows))
    return not plan.batch_levels and any(inner)


def input_for(
    strategy: tf.distribute.Strategy, source: Any, options: Any, strict: bool = True
) -> StrategyInput:
    """The input that suits a dataset, or a function that makes one."""
    if tf_private.has_remote_workers():
        raise NotImplementedError(
            "tfsnap cannot feed the remote workers of `experimental_connect_to_cluster`: each "
            "would count epochs by itself, and their shares would overlap. Run the program on "
            "every host, with MultiWorkerMirroredStrategy or `host_shard`. Or use the strategy's "
            "own `distribute_datasets_from_function`, which does not resume."
        )
    pipeline, policies = pipeline_of(source), tf.data.experimental.AutoShardPolicy
    if pipeline:
        policy = source.options().experimental_distribute.auto_shard_policy
        if pipeline.share or (
            policy not in (policies.OFF, policies.HINT) and not _hides_batches(pipeline.plan)
        ):
            return SeekingInput(strategy, options, source, pipeline, strict)
    return ReplayingInput(strategy, options, source, _epoch_key_for(source))


@tf_private.unconverted
def distribute(
    strategy: tf.distribute.Strategy,
    ds_or_function: tf.data.Dataset | Callable[[tf.distribute.InputContext], tf.data.Dataset],
    options: tf.distribute.InputOptions | None = None,
    *,
    strict: bool = True,
) -> DistributedDataset:
    """Feeds a strategy, as its own two methods for that do, with an iterator that resumes.

    Over a tfsnap dataset, global batch t has the same examples on any number of hosts and
    replicas, and a checkpoint from one topology goes on under another.

    >>> strategy = tf.distribute.get_strategy()
    >>> iterator = iter(tfsnap.distribute(strategy, tfsnap.load(numbers).batch(4)))
    >>> checkpoint = tf.train.Checkpoint(data=iterator)
    >>> saved = checkpoint.save(folder / "distributed")
    >>> _ = next(iterator), checkpoint.restore(saved)
    >>> next(iterator).numpy()
    array([0, 1, 2, 3])

    Args:
        strategy: Any strategy. Under ParameterServerStrategy the result is the strategy's own,
            for `create_per_worker_dataset`, and does not resume.
        ds_or_function: A dataset batched by the global size, or a function from an
            `InputContext` to one pipeline's dataset, batched by the per-replica size.
        options: Passed on to the strategy.
        strict: If false, a checkpoint's restore accepts what `set_state` does without `strict`.
    """
    if not isinstance(strategy, tf.distribute.Strategy | tf.compat.v1.distribute.Strategy):
        raise TypeError(f"`strategy` must be a tf.distribute.Strategy; got {strategy!r}.")
    if not isinstance(ds_or_function, tf.data.Dataset) and not callable(ds_or_function):
        raise TypeError(
            "Pass a dataset that is not distributed yet, or a function that makes one; got "
            f"{type(ds_or_function).__name__}."
        )
    if isinstance(strategy, tf.distribute.ParameterServerStrategy):
        if callable(ds_or_function):
            return strategy.distribute_datasets_from_function(ds_or_function, options)
        return strategy.experimental_distribute_dataset(ds_or_function, options)
    return DistributedDataset(lambda: input_for(strategy, ds_or_function, options, bool(strict)))
