"""Users' data as text that cannot drive a terminal."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

_MOST_BYTES = 200


def printable(text: str) -> str:
    """Escapes every character that does not print, but for line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _string(data: bytes) -> str:
    more = f"... ({len(data):,} bytes)" if len(data) > _MOST_BYTES else ""
    return repr(data[:_MOST_BYTES].decode(errors="backslashreplace")) + more


def element_text(value: Any) -> str:
    """An element on one line, with long tensors cut short."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {element_text(v)}" for key, v in value.items()) + "}"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(element_text, value)) + ")"
    if isinstance(value, tf.RaggedTensor):
        rows = [element_text(row) for row in value[:6]] + ["..."] * int(value.nrows() > 6)
        return "[" + ", ".join(rows) + "]"
    if isinstance(value, tf.SparseTensor):
        parts = {name: getattr(value, name) for name in ("indices", "values", "dense_shape")}
        return f"sparse{element_text(parts)}"
    if not isinstance(value, tf.Tensor):
        return printable(repr(value))
    array = np.asarray(value.numpy(), object if value.dtype == tf.string else None)
    formatter: Any = {"object": _string}
    text = np.array2string(array, threshold=32, separator=", ", formatter=formatter)
    return " ".join(line.strip() for line in text.splitlines() if line)
