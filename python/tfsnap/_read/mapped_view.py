"""A pipeline whose order is a view's: its other steps give one element for each that they take.

Wherever the user has put those steps, they can all run after the view has chosen the rows. The
state is then the view's few integers, and a restore is one seek.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import specs, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import apply_op
from tfsnap._native.library import ops
from tfsnap._read.steps.keyed_map import Keying, draws_by_keys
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
    on_shares: tuple[Step, ...] = ()  # Those after `host_shard`.

    @property
    def maps(self) -> list[Map]:
        return [step for step in self._steps if isinstance(step, Map)]

    @property
    def _steps(self) -> tuple[Step, ...]:
        return self.on_rows + self.on_batches + self.on_shares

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
        is_keyed = draws_by_keys(self._steps)
        if not self.maps_before_batch:
            dataset, rest = self.view.read(shares=shares, **settings), self._steps
        else:
            dataset = self._map_rows_in_stock(shares, settings)
            rest = self.on_batches + self.on_shares
            if not is_keyed and all(step.streams for step in self.on_rows):
                builder = self._stream_of_rows(shares, self.on_rows, dataset.element_spec)
                dataset = builder.build(dataset, dataset.element_spec, **settings)
        collated, again = dataset, []
        for step in rest:
            again.append(step.again(dataset))
            dataset = again[-1].stock
        if not is_keyed:
            return dataset
        builder = self._keyed_stream(shares, collated.element_spec, again)
        return builder.build(dataset, dataset.element_spec, **settings)

    def _builder(self, shares: Shares | None, stage: str) -> StreamBuilder:
        builder = StreamBuilder(self.view.epoch_key, shares, view_has_the_order=True)
        builder.asked_to_look_ahead = any(step.name == "prefetch" for step in self._steps)
        builder.stage(stage, builder.tensor(tf_private.variant_of(self.view.read(shares=shares))))
        return builder

    def _stream_of_rows(
        self, shares: Shares | None, steps: Sequence[Step], spec: Spec
    ) -> StreamBuilder:
        """Runs steps on the rows of each batch, and stacks the results, which gives `spec`."""
        builder = self._builder(shares, "batches")
        exact = exact_before(self.on_batches + self.on_shares)
        builder.add(steps, Later(fixed_groups=True, exact=exact))
        with tf.device("CPU:0"):
            empty = [*map(builder.tensor, specs.flat_empty_batch(spec))] if shares else []
        builder.stage("collate", *["stack"] * len(tf_private.flat_specs(spec)), empty)
        size, drop_remainder = self.view.batches[0]
        builder.begin_batches(-size if drop_remainder else size)
        return builder

    def _keyed_stream(self, shares: Shares | None, spec: Spec, rest: list[Step]) -> StreamBuilder:
        """Only a stream knows the keys, so it runs all the steps. `rest` begins with `spec`."""
        keying = Keying()
        if len(self.view.batches) == 1:
            on_rows = [*map(keying, self.on_rows)] if self.maps_before_batch else []
            builder = self._stream_of_rows(shares, on_rows, spec)
        else:
            builder = self._builder(shares, "elements")
        first_own, is_divided = len(rest) - len(self.on_shares), bool(shares and shares.total > 1)
        keyed = [keying(step, on_shares=is_divided) for step in rest[:first_own]]
        keyed += [keying(step, host=shares.first if shares else 0) for step in rest[first_own:]]
        builder.add(keyed, Later())
        builder.is_keyed = True
        return builder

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
