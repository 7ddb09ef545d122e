"""Says which tensors hold a table's columns, and stores them without Python's objects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import STRING, Field, Structure, is_embedded_file
from npsnap._sources.wire import Bytes

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_DIGITS_OF_A_FLOAT64 = 15


def _structure(kind: pa.DataType, where: str, shape: tuple[int | None, ...] = ()) -> Structure:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):  # Such as JSON, UUIDs and tensors.
        return _structure(kind.storage_type, where, shape)
    if isinstance(kind, pa.MapType):
        sides = enumerate((kind.key_type, kind.item_type))
        return tuple(_structure(side, f"{where}[{i}]", (*shape, None)) for i, side in sides)
    if isinstance(kind, pa.StructType):
        if is_embedded_file([field.name for field in kind]):
            kind = pa.struct([kind.field("bytes"), ("path", pa.string())])
        return {f.name: _structure(f.type, f"{where}[{f.name!r}]", shape) for f in kind}
    if isinstance(kind, pa.DictionaryType) or types.is_run_end_encoded(kind):
        return _structure(kind.value_type, where, shape)
    if hasattr(kind, "value_type"):  # Any kind of list.
        return _structure(kind.value_type, where, (*shape, getattr(kind, "list_size", None)))
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return Field.in_lists(np.dtype(kind.to_pandas_dtype()), shape, len(shape))
    if types.is_decimal(kind) and kind.precision <= _DIGITS_OF_A_FLOAT64:
        return Field.in_lists(np.dtype(np.float64), shape, len(shape))
    is_time = types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind)
    if is_time or "string" in str(kind) or "binary" in str(kind):
        return Field.in_lists(STRING, shape, len(shape))
    raise UnfitError(
        f"{where} is of type {kind}, which no tensor holds. Leave it out with `columns`, or "
        "convert it in a function"
    )


def structure_of(schema: pa.Schema) -> Structure:
    return {field.name: _structure(field.type, f"element[{field.name!r}]") for field in schema}


def _bytes(values: np.ndarray) -> Bytes:
    return np.ascontiguousarray(values).view(np.uint8).data


def _columns(array: Any, structure: Structure, lengths: Any = None) -> Iterator[Bytes]:
    if isinstance(array.type, pa.DictionaryType):
        array = array.dictionary_decode()
    if array.null_count:
        raise ValueError
    if isinstance(array.type, _LISTS) and lengths is None:
        yield from _columns(array.flatten(), structure, array.value_lengths().to_numpy())
    elif isinstance(structure, dict):
        if not isinstance(array.type, pa.StructType) or {f.name for f in array.type} != {
            *structure
        }:
            raise ValueError
        for key in sorted(structure):
            yield from _columns(array.field(key), structure[key], lengths)
    else:
        if not isinstance(structure, Field) or len(structure.shape) != (lengths is not None):
            raise ValueError
        if (
            structure.shape
            and structure.shape[0] is not None
            and any(lengths != structure.shape[0])
        ):
            raise ValueError
        yield b"" if lengths is None else _bytes(lengths.astype(np.int64))
        if structure.dtype == STRING and array.type in _STRINGS:
            _, offsets, data = (array := array.cast(pa.large_binary())).buffers()
            offsets = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
            yield from (_bytes(np.diff(offsets)), memoryview(data or b"")[offsets[0] : offsets[-1]])
        elif structure.dtype != STRING and array.type == pa.from_numpy_dtype(structure.dtype):
            yield from (b"", _bytes(array.to_numpy(zero_copy_only=False)))
        else:
            raise ValueError


def as_columns(batch: Any, structure: Structure) -> list[Bytes] | None:
    """As `wire.rows_body` takes them, or None if the rows must be looked at one by one."""
    if isinstance(batch, UnfitError):
        return None
    try:
        return list(_columns(batch.to_struct_array(), structure))
    except (ValueError, pa.ArrowException):
        return None
