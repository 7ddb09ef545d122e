"""Reads ranges of a Parquet file's rows, and stores Arrow's columns without Python's objects."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfsnap._python.failures import UnfitError
from tfsnap._python.fields import STRING, Field, Structure
from tfsnap._python.records import PARQUET, File, damaged, open_file
from tfsnap._python.wire import Bytes

_BATCH_BYTES = 1 << 20
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _open(path: str) -> pq.ParquetFile:
    source = open_file(path, 1 << 16) if "://" in path else pa.OSFile(path)
    # With a buffer, a large row group is not read into memory whole.
    return pq.ParquetFile(
        source, buffer_size=_BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _check_columns(name: str, opened: pq.ParquetFile, columns: list[str] | None) -> None:
    names = opened.schema_arrow.names
    if missing := [column for column in columns or () if column not in names]:
        raise ValueError(f"{name!r} has no column {missing[0]!r}. It has {names}.")


def describe(name: str, path: str, columns: list[str] | None) -> File:
    try:
        opened = _open(path)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(str(damaged(error, repr(name)))) from None
    _check_columns(name, opened, columns)
    metadata = opened.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = sum(
        column.total_uncompressed_size
        for group in groups
        for column in map(group.column, range(group.num_columns))
        if columns is None or any(f"{column.path_in_schema}.".startswith(f"{c}.") for c in columns)
    )
    return File(name, path, PARQUET, size, metadata.num_rows)


class ParquetReader:
    """Goes on from where it is if it can, since a row group can be decoded only from its start."""

    def __init__(self, file: File, columns: list[str] | None):
        self.file, self._columns = file, columns
        self._opened = _open(file.path)
        groups = map(self._opened.metadata.row_group, range(self._opened.num_row_groups))
        self._starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
        self._batch_rows = min(max(_BATCH_BYTES * self._starts[-1] // (file.size + 1), 1), 8192)
        self._row, self._coming = -1, iter(())

    def batches(self, start: int, stop: int | None) -> Iterator[tuple[int, Any]]:
        stop = min(self._starts[-1], stop or self._starts[-1])
        group = bisect.bisect_right(self._starts, start) - 1
        if start < stop and not self._starts[group] <= self._row <= start:
            groups = list(range(group, len(self._starts) - 1))
            self._row = self._starts[group]
            self._coming = self._opened.iter_batches(
                self._batch_rows, groups, self._columns, use_threads=False
            )
        while start < stop:
            try:
                batch: Any = next(self._coming)
            except (pa.ArrowException, OSError, StopIteration) as error:
                self._row = -1
                yield start, damaged(error, f"The data from there to row {stop - 1}")
                return
            if len(batch) > (wanted := stop - self._row):
                self._coming = itertools.chain([batch[wanted:]], self._coming)
            first, self._row = self._row, min(self._row + len(batch), stop)
            if self._row > start:
                yield start, batch[start - first : wanted]
                start = self._row


def _structure(kind: pa.DataType, where: str, shape: tuple[int | None, ...] = ()) -> Structure:
    if isinstance(kind, _LISTS):
        return _structure(kind.value_type, where, (*shape, getattr(kind, "list_size", None)))
    if isinstance(kind, pa.DictionaryType):
        return _structure(kind.value_type, where, shape)
    if isinstance(kind, pa.StructType):
        return {f.name: _structure(f.type, f"{where}[{f.name!r}]", shape) for f in kind}
    types = pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return Field.in_lists(np.dtype(kind.to_pandas_dtype()), shape, len(shape))
    is_time = types.is_temporal(kind) and not types.is_duration(kind)
    if is_time or "string" in str(kind)[:12] or "binary" in str(kind)[:17]:
        return Field.in_lists(STRING, shape, len(shape))
    raise UnfitError(
        f"{where} is of type {kind}, which no tensor holds. Leave it out with `columns`, or "
        "convert it in a function"
    )


def structure_of(file: File, columns: list[str] | None) -> Structure:
    """With the file's own types."""
    schema = _open(file.path).schema_arrow
    return _structure(pa.struct([schema.field(c) for c in columns or schema.names]), "element")


def _bytes(values: np.ndarray) -> Bytes:
    return np.ascontiguousarray(values).view(np.uint8).data


def _columns(array: Any, structure: Structure, lengths: Any = None) -> Iterator[Bytes]:
    if isinstance(array.type, pa.DictionaryType):
        array = array.dictionary_decode()
    if array.null_count:
        raise ValueError
    if isinstance(array.type, _LISTS) and lengths is None:
        yield from _columns(array.flatten(), structure, array.value_lengths().to_numpy())
    elif isinstance(structure, dict):
        if not isinstance(array.type, pa.StructType) or {f.name for f in array.type} != {
            *structure
        }:
            raise ValueError
        for key in sorted(structure):
            yield from _columns(array.field(key), structure[key], lengths)
    else:
        if not isinstance(structure, Field) or len(structure.shape) != (lengths is not None):
            raise ValueError
        if (
            structure.shape
            and structure.shape[0] is not None
            and any(lengths != structure.shape[0])
        ):
            raise ValueError
        yield b"" if lengths is None else _bytes(lengths.astype(np.int64))
        if structure.dtype == STRING and array.type in _STRINGS:
            _, offsets, data = (array := array.cast(pa.large_binary())).buffers()
            offsets = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
            yield from (_bytes(np.diff(offsets)), memoryview(data or b"")[offsets[0] : offsets[-1]])
        elif structure.dtype != STRING and array.type == pa.from_numpy_dtype(structure.dtype):
            yield from (b"", _bytes(array.to_numpy(zero_copy_only=False)))
        else:
            raise ValueError


def as_columns(batch: Any, structure: Structure) -> list[Bytes] | None:
    """As `wire.rows_body` takes them, or None if the rows must be looked at one by one."""
    if isinstance(batch, UnfitError):
        return None
    try:
        return list(_columns(batch.to_struct_array(), structure))
    except (ValueError, pa.ArrowException):
        return None
