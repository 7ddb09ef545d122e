"""Between the core's values, which binding/values.h describes, and the elements that users see."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from npsnap._base import dtypes
from npsnap._base.arrays import Ragged, Sparse
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema

Assemble = Callable[[list[Any]], Any]


def _ragged(value: Any, splits_dtype: str) -> Any:
    if not isinstance(value, tuple):  # The rows of a batch, each by itself.
        return Ragged.from_rows([_ragged(row, splits_dtype) for row in value], splits_dtype)
    ragged = value[-1]
    for splits in value[-2::-1]:
        ragged = Ragged(ragged, splits)
    return ragged


def _sparse(value: np.ndarray) -> Sparse:
    if value.ndim == 1:
        return Sparse(*(part for (part,) in value))
    rows = [_sparse(row) for row in value]
    return Sparse(
        np.concatenate([np.insert(row.indices, 0, n, axis=1) for n, row in enumerate(rows)]),
        np.concatenate([row.values for row in rows]),
        np.insert(np.max([row.dense_shape for row in rows], axis=0), 0, len(rows)),
    )


def _of_leaf(leaf: Any, at: int) -> Assemble:
    if not leaf.width:
        return lambda values: None
    if leaf.kind == "ragged":
        return lambda values: _ragged(values[at], leaf.splits_dtype)
    return (
        (lambda values: _sparse(values[at])) if leaf.kind == "sparse" else operator.itemgetter(at)
    )


def assembler(schema: Schema, first: int = 0) -> Assemble:
    """All that depends only on the schema is done once. Its values begin at `first`."""
    if not (schemas.is_dict(schema) or isinstance(schema, tuple)):
        return _of_leaf(schema, first)
    keys: Any = sorted(schema) if schemas.is_dict(schema) else range(len(schema))
    parts = {}
    for key in keys:
        parts[key] = assembler(schema[key], first)
        first += schemas.width(schema[key])
    if schemas.is_dict(schema):
        named = [(key, parts[key]) for key in schema]
        return lambda values: {key: part(values) for key, part in named}
    make = getattr(schema, "_make", tuple)
    return lambda values: make([part(values) for part in parts.values()])


def _empty(column: Column) -> Any:
    dtype = dtypes.as_numpy(column.dtype)
    if column.shape == ():
        return np.array(b"", dtype) if dtype == dtypes.STRING else np.zeros((), dtype)
    shape = [0, *(size or 0 for size in (column.shape or ())[1:])]
    if column.kind == "sparse":
        return [np.zeros((0, len(shape)), np.int64), np.zeros(0, dtype), np.array(shape, np.int64)]
    values = np.zeros([0, *shape[column.ragged_rank + 1 :]], dtype)
    splits = [np.zeros(1, column.splits_dtype) for _ in range(column.ragged_rank)]
    return (*splits, values) if column.kind == "ragged" else values


def empty_values(schema: Schema) -> list[Any]:
    """For the core: the columns of a batch of no rows, in which every unknown dimension is 0."""
    return [_empty(leaf) for leaf in schemas.leaves(schema) if leaf.width]


def empty_batch(schema: Schema) -> Any:
    def as_element(leaf: Any) -> Any:
        value = _empty(leaf) if leaf.width else None
        if isinstance(value, tuple):
            return _ragged(value, leaf.splits_dtype)
        return Sparse(*value) if isinstance(value, list) else value

    return schemas.map_leaves(as_element, schema)
