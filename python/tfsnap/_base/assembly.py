"""Turns the flat tensors that a dataset op yields into the element that the user sees."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec


def assembler(spec: Spec) -> Callable[[list[tf.Tensor]], Any]:
    """What `from_flat` does for a spec, with all that depends only on the spec done once."""
    if type(spec) is tf.TensorSpec:
        return operator.itemgetter(0)
    if type(spec) is tuple or type(spec) is dict:
        keys = sorted(spec) if isinstance(spec, dict) else range(len(spec))
        ends = list(
            itertools.accumulate((len(tf_private.flat_specs(spec[key])) for key in keys), initial=0)
        )
        parts = {key: (assembler(spec[key]), slice(*ends[i : i + 2])) for i, key in enumerate(keys)}
        if isinstance(spec, tuple):
            return lambda flat: tuple(make(flat[at]) for make, at in parts.values())
        named = [(key, *parts[key]) for key in spec]
        return lambda flat: {key: make(flat[at]) for key, make, at in named}
    if type(spec) is tf.RaggedTensorSpec and spec.ragged_rank == 1 and spec.shape[1:2] == [None]:

        def ragged(flat: list[tf.Tensor]) -> tf.RaggedTensor:
            if not tf.executing_eagerly():
                return tf_private.from_flat(spec, flat)  # It gives the static shapes too.
            return tf_private.decode_ragged_rows(flat[0], spec)

        return ragged
    if type(spec) is tf.SparseTensorSpec:

        def sparse(flat: list[tf.Tensor]) -> tf.SparseTensor:
            if not tf.executing_eagerly():
                return tf_private.from_flat(spec, flat)
            return tf_private.decode_sparse(flat[0], spec.dtype)

        return sparse
    return functools.partial(tf_private.from_flat, spec)
