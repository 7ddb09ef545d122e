"""A host's share of each batch of a stream."""

from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import Shares


def _has_rows(leaf: Any) -> bool:
    return (
        bool(tf_private.flat_specs(leaf)) and getattr(leaf, "shape", tf.TensorShape(None)).rank != 0
    )


def share_spec(spec: Spec, shares: Shares) -> Spec:
    def of_share(leaf: Any) -> Any:
        if not _has_rows(leaf):
            return leaf
        size = shares.size_of(leaf.shape[0] if leaf.shape.rank else None)
        return tf_private.batch_spec(tf_private.unbatch_spec(leaf), size)

    return tf_private.map_leaves(of_share, spec)


def share_in_stock(batches: tf.data.Dataset, shares: Shares) -> tf.data.Dataset:
    """One share of each batch, as kernels/stream/sharing.cc cuts it."""
    spec = batches.element_spec

    def cut(leaf: Any, value: Any) -> Any:
        if not _has_rows(leaf):
            return value
        rows = (
            value.nrows(tf.int64)
            if isinstance(value, tf.RaggedTensor)
            else tf.shape(value, tf.int64)[0]
        )
        start, end = (
            share * (rows // shares.total)
            + tf.minimum(tf.cast(share, tf.int64), rows % shares.total)
            for share in (shares.first, shares.first + 1)
        )
        if not isinstance(value, tf.SparseTensor):
            return value[start:end]
        inner = value.dense_shape[1:]
        return tf.sparse.slice(
            value, tf.concat([[start], 0 * inner], 0), tf.concat([[end - start], inner], 0)
        )

    @tf_private.unconverted
    def share(*element: Any) -> Any:
        return tf_private.map_leaves(cut, spec, element if type(spec) is tuple else element[0])

    mapped = batches.map(share)
    return VariantDataset(tf_private.variant_of(mapped), share_spec(spec, shares), [mapped])


def warn_of_repeated_work(builder: StreamBuilder) -> None:
    names = [name for name, is_early in builder.costly if is_early or not builder.can_share_rows]
    if names and builder.shares and builder.shares.taken < builder.shares.total:
        logging.warning(
            "tfsnap: every host computes every row of %s, and not only its own, because a later "
            "step needs all the results: a filter, the width of a padded batch, ignore_errors, or "
            "a map that may mix the rows of a batch. Put that step first, or do the map when "
            "you save the snapshot.",
            " and ".join(names),
        )
