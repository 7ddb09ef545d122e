"""A snapshot's plan, and the commits that fill it in. core/format/manifest.h reads both."""

import dataclasses
import json
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from npsnap._base import errors
from npsnap._format import envelope
from npsnap._fs.file_system import FILES, FileSystem

COMPRESSIONS = ("", "SNAPPY", "GZIP", "ZLIB")

_HEADER = struct.Struct("<16sII")
COMMIT = struct.Struct("<IIqqqIIQI")
ENDS_PART, ENDS_SOURCE = 1, 2
CLAIM = 2**32 - 1  # The part of the entry with which a coordinator takes the log over.


def compression_name(compression: Any) -> str:
    """Stock's name for what the user has typed."""
    if isinstance(compression, bytes):
        compression = compression.decode()
    name = "" if compression is None else str(compression).strip().upper()
    name = {"NONE": "", "AUTO": "SNAPPY"}.get(name, name)
    if name not in COMPRESSIONS:
        raise ValueError(
            f"Unknown compression {compression!r}. Use 'AUTO', None, 'snappy', 'gzip' or 'zlib'."
        )
    return name


class Commit(NamedTuple):
    """A chunk that is committed, or the end of a part, or both."""

    part: int
    number: int = 0
    elements: int = 0
    stored_bytes: int = 0
    raw_bytes: int = 0
    block_elements: int = 0
    index_crc: int = 0
    content_hash: int = 0
    flags: int = 0

    @property
    def name(self) -> str:
        return f"chunk_{self.number}_{self.part}_{self.elements}"


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the planner decides once, and keeps to in every resume."""

    seed: int
    cycle_length: int  # For each interleave that leaves it to the machine.
    cut: int | None  # How many steps, from the output back, run per part; None for one part.
    splits: int | None  # The source's elements, if their number is known.
    multiple: int  # Of which each part but the last has a whole number of source elements.
    parts: int  # At most, if the number of splits is unknown.


@dataclasses.dataclass(frozen=True)
class Plan:
    identity: bytes
    compression: str
    components: int
    choices: Choices
    fingerprint: str
    elements: int | None  # The dataset's cardinality, if it is known.
    checksums: dict[str, int]  # Of the spec and the metadata, by file name.
    namedtuples: dict[str, list[str]]  # Where the classes are defined, by class name.
    tensorflow: str  # The version that has planned it, or nothing for npsnap.
    # What a later release has added. A key that changes how the data is read comes with a new
    # format version, so a reader can ignore these. A writer cannot.
    unknown_keys: tuple[str, ...] = ()

    def check_understood(self, root: str) -> None:
        if self.unknown_keys:
            raise errors.too_new(
                f"{root}/tfsnap/plan", f"it has the keys {list(self.unknown_keys)}"
            )

    def _header(self) -> bytes:
        return _HEADER.pack(self.identity, COMPRESSIONS.index(self.compression), self.components)

    def encode(self) -> bytes:
        fields = dataclasses.asdict(self)
        del fields["identity"], fields["compression"], fields["components"], fields["unknown_keys"]
        return envelope.wrap(b"PL", self._header() + json.dumps(fields).encode())

    def encode_commits(self, kind: bytes, commits: Iterable[Commit]) -> bytes:
        return envelope.wrap(kind, self._header() + b"".join(COMMIT.pack(*c) for c in commits))

    def decode_commits(self, data: bytes, kind: bytes, path: str) -> list[Commit]:
        payload = envelope.unwrap(data, kind, path)
        if not payload.startswith(self._header()) or (len(payload) - _HEADER.size) % COMMIT.size:
            raise errors.damaged(path, "is damaged: it belongs to another snapshot")
        return [Commit(*fields) for fields in COMMIT.iter_unpack(payload[_HEADER.size :])]


def _pop_unknown(fields: dict[str, Any], kind: type) -> tuple[str, ...]:
    unknown = tuple(sorted(fields.keys() - {field.name for field in dataclasses.fields(kind)}))
    for key in unknown:
        del fields[key]
    return unknown


def read_plan(root: str, fs: FileSystem = FILES) -> Plan | None:
    path = f"{root}/tfsnap/plan"
    data = fs.read_expected(path)
    if data is None:
        return None
    payload = envelope.unwrap(data, b"PL", path)
    try:
        identity, compression, components = _HEADER.unpack_from(payload)
        if compression >= len(COMPRESSIONS):
            raise errors.too_new(path, f"it has compression number {compression}")
        fields = json.loads(payload[_HEADER.size :])
        unknown = _pop_unknown(fields, Plan) + _pop_unknown(fields["choices"], Choices)
        fields["choices"] = Choices(**fields["choices"])
        return Plan(identity, COMPRESSIONS[compression], components, **fields, unknown_keys=unknown)
    except (struct.error, ValueError, LookupError, TypeError, AttributeError) as error:
        # Its checksum is right, so it is as it was written.
        raise errors.too_new(path, "it does not parse") from error


_ENDLESS = 2**63 - 1


def source_range(choices: Choices, part: int) -> tuple[int, int]:
    """The source elements of a part. Without a count, the parts grow ever larger."""

    def start(part: int) -> int:
        if choices.splits is None:
            return min((part + part**3 // 256) * choices.multiple, _ENDLESS)
        return -(-choices.splits // choices.multiple) * part // choices.parts * choices.multiple

    return start(part), _ENDLESS if part + 1 == choices.parts else start(part + 1)
