"""The dataset of `Dataset.from_tensor_slices`."""

from typing import Any

import numpy as np

from npsnap._base import dtypes
from npsnap._base.arrays import Ragged
from npsnap._native.module import core
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column
from npsnap._write.source_dataset import Description, SourceDataset

_LARGEST_PART, _LEAST_PART = 32 << 20, 2 << 20  # In bytes.
_RECORD_BYTES = 32


class _Stored:
    """One column: its row splits from the outside in, and then its values. It is a copy."""

    def __init__(self, given: Any):
        splits = []
        while isinstance(given, Ragged):
            splits.append(np.array(given.row_splits, np.int64))
            given = given.values
        self.parts = (*splits, _own_array(given))
        if self.parts[-1].ndim == 0:
            raise ValueError(f"`from_tensor_slices` needs arrays with rows; got {given!r}.")
        for level, below in zip(splits, self.parts[1:], strict=False):
            rows = len(below) - (below is not self.parts[-1])
            is_vector = level.ndim == 1 and level.size
            if not is_vector or level[0] or level[-1] != rows or np.any(level[1:] < level[:-1]):
                raise ValueError(f"The row splits of a Ragged must ascend from 0 to {rows}.")
        self.rows = len(self.parts[0]) - bool(splits)

    @property
    def column(self) -> Column:
        *splits, values = self.parts
        name, inner = dtypes.name_of(values.dtype), values.shape[1:]
        core.dtype_number(name)  # Which refuses a type that no snapshot holds.
        if not splits:
            return Column(name, inner)
        return Column(name, (*[None] * len(splits), *inner), "ragged", len(splits) - 1)


def _as_bytes(text: Any) -> bytes:
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"An array of objects must hold only strings, and this one has {text!r}. For rows of "
            "different lengths, use npsnap.Ragged.from_rows."
        )
    return text.encode() if isinstance(text, str) else bytes(text)


def _own_array(given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise ValueError("The rows differ in length. Use npsnap.Ragged.from_rows.") from None
    if array.dtype.kind not in "OSU":
        return np.array(array, array.dtype.newbyteorder("="), order="C")
    texts = np.asarray(given, object)  # NumPy's own strings lose the zero bytes at their ends.
    return np.array([*map(_as_bytes, texts.flat)], object).reshape(texts.shape)


def _stored(nest: Any) -> Any:
    if schemas.is_dict(nest):
        if not all(isinstance(key, str) for key in nest):
            raise TypeError(f"The keys of a dict must be strings; got {list(nest)}.")
        return {key: _stored(part) for key, part in nest.items()}
    if isinstance(nest, tuple) and not isinstance(nest, Ragged):
        return getattr(nest, "_make", tuple)(map(_stored, nest))
    return _Stored(nest)


def _checksum(array: np.ndarray) -> tuple[int, int]:
    """With its size."""
    if array.dtype != object:
        return core.checksum(array), array.nbytes
    lengths = np.fromiter(map(len, array.flat), np.int64, array.size)
    joined = np.frombuffer(b"".join([lengths.tobytes(), *array.flat]), np.uint8)
    return _checksum(joined)


class Slices(SourceDataset):
    def __init__(self, arrays: Any):
        stored = _stored(arrays)
        self._columns = tuple(each.parts for each in schemas.leaves(stored))
        counts = {each.rows for each in schemas.leaves(stored)}
        if len(counts) != 1:
            raise ValueError(f"All the arrays need one number of rows; they have {sorted(counts)}.")
        super().__init__(schemas.map_leaves(lambda each: each.column, stored), counts.pop())

    def _describe(self) -> Description:
        sums = [_checksum(part) for parts in self._columns for part in parts]
        size = sum(size for _, size in sums) + len(self) * len(self._columns) * _RECORD_BYTES
        parts = max(-(-size // _LARGEST_PART), min(core.usable_cores(), size // _LEAST_PART))
        return Description((len(self), sums), len(self), parts)

    def _for_core(self, seed: int) -> "core.Source":
        return core.memory_source(self._columns, len(self))
