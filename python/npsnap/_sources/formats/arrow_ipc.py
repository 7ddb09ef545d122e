"""Reads Arrow IPC, both as a file, which Feather is, and as a stream, which `datasets` writes."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from npsnap._sources.formats import table
from npsnap._sources.formats.file import ARROW_FILE, File
from npsnap._sources.formats.table import Rows, TableReader

_BYTES_BETWEEN_STARTS = 4 << 20


class Details(NamedTuple):
    starts: list[tuple[int, int | None]]  # The rows at which reading can begin, with their places.
    stored_size: int


class _Opened:
    """A batch's *place* is its number in a file, and its offset in a stream."""

    def __init__(self, source: Any, magic: bytes):
        self._source, self._is_file = source, magic == ARROW_FILE
        self._reader = (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(source)
        self.schema = self._reader.schema

    def batches(self, place: int | None) -> Iterator[tuple[int | None, Any]]:
        """Each after its place, if reading can begin there. None stands for the first place."""
        if self._is_file:
            for number in range(place or 0, self._reader.num_record_batches):
                yield number, self._reader.get_batch(number)
            return
        if place is not None:
            self._source.seek(place)
        for batch in self._reader:
            yield place, batch
            # A batch may need any of the dictionaries that came before it.
            place = None if self._reader.stats.num_dictionary_batches else self._source.tell()


def describe(file: File, columns: list[str] | None) -> File:
    # Through a map, only the batches' headers are read.
    source = table.open_source(file.path) if "://" in file.path else pa.memory_map(file.path)
    with source:
        opened = _Opened(source, file.magic)
        table.check_columns(file, opened.schema, columns)
        starts: list[tuple[int, int | None]] = [(0, None)]
        rows = size = since_start = 0
        for place, batch in opened.batches(None):
            if place is not None and since_start >= _BYTES_BETWEEN_STARTS:
                starts.append((rows, place))
                since_start = 0
            batch.validate()
            rows, since_start = rows + len(batch), since_start + batch.get_total_buffer_size()
            size += table.chosen(batch, file, columns).get_total_buffer_size()
    return file._replace(size=size, rows=rows, details=Details(starts, table.stored_size(file)))


def _validated(batch: Any) -> Any:
    """Arrow trusts the offsets in a batch, so damaged ones could crash the process."""
    batch.validate(full=True)
    return batch


class ArrowReader(TableReader):
    def __init__(self, file: File, columns: list[str] | None):
        if table.stored_size(file) != file.details.stored_size:
            raise table.changed(file)
        schema = _Opened(table.open_source(file.path), file.magic).schema
        super().__init__(file, columns, schema, [row for row, _ in file.details.starts])

    def _from_start(self, number: int) -> Iterator[Rows]:
        row, place = self.file.details.starts[number]
        with table.open_source(self.file.path) as source:
            placed = _Opened(source, self.file.magic).batches(place)
            batches = itertools.starmap(lambda _, batch: _validated(batch), placed)
            yield from table.numbered(batches, row)
