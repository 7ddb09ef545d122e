"""What writers report about the parts that they work on."""

import re
import struct
from typing import NamedTuple

from npsnap._base import errors
from npsnap._format.plan import COMMIT, Commit
from npsnap._format.skipped import Skipped

_HEAD = struct.Struct("<QQIIqQIIq")  # It ends with the first three fields of the commit.
_COMMIT_AT = _HEAD.size - 16
_STEP = re.compile(r"Error in user-defined function .*? with iterator: \S+: ")

# The kinds of receipt.
ALIVE = 0
STAGED = 1
FAILED = 2  # The pipeline has raised an error.
REPLAY_DIFFERS = 3
HOST_FAILED = 4  # The writer has, as it does if it cannot write.
SEES_NO_STAGING = 5  # It is about no part.


class Receipt(NamedTuple):
    """As core/write/receipts.h writes it."""

    job_id: int
    writer: int  # Stands for its process.
    kind: int
    error_code: int
    first: int
    hash_before: int
    part: int
    progress: int = 0  # It grows while the attempt gets on.
    commit: Commit | None = None
    text: str = ""  # A staged file's name, an error, or the name of the process.
    skipped: tuple[Skipped, ...] = ()  # With a staged chunk: all that its part has left out.

    @classmethod
    def parse(cls, data: bytes) -> "Receipt":
        *head, _, progress = _HEAD.unpack_from(data)
        text = data[_COMMIT_AT + COMMIT.size :].decode(errors="backslashreplace")
        if head[2] != STAGED:
            return cls._make((*head, progress, None, text, ()))
        commit, (name, *notes) = (
            Commit._make(COMMIT.unpack_from(data, _COMMIT_AT)),
            text.split("\0"),
        )
        causes = (
            _STEP.sub("", errors.without_op(error)).removeprefix(f"{input_name}: ")
            for input_name, error in zip(notes[::2], notes[1::2], strict=True)
        )
        return cls._make((*head, 0, commit, name, tuple(map(Skipped, notes[::2], causes))))
