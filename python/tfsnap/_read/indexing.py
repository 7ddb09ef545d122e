"""Reads a view's elements by their indices."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._base import errors
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.assembly import assembler
from tfsnap._engine import views
from tfsnap._native.library import ops
from tfsnap._read.direct_gather import DirectGather


@tf_private.unconverted
class Indexer:
    def __init__(self, view: View):
        self._view, self._reader = view, views.read(view)
        self._spec = self._reader.element_spec
        self._one_element = tf_private.flat_specs(self._spec), assembler(self._spec)
        self._direct: DirectGather | None = None

    def __call__(self, index: Any) -> Any:
        if self._direct and tf_private.is_eager_now():
            if isinstance(index, int | np.integer) and type(index) is not bool:
                found = self._direct.one(int(index)) if -(2**63) < index < 2**63 else None
            else:
                indices = _as_plain_indices(index)
                found = None if indices is None else self._direct.many(indices)
            if found is not None:
                return found
        found = self._by_op(index)
        if (
            not self._direct
            and tf.executing_eagerly()
            and DirectGather.suits(self._view, self._reader)
        ):
            self._direct = DirectGather(self._view)
        return found

    def _by_op(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise TypeError("A dataset takes no slice. Use skip and take, or a list of indices.")
        if type(index) is int and abs(index) < 2**63:
            indices, (flat, assemble) = index, self._one_element
        else:
            indices = _as_indices(index)
            spec = self._spec
            if indices.shape.rank:
                spec = tf_private.batch_spec(spec, indices.shape[0])
            flat, assemble = tf_private.flat_specs(spec), assembler(spec)

        def gather() -> list[tf.Tensor]:
            return ops.tfsnap_gather(
                tf_private.variant_of(self._reader), indices, [s.dtype for s in flat]
            )

        try:
            with tf.device("CPU:0"):
                if isinstance(indices, int) or indices.shape.num_elements():
                    tensors = gather()
                else:  # No stored row gives the shapes of an empty batch, so the spec must.
                    empty = functools.partial(specs.flat_empty_batch, spec)
                    tensors = tf.nest.flatten(tf.cond(tf.size(indices) > 0, gather, empty))
        except tf.errors.OutOfRangeError as error:
            raise IndexError(errors.describe(error)) from None
        if not tf.executing_eagerly():
            for tensor, expected in zip(tensors, flat, strict=True):
                tensor.set_shape(expected.shape)
        return assemble(tensors)


def _as_plain_indices(index: Any) -> np.ndarray | None:
    """If it is a list or an array of integers."""
    if isinstance(index, np.ndarray) or (type(index) is list and index and type(index[0]) is int):
        indices = np.asarray(index)
        if indices.ndim == 1 and indices.size and indices.dtype.kind == "i":
            return np.ascontiguousarray(indices, np.int64)
    return None


def _as_indices(index: Any) -> tf.Tensor:
    if not any(map(tf.is_tensor, tf.nest.flatten(index))):
        index = np.asarray(index)  # Keeps a boolean mask from being taken for indices.
        index = index if index.size or index.dtype != float else index.astype(np.int64)  # For [].
    indices = tf.convert_to_tensor(index)
    if not indices.dtype.is_integer or indices.shape.rank not in (0, 1):
        raise TypeError(f"An index must be an integer or a list of them; got {index!r}.")
    signed = tf.cast(indices, tf.int64)
    return tf.where(signed < 0, tf.int64.max, signed) if indices.dtype == tf.uint64 else signed
