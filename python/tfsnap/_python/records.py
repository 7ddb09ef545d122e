"""The records of Parquet and JSON Lines files. A file's first bytes say which it is."""

import bisect
import contextlib
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from tfsnap._python import failures
from tfsnap._python.failures import UnfitError
from tfsnap._python.inputs import Inputs

LONGEST_LINE = 256 << 20
PARQUET, GZIP, ZSTD, PLAIN = b"PAR1", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b""
_SKIPPABLE_ZSTD = b"\x50\x2a\x4d\x18"  # pzstd begins with one.
_BLANK = b" \t\r\n\xef\xbb\xbf"
_BUFFER = 1 << 20
_PORTIONS = 64
_LEAST_BYTES, _LEAST_BYTES_IN_BATCHES, _MOST_BYTES = 1 << 10, 1 << 20, 4 << 20


class File(NamedTuple):
    name: str  # As the user has given it.
    path: str
    format: bytes
    size: int  # For Parquet, of the chosen columns without compression.
    rows: int | None = None


class _S3Object(io.RawIOBase):
    def __init__(self, path: str):
        from tfsnap._fs import s3  # It needs boto3.

        self._path, self._s3, self._position = path, s3, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._s3.stat(self._path)[0]
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._s3.read(self._path, self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_file(path: str, buffer: int = _BUFFER) -> IO[bytes]:
    return io.BufferedReader(_S3Object(path) if "://" in path else io.FileIO(path), buffer)


def format_of(path: str) -> bytes:
    with open_file(path, 4) as file:
        head = file.read(4).replace(_SKIPPABLE_ZSTD, ZSTD)
    return next(magic for magic in (PARQUET, GZIP, ZSTD, PLAIN) if head.startswith(magic))


@contextlib.contextmanager
def _open_lines(file: File) -> Iterator[Any]:
    with open_file(file.path) as stored:
        if file.format == ZSTD:
            import pyarrow

            yield io.BufferedReader(pyarrow.input_stream(stored, compression="zstd"), _BUFFER)
        else:
            yield gzip.GzipFile(fileobj=stored) if file.format == GZIP else stored


def _pass_line(lines: IO[bytes]) -> int:
    passed = 0
    while piece := lines.readline(_BUFFER):
        passed += len(piece)
        if piece.endswith(b"\n"):
            break
    return passed


def _lines(file: File, start: int, stop: int | None) -> Iterator[tuple[int, Any]]:
    """The lines that begin in a range of bytes, or the error that stands for one."""
    offset = start
    with _open_lines(file) as lines:
        try:
            if start:
                lines.seek(start - 1)
                offset += _pass_line(lines) - 1
            while (stop is None or offset < stop) and (line := lines.readline(LONGEST_LINE + 1)):
                begin, offset = offset, offset + len(line)
                if len(line) > LONGEST_LINE:
                    offset += 0 if line.endswith(b"\n") else _pass_line(lines)
                    yield begin, UnfitError("The line is longer than 256 MiB. Divide the record.")
                elif not begin and line.lstrip(_BLANK)[:2] == b"[{" and not lines.peek(9).strip():
                    yield begin, _not_json_lines("The file is one JSON array")
                elif line[0] == 123 or line.strip(_BLANK):
                    yield begin, line
        except (EOFError, OSError, zlib.error) as error:
            yield offset, damaged(error, "The rest of the file")


def damaged(error: Exception, what: str) -> UnfitError:
    if failures.is_of_host(error):
        raise error
    return UnfitError(f"{what} is damaged or cut short ({str(error).strip()}). Copy it again.")


def _not_json_lines(problem: str) -> UnfitError:
    return UnfitError(f"{problem}. A JSON Lines file has one JSON value on each line, in UTF-8.")


class Records(Inputs):
    """A line's number is its offset in the file, and a Parquet record's is its row."""

    def __init__(self, files: Sequence[File], columns: list[str] | None, batch_size: int | None):
        self.files, self.columns = files, columns
        # A power of two, so that a small change to a file leaves the other files' portions alone.
        size = 1 << (sum(file.size for file in files) // _PORTIONS).bit_length()
        size = min(max(size, _LEAST_BYTES_IN_BATCHES if batch_size else _LEAST_BYTES), _MOST_BYTES)
        self._steps, counts = [], []
        for file in files:
            step, length = size, file.size if file.format == PLAIN else 1
            if file.rows is not None:
                length, rows = file.rows, 1 << (size * file.rows // (file.size + 1)).bit_length()
                step = -(-max(rows // 2, 1) // (batch_size or 1)) * (batch_size or 1)
            self._steps.append(step)
            counts.append(max(-(-length // step), 1))
        self.firsts = [0, *itertools.accumulate(counts)]  # Each file's first portion.
        self.portions = self.firsts[-1]
        if all(file.rows is not None for file in files):
            self.count = sum(file.rows or 0 for file in files)
        self._parquet: Any = None
        self._counted = (files[0], 0, 1)  # An offset in a file, and the line there.

    def _range(self, portion: int) -> tuple[File, int, int | None]:
        number = bisect.bisect_right(self.firsts, portion) - 1
        start = (portion - self.firsts[number]) * self._steps[number]
        is_last = portion + 1 == self.firsts[number + 1]
        return self.files[number], start, None if is_last else start + self._steps[number]

    def is_parquet(self, portion: int) -> bool:
        return self._range(portion)[0].format == PARQUET

    def arrow_batches(self, portion: int) -> Iterator[tuple[int, Any]]:
        """Each after its first row's number. An error stands for the rest of the portion."""
        from tfsnap._python.parquet import ParquetReader  # It needs pyarrow.

        file, start, stop = self._range(portion)
        if self._parquet is None or self._parquet.file != file:
            self._parquet = ParquetReader(file, self.columns)
        return self._parquet.batches(start, stop)

    def read(self, portion: int) -> Iterator[tuple[int, Any]]:
        if not self.is_parquet(portion):
            return _lines(*self._range(portion))
        return itertools.chain.from_iterable(
            itertools.starmap(rows_of, self.arrow_batches(portion))
        )

    def read_again(self, portion: int, group: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        if not self.is_parquet(portion):
            return group
        return [row for row in self.read(portion) if group[0][0] <= row[0] <= group[-1][0]]

    def value(self, raw: Any) -> Any:
        if isinstance(raw, UnfitError):
            raise raw
        if type(raw) is dict:
            return raw
        try:
            record = json.loads(raw)
        except ValueError as error:
            cause = f"{error.msg} at character {error.pos + 1}" if hasattr(error, "msg") else error  # type: ignore[attr-defined]
            if b"}\r{" in raw:
                cause = "the records in it are parted by CR alone"
            elif raw.strip() in (b"[", b"{"):
                cause = "the file seems to be one indented JSON value"
            raise _not_json_lines(f"The line is not JSON ({cause})") from None
        if self.columns is None or not isinstance(record, dict):
            return record
        return {key: record[key] for key in self.columns if key in record}

    def as_columns(self, values: list[Any], like: list[Any]) -> Any:
        if not all(isinstance(v, dict) for v in values) and any(isinstance(v, dict) for v in like):
            raise UnfitError("The line is no JSON object, as the others in its batch are.")
        return super().as_columns(values, [dict.fromkeys(self.columns)] if self.columns else like)

    def kind(self, portion: int) -> str:
        file = self._range(portion)[0]
        return f"{file.name!r}, " + ("row " if file.format == PARQUET else "the line at byte ")

    def name(self, portion: int, number: int) -> str:
        file = self._range(portion)[0]
        if file.format == PARQUET:
            return super().name(portion, number)
        counted, offset, line = self._counted
        if counted != file or offset > number or file.format != PLAIN:
            offset, line = 0, 1
        with _open_lines(file) as lines:
            if offset:
                lines.seek(offset)
            while offset < number and (block := lines.read1(min(number - offset, _BUFFER))):
                offset, line = offset + len(block), line + block.count(b"\n")
        self._counted = file, offset, line
        return f"{file.name!r}, line {line}"


def rows_of(first: int, batch: Any) -> Iterator[tuple[int, Any]]:
    return enumerate([batch] if isinstance(batch, UnfitError) else batch.to_pylist(), first)
