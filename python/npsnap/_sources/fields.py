"""The structure of what a function returns, and how it is inferred from some."""

import collections
import dataclasses
import datetime
import os
import uuid
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from npsnap._base.arrays import Ragged
from npsnap._base.dtypes import STRING, as_numpy, name_of
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema
from npsnap._sources.failures import UnfitError

TEXTS = (str, bytes, bytearray, os.PathLike, datetime.date, datetime.time, uuid.UUID)
_EXACT_UP_TO = {2: 2.0**11, 4: 2.0**24, 8: 2.0**53}  # For whole numbers, by a float's bytes.
Structure = Any  # Dicts and tuples of Field.


@dataclasses.dataclass(frozen=True)
class Field:
    dtype: np.dtype
    shape: tuple[int | None, ...]
    ragged_rank: int = 0

    @classmethod
    def in_lists(cls, dtype: np.dtype, shape: tuple[int | None, ...], lists: int) -> "Field":
        """`shape` begins with that many levels of lists, whose rows may differ in length."""
        unknown = [axis for axis, size in enumerate(shape) if size is None]
        return cls(dtype, shape, max(unknown, default=0) if lists else 0)

    def __str__(self) -> str:
        name = "string" if self.dtype == STRING else self.dtype.name
        return f"{name} of shape {list(self.shape)}" if self.shape else f"a scalar {name}"


@dataclasses.dataclass(frozen=True)
class Layout:
    structure: Structure
    one_each: bool  # Whether each input must give exactly one element.
    is_given: bool = False  # Whether the user has chosen the types.


class NoValueError(UnfitError):
    """The sample has only nulls or empty lists in some place."""


def is_embedded_file(keys: Collection[Any]) -> bool:
    """Whether a dict is an image or a sound as `datasets` stores it. Its path may be null."""
    return len(keys) == 2 and "bytes" in keys and "path" in keys


def loses_units(given: np.ndarray, dtype: np.dtype) -> bool:
    """Whether a type of floats would move one of the values by 1 or more."""
    if dtype.kind != "f" or given.dtype.kind not in "iuf" or not given.size:
        return False
    sizes, exact = np.abs(given, dtype=np.float64), _EXACT_UP_TO.get(dtype.itemsize, np.inf)
    if sizes.item(sizes.argmax()) < exact:  # The usual case, at the least cost for a short list.
        return False
    large = given[(sizes >= exact) & np.isfinite(sizes)]
    with np.errstate(over="ignore"):
        return bool(np.any(abs(large.astype(dtype) - large.astype(np.longdouble)) >= 1))


def _kind(value: Any) -> Any:
    if isinstance(value, Ragged):
        return Ragged
    if isinstance(value, Mapping):
        return frozenset(value)
    if isinstance(value, tuple):
        return len(value)
    if isinstance(value, list | range):
        return list
    return str if isinstance(value, TEXTS) else np.ndarray


def _array_field(values: list[Any], where: str, lists: int) -> Field:
    arrays = [np.asarray(value) for value in values]
    own = [a.dtype for a, v in zip(arrays, values, strict=True) if type(v) not in (int, float)]
    plain = {
        np.dtype("f4" if type(v) is float else "i8") for v in values if type(v) in (int, float)
    }
    if arrays[0].dtype.kind in "OUS" and all(isinstance(x, TEXTS) for x in arrays[0].flat):
        dtype = STRING
    elif unfit := [v for a, v in zip(arrays, values, strict=True) if a.dtype.kind in "OMm"]:
        raise UnfitError(
            f"{where} is of type {type(unfit[0]).__name__}, which no tensor holds. Have the "
            "function turn it into numbers or strings"
        )
    elif np.dtype("f4") in plain and not any(dtype.kind in "fc" for dtype in own):
        dtype = np.dtype("f4")
    else:
        dtype = np.result_type(*own, 0) if plain and own else np.result_type(*own, *plain)
    if any(loses_units(array, dtype) for array in arrays):
        dtype = np.dtype("f8")
    shapes = [array.shape for array in arrays if array.ndim == arrays[0].ndim]
    sizes = [size[0] if len(set(size)) == 1 else None for size in zip(*shapes, strict=True)]
    return Field.in_lists(dtype, (*[None] * lists, *sizes), lists)


def infer(values: list[Any], where: str = "element", lists: int = 0) -> Structure:
    """The structure that most of the values have. A list of dicts becomes a dict of lists."""
    values = [value for value in values if value is not None]
    if not values:
        raise NoValueError(f"{where} has only nulls or empty lists in the first elements")
    kind = collections.Counter(map(_kind, values)).most_common(1)[0][0]
    values = [value for value in values if _kind(value) == kind]
    if kind is list:
        return infer([item for value in values for item in value[:256]], where, lists + 1)
    if kind is Ragged:
        inner = infer([value.values for value in values], where)
        return Field(
            inner.dtype, (*[None] * (lists + 2), *inner.shape[1:]), lists + 1 + inner.ragged_rank
        )
    if kind is str:
        return Field.in_lists(STRING, (None,) * lists, lists)
    if kind is np.ndarray:
        return _array_field(values, where, lists)

    def child(key: Any) -> Structure:
        if key == "path" and is_embedded_file(kind) and not any(value[key] for value in values):
            return infer([""], where, lists)
        return infer([value[key] for value in values], f"{where}[{key!r}]", lists)

    if isinstance(kind, int):
        return tuple(map(child, range(kind)))
    if not all(isinstance(key, str) for key in kind):
        raise UnfitError(f"{where} is a dict whose keys are not all strings")
    return {key: child(key) for key in values[0]}


def as_schema(structure: Structure) -> Schema:
    def column(field: Field) -> Column:
        kind: Any = "ragged" if field.ragged_rank else "dense"
        return Column(name_of(field.dtype), field.shape, kind, field.ragged_rank)

    return schemas.map_leaves(column, structure)


def of_schema(schema: Schema) -> Structure:
    """Raises TypeError for what no function can return."""

    def field(leaf: Any) -> Field:
        if not isinstance(leaf, Column) or leaf.kind == "sparse" or leaf.shape is None:
            raise TypeError(
                "`output_signature` must be dicts and tuples of dense or ragged specs, each with a "
                f"known rank; got {leaf!r}."
            )
        return Field(as_numpy(leaf.dtype), leaf.shape, leaf.ragged_rank)

    def plain(part: Any) -> Structure:
        if isinstance(part, Mapping):
            return {key: plain(value) for key, value in part.items()}
        return tuple(map(plain, part)) if isinstance(part, tuple) else field(part)

    return plain(schema)


def as_sent(structure: Structure) -> list[tuple[str, int, int]]:
    """The type, the rank and the ragged levels of each field, as core/helpers/rows.h has them."""
    return [
        (name_of(field.dtype), len(field.shape) - field.ragged_rank, field.ragged_rank)
        for field in schemas.leaves(structure)
    ]
