"""The plain forms of ragged and sparse arrays."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Ragged(NamedTuple):
    """Rows of different lengths. Row i is `values[row_splits[i]:row_splits[i + 1]]`.

    It is a named tuple of arrays, so JAX and PyTorch convert it as they do any other.

    >>> ragged = npsnap.Ragged.from_rows([[1, 2, 3], [4]])
    >>> ragged.row_splits.tolist(), ragged.to_list()
    ([0, 3, 4], [[1, 2, 3], [4]])

    Attributes:
        values: The rows end to end: an array, or a `Ragged` if the rows are ragged themselves.
        row_splits: Where each row starts, and at last where the last one ends.
    """

    values: Any
    row_splits: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[Any], splits_dtype: Any = np.int64) -> "Ragged":
        """From arrays, lists or `Ragged`s."""
        lengths = [len(r.row_splits) - 1 if isinstance(r, Ragged) else len(r) for r in rows]
        splits = np.cumsum([0, *lengths], dtype=splits_dtype)
        if rows and isinstance(rows[0], Ragged):
            inner = [each for row in rows for each in row.rows()]
            return cls(cls.from_rows(inner, splits_dtype) if inner else rows[0], splits)
        # An empty list has no type of its own.
        typed = [row for row, length in zip(rows, lengths, strict=True) if length] or rows[:1]
        return cls(np.concatenate(typed) if typed else np.zeros(0), splits)

    def rows(self) -> list[Any]:
        """Each row, as a view of `values`."""
        bounds = itertools.pairwise(self.row_splits.tolist())
        return [_between(self.values, begin, end) for begin, end in bounds]

    def to_list(self) -> list[Any]:
        """As nested lists."""
        return [row.to_list() if isinstance(row, Ragged) else row.tolist() for row in self.rows()]


def _between(values: Any, begin: int, end: int) -> Any:
    if not isinstance(values, Ragged):
        return values[begin:end]
    splits = values.row_splits[begin : end + 1]
    return Ragged(_between(values.values, splits[0], splits[-1]), splits - splits[0])


class Sparse(NamedTuple):
    """A sparse array, as TensorFlow stores one.

    >>> npsnap.Sparse(np.array([[2]]), np.array([7.0]), np.array([5])).values  # [0, 0, 7, 0, 0]
    array([7.])

    Attributes:
        indices: For each value, its index in each dimension.
        values: A vector.
        dense_shape: The shape of the array that it stands for.
    """

    indices: np.ndarray
    values: np.ndarray
    dense_shape: np.ndarray
