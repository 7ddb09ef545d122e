"""What `iter` and `as_numpy_iterator` return."""

import functools
from typing import Any, NoReturn

import tensorflow as tf

from npsnap._open.wrappers import check_reader
from npsnap._plan.pipeline import Use
from npsnap._plan.state import State
from tfsnap._base import forks, tf_private
from tfsnap._base.variant_dataset import QuickIterator, unshared
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations import states as old_states
from tfsnap._migrations.old_forms import old_forms
from tfsnap._read import checkpoints
from tfsnap._read.loop import Loop
from tfsnap._read.serialize import Policy, stock_state

_NOT_OURS = "needs a dataset from tfsnap.load. For any other, use tfsnap.serialize_iterator."


@tf_private.unconverted
class Iterator(checkpoints.CheckpointedIterator, QuickIterator):
    """Over any dataset. `lack` says why it has no state as plain data."""

    def __init__(self, dataset: tf.data.Dataset, policy: Policy | None = None, lack: str = ""):
        with tf.device(tf_private.variant_of(dataset).device):
            super().__init__(dataset)
        self.resource_handle = tf_private.iterator_resource(self)
        self._given_policy, self._lack = policy, lack
        forks.keep_in_child(self.resource_handle)

    def policy_for_stock(self, policy: Policy | None) -> Policy:
        policy = policy or self._given_policy
        if policy is None:
            with tf.init_scope():
                options = tf_private.dataset_behind(self).options()
            policy = options.experimental_external_state_policy
        # After a step of stock's, the default stays that of a tfsnap dataset.
        return policy or (Policy.WARN if self._lack else Policy.FAIL)

    def serialized(self, policy: Policy | None = None) -> tf.Tensor:
        return stock_state(self.resource_handle, self.policy_for_stock(policy))

    def dataset_to_export(self) -> tf.data.Dataset:
        """One whose iterators can restore this one's state, and leave this one alone."""
        return tf_private.dataset_behind(self)

    def tensors_to_save(self) -> checkpoints.Tensors:
        return {checkpoints.PLAIN: self.serialized()}

    def restore_serialized(self, serialized: tf.Tensor) -> None:
        with tf.device("CPU:0"):
            tf.raw_ops.DeserializeIterator(
                resource_handle=self.resource_handle, serialized=serialized
            )

    def restore_described(self, *_: Any) -> None:
        raise checkpoints.refusal(
            "its checkpoint is from `distribute`, and the dataset has steps of stock's"
        )

    def _refuse(self, method: str) -> NoReturn:
        raise TypeError(f"`{method}` {self._lack or _NOT_OURS}")

    def get_state(self) -> Any:
        self._refuse("get_state")

    def set_state(self, state: Any, strict: bool = True) -> None:
        self._refuse("set_state")

    state_dict, load_state_dict = get_state, set_state


@tf_private.unconverted
class PlanIterator(Loop, Iterator):
    """With `writable`, nothing else holds the memory of its elements."""

    def __init__(
        self, pipeline: Pipeline, use: Use, policy: Policy | None = None, *, writable: bool = False
    ):
        check_reader(pipeline)
        Loop.__init__(self, pipeline, use, policy)
        self._copies = writable and not pipeline.is_stored
        if not pipeline.is_stored:
            forks.warn_if_forked()
        # What it runs: a pipeline, and whether in the forms that it had in earlier releases.
        self._running = pipeline, False
        Iterator.__init__(self, self._dataset_for(self._use, *self._running))

    def _dataset_for(self, use: Use, pipeline: Pipeline, has_old_forms: bool) -> tf.data.Dataset:
        others = old_forms(pipeline, use.but(loop="")) if has_old_forms else []
        dataset = pipeline.dataset(use, is_alone=not others, others=others)
        return unshared(dataset) if self._copies else dataset

    def _run(self, pipeline: Pipeline, use: Use, *, has_old_forms: bool = False) -> None:
        dataset = self._dataset_for(use, pipeline, has_old_forms)
        tf_private.restart_iterator(self.resource_handle, dataset)
        self._running, self._restarted = (pipeline, has_old_forms), dataset

    def policy_for_stock(self, policy: Policy | None) -> Policy:
        self.check_unsaved_state(policy)
        return Policy.IGNORE

    def dataset_to_export(self) -> tf.data.Dataset:
        use = self._use.but(loop="", audience=f"{self._use.audience}-{self._use.loop}")
        return self._dataset_for(use, *self._running)

    def restore_serialized(self, serialized: tf.Tensor) -> None:
        try:
            return super().restore_serialized(serialized)
        except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
            text = old_states.whole_state_in(serialized)
        if text:
            return self.go_on_from(text)
        # Stock's steps have saved rows there, so they have to finish the epoch.
        others = self._dataset_for(self._use, self._pipeline, True)
        Iterator(others).restore_serialized(serialized)  # Raises before this one has moved.
        use = self._use.but(least_epoch=old_states.shuffled_passes_in(serialized))
        self._run(self._pipeline, use, has_old_forms=True)
        return super().restore_serialized(serialized)


def _as_array(value: Any) -> Any:
    if isinstance(value, tf.Tensor):
        return tf_private.view_as_numpy(value)
    if isinstance(value, tf.SparseTensor):  # Its parts may still be in a cached variant.
        parts = (value.indices, value.values, value.dense_shape)
        return tf.compat.v1.SparseTensorValue(*(part.numpy() for part in parts))
    return None if value is None else value.numpy()


@tf_private.unconverted
class AroundIterator(checkpoints.CheckpointedIterator):
    """The base of the iterators that have the state of another."""

    _inner: Iterator

    def serialized(self, policy: Policy | None = None) -> tf.Tensor:
        return self._inner.serialized(policy)

    def restore_serialized(self, serialized: tf.Tensor) -> None:
        self._inner.restore_serialized(serialized)

    def restore_described(self, *described: Any) -> None:
        self._inner.restore_described(*described)

    @functools.wraps(Loop.get_state, ["__doc__"])
    def get_state(self) -> State:
        return self._inner.get_state()

    @functools.wraps(Loop.set_state, ["__doc__"])
    def set_state(self, state: State, strict: bool = True) -> None:
        self._inner.set_state(state, strict)

    state_dict, load_state_dict = get_state, set_state


class NumpyIterator(AroundIterator, tf.data.NumpyIterator):
    """Stock's iterator, but that its arrays are the caller's own, to write to."""

    def __init__(self, inner: Iterator):
        tf.data.NumpyIterator.__init__(self, inner)
        self._inner = inner

    def __next__(self) -> Any:
        return tf_private.map_leaves(_as_array, next(self._inner))

    def tensors_to_save(self) -> checkpoints.Tensors:
        return {checkpoints.NUMPY: self.serialized()}

    def save(self) -> tf.Tensor:
        """The state as a string, in stock's form."""
        parts = [tf.io.serialize_tensor(part) for part in tf.unstack(self.serialized())]
        return tf.strings.reduce_join(tf.io.encode_base64(parts), separator=",")

    def restore(self, state: Any) -> None:
        parts = tf.unstack(tf.io.decode_base64(tf.strings.split(state, ",")))
        self.restore_serialized(tf.stack([tf.io.parse_tensor(part, tf.variant) for part in parts]))
