"""Records the calls on a tfsnap dataset, so that its pipeline can be built again.

`host_shard`, `distribute` and `set_state` each need the user's pipeline over another reader: one
that takes a share of each batch, or that starts from a state.
"""

import dataclasses
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsnap._base import specs, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._native.library import ops
from tfsnap._read.view import Shares, StartState, View


class StockCall(NamedTuple):
    """A call of `map`, `prefetch` or `with_options`."""

    method: str
    argument: Any
    keywords: dict[str, Any]
    traced: tuple[Any, Callable[..., Any]] | None = None  # A map's input spec, and its trace.

    def for_spec(self, spec: Any) -> "StockCall":
        """Uses the first trace where it fits, since a second may see other Python values."""
        if self.traced is None:
            return self
        pairs = zip(tf_private.leaves(spec), tf_private.leaves(self.traced[0]), strict=True)
        fits = all(new == old or new.is_subtype_of(old) for new, old in pairs)
        return self._replace(argument=self.traced[1] if fits else self.argument, traced=None)

    def apply(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        argument = self.for_spec(dataset.element_spec).argument
        return getattr(tf.data.Dataset, self.method)(dataset, argument, **self.keywords)


def with_current_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that keeps the values that its free names have now.

    A map over batches of a fixed size is traced again for a host's smaller share, perhaps after
    its loop variable has moved on.
    """
    if not isinstance(function, types.FunctionType):
        return function

    def copy_cell(cell: types.CellType) -> types.CellType:
        try:
            return types.CellType(cell.cell_contents)
        except ValueError:
            return cell

    copy = types.FunctionType(
        function.__code__,
        dict(function.__globals__),
        function.__name__,
        function.__defaults__,
        tuple(map(copy_cell, function.__closure__ or ())),
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__dict__.update(function.__dict__)
    return copy


def _keeping_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def mapped(place: tf.Tensor, row: Any) -> Any:
        result = function(*row) if type(row) is tuple else function(row)
        return place, tuple(result) if isinstance(result, list) else result

    return mapped


@dataclasses.dataclass(frozen=True, eq=False)
class ReadPipeline:
    """A view, and the stock calls that were made on it.

    Those calls give one element for each that they take. So wherever the user has put them, they
    can all run after the view has chosen and ordered the rows.
    """

    view: View
    on_rows: tuple[StockCall, ...] = ()  # The calls from before the view was batched.
    on_batches: tuple[StockCall, ...] = ()
    shares: Shares | None = None

    @property
    def mapped(self) -> bool:
        return any(call.method == "map" for call in self.on_rows + self.on_batches)

    @property
    def fully_fused(self) -> bool:
        return not (self.on_rows or self.on_batches or self.shares)

    def then(self, call: StockCall) -> "ReadPipeline":
        if self.view.batches:
            return dataclasses.replace(self, on_batches=(*self.on_batches, call))
        return dataclasses.replace(self, on_rows=(*self.on_rows, call))

    def build(
        self,
        *,
        advance_epoch_at_end: bool = False,
        start: StartState | None = None,
        ends_epoch: bool = True,
    ) -> tf.data.Dataset:
        """The dataset that runs this pipeline.

        Args:
            advance_epoch_at_end: Whether only reaching the end advances the epoch, and not each
                new iterator. It always holds for a host's share, so that hosts stay in step.
            start: The state to start from, if not the beginning.
            ends_epoch: False if the caller advances the epoch counter itself.
        """
        advance_epoch_at_end = advance_epoch_at_end or self.shares is not None
        calls = self.on_rows + self.on_batches
        if self.view.batches and any(call.method == "map" for call in self.on_rows):
            dataset, calls = self._map_rows(advance_epoch_at_end, start), self.on_batches
        else:
            dataset = self.view.read(
                shares=self.shares, advance_epoch_at_end=advance_epoch_at_end, start=start
            )
        for call in calls:
            dataset = _in_order(call).apply(dataset)
        if advance_epoch_at_end and ends_epoch:
            dataset = _apply_op(ops.tfsnap_epoch_end_dataset, dataset, None, self.view.epoch_key)
        return dataset

    def _map_rows(self, advance_epoch_at_end: bool, start: StartState | None) -> tf.data.Dataset:
        rows = self.view.read(
            shares=self.shares, rows=True, advance_epoch_at_end=advance_epoch_at_end, start=start
        )
        for call in map(_in_order, self.on_rows):
            if call.method == "map":
                call = call.for_spec(rows.element_spec[1])
                call = call._replace(argument=_keeping_place(call.argument))
            rows = call.apply(rows)
        spec = tf_private.batch_spec(rows.element_spec[1], self.view.share_size(self.shares))
        count = self.view.read(shares=self.shares, start=start).cardinality()
        with tf.device("CPU:0"):
            empty = specs.flat_empty_batch(spec) if self.shares else []
        return _apply_op(ops.tfsnap_regroup_dataset, rows, spec, count, empty)


def _in_order(call: StockCall) -> StockCall:
    """A position in the view means something only if elements keep their order."""
    if call.method != "map" or call.keywords.get("num_parallel_calls") is None:
        return call
    return call._replace(keywords=call.keywords | {"deterministic": True})


def _apply_op(op: Any, dataset: tf.data.Dataset, spec: Any, *inputs: Any) -> tf.data.Dataset:
    spec = dataset.element_spec if spec is None else spec
    with tf.device("CPU:0"):
        variant = op(tf_private.variant_of(dataset), *inputs, **specs.output_attrs(spec))
    return VariantDataset(variant, spec, [dataset])


def traced_map(source: tf.data.Dataset, mapped: tf.data.Dataset) -> Callable[..., Any]:
    """The function of `mapped = source.map(...)` as it was traced, to give to another `map`."""
    function = tf_private.map_function(mapped)
    before, after = source.element_spec, mapped.element_spec

    @tf_private.unconverted
    def call(*arguments: Any) -> Any:
        element = arguments if type(before) is tuple else arguments[0]
        return tf_private.from_flat(
            after, tf.nest.flatten(function(*tf_private.to_flat(before, element)))
        )

    return call
