"""The inputs that a save has left out: a file for each part that has any."""

import json
from typing import NamedTuple

from npsnap._base import errors
from npsnap._format import envelope
from npsnap._fs.file_system import FILES, FileSystem

FOLDER = "tfsnap/skipped"


class Skipped(NamedTuple):
    input: str
    error: str


def encode(skipped: list[Skipped]) -> bytes:
    return envelope.wrap(b"SK", json.dumps(skipped).encode())


def read_by_part(root: str, fs: FileSystem = FILES) -> dict[int, list[Skipped]]:
    found = {}
    for part in sorted(int(name) for name in fs.names_in(f"{root}/{FOLDER}") if name.isdecimal()):
        path = f"{root}/{FOLDER}/{part}"
        if (data := fs.read_expected(path)) is None:
            raise errors.damaged(path, "is missing")
        found[part] = [Skipped(*each) for each in json.loads(envelope.unwrap(data, b"SK", path))]
    return found


def read_skipped(root: str, fs: FileSystem = FILES) -> list[Skipped]:
    return [each for in_part in read_by_part(root, fs).values() for each in in_part]
