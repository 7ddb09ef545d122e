"""Protocol buffers, as far as stock's small files need them. A fault raises ValueError."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

_ESCAPES = {byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127}
_ESCAPES |= {ord(c): "\\" + name for c, name in zip("\n\r\t\"'\\", "nrt\"'\\", strict=True)}
_TEXT_FIELD = re.compile(rb'\s*(\w+): *(?:(\w+)|"((?:[^"\\\n]|\\.)*)")\s*')


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise ValueError("a number is cut short")


def varints(packed: bytes) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield value


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its integer or its bytes."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag & 7 not in (0, 1, 2, 5) or tag < 8:
            raise ValueError("a field is of no known kind")
        value, at = (8 if tag & 7 == 1 else 4, at) if tag & 1 else _varint(message, at)
        if tag & 7 and (at := at + value) > len(message):
            raise ValueError("a field is cut short")
        yield tag >> 3, message[at - value : at] if tag & 7 else value


def _as_varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _as_varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _as_varint(number << 3) + _as_varint(value)
    return _as_varint(number << 3 | 2) + _as_varint(len(value)) + value


def as_text(**values: bytes | str) -> bytes:
    """The text format. A string is an enum's name, and what is empty is left out."""

    def shown(value: bytes | str) -> str:
        return (
            value if isinstance(value, str) else f'"{value.decode("latin-1").translate(_ESCAPES)}"'
        )

    return "".join(f"{name}: {shown(value)}\n" for name, value in values.items() if value).encode()


def from_text(text: bytes) -> dict[str, bytes]:
    values, at = {}, 0
    while at < len(text):
        if not (found := _TEXT_FIELD.match(text, at)):
            raise ValueError("a line is no field")
        values[found[1].decode()] = found[2] or codecs.escape_decode(found[3])[0]
        at = found.end()
    return values
