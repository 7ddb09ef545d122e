"""What writers report about the parts that they work on."""

import enum
import struct
from typing import NamedTuple

from tfsnap._format.plan import COMMIT, Commit

_RECEIPT = struct.Struct("<QQIIqQ")


class ReceiptKind(enum.IntEnum):
    ALIVE = 0
    STAGED = 1
    FAILED = 2
    REPLAY_DIFFERS = 3


class Receipt(NamedTuple):
    """As kernels/write/receipts.h writes it."""

    job_id: int
    writer: int
    kind: int
    error_code: int
    first: int
    hash_before: int
    commit: Commit
    text: str

    @classmethod
    def parse(cls, data: bytes) -> "Receipt":
        job_id, writer, kind, error_code, first, hash_before = _RECEIPT.unpack_from(data)
        commit = Commit(*COMMIT.unpack_from(data, _RECEIPT.size))
        text = data[_RECEIPT.size + COMMIT.size :].decode(errors="backslashreplace")
        return cls(job_id, writer, kind, error_code, first, hash_before, commit, text)
