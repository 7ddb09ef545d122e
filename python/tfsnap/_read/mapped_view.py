"""A pipeline whose order is a view's: its other steps give one element for each that they take.

Wherever the user has put those steps, they can all run after the view has chosen the rows. The
state is then the view's few integers, and a restore is one seek.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._base import specs, tf_private
from tfsnap._base.variant_dataset import apply_op
from tfsnap._native.library import ops
from tfsnap._read.steps.map import Map, exact_before
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.steps.user_function import call_with
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import Shares, StartState, View


def _keeping_place(function: Callable[..., Any]) -> Callable[..., Any]:
    @tf_private.unconverted
    def mapped(place: tf.Tensor, row: Any) -> Any:
        return place, call_with(function, row)

    return mapped


@dataclasses.dataclass(frozen=True, eq=False)
class MappedView:
    view: View
    on_rows: tuple[Step, ...] = ()  # The steps from before the view was batched.
    on_batches: tuple[Step, ...] = ()

    @property
    def maps(self) -> list[Map]:
        return [step for step in self.on_rows + self.on_batches if isinstance(step, Map)]

    @property
    def maps_before_batch(self) -> bool:
        return bool(self.view.batches) and any(isinstance(step, Map) for step in self.on_rows)

    def with_map(self, step: Step) -> "MappedView":
        """With a map or a setting at its end."""
        if self.view.batches:
            return dataclasses.replace(self, on_batches=(*self.on_batches, step))
        return dataclasses.replace(self, on_rows=(*self.on_rows, step))

    def then(self, step: Step) -> "MappedView | None":
        if step.one_for_one:
            return self.with_map(step)
        view = step.fuse(self.view)
        if view is None or (
            view.batches != self.view.batches != () and (self.on_rows or self.on_batches)
        ):
            return None
        return dataclasses.replace(self, view=view)

    def build(
        self,
        shares: Shares | None = None,
        start: StartState | None = None,
        *,
        advance_epoch_at_end: bool = False,
    ) -> tf.data.Dataset:
        settings: dict[str, Any] = {"start": start, "advance_epoch_at_end": advance_epoch_at_end}
        if self.maps_before_batch:
            dataset, steps = self._map_rows(shares, settings), self.on_batches
        else:
            dataset, steps = (
                self.view.read(shares=shares, **settings),
                self.on_rows + self.on_batches,
            )
        for step in steps:
            dataset = step.again(dataset).stock
        return dataset

    def _map_rows(self, shares: Shares | None, settings: dict[str, Any]) -> tf.data.Dataset:
        stock = self._map_rows_in_stock(shares, settings)
        if not all(step.streams for step in self.on_rows):
            return stock
        builder = StreamBuilder(self.view.epoch_key, shares, view_has_the_order=True)
        builder.asked_to_look_ahead = any(step.name == "prefetch" for step in self.on_batches)
        builder.stage(
            "batches", builder.tensor(tf_private.variant_of(self.view.read(shares=shares)))
        )
        builder.add(self.on_rows, Later(fixed_groups=True, exact=exact_before(self.on_batches)))
        spec = stock.element_spec
        with tf.device("CPU:0"):
            empty = [*map(builder.tensor, specs.flat_empty_batch(spec))] if shares else []
        builder.stage("collate", *["stack"] * len(tf_private.flat_specs(spec)), empty)
        size, drop_remainder = self.view.batches[0]
        builder.batch_size = -size if drop_remainder else size
        return builder.build(stock, spec, **settings)

    def _map_rows_in_stock(
        self, shares: Shares | None, settings: dict[str, Any]
    ) -> tf.data.Dataset:
        """Sends the rows one by one through stock's maps, and puts each batch together again."""
        rows = self.view.read(shares=shares, rows=True, **settings)
        for step in self.on_rows:
            if isinstance(step, Map):
                function = _keeping_place(step.function.for_spec(rows.element_spec[1]))
                rows = rows.map(function, **step.keywords_in_order)
            else:
                rows = step.again(rows).stock
        spec = tf_private.batch_spec(rows.element_spec[1], self.view.share_size(shares))
        count = self.view.read(shares=shares, start=settings["start"]).cardinality()
        with tf.device("CPU:0"):
            empty = specs.flat_empty_batch(spec) if shares else []
        return apply_op(ops.tfsnap_regroup_dataset, rows, spec, count, empty)
