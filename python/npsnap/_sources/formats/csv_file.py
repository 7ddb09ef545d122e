"""Reads CSV and TSV files. A row's number is the one that a spreadsheet shows."""

import collections
import re
import reprlib
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import csv_text, csv_types, table
from npsnap._sources.formats import file as stored
from npsnap._sources.formats.csv_text import CsvError, Dialect, Header, QuoteError
from npsnap._sources.formats.csv_types import Column
from npsnap._sources.formats.file import BUFFER, File
from npsnap._sources.formats.table import Rows, TableReader


class Block(NamedTuple):
    offset: int
    size: int
    row: int  # How many rows that are not empty come before it.
    number: int  # Of its first row.
    checksum: int


class Details(NamedTuple):
    dialect: Dialect
    names: list[str]  # Of all the cells in a row.
    blocks: list[Block]
    columns: dict[
        int, Any
    ]  # Those to read, by position: a Column, and once that is known its type.
    stored_size: int
    warning: str = ""


class _Parsed(NamedTuple):
    cells: list[Any]  # An array of strings for each column.
    numbers: np.ndarray  # Of their rows.
    misfits: dict[int, UnfitError]  # By their numbers, the rows with too many or too few cells.
    next_number: int


def _has_text(cells: Any) -> Any:
    return pc.and_not(pc.not_equal(cells, ""), pc.utf8_is_space(cells))


def _parse(data: bytes, number: int, dialect: Dialect, width: int) -> _Parsed:
    """`number` is that of the block's first row. Empty rows are left out."""
    invalid: dict[int, Any] = {}

    def note(row: Any) -> str:
        invalid[number + row.number - 2] = row
        return "skip"

    try:
        data.decode()
    except UnicodeDecodeError as error:
        shown = data[max(error.start - 20, 0) : error.end + 20]
        raise csv_text.not_utf8(f", as in {shown!r}") from None
    data = csv_text.without_spaces(data, dialect)
    keys = list(map(str, range(width)))
    found = pyarrow.csv.read_csv(
        pa.BufferReader(b"\r\n" + data),  # Or pyarrow would take a BOM off the first cell.
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 3),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.has_quotes and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,  # So that they are counted.
            invalid_row_handler=note,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            check_utf8=False,
            # Where it is a row's only cell, `""` is a value, and an empty line is none.
            strings_can_be_null=width == 1,
            quoted_strings_can_be_null=False,
            null_values=[""],
        ),
    )[1:]
    end = number + len(found) + len(invalid)
    numbers = np.delete(np.arange(number, end), [each - number for each in invalid])
    cells = [column.combine_chunks() for column in found.columns]
    filled = cells[0].is_valid() if width == 1 else _has_text(cells[0])
    for column in cells[1:]:
        filled = pc.or_(filled, _has_text(column)) if filled.false_count else filled
    misfits = {
        each: UnfitError(
            f"The row has {row.actual_columns} cells, and the header has {width}: "
            f"{reprlib.repr(row.text)}. A cell with {dialect.delimiter!r} in it must be in quotes."
        )
        for each, row in invalid.items()
        if row.text.replace(dialect.delimiter, "").strip()
    }
    kept = numbers[filled.to_numpy(zero_copy_only=False)]
    return _Parsed([each.filter(filled) for each in cells], kept, misfits, end)


def _check_header(header: Header, columns: dict[int, Column], fitting: int, rows: int) -> None:
    first = f"has {reprlib.repr(header.names)} in row {header.number}"
    remedy = "The first row must name the columns. Delete any title or note above the names"
    if 2 * fitting < rows:
        raise CsvError(
            f"{first}, and most rows have another number of cells. {remedy}, and put cells that "
            "hold the delimiter in quotes."
        )
    # pandas gives its index no name.
    if nameless := [i for i, c in columns.items() if i and not header.names[i] and c.has_value]:
        raise CsvError(f"{first}, so column {nameless[0] + 1} has no name. {remedy}.")
    numeric = [i for i, c in columns.items() if c.has_value and pa.float64() in c.possible]
    if numeric and all(csv_types.is_number(header.names[i]) for i in numeric):
        raise CsvError(
            f"{first}, which looks like data. Add a first row that names the columns. If those are "
            "the names, list them in `columns`."
        )


def _scan(file: File, dialect: Dialect, head: bytes, wanted: list[str] | None) -> File:
    header = csv_text.header_of(head, dialect)
    names = header.names
    columns = {i: Column() for i, name in enumerate(names) if wanted is None or name in wanted}
    blocks, offset, rows, fitting, number = [], header.end, 0, 0, header.number + 1
    with stored.open_unpacked(file) as text:
        text.seek(offset)
        for data in csv_text.blocks(text, dialect, number) if names else ():
            parsed = _parse(data, number, dialect, len(names))
            blocks.append(Block(offset, len(data), rows, number, zlib.crc32(data)))
            offset, number = offset + len(data), parsed.next_number
            fitting += len(parsed.numbers)
            rows += len(parsed.numbers) + len(parsed.misfits)
            for i, column in columns.items():
                column.add(parsed.cells[i], parsed.numbers, dialect.delimiter)
    _check_header(header, {} if wanted else columns, fitting, rows)
    for i, column in columns.items():
        if column.dotted and column.possible and (column.has_comma or not column.has_point):
            raise CsvError(
                "is ambiguous: in a file with semicolons, the dot in {1!r} (row {0}, column {2!r}) "
                "may part thousands or decimals. Save it with commas between the cells, or with no "
                "mark for thousands.".format(*column.dotted, names[i])
            )
    columns = {i: column for i, column in columns.items() if names[i] or column.has_value}
    if names:
        present = {i: pa.string() for i, name in enumerate(names) if name or i in columns}
        table.check_columns(file, _schema(names, present), wanted)
    details = Details(dialect, names, blocks, columns, table.stored_size(file))
    return file._replace(size=offset, rows=rows, details=details)


