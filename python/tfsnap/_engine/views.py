"""A view as the dataset op that reads it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._plan.builder import as_words
from npsnap._plan.view import View
from tfsnap._base import specs
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._native.library import ops


def _strings(items: Sequence[str | tf.Tensor]) -> tf.Tensor:
    return tf.stack(items) if any(map(tf.is_tensor, items)) else tf.constant(items)


def _words(name: str, numbers: Sequence[Any]) -> Any:
    if any(map(tf.is_tensor, numbers)):
        return tf.strings.join([name, *map(tf.as_string, numbers)], " ")
    return as_words(name, *numbers)


def read(
    view: View, epoch_key: str = "", spec: Spec = None, tensors: Sequence[tf.Tensor] = ()
) -> tf.data.Dataset:
    """Its iterators count their passes under `epoch_key`. The rest is for old forms of a view."""
    spec = specs.as_spec(view.schema) if spec is None else spec
    paths, load_keys, waits, unchecked = map(list, zip(*view.locations, strict=True))
    with tf.device("CPU:0"):
        op = ops.tfsnap_read if tf.executing_eagerly() else ops.tfsnap_read_dataset
        variant = op(
            _strings(paths),
            tf.constant(load_keys),
            tf.constant(waits),
            tf.constant(unchecked),
            _strings([_words(*step) for step in view.numbered_steps()]),
            tf.constant(epoch_key),
            tf.constant(-1 if view.timeout is None else view.timeout, tf.float64),
            tf.constant(""),
            [*view.tables, *tensors],
            splits_types=specs.splits_types(spec),
            **specs.output_attrs(spec),
        )
    return VariantDataset(variant, spec)
