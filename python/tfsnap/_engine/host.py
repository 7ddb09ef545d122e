"""TensorFlow as the host of a plan. `_plan.host.Host` says what each method is for."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._base import arguments, dtypes
from npsnap._fs import files
from npsnap._plan import schema as schemas
from npsnap._plan.host import LeftToStock, Local, Padding, StockResult
from npsnap._plan.schema import Column, Schema
from npsnap._plan.seeds import Counter, derive_seed, new_key, new_seed, seeds_for_shuffle
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.global_seed import global_seed
from tfsnap._base.variant_dataset import VariantDataset, blank_dataset
from tfsnap._engine import views
from tfsnap._functions.user_function import UserFunction, call_with, element_of
from tfsnap._native.library import ops


class StepKey:
    """A copy of it, as in a pickle, is another key, and so counts from 0."""

    def __init__(self) -> None:
        self.text = new_key()
        if tf.executing_eagerly():
            with tf.device("CPU:0"):
                self._holder = ops.tfsnap_hold_step(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return StepKey, ()


def as_callables(keywords: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.as_callable() if isinstance(value, UserFunction) else value
        for name, value in keywords.items()
    }


@tf_private.unconverted
class TensorFlowHost:
    """In a graph, `before` is the dataset that a step is being added to."""

    def __init__(self, before: tf.data.Dataset | None = None):
        self.is_eager, self._before = tf.executing_eagerly(), before
        self._readers: dict[Any, tf.data.Dataset] = {}

    def integer(self, value: Any, least: int = -(2**63)) -> int:
        if (number := arguments.constant_integer(value, least)) is None:
            raise LeftToStock
        return number

    def flag(self, value: Any) -> bool:
        if not isinstance(known := tf.get_static_value(value), bool | np.bool_):
            raise LeftToStock
        return bool(known)

    def scalar(self, value: Any, dtype: str) -> tf.Tensor:
        if value is None:
            return tf.zeros([], dtype)
        kind = tf.as_dtype(dtype)
        given = tf.get_static_value(value) if tf.is_tensor(value) else value
        return tf.constant(dtypes.scalar(given, np.dtype(kind.as_numpy_dtype)), kind)

    def _elements(self, schema: Schema) -> tf.data.Dataset:
        spec = specs.as_spec(schema)
        if self._before is None or self._before.element_spec != spec:
            return blank_dataset(spec)
        return VariantDataset(tf_private.variant_of(self._before), spec, [self._before])

    def call(self, schema: Schema, method: str, keywords: dict[str, Any]) -> StockResult:
        before, keywords = self._elements(schema), as_callables(keywords)
        with tf_private.marking_given_seeds():
            made = getattr(tf.data.Dataset, method)(before, **keywords)
        function = padding = None
        if method == "map":
            traced = tf_private.map_function(made)
            function = UserFunction(
                keywords["map_func"], traced, before.element_spec, made.element_spec
            )
        elif method in ("flat_map", "interleave"):
            traced, inner = tf_private.map_function(made), tf.data.DatasetSpec(made.element_spec)
            function = UserFunction(keywords["map_func"], traced, before.element_spec, inner)
        elif method in ("filter", "take_while"):
            traced, verdict = tf_private.filter_function(made), tf.TensorSpec([], tf.bool)
            function = UserFunction(keywords["predicate"], traced, before.element_spec, verdict)
        elif method == "padded_batch":
            shapes, values = tf_private.padding_of(made)
            known = [tf.get_static_value(shape) for shape in shapes]
            if all(shape is not None for shape in known):
                padding = Padding([shape.tolist() for shape in known], values)
        return StockResult(specs.as_schema(made.element_spec), function, padding, Local(made))

    def function(self, schema: Schema, python: Any) -> UserFunction:
        return (
            python
            if isinstance(python, UserFunction)
            else UserFunction.of(python, self._elements(schema))
        )

    def on_part(
        self, function: Any, schema: Schema, outline: Any, part: int, *, alone: bool = False
    ) -> Callable[..., Any]:
        call = function.as_callable()

        @tf_private.unconverted
        def applied(*given: Any) -> Any:
            parts = tf_private.leaves_up_to(outline, element_of(schema, given))
            parts[part] = call_with(call, parts[part])
            return parts[part] if alone else tf_private.with_leaves(outline, parts)

        applied.__name__ = function.name
        return applied

    def identity(self, schema: Schema) -> Callable[..., Any]:
        @tf_private.unconverted
        def as_dense(*given: Any) -> Any:
            return element_of(schema, given)

        return as_dense

    def flat_rows(self, schema: Schema) -> UserFunction:
        leaves = tf_private.leaves(specs.as_spec(schema))

        @tf_private.unconverted
        def flat_rows(*given: Any) -> tuple[tf.Tensor, ...]:
            pairs = zip(leaves, tf_private.leaves(given), strict=True)
            return tuple(
                tensor
                for leaf, value in pairs
                for tensor in (
                    [value]
                    if isinstance(leaf, tf.TensorSpec)
                    else tf_private.to_flat_rows(leaf, value)
                )
            )

        return self.function(schema, flat_rows)

    def around_windows(self, schema: Schema) -> tuple[UserFunction, UserFunction]:
        spec = specs.as_spec(schema)

        def varies(leaf: tf.TypeSpec) -> bool:
            return isinstance(leaf, tf.TensorSpec) and not leaf.shape.is_fully_defined()

        def as_dataset(leaf: tf.TypeSpec, stack: Any) -> tf.data.Dataset:
            @tf_private.unconverted
            def parsed(row: tf.Tensor) -> tf.Tensor:
                return tf.ensure_shape(tf.io.parse_tensor(row, leaf.dtype), leaf.shape)

            rows = tf.data.Dataset.from_tensor_slices(stack)
            return rows.map(parsed) if varies(leaf) else rows

        def one_shape(leaf: tf.TypeSpec, value: Any) -> Any:
            return tf.io.serialize_tensor(value) if varies(leaf) else value

        def on_leaves(change: Callable[[Any, Any], Any]) -> Callable[..., Any]:
            return tf_private.unconverted(
                lambda *given: tf_private.map_leaves(change, spec, element_of(spec, given))
            )

        rows = schemas.map_leaves(
            lambda leaf: Column("string", ()) if varies(specs.as_spec(leaf)) else leaf, schema
        )
        stacks = schemas.batched(rows, None)
        return self.function(schema, on_leaves(one_shape)), self.function(
            stacks, on_leaves(as_dataset)
        )

    def empty_batch(self, schema: Schema) -> list[tf.Tensor]:
        with tf.device("CPU:0"):
            return specs.flat_empty_batch(specs.as_spec(schema))

    def reader(self, view: View) -> tf.data.Dataset:
        """The view's dataset, which it keeps."""
        if (name := view.name) not in self._readers:
            self._readers[name] = views.read(view)
        return self._readers[name]

    def count(self, view: View) -> int:
        if not tf.executing_eagerly():
            return int(tf.data.UNKNOWN_CARDINALITY)
        return int(self.reader(view).cardinality())

    def build_indexes(self, view: View) -> None:
        with tf.device("CPU:0"), contextlib.suppress(tf.errors.OutOfRangeError):
            ops.tfsnap_gather(tf_private.variant_of(self.reader(view)), 0, [tf.string])

    def constant(self, items: np.ndarray) -> tf.Tensor:
        with tf.device("CPU:0"):
            return tf.constant(items, tf.string if items.dtype == object else None)

    def path(self, name: bytes) -> bytes:
        return files.as_path(name).encode()

    def key(self) -> StepKey:
        return StepKey()

    def counter(self) -> Counter:
        known = global_seed()
        seed = new_seed() if known is None else derive_seed(known, tf_private.next_draw_number())
        return Counter(StepKey(), (seed,), (None,), known)

    def shuffle_counter(self, seed: int | None) -> Counter:
        seeds, known = tf_private.op_seeds(seed), global_seed()
        if seeds is None:
            seeds = new_seed(), new_seed()
        return Counter(StepKey(), seeds, seeds_for_shuffle(seed), known)
