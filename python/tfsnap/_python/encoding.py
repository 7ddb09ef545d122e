"""Turns Python's values into the bytes of tensors, and refuses those that would change."""

import array
import datetime
import itertools
import os
import reprlib
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfsnap._python.failures import UnfitError
from tfsnap._python.fields import STRING, Field, Structure
from tfsnap._python.wire import INT

Row = list[bytes]  # Three for each tensor, as `wire.rows_body` takes them.
Encoder = Callable[[Any, Row], None]

_INT64, _FLOAT32 = np.dtype("i8"), np.dtype("f4")
_SCALARS = {_INT64: INT, _FLOAT32: struct.Struct("<f")}
_UNFIT = (TypeError, ValueError, ArithmeticError, struct.error)


def _misfit(where: str, problem: str) -> UnfitError:
    return UnfitError(
        f"{where} {problem}. Have the function mend it or leave it out, or pass an "
        "`output_signature` that fits every element."
    )


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().encode()
    return os.fsencode(value)


def _numbers(value: Any, dtype: np.dtype) -> np.ndarray:
    given = np.asarray(value)
    if given.dtype == dtype or not given.size:
        return given.astype(dtype, copy=False)
    takes = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(dtype.kind, "biuf")
    with np.errstate(over="raise"):
        result = given.astype(dtype) if given.dtype.kind in takes else None
    if result is None or (dtype.kind in "iu" and not np.array_equal(result, given)):
        raise TypeError
    return result


def _dense(field: Field) -> Encoder:
    dtype, shape = field.dtype, field.shape
    pack_shape = struct.Struct(f"<{len(shape)}q").pack
    no_rows = (0, *(size or 0 for size in shape[1:]))

    def general(value: Any, row: Row) -> None:
        values = np.array(value, object) if dtype == STRING else _numbers(value, dtype)
        found = no_rows if shape and values.shape == (0,) else values.shape
        if any(size not in (None, n) for size, n in zip(shape, found, strict=True)):
            raise ValueError
        if dtype == STRING:
            texts = list(map(_text, values.flat))
            row += pack_shape(*found), array.array("q", map(len, texts)).tobytes(), b"".join(texts)
        else:
            row += pack_shape(*found), b"", values.tobytes()

    # The commonest cases, without NumPy's cost for each call.
    def scalar(value: Any, row: Row) -> None:
        if type(value) is int or type(value) is float:
            row += b"", b"", _SCALARS[dtype].pack(value)
        else:
            general(value, row)

    def text(value: Any, row: Row) -> None:
        if type(value) is not str:
            return general(value, row)
        data = value.encode()
        row += b"", INT.pack(len(data)), data

    def integers(value: Any, row: Row) -> None:
        if type(value) is not list or (value and type(value[0]) is not int):
            return general(value, row)
        row += INT.pack(len(value)), b"", struct.pack(f"<{len(value)}q", *value)

    if not shape:
        return text if dtype == STRING else scalar if dtype in _SCALARS else general
    return integers if (dtype, shape) == (_INT64, (None,)) else general


def _ragged(field: Field) -> Encoder:
    """As its flat values, and then its row splits from the outside in."""
    values = _dense(Field(field.dtype, (None, *field.shape[field.ragged_rank + 1 :])))
    splits = _dense(Field(_INT64, (None,)))

    def encode(value: Any, row: Row) -> None:
        value, levels = value.to_list() if hasattr(value, "to_list") else value, []
        rows = [value]
        for size in field.shape[: field.ragged_rank + 1]:
            if any(
                isinstance(r, str | bytes | Mapping) or size not in (None, len(r)) for r in rows
            ):
                raise ValueError
            levels.append([0, *itertools.accumulate(map(len, rows))])
            rows = list(itertools.chain.from_iterable(rows))
        values(rows, row)
        for level in levels[1:]:
            splits(level, row)

    return encode


def _shown(value: Any) -> str:
    value = np.asarray(value) if hasattr(value, "__array_interface__") else value
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"an array of {value.dtype} with shape {list(value.shape)}"
    return "null" if value is None else reprlib.repr(value)


def _leaf(field: Field, where: str) -> Encoder:
    encode = _ragged(field) if field.ragged_rank else _dense(field)

    def checked(value: Any, row: Row) -> None:
        try:
            encode(value, row)
        except _UNFIT:
            has_null = isinstance(value, list) and any(item is None for item in value)
            shown = "a list with a null" if has_null else _shown(value)
            raise _misfit(where, f"is {shown}, and must be {field}") from None

    return checked


def _is_list_of_tuples(value: Any) -> bool:
    return type(value) is list and all(
        isinstance(item, tuple) or _is_list_of_tuples(item) for item in value
    )


def encoder(structure: Structure, where: str = "element") -> Encoder:
    """A function that adds an element's tensors to a row, in the order of tf.data."""
    if isinstance(structure, Field):
        return _leaf(structure, where)
    is_dict = isinstance(structure, dict)
    keys = sorted(structure) if is_dict else range(len(structure))
    children = [(key, encoder(structure[key], f"{where}[{key!r}]")) for key in keys]

    def as_parts(value: Any) -> Any:
        if type(value) is list and (is_dict or _is_list_of_tuples(value)):
            items = list(map(as_parts, value))
            return {key: [item[key] for item in items] for key in keys}
        if not is_dict:
            if not isinstance(value, tuple | list) or len(value) != len(keys):
                raise _misfit(where, f"is {_shown(value)}, and must be a tuple of {len(keys)}")
        elif not isinstance(value, Mapping):
            raise _misfit(where, f"is {_shown(value)}, and must be a dict")
        elif value.keys() != structure.keys():
            key = min(set(value) ^ set(keys), key=str)
            problem = "is missing" if key in structure else "is not in the spec"
            raise _misfit(f"{where}[{key!r}]", problem)
        return value

    def encode(value: Any, row: Row) -> None:
        if not (is_dict and type(value) is dict and value.keys() == structure.keys()):
            value = as_parts(value)
        for key, child in children:
            child(value[key], row)

    return encode
