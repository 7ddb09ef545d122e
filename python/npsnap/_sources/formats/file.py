"""What is known of a file, and how its bytes are read."""

import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from npsnap._sources import failures
from npsnap._sources.failures import UnfitError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# How a file begins. A plain or a compressed one holds JSON Lines or CSV.
PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1\0\0", b"\xff\xff\xff\xff"
GZIP, ZSTD, PLAIN = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b""
LONGEST_RECORD = 256 << 20  # Of a file of text.
BUFFER = 1 << 20
READ_ERRORS = (EOFError, OSError, zlib.error, zstd.ZstdError)
# `zstd --long=31` needs a window of 2 GiB, which the library refuses unless it is told.
_ANY_WINDOW = {zstd.DecompressionParameter.window_log_max.value: 31}


class Constant(NamedTuple):
    """A column that a file does not store, since it has one value in all its records."""

    name: str
    value: Any
    type: Any  # Arrow's, or its name.


class File(NamedTuple):
    """An unfinished save holds pickles of these, so a new field goes last and has a default."""

    name: str  # As the user has given it.
    path: str
    magic: bytes
    size: int  # For Parquet and Arrow, of the chosen columns without compression.
    rows: int | None = None  # Only a table's are counted.
    constants: tuple[Constant, ...] = ()
    details: Any = None  # What the reader of its format has found out.

    @property
    def is_table(self) -> bool:
        return self.rows is not None

    @property
    def is_compressed(self) -> bool:
        return self.magic in (GZIP, ZSTD)


class _S3Object(io.RawIOBase):
    def __init__(self, path: str):
        from npsnap._fs import s3  # It needs boto3.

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


def open_stored(path: str, buffer: int = BUFFER) -> IO[bytes]:
    return io.BufferedReader(_S3Object(path) if "://" in path else io.FileIO(path), buffer)


def unpacked(stored: IO[bytes], magic: bytes) -> Any:
    if magic == ZSTD:
        return zstd.ZstdFile(stored, options=_ANY_WINDOW)
    return gzip.GzipFile(fileobj=stored) if magic == GZIP else stored


@contextlib.contextmanager
def open_unpacked(file: File) -> Iterator[Any]:
    with open_stored(file.path) as stored, unpacked(stored, file.magic) as data:
        yield data


def damaged(error: Exception, what: str) -> UnfitError:
    if failures.is_of_host(error):
        raise error
    return UnfitError(f"{what} is damaged or cut short ({str(error).strip()}). Copy it again.")
