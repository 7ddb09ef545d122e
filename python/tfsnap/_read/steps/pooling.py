"""`pack_examples` and `batch_by_tokens`, which group a pool of examples by their lengths."""

import abc
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._read.steps.batch import look_back_from_batches, padding
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder

_TOO_LONG = ("error", "truncate", "drop")
_ADDED = {"segment_ids": -1, "positions": -2}  # As kernels/stream/stages/packed_rows.cc has them.


def _vectors(spec: Spec, method: str) -> list[int]:
    """The columns that have a length: those whose length varies, if there are any."""
    leaves = tf_private.leaves(spec)
    if unfit := [s for s in leaves if not isinstance(s, tf.TensorSpec) or s.shape.rank is None]:
        raise TypeError(
            f"`{method}` needs dense tensors of known rank, and one column is {unfit[0]}. Leave it "
            "out with load(..., columns=...), or give it a shape with tf.ensure_shape in a map."
        )
    vectors = [column for column, leaf in enumerate(leaves) if leaf.shape.rank]
    if not vectors:
        raise TypeError(f"`{method}` needs a vector in each element, and these are {spec}.")
    return [column for column in vectors if leaves[column].shape[0] is None] or vectors


class Pooling(Step):
    """`computed` has the columns that maps have made. A stored one's length costs less to get."""

    method: str

    def __init__(self, before: tf.data.Dataset, limit: int, too_long: str, computed: set[int]):
        if too_long not in _TOO_LONG:
            raise ValueError(f"`too_long` must be one of {_TOO_LONG}; got {too_long!r}.")
        self.name = f"{self.method}({limit})"
        self._before, self._limit, self._too_long = before, limit, too_long
        self._computed, self._vectors = computed, _vectors(before.element_spec, self.method)
        builder, spec = StreamBuilder(), self._spec()
        self._add_stages(builder)
        self.stock = builder.build_on(before, spec)

    @property
    @abc.abstractmethod
    def _measured(self) -> list[int]: ...

    @abc.abstractmethod
    def _spec(self) -> Spec: ...

    @abc.abstractmethod
    def _add_stages(self, builder: StreamBuilder) -> None: ...

    def _words(self, builder: StreamBuilder) -> list[Any]:
        """Those of kernels/stream/pooling_stage.h."""
        return [*builder.examining(Later(), "-"), self._limit, self._too_long, self._measured]

    def again(self, before: tf.data.Dataset) -> "Pooling":
        return type(self)(before, self._limit, self._too_long, self._computed)

    def with_index(self, before: tf.data.Dataset) -> None:
        return None

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        self._add_stages(builder)
        builder.note(self.name)


class PackExamples(Pooling):
    method = "pack_examples"

    @property
    def _measured(self) -> list[int]:
        leaves = tf_private.leaves(self._before.element_spec)
        return [
            min(self._vectors, key=lambda c: (c in self._computed, not leaves[c].dtype.is_integer))
        ]

    def _with_added(self, element: Any, added: dict[str, Any]) -> Any:
        if isinstance(element, Mapping):
            return {**element, **added}
        return (*element, added) if isinstance(element, tuple) else {"tokens": element, **added}

    def _spec(self) -> Spec:
        def packed(leaf: tf.TensorSpec) -> tf.TensorSpec:
            inner = leaf.shape[1:] if leaf.shape.rank else leaf.shape
            if not inner.is_fully_defined() or (leaf.dtype == tf.string and not leaf.shape.rank):
                raise TypeError(
                    f"`pack_examples` cannot give each token its part of a column that is {leaf}. "
                    "Leave that out, with load(..., columns=...) or a map."
                )
            return tf.TensorSpec([self._limit, *inner], leaf.dtype)

        before = self._before.element_spec
        if isinstance(before, Mapping) and (taken := before.keys() & _ADDED.keys()):
            raise ValueError(
                f"`pack_examples` adds the column {min(taken)!r}, which the elements have already. "
                "Leave that out, or rename it in a map."
            )
        added = dict.fromkeys(_ADDED, tf.TensorSpec([self._limit], tf.int32))
        return self._with_added(tf_private.map_leaves(packed, before), added)

    @property
    def _outputs(self) -> list[int]:
        numbered = tf_private.with_leaves(
            self._before.element_spec, range(len(tf_private.leaves(self._before.element_spec)))
        )
        return list(tf_private.leaves(self._with_added(numbered, _ADDED)))

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        deciding, exact = (
            frozenset(self._outputs[c] for c in columns if self._outputs[c] >= 0)
            for columns in (later.deciding, later.exact)
        )
        return look_back_from_batches(later.reordering()).but(
            deciding=deciding | {*self._measured}, exact=exact, fixed_groups=later.fixed_groups
        )

    def _add_stages(self, builder: StreamBuilder) -> None:
        builder.stage("pack", *self._words(builder), self._outputs)
        builder.computed = {c for c, of in enumerate(self._outputs) if of in builder.computed}
        builder.batch_levels = builder.batch_size = 0
        builder.can_share_rows = builder.all_computed = False


class TokenBatches(Pooling):
    method = "batch_by_tokens"

    @property
    def _measured(self) -> list[int]:
        return self._vectors

    def _padded(self) -> tf.data.Dataset:
        """Stock's padding, which checks the types. Truncating may make a fixed length shorter."""
        spec = self._before.element_spec
        shapes = [leaf.shape for leaf in tf_private.leaves(spec)]
        for column in self._measured:
            shapes[column] = tf.TensorShape([None, *shapes[column][1:]])
        return tf.data.Dataset.padded_batch(self._before, 1, tf_private.with_leaves(spec, shapes))

    def _spec(self) -> Spec:
        return self._padded().element_spec

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        return look_back_from_batches(later.reordering()).but(
            deciding=later.deciding | {*self._measured}
        )

    def _add_stages(self, builder: StreamBuilder) -> None:
        builder.stage("token_batches", *self._words(builder))
        builder.begin_batches(0)
        builder.stage("collate", *padding(self._padded(), builder), [])
