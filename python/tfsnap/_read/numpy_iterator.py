"""What `as_numpy_iterator` returns."""

from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import apply_op
from tfsnap._native.library import ops
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.state import (
    State,
    as_start_state,
    build_checkpointable,
    first_dataset,
    restart_iterator,
    state_of,
)


def _unshared(dataset: tf.data.Dataset) -> tf.data.Dataset:
    return apply_op(ops.tfsnap_unshared_dataset, dataset, dataset.element_spec)


def _as_array(value: Any) -> Any:
    if isinstance(value, tf.Tensor):
        return tf_private.view_as_numpy(value)
    if isinstance(value, tf.SparseTensor):  # Its parts may still be in a cached variant.
        parts = (value.indices, value.values, value.dense_shape)
        return tf.compat.v1.SparseTensorValue(*(part.numpy() for part in parts))
    return None if value is None else value.numpy()


class WritableIterator(tf.data.NumpyIterator):
    """Stock's iterator, but that its arrays are the caller's own, to write to."""

    def __init__(self, dataset: tf.data.Dataset, *, may_share: bool = True):
        self._may_share = may_share
        super().__init__(self._own(dataset))

    def _own(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return _unshared(dataset) if self._may_share else dataset

    def __next__(self) -> Any:
        return tf_private.map_leaves(_as_array, next(tf_private.iterator_behind(self)))


class NumpyIterator(WritableIterator):
    """The same, with a position as plain data."""

    def __init__(self, pipeline: ReadPipeline, owner: tf.data.Dataset):
        self._pipeline = pipeline
        self._datasets = owner, first_dataset(pipeline, owner, advance_epoch_at_end=False)
        self._ended = False
        super().__init__(self._datasets[1], may_share=not pipeline.fully_fused)

    def __next__(self) -> Any:
        self._ended = False
        try:
            return super().__next__()
        except StopIteration:
            self._ended = True
            raise

    def get_state(self) -> State:
        """As `ResumableIterator.get_state`."""
        self._pipeline.warn_of_unsaved_state()
        return state_of(self, self._pipeline, ended=self._ended)

    def set_state(self, state: State, strict: bool = True) -> None:
        """As `ResumableIterator.set_state`."""
        start = as_start_state(state, strict)
        dataset = self._own(
            build_checkpointable(self._pipeline, advance_epoch_at_end=False, start=start)
        )
        restart_iterator(tf_private.iterator_resource(self), dataset)
        self._datasets, self._ended = (self._datasets[0], dataset), False

    state_dict, load_state_dict = get_state, set_state
