"""The frame around each of our metadata files: its kind, its version and a checksum."""

import struct
import zlib

from npsnap._base import errors
from npsnap._fs import files

VERSION = 1


def wrap(kind: bytes, payload: bytes) -> bytes:
    body = b"TFSNAP" + kind + struct.pack("<I", VERSION) + payload
    return body + struct.pack("<I", zlib.crc32(body))


def unwrap(data: bytes, kind: bytes, path: str) -> bytes:
    if len(data) < 16 or struct.pack("<I", zlib.crc32(data[:-4])) != data[-4:]:
        raise errors.damaged(path, "is damaged: it fails its checksum")
    if data[:8] != b"TFSNAP" + kind:
        raise errors.damaged(path, "is damaged: it is another kind of file")
    (version,) = struct.unpack_from("<I", data, 8)
    if version != VERSION:
        raise errors.make(
            errors.UnimplementedError,
            f"Cannot read {path}: it has format version {version}, and this release reads "
            f"version {VERSION}. Upgrade tfsnap.",
        )
    return data[12:-4]


def read(path: str, kind: bytes) -> bytes | None:
    """The payload of a metadata file, or None if the file is not there."""
    data = files.read(path)
    return None if data is None else unwrap(data, kind, path)
