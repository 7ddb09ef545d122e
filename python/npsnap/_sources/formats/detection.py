"""Tells a file's format from its first bytes, and CSV from its name too."""

import codecs
import contextlib
import enum
import json
import re

from npsnap._sources import failures
from npsnap._sources.formats import file as stored
from npsnap._sources.formats.file import ARROW_FILE, ARROW_STREAM, GZIP, PARQUET, PLAIN, ZSTD


class Format(enum.Enum):
    """Each has the endings of its files' names."""

    JSON_LINES = "jsonl|ndjson|jsonlines|json"
    CSV = "csv|tsv|tab"
    PARQUET = "parquet|parq|pq"
    ARROW = "arrow|arrows|feather|ipc"


ENCRYPTED = "an encrypted Parquet file"
_HEAD = 1 << 14
_SKIPPABLE_ZSTD = b"\x50\x2a\x4d\x18"  # pzstd begins with one.
_BY_MAGIC = {PARQUET: Format.PARQUET, ARROW_FILE: Format.ARROW, ARROW_STREAM: Format.ARROW}
_OTHERS = {
    rb"PK(\x03\x04|\x05\x06)": "a zip archive, as an Excel workbook is too",
    rb".{257}ustar(\0|  \0)": "a tar archive",
    rb"BZh\d1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"PARE.{0,16}\0": ENCRYPTED,
    rb"PAR1|ARROW1|\xff{4}": "a table within a compressed file, and must be unpacked",
}
_WHAT_IS_READ = """\
`from_files` reads Parquet, Arrow IPC, JSON Lines, and CSV or TSV with a name that ends in .csv or \
.tsv. The text formats may be compressed with gzip or zstd. Leave other files out with a pattern, \
or read them in a function of your own:
    def records(path):
        ...  # Open the file, and yield each of its records.
    tfsnap.from_sequence(paths, records)"""


def format_by_name(name: str) -> Format | None:
    endings = ((rf"\.({each.value})(\.(gz|gzip|zst|zstd))?$", each) for each in Format)
    return next((each for ending, each in endings if re.search(ending, name, re.I)), None)


def _head(path: str) -> tuple[bytes, bytes]:
    """Its magic, and its first bytes without compression."""
    with stored.open_stored(path, _HEAD) as file:
        head = file.read(_HEAD)
        start = head[:8].replace(_SKIPPABLE_ZSTD, ZSTD)
        magic = next(each for each in (*_BY_MAGIC, GZIP, ZSTD, PLAIN) if start.startswith(each))
        if magic not in (GZIP, ZSTD):
            return magic, head
        file.seek(0)
        try:
            return magic, stored.unpacked(file, magic).read1(_HEAD)
        except stored.READ_ERRORS as error:
            if failures.is_of_host(error):
                raise
            return magic, b""  # Reading it reports the damage.


def _has_json(head: bytes) -> bool:
    """The first lines may be bad ones, and the last may be cut."""
    for line in head.splitlines()[:16]:
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(line)
            return True
    return head[:1] in (b"", b"{", b"[", b'"')


def refusal(name: str, what: str) -> ValueError:
    return ValueError(f"{name!r} is {what}. {_WHAT_IS_READ}")


def detect(name: str, path: str) -> tuple[Format, bytes]:
    """The format and the magic. Raises ValueError for a file that is not read."""
    named, (magic, head) = format_by_name(name), _head(path)
    if magic == PARQUET and named is Format.CSV and b"\0" not in head:  # A column's name.
        return named, PLAIN
    if magic in _BY_MAGIC:
        return _BY_MAGIC[magic], magic
    if head.startswith(b"version https://git-lfs"):
        raise ValueError(f"{name!r} is only a pointer of Git LFS. Fetch it with `git lfs pull`.")
    for pattern, what in _OTHERS.items():
        if re.match(pattern, head, re.S):
            raise refusal(name, what)
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if named is Format.JSON_LINES or text.startswith(b'{"'):
        return Format.JSON_LINES, magic
    if named is Format.CSV:
        return named, magic
    if named:
        cause = "it begins with other bytes" if head else "it is empty"
        raise ValueError(f"{name!r} is not the table that its name says: {cause}. Copy it again.")
    if b"\0" in head:
        raise refusal(name, "in an unknown format, or is text that is not in UTF-8")
    if not _has_json(text):
        raise refusal(name, "neither JSON Lines nor named as a CSV file")
    return Format.JSON_LINES, magic
