"""Reads the lines of a JSON Lines file. A line's number is its offset in the file."""

import contextlib
import json
from collections.abc import Iterator
from typing import IO, Any

from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import file as stored
from npsnap._sources.formats.file import BUFFER, LONGEST_RECORD, File

_BLANK = b" \t\r\n\xef\xbb\xbf"
_MISSING = object()


def _not_json_lines(problem: str) -> UnfitError:
    return UnfitError(f"{problem}. A JSON Lines file has one JSON value on each line, in UTF-8.")


def _pass_line(lines: IO[bytes]) -> int:
    passed = 0
    while piece := lines.readline(BUFFER):
        passed += len(piece)
        if piece.endswith(b"\n"):
            break
    return passed


def read(file: File, start: int, stop: int | None) -> Iterator[tuple[int, Any]]:
    """The lines that begin in a range of bytes, or the error that stands for one."""
    offset = start
    with stored.open_unpacked(file) as lines:
        try:
            if start:
                lines.seek(start - 1)
                offset += _pass_line(lines) - 1
            while (stop is None or offset < stop) and (line := lines.readline(LONGEST_RECORD + 1)):
                begin, offset = offset, offset + len(line)
                if len(line) > LONGEST_RECORD:
                    offset += 0 if line.endswith(b"\n") else _pass_line(lines)
                    yield begin, UnfitError("The line is longer than 256 MiB. Divide the record.")
                elif not begin and line.lstrip(_BLANK)[:2] == b"[{" and not lines.peek(9).strip():
                    yield begin, _not_json_lines("The file is one JSON array")
                elif line[0] == 123 or line.strip(_BLANK):
                    yield begin, line
        except stored.READ_ERRORS as error:
            yield offset, stored.damaged(error, "The rest of the file")


def parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError as error:
        cause = str(error)
        if b"}\r{" in line:
            cause = "the records in it are parted by CR alone"
        elif line.strip() in (b"[", b"{"):
            cause = "the file seems to be one indented JSON value"
        elif isinstance(error, json.JSONDecodeError):
            cause = f"{error.msg} at character {error.pos + 1}"
        raise _not_json_lines(f"The line is not JSON ({cause})") from None


def _reach(record: Any, column: str) -> Any:
    if not isinstance(record, dict):
        return _MISSING
    if column in record:
        return record[column]
    outer, dot, inner = column.partition(".")
    return _reach(record.get(outer), inner) if dot else _MISSING


def chosen(record: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    return {key: value for key in columns if (value := _reach(record, key)) is not _MISSING}


class LineCounter:
    """Goes on from where it is, since a compressed file can be read only from its start."""

    def __init__(self, file: File):
        self.file, self.offset, self._line = file, 0, 1
        self._open = contextlib.ExitStack()
        self._lines = self._open.enter_context(stored.open_unpacked(file))

    def line_at(self, offset: int) -> int:
        while self.offset < offset and (
            block := self._lines.read1(min(offset - self.offset, BUFFER))
        ):
            self.offset, self._line = self.offset + len(block), self._line + block.count(b"\n")
        return self._line
