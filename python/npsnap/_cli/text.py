"""Users' data as text that cannot drive a terminal."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from npsnap._base.arrays import Ragged, Sparse
from npsnap._format.example import parse_example

_MOST_BYTES = 200


def printable(text: str) -> str:
    """Escapes every character that does not print, but for line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(f"tfsnap: {printable(text)}", file=sys.stderr, flush=True)


def _string(data: bytes) -> str:
    more = f"... ({len(data):,} bytes)" if len(data) > _MOST_BYTES else ""
    return repr(data[:_MOST_BYTES].decode(errors="backslashreplace")) + more


def element_text(value: Any) -> str:
    """An element on one line, with long tensors cut short."""
    if isinstance(value, bytes) and (features := parse_example(value)):
        return f"Example{element_text(features)}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {element_text(v)}" for key, v in value.items()) + "}"
    if isinstance(value, Ragged):
        rows = value.rows()
        return "[" + ", ".join([*map(element_text, rows[:6]), *["..." for _ in rows[6:7]]]) + "]"
    if isinstance(value, Sparse):
        return f"sparse{element_text(value._asdict())}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(element_text, value)) + ")"
    if not isinstance(value, np.ndarray | np.generic | bytes):
        return printable(repr(value))
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    formatter: Any = {"object": _string}
    text = np.array2string(array, threshold=32, separator=", ", formatter=formatter)
    return " ".join(line.strip() for line in text.splitlines() if line)
