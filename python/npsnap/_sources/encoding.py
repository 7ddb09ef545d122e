"""Turns Python's values into the bytes of tensors, and refuses those that would change."""

import array
import datetime
import decimal
import itertools
import os
import reprlib
import struct
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import STRING, Field, Structure, is_embedded_file, loses_units
from npsnap._sources.wire import INT

Row = list[bytes]  # Three for each tensor, as `wire.rows_body` takes them.
Encoder = Callable[[Any, Row], None]

_INT64, _FLOAT32 = np.dtype("i8"), np.dtype("f4")
_SCALARS = {_INT64: INT, _FLOAT32: struct.Struct("<f")}
_EXACT = 2**24  # A float32 has all the whole numbers up to this.
_UNFIT = (TypeError, ValueError, ArithmeticError, struct.error)


_MEND = (
    "Have the function mend it or leave it out, or pass an `output_signature` that fits every "
    "element."
)
_ALIGN = (
    "All elements need the same keys. Have a function give them those, or for files choose the "
    "common ones with `columns`."
)
_FILL = (
    "A tensor has no nulls, so have a function fill them in or leave the element out. For a file, "
    "`columns` can leave the column out."
)


class _RoundingError(ValueError):
    pass


def _misfit(where: str, problem: str, remedy: str = _MEND) -> UnfitError:
    return UnfitError(f"{where} {problem}. {remedy}")


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().encode()
    return str(value).encode() if isinstance(value, uuid.UUID) else os.fsencode(value)


def _numbers(value: Any, dtype: np.dtype, may_round: bool) -> np.ndarray:
    given = np.asarray(value)
    if given.dtype == object and all(type(each) is decimal.Decimal for each in given.flat):
        given = given.astype(np.float64)
    if given.dtype == dtype or not given.size:
        return given.astype(dtype, copy=False)
    if not may_round and loses_units(given, dtype):
        raise _RoundingError
    takes = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(dtype.kind, "biuf")
    with np.errstate(over="raise"):
        result = given.astype(dtype) if given.dtype.kind in takes else None
    if result is None or (dtype.kind in "iu" and not np.array_equal(result, given)):
        raise TypeError
    return result


def _dense(field: Field, may_round: bool = False) -> Encoder:
    dtype, shape = field.dtype, field.shape
    pack_shape = struct.Struct(f"<{len(shape)}q").pack
    no_rows = (0, *(size or 0 for size in shape[1:]))

    def general(value: Any, row: Row) -> None:
        values = np.array(value, object) if dtype == STRING else _numbers(value, dtype, may_round)
        found = no_rows if shape and values.shape == (0,) else values.shape
        if any(size not in (None, n) for size, n in zip(shape, found, strict=True)):
            raise ValueError
        if dtype == STRING:
            texts = list(map(_text, values.flat))
            row += pack_shape(*found), array.array("q", map(len, texts)).tobytes(), b"".join(texts)
        else:
            row += pack_shape(*found), b"", values.tobytes()

    most = 2**63 if dtype == _INT64 else _EXACT

    # The commonest cases, without NumPy's cost for each call.
    def scalar(value: Any, row: Row) -> None:
        if (type(value) is int or type(value) is float) and -most <= value <= most:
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


def _ragged(field: Field, may_round: bool) -> Encoder:
    """As its flat values, and then its row splits from the outside in."""
    values = _dense(Field(field.dtype, (None, *field.shape[field.ragged_rank + 1 :])), may_round)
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


def _has_null(value: Any) -> bool:
    return value is None or (isinstance(value, list) and any(map(_has_null, value)))


def _leaf(field: Field, where: str, may_round: bool) -> Encoder:
    encode = (_ragged if field.ragged_rank else _dense)(field, may_round)

    def checked(value: Any, row: Row) -> None:
        try:
            encode(value, row)
        except _RoundingError:
            raise _misfit(
                where,
                f"is {_shown(value)}, which {field.dtype} would change by 1 or more",
                "Return it as an integer or as np.float64 for every input, or choose its type "
                "with `output_signature`.",
            ) from None
        except UnicodeEncodeError as error:
            raise _misfit(
                where,
                f"has the lone surrogate {error.object[error.start]!r}, which UTF-8 cannot hold",
                'Have the function call `.encode(errors="replace")` on the text, or leave such '
                "inputs out with `max_errors`.",
            ) from None
        except _UNFIT:
            is_null = _has_null(value)
            shown = "a list with a null" if is_null and value is not None else _shown(value)
            remedy = _FILL if is_null else _MEND
            raise _misfit(where, f"is {shown}, and must be {field}", remedy) from None

    return checked


def _or_empty(encode: Encoder) -> Encoder:
    def filled(value: Any) -> Any:
        return list(map(filled, value)) if type(value) is list else "" if value is None else value

    return lambda value, row: encode(filled(value), row)


def _is_list_of_tuples(value: Any) -> bool:
    return type(value) is list and all(
        isinstance(item, tuple) or _is_list_of_tuples(item) for item in value
    )


def encoder(structure: Structure, where: str = "element", *, may_round: bool) -> Encoder:
    """A function that adds an element's tensors to a row, in the order of tf.data.

    With `may_round`, a float may move by 1 or more.
    """
    if isinstance(structure, Field):
        return _leaf(structure, where, may_round)
    is_dict = isinstance(structure, dict)
    keys = sorted(structure) if is_dict else range(len(structure))
    encoders = {k: encoder(structure[k], f"{where}[{k!r}]", may_round=may_round) for k in keys}
    if is_embedded_file(keys):
        encoders["path"] = _or_empty(encoders["path"])
    children = list(encoders.items())

    def as_parts(value: Any) -> Any:
        if value is None:
            raise _misfit(where, "is null", _FILL)
        if type(value) is list and (is_dict or _is_list_of_tuples(value)):
            items = list(map(as_parts, value))
            return {key: [item[key] for item in items] for key in keys}
        if not is_dict:
            if _has_null(value) and len(value) != len(keys):
                raise _misfit(where, "is a list with a null", _FILL)
            if not isinstance(value, tuple | list) or len(value) != len(keys):
                raise _misfit(where, f"is {_shown(value)}, and must be a tuple of {len(keys)}")
        elif not isinstance(value, Mapping):
            raise _misfit(where, f"is {_shown(value)}, and must be a dict")
        elif value.keys() != structure.keys():
            key = min(set(value) ^ set(keys), key=str)
            problem = "is missing" if key in structure else "is not in the spec"
            raise _misfit(f"{where}[{key!r}]", problem, _ALIGN)
        return value

    def encode(value: Any, row: Row) -> None:
        if not (is_dict and type(value) is dict and value.keys() == structure.keys()):
            value = as_parts(value)
        for key, child in children:
            child(value[key], row)

    return encode
