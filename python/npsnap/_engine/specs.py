"""A schema as the `dataset_spec.pb` that stock reads, which is a StructuredValue."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

from npsnap._base import dtypes, errors
from npsnap._format.protos import field, fields
from npsnap._format.snapshot import Snapshot
from npsnap._native.module import core
from npsnap._plan import nests
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema, Shape

# The kinds of StructuredValue, and the classes of a type's spec.
_NONE, _INTEGER, _SHAPE, _DTYPE, _TENSOR_SPEC, _TYPE_SPEC = 1, 12, 31, 32, 33, 34
_LIST, _TUPLE, _DICT, _NAMEDTUPLE = 51, 52, 53, 54
_SPARSE, _RAGGED = 1, 3


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A part of an element that only TensorFlow has a form for. With no width, it is None."""

    name: str
    width: int

    def batched(self, size: int | None) -> "Unreadable":
        return self

    def unbatched(self) -> "Unreadable":
        return self

    def __repr__(self) -> str:
        return self.name if self.width else "None"


def _only(message: bytes) -> tuple[int, Any]:
    ((kind, value),) = fields(message)
    return kind, value


def _all(message: bytes, wanted: int) -> list[Any]:
    return [value for number, value in fields(message) if number == wanted]


def _shape(message: bytes) -> Shape:
    sizes = (dict(fields(dim)).get(1, 0) for dim in _all(message, 2))
    return None if any(_all(message, 3)) else tuple(None if n >= 2**63 else n for n in sizes)


def _pairs(message: bytes, number: int) -> list[tuple[str, Schema]]:
    pairs = (dict(fields(pair)) for pair in _all(message, number))
    return [(pair.get(1, b"").decode(), _decode(pair[2])) for pair in pairs]


def _of_type_spec(spec: dict[int, Any]) -> Any:
    if spec.get(1) not in (_SPARSE, _RAGGED):
        name = spec.get(3, b"").decode()
        return Unreadable(name, 0 if name.endswith("NoneTensorSpec") else spec.get(4, 1))
    shape, dtype, *more = (_only(each)[1] for each in _all(_only(spec[2])[1], 1))
    column = core.dtype_name(dtype), _shape(shape)
    if spec[1] == _SPARSE:
        return Column(*column, "sparse")
    return Column(*column, "ragged", more[0] >> 1, core.dtype_name(more[1]))


def _decode(message: bytes) -> Schema:
    kind, value = _only(message)
    if kind == _TENSOR_SPEC:
        spec = dict(fields(value))
        return Column(core.dtype_name(spec[3]), _shape(spec.get(2, b"")))
    if kind == _TYPE_SPEC:
        return _of_type_spec(dict(fields(value)))
    if kind in (_LIST, _TUPLE):
        return tuple(map(_decode, _all(value, 1)))
    if kind == _DICT:
        return dict(sorted(_pairs(value, 1), key=lambda pair: pair[0]))
    if kind == _NAMEDTUPLE:
        pairs, name = dict(_pairs(value, 2)), _all(value, 1)[0].decode()
        return collections.namedtuple(name, pairs)(**pairs)
    if kind == _NONE:
        return Unreadable("None", 0)
    raise ValueError(f"it has a value of kind {kind}")


def decode(snapshot: Snapshot) -> Schema:
    """None for a snapshot that has stored none."""
    if snapshot.encoded_spec is None:
        return None
    try:
        return snapshot.with_namedtuples(_decode(snapshot.encoded_spec))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise errors.damaged(
            snapshot.spec_path, f"is damaged: it does not parse ({error})"
        ) from None


def _encode_shape(shape: Shape) -> bytes:
    if shape is None:
        return field(3, 1)
    return b"".join(field(2, field(1, -1 if size is None else size)) for size in shape)


def _encode_column(column: Column) -> bytes:
    shape, dtype = _encode_shape(column.shape), core.dtype_number(column.dtype)
    if column.kind == "dense":
        return field(_TENSOR_SPEC, field(2, shape) + field(3, dtype))
    state = [field(_SHAPE, shape), field(_DTYPE, dtype)]
    if column.kind == "ragged":
        splits = core.dtype_number(column.splits_dtype)
        state += [field(_INTEGER, column.ragged_rank << 1), field(_DTYPE, splits)]
    kind, name = (_RAGGED, b"Ragged") if column.kind == "ragged" else (_SPARSE, b"Sparse")
    values = field(_TUPLE, b"".join(field(1, each) for each in state))
    parts = field(1, kind), field(2, values), field(3, name + b"TensorSpec"), field(4, 1)
    return field(_TYPE_SPEC, b"".join(parts))


def encode(schema: Schema) -> bytes:
    def pairs(number: int, items: Any) -> bytes:
        return b"".join(field(number, field(1, k.encode()) + field(2, encode(v))) for k, v in items)

    if isinstance(schema, Column):
        return _encode_column(schema)
    if isinstance(schema, Mapping):
        return field(_DICT, pairs(1, ((key, schema[key]) for key in sorted(schema))))
    if hasattr(schema, "_fields"):
        name = type(schema).__name__.encode()
        return field(_NAMEDTUPLE, field(1, name) + pairs(2, schema._asdict().items()))
    if isinstance(schema, tuple):
        return field(_TUPLE, b"".join(field(1, encode(part)) for part in schema))
    raise TypeError("Cannot save this dataset: a part of its elements is None. Map that away.")


def as_schema(spec: Any) -> Schema:
    """Checks a spec that the user has given, and gives its types and shapes their usual form."""

    def checked(leaf: Any) -> Any:
        if isinstance(leaf, Unreadable):
            return leaf
        if not isinstance(leaf, Column) or leaf.kind not in ("dense", "ragged", "sparse"):
            raise TypeError(f"A spec must be dicts and tuples of npsnap.Column; got {leaf!r}.")
        is_stored = isinstance(leaf.dtype, str) and leaf.dtype.startswith(("q", "variant"))
        sizes = None if leaf.shape is None else (None if n == -1 else n for n in leaf.shape)
        return dataclasses.replace(
            leaf,
            dtype=leaf.dtype if is_stored else dtypes.name_of(leaf.dtype),
            shape=None if sizes is None else tuple(sizes),
        )

    return schemas.map_leaves(checked, tuple(spec) if isinstance(spec, list) else spec)


def is_readable(leaf: Any) -> bool:
    return leaf.dtype not in ("variant", "resource") if isinstance(leaf, Column) else not leaf.width


def check_readable(schema: Schema) -> None:
    for where, leaf in nests.walk(schema):
        if isinstance(leaf, Column | Unreadable) and not is_readable(leaf):
            raise TypeError(
                f"npsnap has no form for {where}, which is {leaf}. Leave it out with `columns`, or "
                "read the snapshot with tfsnap."
            )
