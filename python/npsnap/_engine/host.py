"""NumPy and Python as the host of a plan. `_plan.host.Host` says what each method is for."""

import contextlib
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from npsnap._base import arguments, dtypes
from npsnap._engine import views
from npsnap._engine.reshaping import Reshaping
from npsnap._fs import files
from npsnap._native.module import core
from npsnap._plan import elements
from npsnap._plan import schema as schemas
from npsnap._plan.host import LeftToStock, Padding, StockResult
from npsnap._plan.schema import Column, Schema
from npsnap._plan.seeds import Counter, new_key, new_seed, seeds_for_shuffle
from npsnap._plan.steps.pooling import padding_for
from npsnap._plan.view import View


class StepKey:
    """A copy of it, as in a pickle, is another key, and so counts from 0."""

    def __init__(self) -> None:
        self.text = new_key()
        self._holder = core.hold_step(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return StepKey, ()


def _padded(schema: Schema, given: Any, place: str = "padded_shapes") -> Schema:
    """The schema of rows that are padded to the shapes in a nest. A part may be left out."""
    if schemas.is_dict(schema) or isinstance(schema, tuple):
        keys = list(schema) if schemas.is_dict(schema) else range(len(schema))
        parts = dict(given if schemas.is_dict(given) else enumerate(() if given is None else given))
        if not parts.keys() <= set(keys):
            raise ValueError(f"`{place}` is {given!r}, and the elements are {schema}.")
        padded = [_padded(schema[key], parts.get(key), f"{place}[{key!r}]") for key in keys]
        if schemas.is_dict(schema):
            return type(schema)(zip(keys, padded, strict=True))
        return getattr(schema, "_make", tuple)(padded)
    if not schemas.is_dense(schema) or (schema.shape is None and given is None):
        raise TypeError(
            f"Padding needs dense arrays of known rank, and one column is {schema}. Leave it out "
            "with load(..., columns=...), or use `ragged_batch`."
        )
    if given is None:
        return schema
    sizes = given if isinstance(given, list | tuple | np.ndarray) else [given]
    shape = tuple(None if n in (None, -1) else arguments.integer(place, n, 0, 2**62) for n in sizes)
    if schema.shape is not None and len(shape) != len(schema.shape):
        raise ValueError(f"`{place}` is {given!r}, which has another rank than {schema}.")
    return Column(schema.dtype, shape)


class NumPyHost:
    is_eager = True

    def __init__(self) -> None:
        self._readers: dict[Hashable, core.View] = {}

    def integer(self, value: Any, least: int = -(2**63)) -> int:
        if (number := arguments.constant_integer(value, least)) is None:
            raise LeftToStock(f"{value!r} is no integer that it can take")
        return number

    def flag(self, value: Any) -> bool:
        return bool(value)

    def scalar(self, value: Any, dtype: str) -> np.ndarray:
        zero = b"" if dtype == "string" else 0
        return dtypes.scalar(zero if value is None else value, dtypes.as_numpy(dtype))

    def _padded_batch(self, schema: Schema, given: dict[str, Any], size: int | None) -> StockResult:
        rows = _padded(schema, given.get("padded_shapes"))
        shapes = [[-1 if n is None else n for n in leaf.shape] for leaf in schemas.leaves(rows)]
        values = schemas.leaves(padding_for(rows, given.get("padding_values"), self))
        return StockResult(schemas.batched(rows, size), None, Padding(shapes, values), None)

    def call(self, schema: Schema, method: str, keywords: dict[str, Any]) -> StockResult:
        if method in ("map", "filter", "take_while"):
            function = keywords["map_func" if method == "map" else "predicate"]
            return StockResult(None, function.on(schema), None, None)
        if keywords.get("no_padding"):
            return StockResult(schemas.batched(schema, None), None, None, None)
        is_full = method == "padded_batch" and keywords.get("drop_remainder")
        return self._padded_batch(schema, keywords, keywords["batch_size"] if is_full else None)

    def function(self, schema: Schema, python: Any) -> Any:
        return python.on(schema)

    def on_part(
        self, function: Any, schema: Schema, outline: Any, part: int, *, alone: bool = False
    ) -> Any:
        return function.on_part(schema, outline, part, alone=alone)

    def identity(self, schema: Schema) -> Reshaping:
        return Reshaping.as_dense(schema)

    def flat_rows(self, schema: Schema) -> Reshaping:
        return Reshaping.flat_rows(schema)

    def around_windows(self, schema: Schema) -> NoReturn:
        raise TypeError("npsnap has no datasets as elements.")

    def empty_batch(self, schema: Schema) -> list[Any]:
        return elements.empty_values(schema)

    def reader(self, view: View) -> "core.View":
        """The view in the core, which it keeps."""
        if (name := view.name) not in self._readers:
            self._readers[name] = views.open_view(view)
        return self._readers[name]

    def count(self, view: View) -> int:
        return self.reader(view).length()

    def build_indexes(self, view: View) -> None:
        with contextlib.suppress(IndexError):
            self.reader(view).one(0)

    def constant(self, items: np.ndarray) -> np.ndarray:
        return items

    def path(self, name: bytes) -> bytes:
        return files.as_path(name).encode()

    def key(self) -> StepKey:
        return StepKey()

    def counter(self) -> Counter:
        return Counter(StepKey(), (new_seed(),), (None,))

    def shuffle_counter(self, seed: int | None) -> Counter:
        shared = seeds_for_shuffle(seed)
        own = tuple(new_seed() if each is None else each for each in shared)
        return Counter(StepKey(), own, shared)