def _schema(names: list[str], types: dict[int, Any]) -> pa.Schema:
    return pa.schema([(names[i], kind) for i, kind in types.items()])


def _each_line_fits(file: File, width: int) -> bool:
    """Whether a TSV file has more lines than rows, and yet the tabs of a whole row in each."""
    count = 0
    with stored.open_unpacked(file) as text:
        for line in filter(bytes.strip, text):
            if line.count(b"\t") != width - 1:
                return False
            count += 1
    return width > 1 and count > (file.rows or 0) + 1


def _scan_tsv(file: File, head: bytes, columns: list[str] | None) -> File:
    """Spreadsheets quote the cells of TSV as those of CSV. Most other programs quote none."""
    try:
        quoted = _scan(file, csv_text.with_spaces(head, Dialect("\t")), head, columns)
        if not _each_line_fits(quoted, len(quoted.details.names)):
            return quoted
        cause = "has a whole row in each line, which quotes would join"
    except QuoteError as error:
        cause = str(error).partition(". ")[0]
    file = _scan(file, Dialect("\t", has_quotes=False), head, columns)
    warning = f"{file.name!r} {cause}. So all its quotes are read as text."
    return file._replace(details=file.details._replace(warning=warning))


def describe(file: File, columns: list[str] | None) -> File:
    """Reads all of the file. `with_types` comes next."""
    is_tsv = re.search(r"\.(tsv|tab)(\.\w+)?$", file.name, re.I) is not None
    with stored.open_unpacked(file) as text:
        head = text.read(BUFFER)
    try:
        delimiter = csv_text.delimiter_of(head, is_tsv)
        if delimiter == "\t":
            return _scan_tsv(file, head, columns)
        return _scan(file, csv_text.with_spaces(head, Dialect(delimiter)), head, columns)
    except CsvError as error:
        raise ValueError(f"{file.name!r} {error}") from None


def with_types(files: Sequence[File]) -> tuple[list[File], list[str]]:
    """Gives each column of the CSV files one type in all of them. Also returns warnings."""
    by_name: dict[str, list[Column]] = collections.defaultdict(list)
    warnings: dict[str | None, str] = {}  # One for each column, and one about quotes.
    for file in files:
        if file.details.warning:
            warnings.setdefault(None, file.details.warning)
        for i, column in file.details.columns.items():
            by_name[name := file.details.names[i]].append(column)
            if column.stray:
                row, text = column.stray
                warnings.setdefault(
                    name,
                    f"the column {name!r} is read as text, since row {row} of {file.name!r} has "
                    f"{reprlib.repr(text)}. A column of numbers must have nothing else.",
                )
    types = {name: csv_types.common_type(columns) for name, columns in by_name.items()}

    def typed(details: Details) -> Details:
        return details._replace(columns={i: types[details.names[i]] for i in details.columns})

    return [file._replace(details=typed(file.details)) for file in files], [*warnings.values()]


class CsvReader(TableReader):
    def __init__(self, file: File, columns: list[str] | None):
        _, names, blocks, types, size, _ = file.details
        if table.stored_size(file) != size:
            raise table.changed(file)
        super().__init__(file, columns, _schema(names, types), [block.row for block in blocks])

    def _rows(self, data: bytes, block: Block) -> Iterator[Rows]:
        if zlib.crc32(data) != block.checksum:
            raise table.changed(self.file)
        dialect, names, _, types, *_ = self.file.details
        cells, numbers, misfits, _ = _parse(data, block.number, dialect, len(names))
        arrays = [csv_types.converted(cells[i], kind) for i, kind in types.items()]
        # It has a length even if only constants are chosen.
        batch = pa.record_batch([*arrays, cells[0]], names=[*self._schema.names, ""])
        rows, done = Rows(numbers.tolist(), batch.select(range(len(arrays)))), 0
        for number, error in misfits.items():
            yield rows.cut(done, done := int(np.searchsorted(numbers, number)))
            yield Rows([number], error)
        yield rows.cut(done)

    def _from_start(self, number: int) -> Iterator[Rows]:
        blocks = self.file.details.blocks
        with stored.open_unpacked(self.file) as text:
            text.seek(blocks[number].offset)
            for block in blocks[number:]:
                yield from self._rows(text.read(block.size), block)
