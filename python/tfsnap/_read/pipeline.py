"""The recorded steps of a tfsnap dataset, from which each kind of iterator gets its dataset.

Plain iteration, `ResumableIterator`, `host_shard` and `distribute` differ in where they start,
which share they take and how they count epochs. All of them build their dataset here.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base.variant_dataset import apply_op
from tfsnap._native.library import ops
from tfsnap._read import sharing
from tfsnap._read.mapped_view import MappedView
from tfsnap._read.steps.batch import Batch
from tfsnap._read.steps.cache import Cache
from tfsnap._read.steps.keyed_map import Keying, draws_by_keys
from tfsnap._read.steps.map import add_flat_rows, exact_before
from tfsnap._read.steps.read import Read
from tfsnap._read.steps.repeat import Repeat
from tfsnap._read.steps.settings import Setting
from tfsnap._read.steps.shuffle import Shuffle
from tfsnap._read.steps.step import Later, Step, for_hosts
from tfsnap._read.steps.subsequence import Subsequence
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import Shares, StartState, View, new_key


@dataclasses.dataclass(frozen=True, eq=False)
class ReadPipeline:
    steps: tuple[Step, ...]  # The first is a Read, with all the steps that a view can take.
    batch_levels: int = 0
    shares: Shares | None = None
    on_shares: tuple[Step, ...] = ()  # The maps and settings after `host_shard`.
    epoch_key: str = ""  # Set if it counts epochs apart from the dataset that it was made from.

    @classmethod
    def of(cls, view: View, *names: str) -> "ReadPipeline":
        return cls((Read(view, names),), len(view.batches))

    @property
    def stock(self) -> tf.data.Dataset:
        """The same elements from stock's ops on the first step's view, without any sharing."""
        return self.steps[-1].stock

    @property
    def fully_fused(self) -> bool:
        return len(self.steps) == 1 and isinstance(self.steps[0], Read) and not self.shares

    @property
    def batch_size(self) -> int:
        """If the last step is one of those that batch by one size; otherwise 0."""
        last = self.steps[-1]
        if isinstance(last, Read) and last.name.startswith("batch("):
            return last.view.batches[-1][0]
        return last.size if isinstance(last, Batch) and not self.shares else 0

    @functools.cached_property
    def as_view(self) -> MappedView | None:
        first, *rest = self.steps
        mapped = MappedView(first.view) if isinstance(first, Read) else None
        for step in rest:
            mapped = mapped and mapped.then(step)
        if mapped is None or not self.epoch_key:
            return mapped
        return dataclasses.replace(
            mapped, view=dataclasses.replace(mapped.view, epoch_key=self.epoch_key)
        )

    @property
    def streams(self) -> bool:
        return all(step.streams for step in self.steps)

    @property
    def is_endless(self) -> bool:
        """Unlike the cardinality, this is also known after a filter or the like."""
        for step in reversed(self.steps):
            if (count := int(step.stock.cardinality())) != tf.data.UNKNOWN_CARDINALITY:
                return bool(count == tf.data.INFINITE_CARDINALITY)
            if isinstance(step, Subsequence) and step.method == "take":
                break
        return False

    @property
    def caches_a_new_order(self) -> bool:
        """Whether it is one pass over a cache that each unfinished pass fills in another order."""
        is_cached = False
        for step in reversed(self.steps):
            if isinstance(step, Repeat) and not is_cached:
                break
            is_cached |= isinstance(step, Cache)
            reshuffles = isinstance(step, Shuffle) and step.reshuffles
            if is_cached and (reshuffles or any(map(View.is_reshuffled, step.views()))):
                return True
        return False

    @property
    def has_functions(self) -> bool:
        return any(step.functions() for step in self.steps + self.on_shares)

    @functools.cached_property
    def is_keyed(self) -> bool:
        """Whether it has a random map that, but under plain iteration, draws by keys."""
        return draws_by_keys(self.steps + self.on_shares)

    @functools.cached_property
    def _with_unsaved_state(self) -> list[str]:
        steps: Iterable[Step] = self.steps + self.on_shares
        steps = map(Keying(), steps) if self.is_keyed else steps
        return [each.name for step in steps for each in step.functions() if each.has_state]

    def warn_of_unsaved_state(self) -> None:
        """Once. TensorFlow refuses to save such state, except in the checkpoints used here."""
        if self._with_unsaved_state:
            logging.warning(
                "tfsnap: the function %s runs Python, changes a variable, or draws random numbers "
                "in a way that tfsnap cannot repeat, as in a filter. What it keeps from call to "
                "call is not in the iterator's state, so a restored run may differ. Draw random "
                "numbers with tf.random in a `map`, and pass them on to the function.",
                " and ".join(self._with_unsaved_state),
            )
            self._with_unsaved_state.clear()

    def then(self, step: Step, levels: int = 0) -> "ReadPipeline":
        """With one more step, which adds `levels` to those of the batches."""
        first = self.steps[0]
        steps = (*self.steps, step)
        if len(self.steps) == 1 and isinstance(first, Read) and (view := step.fuse(first.view)):
            steps = (Read(view, (*first.names, step.name)),)
        return dataclasses.replace(
            self, steps=steps, batch_levels=max(self.batch_levels + levels, 0)
        )

    def again(self, steps: Sequence[Step]) -> "ReadPipeline":
        """With the same calls that were made on another pipeline. They must make no batches."""
        return functools.reduce(
            lambda so_far, step: so_far.then(step.again(so_far.stock)), steps, self
        )

    def with_own_epochs(self) -> "ReadPipeline":
        return dataclasses.replace(self, epoch_key=new_key())

    def shared_among(self, shares: Shares) -> "ReadPipeline":
        if self.shares:
            raise ValueError("The dataset is a host's share already; it would be sharded twice.")
        if not self.batch_levels or (self.as_view and self.batch_levels > 1):
            raise ValueError(
                "Batch the dataset once, by the global batch size, before sharing it out."
            )
        if not self.as_view and (step := self.random_choice):
            raise ValueError(
                f"The random numbers in {step} decide which rows come, so the hosts would not "
                "agree on the batches. Draw them with tf.random in a `map` before that step."
            )
        steps = self.steps if self.as_view else for_hosts(self.steps)
        pipeline = dataclasses.replace(self, steps=steps, shares=shares, epoch_key=new_key())
        if not self.as_view:
            sharing.warn_of_repeated_work(pipeline.plan(keying=Keying()))
        return pipeline

    @functools.cached_property
    def _key_of_iterations(self) -> str:
        return self.epoch_key or new_key()

    @functools.cached_property
    def _stream_steps(self) -> tuple[Step, ...]:
        """The steps, with those in the view that only a setting has kept out of it."""
        first, *rest = self.steps
        settings: list[Step] = []
        while rest and isinstance(first, Read):
            if isinstance(rest[0], Setting):
                settings.append(rest.pop(0))
                continue
            view = rest[0].fuse(first.view)
            # A view numbers its repetitions otherwise than stock's `repeat` does, and a stream
            # can share out only the batches that it has made itself.
            if view is None or isinstance(rest[0], Repeat) or view.batches != first.view.batches:
                break
            first = Read(view, (*first.names, rest.pop(0).name))
        return first, *settings, *rest

    def plan(self, epoch: int | None = None, keying: Keying | None = None) -> StreamBuilder:
        """Without `keying`, random maps draw as stock's do."""
        builder = StreamBuilder(self._key_of_iterations, self.shares, epoch)
        builder.asked_to_look_ahead = any(step.name == "prefetch" for step in self.on_shares)
        builder.is_keyed = bool(keying) and self.is_keyed
        steps = [*map(keying, self._stream_steps)] if keying else self._stream_steps
        builder.add(steps, Later(exact=exact_before(self.on_shares)))
        return builder

    @property
    def random_choice(self) -> str:
        """A step that chooses elements by random numbers that cannot be repeated, if any."""
        return self.plan(keying=Keying()).random_choice

    @property
    def is_plainly_stocks(self) -> bool:
        """Whether nothing is gained by a stream, since only maps and settings follow the view."""
        return isinstance(self.steps[0], Read) and all(step.one_for_one for step in self.steps[1:])

    def for_plain_iteration(self) -> tf.data.Dataset:
        if self.shares:
            return self.build()
        if self.is_plainly_stocks or not self.streams:
            return self.stock
        return self.plan().build(self.stock, self.stock.element_spec)

    def build(
        self,
        *,
        advance_epoch_at_end: bool = False,
        start: StartState | None = None,
        ends_epoch: bool = True,
        **of_stream: Any,
    ) -> tf.data.Dataset:
        """The dataset for an iterator whose state is plain data.

        Args:
            advance_epoch_at_end: Whether only reaching the end advances the epoch, and not each
                new iterator. It always holds for a host's share, so that hosts stay in step.
            start: The state to start from, if not the beginning.
            ends_epoch: False if the caller advances the epoch counter itself.
            of_stream: As for `_stream`.
        """
        advance_epoch_at_end = advance_epoch_at_end or self.shares is not None
        if self.as_view:
            mapped = dataclasses.replace(self.as_view, on_shares=self.on_shares)
            dataset = mapped.build(self.shares, start, advance_epoch_at_end=advance_epoch_at_end)
        else:
            dataset = self._stream(start, **of_stream)
        if advance_epoch_at_end and ends_epoch:
            op = ops.tfsnap_epoch_end if tf.executing_eagerly() else ops.tfsnap_epoch_end_dataset
            dataset = apply_op(op, dataset, dataset.element_spec, tf.constant(self.epoch_key))
        return dataset

    def _stream(
        self, start: StartState | None, epoch: int | None = None, history: str = ""
    ) -> tf.data.Dataset:
        """`distribute` builds one for each `epoch`, and finds its bookmarks under `history`."""
        keying = Keying()
        builder, stock, spec = self.plan(epoch, keying), self.stock, self.stock.element_spec
        if self.shares:
            spec = sharing.share_spec(spec, self.shares)
            if not builder.can_share_rows and self.shares.total > 1:
                add_flat_rows(stock, builder)
            if epoch is None:  # Nothing looks into the datasets that `distribute` makes.
                stock = sharing.share_in_stock(stock, self.shares)
        gives_keys = draws_by_keys(self.on_shares)
        dataset = builder.build(
            stock,
            spec,
            start=start,
            advance_epoch_at_end=bool(self.shares),
            history=history,
            gives_keys=gives_keys,
        )
        if self.shares and gives_keys:
            return keying.on_shares(dataset, self.on_shares, self.shares.first)
        return functools.reduce(lambda so_far, s: s.again(so_far).stock, self.on_shares, dataset)

    @functools.cached_property
    def keyed_stream(self) -> tf.data.Dataset:
        """From the beginning. It holds the epoch counter and the caches from epoch to epoch."""
        return self.build()
