"""The records of files, in portions."""

import bisect
import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import json_lines
from npsnap._sources.formats.file import ARROW_FILE, ARROW_STREAM, PARQUET, File
from npsnap._sources.inputs import Inputs

if TYPE_CHECKING:
    from npsnap._sources.formats.table import Rows, TableReader

_PORTIONS = 64
_LEAST_BYTES, _LEAST_BYTES_IN_BATCHES, _MOST_BYTES = 1 << 10, 1 << 20, 4 << 20


def _open_table(file: File, columns: list[str] | None) -> "TableReader":
    from npsnap._sources.formats import arrow_ipc, csv_file, parquet  # They need pyarrow.

    if file.magic == PARQUET:
        return parquet.ParquetReader(file, columns)
    is_arrow = file.magic in (ARROW_FILE, ARROW_STREAM)
    return (arrow_ipc.ArrowReader if is_arrow else csv_file.CsvReader)(file, columns)


class Records(Inputs):
    """An unfinished save holds a pickle of this, which names this module and its `File`."""

    _table: "TableReader | None" = None
    _counter: json_lines.LineCounter | None = None
    _batch_size = 2**31

    def __init__(self, files: Sequence[File], columns: list[str] | None, batch_size: int | None):
        self.files, self.columns, self._batch_size = files, columns, batch_size or 1
        # A power of two, so that a small change to a file leaves the other files' portions alone.
        size = 1 << (sum(file.size for file in files) // _PORTIONS).bit_length()
        size = min(max(size, _LEAST_BYTES_IN_BATCHES if batch_size else _LEAST_BYTES), _MOST_BYTES)
        self._steps, counts = [], []
        for file in files:
            step, length = size, file.size
            if file.rows is not None:
                length, rows = file.rows, 1 << (size * file.rows // (file.size + 1)).bit_length()
                step = -(-max(rows // 2, 1) // self._batch_size) * self._batch_size
            self._steps.append(step)
            counts.append(1 if file.is_compressed else max(-(-length // step), 1))
        self.firsts = [0, *itertools.accumulate(counts)]  # Each file's first portion.
        self.portions = self.firsts[-1]
        if all(file.is_table for file in files):
            self.count = sum(file.rows or 0 for file in files)

    def _range(self, portion: int) -> tuple[File, int, int | None]:
        number = bisect.bisect_right(self.firsts, portion) - 1
        start = (portion - self.firsts[number]) * self._steps[number]
        is_last = portion + 1 == self.firsts[number + 1]
        return self.files[number], start, None if is_last else start + self._steps[number]

    def is_table(self, portion: int) -> bool:
        return self._range(portion)[0].is_table

    def table(self, file: File) -> "TableReader":
        if self._table is None or self._table.file is not file:
            self._table = _open_table(file, self.columns)
        return self._table

    def table_rows(self, portion: int) -> Iterator["Rows"]:
        file, start, stop = self._range(portion)
        return self.table(file).rows(start, stop)

    def _table_records(self, portion: int) -> Iterator[tuple[int, Any]]:
        """Holds on to the last batch's rows for `read_again`, since a table cannot go back."""
        recent: collections.deque[Rows] = collections.deque()
        self._recent, held = recent, 0
        for rows in self.table_rows(portion):
            while recent and held - len(recent[0].numbers) >= self._batch_size:
                held -= len(recent.popleft().numbers)
            recent.append(rows)
            held += len(rows.numbers)
            yield from rows.records()

    def read(self, portion: int) -> Iterator[tuple[int, Any]]:
        """A table's row is a dict already. A line comes alone, or with its file's constants."""
        file, start, stop = self._range(portion)
        if file.is_table:
            return self._table_records(portion)
        lines = json_lines.read(file, start, stop)
        constants = {each.name: each.value for each in file.constants}
        return ((n, (line, constants)) for n, line in lines) if constants else lines

    def read_again(self, portion: int, group: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        if not self.is_table(portion):
            return group
        first, last = group[0][0], group[-1][0]
        return [
            each for rows in self._recent for each in rows.records() if first <= each[0] <= last
        ]

    def value(self, raw: Any) -> Any:
        if type(raw) is dict:
            return raw
        line, constants = raw if type(raw) is tuple else (raw, None)
        if isinstance(line, UnfitError):
            raise line
        record = json_lines.parse(line)
        if not isinstance(record, dict):
            return record
        record = constants | record if constants else record
        return record if self.columns is None else json_lines.chosen(record, self.columns)

    def as_columns(self, values: list[Any], like: list[Any]) -> Any:
        if not all(isinstance(v, dict) for v in values) and any(isinstance(v, dict) for v in like):
            raise UnfitError("The line is no JSON object, as the others in its batch are.")
        return super().as_columns(values, [dict.fromkeys(self.columns)] if self.columns else like)

    def kind(self, portion: int) -> str:
        file = self._range(portion)[0]
        return f"{file.name!r}, " + ("row " if file.is_table else "the line at byte ")

    def name(self, portion: int, number: int) -> str:
        file = self._range(portion)[0]
        if file.is_table:
            return super().name(portion, number)
        if not self._counter or self._counter.file is not file or self._counter.offset > number:
            self._counter = json_lines.LineCounter(file)
        return f"{file.name!r}, line {self._counter.line_at(number)}"
