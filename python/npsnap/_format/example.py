"""`tf.train.Example`, as far as showing one needs it."""

import numpy as np

from npsnap._format.protos import fields, varints

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3


def _only(number: int, message: bytes) -> list[bytes]:
    """The values of a message that has one repeated field."""
    found = list(fields(message))
    if any(each != number or not isinstance(value, bytes) for each, value in found):
        raise ValueError("it has another field")
    return [value for _, value in found]


def _values(feature: bytes) -> np.ndarray:
    ((kind, message),) = fields(feature) if feature else [(_BYTES, b"")]
    if kind == _BYTES:
        return np.array(_only(1, message), object)
    parts = [value for _, value in fields(message)]
    if kind == _FLOATS:
        return np.frombuffer(b"".join(parts), "<f4")
    if kind != _INTEGERS:
        raise ValueError("a feature is of no known kind")
    numbers = [n for part in parts for n in (varints(part) if isinstance(part, bytes) else [part])]
    return np.array(numbers, np.uint64).view(np.int64)


def parse_example(record: bytes) -> dict[str, np.ndarray] | None:
    """Its features, by name, or None if the bytes are no Example that has any."""
    try:
        entries = [dict(fields(entry)) for part in _only(1, record) for entry in _only(1, part)]
        features = {entry[1].decode(): _values(entry[2]) for entry in entries}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        return None
    return dict(sorted(features.items(), key=lambda pair: pair[0])) or None
