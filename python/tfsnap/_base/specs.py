"""Element specs: which can be stored, and how they come back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from google.protobuf import message

from npsnap._base import errors
from npsnap._format.snapshot import Snapshot
from npsnap._plan import nests
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema
from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec


def encode(spec: Spec) -> bytes:
    """Raises TypeError for elements that a snapshot cannot hold."""
    for where, node in nests.walk(spec):
        if isinstance(node, Mapping) and not all(isinstance(key, str) for key in node):
            problem = "is a dict whose keys are not all strings. Map it to one with string keys"
        elif isinstance(node, tf.data.DatasetSpec | tf.data.IteratorSpec):
            problem = "is a nested dataset. Flatten it with flat_map, or batch it into a tensor"
        elif isinstance(node, tf.TypeSpec) and any(
            flat.dtype == tf.resource for flat in tf_private.flat_specs(node)
        ):
            problem = "is a handle to a resource. Map it to the resource's value"
        else:
            continue
        raise TypeError(f"Cannot save this dataset: {where} {problem}.")
    if not tf_private.flat_specs(spec):
        raise TypeError("Cannot save this dataset: its elements have no tensor.")
    try:
        return tf_private.encode_spec(spec)
    except TypeError as error:
        raise TypeError(
            f"Cannot save this dataset: {error} Map it to tuples and dicts of tensors."
        ) from error


def decode(snapshot: Snapshot) -> Spec:
    """None for a snapshot that has stored none."""
    if snapshot.encoded_spec is None:
        return None
    try:
        spec = tf_private.decode_spec(snapshot.encoded_spec)
        tf_private.flat_specs(spec)
    except (message.DecodeError, ValueError, TypeError, AttributeError) as error:
        cause = f"is damaged, or has a type that this process has not imported ({error})"
        raise errors.damaged(snapshot.spec_path, cause) from error
    return snapshot.with_namedtuples(spec)


def splits_types(spec: Spec) -> list[int]:
    """For each flat tensor: the type of its row splits if it is ragged, -1 if sparse, else 0."""

    def code(leaf: tf.TypeSpec) -> int:
        if isinstance(leaf, tf.RaggedTensorSpec):
            return int(leaf.row_splits_dtype.as_datatype_enum)
        return -1 if isinstance(leaf, tf.SparseTensorSpec) else 0

    return [code(leaf) for leaf in tf_private.leaves(spec) for _ in tf_private.flat_specs(leaf)]


def empty_batch(spec: Spec) -> Any:
    """A batch of no rows, in which every unknown dimension is 0."""

    def empty(leaf: tf.TypeSpec) -> Any:
        if not tf_private.flat_specs(leaf):
            return None
        if not isinstance(leaf, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec):
            raise TypeError(f"Only dense, ragged and sparse tensors split among hosts: {leaf}.")
        if leaf.shape.rank == 0:
            return tf.zeros([], leaf.dtype)
        known = leaf.shape.as_list() if leaf.shape.rank else [0]
        shape = [0] + [size or 0 for size in known[1:]]

        def values(inner: list[int]) -> tf.Tensor:
            return tf.constant([], leaf.dtype, [0, *inner])

        if isinstance(leaf, tf.SparseTensorSpec):
            return tf.SparseTensor(tf.zeros([0, len(shape)], tf.int64), values([]), shape)
        if isinstance(leaf, tf.TensorSpec):
            return values(shape[1:])
        result = values(shape[leaf.ragged_rank + 1 :])
        for _ in range(leaf.ragged_rank):
            splits = tf.zeros([1], leaf.row_splits_dtype)
            result = tf.RaggedTensor.from_row_splits(result, splits, validate=False)
        return result

    return tf_private.map_leaves(empty, spec)


def flat_empty_batch(spec: Spec) -> list[tf.Tensor]:
    """`empty_batch`, as the tensors that a dataset op yields."""
    values = tf_private.leaves(empty_batch(spec))
    return [
        tensor
        for value in values
        if value is not None
        for tensor in tf_private.to_flat(tf.type_spec_from_value(value), value)
    ]


def output_attrs(spec: Spec) -> dict[str, list[Any]]:
    """The attributes that say what a dataset op yields."""
    flat = tf_private.flat_specs(spec)
    return {"output_types": [s.dtype for s in flat], "output_shapes": [s.shape for s in flat]}


@dataclasses.dataclass(frozen=True)
class _OtherLeaf:
    """A part of an element that plans know nothing about, such as an optional."""

    spec: Spec

    @property
    def width(self) -> int:
        return len(tf_private.flat_specs(self.spec))

    def batched(self, size: int | None) -> "_OtherLeaf":
        return _OtherLeaf(tf_private.batch_spec(self.spec, size))

    def unbatched(self) -> "_OtherLeaf":
        return _OtherLeaf(tf_private.unbatch_spec(self.spec))

    def __repr__(self) -> str:
        return repr(self.spec)


def as_schema(spec: Spec) -> Schema:
    def as_leaf(leaf: Any) -> schemas.Leaf:
        if type(leaf) not in (tf.TensorSpec, tf.RaggedTensorSpec, tf.SparseTensorSpec):
            return _OtherLeaf(leaf)
        column = leaf.dtype.name, None if leaf.shape.rank is None else tuple(leaf.shape)
        if type(leaf) is tf.RaggedTensorSpec:
            return Column(*column, "ragged", leaf.ragged_rank, leaf.row_splits_dtype.name)
        return Column(*column, "dense" if type(leaf) is tf.TensorSpec else "sparse")

    return schemas.map_leaves(as_leaf, spec)


def as_spec(schema: Schema) -> Spec:
    def of_leaf(leaf: Any) -> Spec:
        if isinstance(leaf, _OtherLeaf):
            return leaf.spec
        if leaf.kind == "ragged":
            return tf.RaggedTensorSpec(leaf.shape, leaf.dtype, leaf.ragged_rank, leaf.splits_dtype)
        return (tf.TensorSpec if leaf.kind == "dense" else tf.SparseTensorSpec)(
            leaf.shape, leaf.dtype
        )

    return schemas.map_leaves(of_leaf, schema)
