"""Finds the header of a CSV file, its delimiter, and where its rows end.

A line break within quotes ends no row, so only a reader that began at a row can tell. The file is
therefore cut into *blocks* of whole rows once, and pyarrow then parses any block by itself.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from npsnap._sources.formats.file import BUFFER, LONGEST_RECORD

DELIMITERS = ",;\t|"
_QUOTED = '"(?:[^"]|"")*"'
_SAMPLE_ROWS = 50
_BEFORE_HEADER = re.compile(rb'(?:[ \t,;|"]*(?:\r\n?|\n))*(?:"?sep=([^\r\n])"?(?:\r\n?|\n))?')


class CsvError(Exception):
    """The text goes after the file's name."""


class QuoteError(CsvError):
    pass


class Dialect(NamedTuple):
    delimiter: str
    has_quotes: bool = True
    has_spaces: bool = False  # After each delimiter, as people type it.


class Header(NamedTuple):
    names: list[str]
    end: int  # The offset of the first row of data.
    number: int  # Of its row, from 1.


def not_utf8(where: str) -> CsvError:
    return CsvError(f'is not in UTF-8{where}. In a spreadsheet, save it as "CSV UTF-8".')


def _line_count(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _preamble(head: bytes) -> tuple[int, str]:
    """Where the header begins, after a BOM, empty rows and Excel's `sep=;`. And that delimiter."""
    found = _BEFORE_HEADER.match(head, len(head) - len(head.removeprefix(codecs.BOM_UTF8)))
    assert found
    return found.end(), (found[1] or b"").decode("ascii", "ignore")


def _first_rows(head: bytes, dialect: Dialect) -> Iterator[tuple[list[str], int]]:
    """Each with the offset of its end."""
    end = _preamble(head)[0]

    def lines() -> Iterator[str]:
        nonlocal end
        for line in head[end:].splitlines(keepends=True):
            end += len(line)
            yield line.decode(errors="surrogateescape")

    quoting: Any = csv.QUOTE_MINIMAL if dialect.has_quotes else csv.QUOTE_NONE
    rows = csv.reader(lines(), delimiter=dialect.delimiter, quoting=quoting, skipinitialspace=True)
    try:
        for row in itertools.islice(rows, _SAMPLE_ROWS):
            yield row, end
    except csv.Error:  # A cell is longer than that module allows.
        return


def delimiter_of(head: bytes, is_tsv: bool) -> str:
    """The one that gives the first rows as many cells as the header."""
    if b"\0" in head[:4]:  # As in UTF-16.
        raise not_utf8("")
    if named := _preamble(head)[1]:
        return named
    widths = {}
    for each in DELIMITERS:
        rows = [row for row, _ in _first_rows(head, Dialect(each)) if any(map(str.strip, row))]
        widths[each] = list(map(len, rows[: -1 if len(head) >= BUFFER and rows[1:] else None]))
    usual = "\t" if is_tsv else ","
    dividing = [each for each, found in widths.items() if found and found[0] > 1]
    if is_tsv and usual in dividing:
        return usual
    if not dividing:
        return usual
    fit = {each: widths[each].count(widths[each][0]) / len(widths[each]) for each in dividing}
    best = [each for each in dividing if fit[each] == max(fit.values())]
    if len(best) > 1:
        raise CsvError(
            f"is ambiguous: both {best[0]!r} and {best[1]!r} divide its rows into columns. Say "
            f"which it is in a first line, such as `sep={best[1]}`."
        )
    return best[0]


def with_spaces(head: bytes, dialect: Dialect) -> Dialect:
    header = head[_preamble(head)[0] : header_of(head, dialect).end]
    delimiter = dialect.delimiter.encode()
    return dialect._replace(
        has_spaces=0 < header.count(delimiter) == header.count(delimiter + b" ")
    )


def without_spaces(data: bytes, dialect: Dialect) -> bytes:
    if not dialect.has_spaces:
        return data
    ends = re.escape(dialect.delimiter.encode()) + rb"\r\n"
    return re.sub(rb'(?<![^%b]) *("[^"]*(?:""[^"]*)*")?' % ends, rb"\1", data)


def header_of(head: bytes, dialect: Dialect) -> Header:
    start = _preamble(head)[0]
    names, end = next(_first_rows(head, dialect), ([], start))
    is_open = dialect.has_quotes and not _whole_rows(head[start:end] + b"\n", dialect, False, 1)
    if head[start:].strip() and (not names or is_open or end >= BUFFER):
        raise QuoteError("has a header that does not end. Look for a quote that is not closed.")
    try:
        head[:end].decode()
    except UnicodeDecodeError:
        raise not_utf8("") from None
    return Header([name.strip() for name in names], end, _line_count(head[:start]) + 1)


def _after(pattern: str, data: bytes) -> bytes:
    """What follows the match at the start. Python's `re` would take several times as long."""
    array = pa.array([data], pa.large_binary())
    return bytes(pc.replace_substring_regex(array, rf"\A(?:{pattern})", "")[0].as_py())


def _whole_rows(data: bytes, dialect: Dialect, is_last: bool, line: int) -> int:
    """How many bytes of `data`, which begins with a row in that line, are whole rows."""
    ends = rf"\x{ord(dialect.delimiter):02x}\r\n"
    spaces = " *" if dialect.has_spaces else ""
    cell = f"[^{ends}]*"
    if dialect.has_quotes:  # As in pyarrow, a quote means something only at the start of a cell.
        cell = f'{spaces}(?:{_QUOTED} *|[^"{spaces[:1]}{ends}]{cell})?'
    # A carriage return at the end may have its line feed still to come.
    text = data + b"\n" if is_last else data.removesuffix(b"\r")
    rest = _after(rf"(?:{cell}[{ends}])*{cell}[\r\n]", text)
    unfinished = _after(f"(?:{cell}[{ends}])+", rest)
    if dialect.has_quotes and re.match(f'{spaces}"'.encode(), unfinished):
        is_open = not _after(f" *(?:{_QUOTED[:-1]}|{_QUOTED} *)\\z", unfinished)
        if is_last or not is_open:
            problem = "is never closed" if is_open else "has more text after its last quote"
            raise QuoteError(
                f"has a cell in line {line + _line_count(text[: -len(unfinished)])} that begins "
                f'with a quote and {problem}. Within quotes, a quote must be written as "". Spark '
                'does that with option("escape", \'"\').'
            )
    return min(len(text) - len(rest), len(data))


def blocks(text: IO[bytes], dialect: Dialect, line: int) -> Iterator[bytes]:
    """Cuts the rest of a file, which begins with a row in that line."""
    held = b""
    while True:
        more = text.read(max(BUFFER, len(held)))
        held += more
        if size := _whole_rows(held, dialect, not more, line):
            block, held = held[:size], held[size:]
            line += _line_count(block)
            yield block
        elif len(held) > LONGEST_RECORD:
            raise QuoteError(
                f"has a row of more than 256 MiB in line {line}. Look for a quote that is not "
                "closed."
            )
        if not more:
            return
