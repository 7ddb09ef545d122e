"""The structure, the types and the shapes of a step's elements."""

import collections
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Literal, Protocol

Schema = Any  # A leaf, or tuples and dicts of them.
Shape = tuple[int | None, ...] | None


class Leaf(Protocol):
    """A Column, or a value that only the host understands."""

    @property
    def width(self) -> int:
        """How many columns the kernels have for it."""

    def batched(self, size: int | None) -> "Leaf": ...

    def unbatched(self) -> "Leaf": ...


@dataclasses.dataclass(frozen=True)
class Column:
    """The type and the shape of one array in each element.

    >>> npsnap.Column("int32", (None, 3))
    dense int32 [None, 3]

    Attributes:
        dtype: NumPy's name for the type, or "string".
        shape: None stands for a size that varies, or in place of the tuple for any shape.
        kind: "dense", "ragged" or "sparse".
        ragged_rank: How many levels of row splits a ragged array has. One of 0 is a row of a ragged
            array. It comes as a dense one, and a batch of those is ragged.
        splits_dtype: The type of those.
    """

    dtype: str
    shape: Shape
    kind: Literal["dense", "ragged", "sparse"] = "dense"
    ragged_rank: int = 0
    splits_dtype: str = "int64"

    width = 1

    def batched(self, size: int | None) -> "Column":
        shape = None if self.shape is None else (size, *self.shape)
        return dataclasses.replace(self, shape=shape, ragged_rank=self._ragged_rank_by(1))

    def unbatched(self) -> "Column":
        shape = None if self.shape is None else self.shape[1:]
        return dataclasses.replace(self, shape=shape, ragged_rank=self._ragged_rank_by(-1))

    def _ragged_rank_by(self, change: int) -> int:
        return self.ragged_rank + change if self.kind == "ragged" else 0

    def is_compatible_with(self, other: "Column") -> bool:
        """Whether one array could be of both."""
        if dataclasses.replace(self, shape=other.shape) != other:
            return False
        if self.shape is None or other.shape is None:
            return True
        pairs = zip(self.shape, other.shape, strict=False)
        return len(self.shape) == len(other.shape) and all(
            a == b or None in (a, b) for a, b in pairs
        )

    @property
    def has_one_shape(self) -> bool:
        return self.shape is not None and None not in self.shape

    def __str__(self) -> str:
        shape = "of unknown rank" if self.shape is None else list(self.shape)
        return f"{self.kind} {self.dtype} {shape}"

    __repr__ = __str__


def is_dense(leaf: Leaf) -> bool:
    return isinstance(leaf, Column) and leaf.kind == "dense"


def is_dict(value: Any) -> bool:
    return type(value) in (dict, collections.OrderedDict)


def leaves(nest: Any) -> list[Any]:
    """In the order of the kernels' columns."""
    if is_dict(nest):
        return [leaf for key in sorted(nest) for leaf in leaves(nest[key])]
    return [leaf for part in nest for leaf in leaves(part)] if isinstance(nest, tuple) else [nest]


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """It visits them in the same order."""
    if is_dict(nest):
        changed = {key: map_leaves(change, nest[key]) for key in sorted(nest)}
        return type(nest)((key, changed[key]) for key in nest)
    if isinstance(nest, tuple):
        return getattr(nest, "_make", tuple)(map_leaves(change, part) for part in nest)
    return change(nest)


def with_leaves(like: Any, values: Iterable[Any]) -> Any:
    rest = iter(values)
    return map_leaves(lambda _: next(rest), like)


def width(schema: Schema) -> int:
    return sum(leaf.width for leaf in leaves(schema))


def batched(schema: Schema, size: int | None) -> Schema:
    return map_leaves(lambda leaf: leaf.batched(size), schema)


def unbatched(schema: Schema) -> Schema:
    return map_leaves(lambda leaf: leaf.unbatched(), schema)


def common_leaf(a: Any, b: Any) -> Any:
    """The leaf that stands for the values of both, or None."""
    if not (isinstance(a, Column) and isinstance(b, Column)):
        return a if a == b else None
    if dataclasses.replace(a, shape=b.shape) != b:
        return None
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return dataclasses.replace(a, shape=None)
    sizes = zip(a.shape, b.shape, strict=True)
    return dataclasses.replace(a, shape=tuple(x if x == y else None for x, y in sizes))


def with_dense_rows(schema: Schema) -> Schema:
    """A row of a ragged tensor is a plain tensor in all but its schema, which this mends."""

    def dense(leaf: Leaf) -> Leaf:
        if isinstance(leaf, Column) and leaf.kind == "ragged" and not leaf.ragged_rank:
            return Column(leaf.dtype, leaf.shape)
        return leaf

    return map_leaves(dense, schema)
