"""Reads Parquet files."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq

from npsnap._sources.formats import detection, table
from npsnap._sources.formats.file import File
from npsnap._sources.formats.table import Rows, TableReader

_BATCH_BYTES = 1 << 20
_SIGNATURE_BYTES = 28  # They follow a plain footer if the columns are encrypted.


def _open(source: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        buffer_size=_BATCH_BYTES,  # So that a large row group is not read into memory whole.
        pre_buffer=False,
        page_checksum_verification=True,
        # In nanoseconds, times outside the years 1677 to 2262 would wrap around.
        coerce_int96_timestamp_unit="us",
    )


def describe(file: File, columns: list[str] | None) -> File:
    with table.open_source(file.path) as source:
        opened = _open(source)
        source.seek(-8, os.SEEK_END)
        footer_bytes = int.from_bytes(source.read(4), "little")
    metadata = opened.metadata
    # pyarrow ends the process if it is asked about an encrypted column.
    if footer_bytes == metadata.serialized_size + _SIGNATURE_BYTES:
        raise detection.refusal(file.name, detection.ENCRYPTED)
    table.check_columns(file, opened.schema_arrow, columns)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    size = sum(
        column.total_uncompressed_size
        for group in groups
        for column in map(group.column, range(group.num_columns))
        if columns is None or any(f"{column.path_in_schema}.".startswith(f"{c}.") for c in columns)
    )
    # Some writers leave the file's own count at 0.
    return file._replace(size=size, rows=sum(group.num_rows for group in groups))


class ParquetReader(TableReader):
    def __init__(self, file: File, columns: list[str] | None):
        self._opened = _open(table.open_source(file.path))
        groups = map(self._opened.metadata.row_group, range(self._opened.num_row_groups))
        *starts, rows = 0, *itertools.accumulate(group.num_rows for group in groups)
        if rows != file.rows:
            raise table.changed(file)
        super().__init__(file, columns, self._opened.schema_arrow, starts)
        self._batch_rows = min(max(_BATCH_BYTES * rows // (file.size + 1), 1), 8192)

    def _from_start(self, number: int) -> Iterator[Rows]:
        groups = list(range(number, len(self._starts)))
        batches = self._opened.iter_batches(
            self._batch_rows, groups, self._columns, use_threads=False
        )
        yield from table.numbered(batches, self._starts[number])
