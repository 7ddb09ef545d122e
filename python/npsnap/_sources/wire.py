"""The messages between a helper and the core. core/helpers/helper.h has the other side."""

import contextlib
import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

INT = struct.Struct("<q")
_HEAD, _REQUEST = struct.Struct("<4q"), struct.Struct("<6q")

ROWS, BAD_INPUT, FAILURE, END, NEXT_INPUT = range(5)

Bytes = bytes | memoryview
# A place in a portion: the calls of the function that are done, and the outputs of the next one.
Cursor = tuple[int, int]


class Request(NamedTuple):
    portion: int
    seed: int
    salt: int
    calls: int
    outputs: int
    announces: int


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def sized(*fields: Bytes) -> list[Bytes]:
    return [piece for field in fields for piece in (INT.pack(len(field)), field)]


def rows_body(kind_of_input: str, numbers: Bytes, columns: Sequence[Bytes]) -> list[Bytes]:
    """Each tensor has three `columns`: its shapes, the lengths of its strings, and its values."""
    return sized(utf8(kind_of_input), numbers, *columns)


class Channel:
    def __init__(self, descriptor: int):
        self._socket = socket.socket(fileno=descriptor)
        self._in, self._out = self._socket.makefile("rb"), self._socket.makefile("wb")

    def read_job(self) -> bytes:
        return self._in.read(*INT.unpack(self._in.read(INT.size)))

    def read_request(self) -> Request | None:
        data = self._in.read(_REQUEST.size)
        return Request._make(_REQUEST.unpack(data)) if data else None

    def read_calls(self) -> list[bytes]:
        """A setting, and the arguments of each call; nothing once the other side has gone."""
        count = self._in.read(INT.size)
        return [self.read_job() for _ in range(1 + INT.unpack(count)[0] if count else 0)]

    def send_job(self, job: bytes) -> None:
        self._write(sized(job))

    def read_message(self) -> tuple[int, bytes] | None:
        head = self._in.read(_HEAD.size)
        return (_HEAD.unpack(head)[0], self._in.read(_HEAD.unpack(head)[1])) if head else None

    def close(self) -> None:
        for end in (self._in, self._out, self._socket):
            with contextlib.suppress(ConnectionError):
                end.close()

    def send(self, kind: int, after: Cursor, body: Sequence[Bytes] = ()) -> None:
        self._write([_HEAD.pack(kind, sum(map(len, body)), *after), *body])

    def _write(self, pieces: Sequence[Bytes]) -> None:
        self._out.writelines(pieces)
        self._out.flush()
