"""Reads ranges of a table's rows through Arrow, whatever the format of its file."""

import abc
import bisect
import collections
import itertools
import os
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import file as stored
from npsnap._sources.formats.file import File

READ_ERRORS = (pa.ArrowException, UnicodeDecodeError, *stored.READ_ERRORS)


class Rows(NamedTuple):
    numbers: Sequence[int]  # By which messages name them.
    batch: Any  # Arrow's RecordBatch, or the UnfitError that stands for one row.

    def cut(self, start: int, stop: int | None = None) -> "Rows":
        is_error = isinstance(self.batch, UnfitError)
        return Rows(self.numbers[start:stop], self.batch if is_error else self.batch[start:stop])

    def records(self) -> Iterator[tuple[int, Any]]:
        """A dict or an error for each, after its number."""
        if isinstance(self.batch, UnfitError):
            return zip(self.numbers, [self.batch], strict=True)
        try:
            return zip(self.numbers, self.batch.to_pylist(), strict=True)
        except (ValueError, OverflowError):
            return ((number, _record(self.batch, i)) for i, number in enumerate(self.numbers))


def _record(batch: Any, row: int) -> Any:
    record = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        try:
            record[name] = column[row].as_py()
        except (ValueError, OverflowError) as error:
            cause = "a time outside the years 1 to 9999" if type(error) is OverflowError else error
            return UnfitError(
                f"The column {name!r} has a value that Python cannot hold ({cause}). Leave the "
                "column out with `columns`, or the row with `max_errors`."
            )
    return record


def numbered(batches: Iterator[Any], first: int) -> Iterator[Rows]:
    for batch in batches:
        yield Rows(range(first, first := first + len(batch)), batch)


def open_source(path: str) -> Any:
    return stored.open_stored(path, 1 << 16) if "://" in path else pa.OSFile(path)


def unreadable(error: Exception, what: str) -> UnfitError:
    if not isinstance(error, NotImplementedError):
        damage = stored.damaged(error, what)
        return UnfitError(f"{damage} If all copies fail, it was written wrongly: write it anew.")
    return UnfitError(
        f"{what} has something that pyarrow cannot read ({str(error).strip()}). Choose other "
        "`columns`, or write the file anew."
    )


def changed(file: File) -> UnfitError:
    """It ends the portion, so `max_errors` does not pass over it."""
    return UnfitError(
        f"{file.name!r} has changed since `from_files` was called. Call that again, and save what "
        "it returns."
    )


def stored_size(file: File) -> int:
    with open_source(file.path) as source:
        source.seek(0, os.SEEK_END)
        return int(source.tell())


def _reach(arrays: dict[str, Any], column: str) -> Any:
    """A name with dots may reach into structs."""
    if column in arrays:
        return arrays[column]
    outer, dot, inner = column.partition(".")
    if not dot or outer not in arrays or not pa.types.is_struct(arrays[outer].type):
        return None
    fields = enumerate(arrays[outer].type)
    return _reach({field.name: pc.struct_field(arrays[outer], [i]) for i, field in fields}, inner)


def _arrays(batch: Any, file: File) -> dict[str, Any]:
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, value, kind in file.constants:
        if name not in arrays:
            arrays[name] = pa.repeat(pa.scalar(value, kind), len(batch))
    return arrays


def chosen(batch: Any, file: File, columns: list[str] | None) -> Any:
    """The batch as the user sees it."""
    if columns is None and not file.constants:
        return batch
    arrays = _arrays(batch, file)
    return pa.record_batch({name: _reach(arrays, name) for name in columns or arrays})


def _no_rows(schema: pa.Schema) -> Any:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], names=schema.names)


def check_columns(file: File, schema: pa.Schema, columns: list[str] | None) -> None:
    arrays = _arrays(_no_rows(schema), file)
    for column in columns or ():
        if _reach(arrays, column) is None:
            names = reprlib.Repr()
            names.maxlist, names.maxstring = 100, 100
            raise ValueError(
                f"{file.name!r} has no column {column!r}. It has {names.repr(list(arrays))}."
            )
    for name, count in collections.Counter(schema.names).items():
        if count > 1 and name in (columns or arrays):
            raise ValueError(
                f"{file.name!r} has {count} columns named {name!r}. Rename them, or choose others "
                "with `columns`."
            )


class TableReader(abc.ABC):
    """A file can be decoded only from some of its rows, so this goes on from where it is."""

    def __init__(self, file: File, columns: list[str] | None, schema: pa.Schema, starts: list[int]):
        """`starts` has those rows."""
        self.file, self._columns, self._schema, self._starts = file, columns, schema, starts
        self._row = -1
        self._coming: Iterator[Rows] = iter(())

    @abc.abstractmethod
    def _from_start(self, number: int) -> Iterator[Rows]:
        """All the rows from `starts[number]` on. They may have more columns than were chosen."""

    @property
    def schema(self) -> pa.Schema:
        return chosen(_no_rows(self._schema), self.file, self._columns).schema

    def rows(self, start: int, stop: int | None) -> Iterator[Rows]:
        """If the file is damaged, one error stands for the rest of the range."""
        total = self.file.rows or 0
        stop = min(total, stop or total)
        number = bisect.bisect_right(self._starts, start) - 1
        if start < stop and not self._starts[number] <= self._row <= start:
            self._row, self._coming = self._starts[number], self._from_start(number)
        while start < stop:
            try:
                rows = next(self._coming)
            except (*READ_ERRORS, StopIteration) as error:
                self._row = -1
                yield Rows([start], unreadable(error, f"The data from there to row {stop - 1}"))
                return
            if len(rows.numbers) > (wanted := stop - self._row):
                self._coming = itertools.chain([rows.cut(wanted)], self._coming)
            first, self._row = self._row, min(self._row + len(rows.numbers), stop)
            if self._row > start:
                numbers, batch = rows.cut(start - first, wanted)
                is_error = isinstance(batch, UnfitError)
                yield Rows(numbers, batch if is_error else chosen(batch, self.file, self._columns))
                start = self._row
