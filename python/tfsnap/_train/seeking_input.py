"""The input for a tfsnap dataset. Each replica reads its share, and a restore is a seek."""

import abc
import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._read import sharing
from tfsnap._read.dataset import Dataset
from tfsnap._read.mapped_view import MappedView
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.state import as_start_state, state_of
from tfsnap._read.steps.batch import Batch
from tfsnap._read.steps.keyed_map import Keying
from tfsnap._read.stream import SharedKey
from tfsnap._read.view import Shares, StartState
from tfsnap._train.replaying_input import ReplayingInput
from tfsnap._train.strategy_input import UNKNOWN, StrategyInput, differs, epoch_of, restart_in_place


class _SeekingInput(StrategyInput):
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        options: Any,
        dataset: Dataset,
        pipeline: ReadPipeline,
    ):
        super().__init__(strategy, options)
        self._dataset = dataset
        self._pipeline = dataclasses.replace(pipeline, epoch_key=self.epoch_key)
        self._description, self._steps = "", UNKNOWN
        self._built: Any = None

    def _distribute(self, build: Callable[[Shares], tf.data.Dataset]) -> Any:
        def replica_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            total = context.num_replicas_in_sync
            count = total // context.num_input_pipelines
            return build(Shares(context.input_pipeline_id * count, count, total))

        return self._strategy.distribute_datasets_from_function(replica_batches, self._options)

    def steps(self) -> int:
        if self._steps == UNKNOWN:
            with tf.init_scope():
                self._steps = int(self._counted().cardinality())
        return self._steps

    @abc.abstractmethod
    def _counted(self) -> tf.data.Dataset:
        """A dataset with as many elements as there are steps."""

    @abc.abstractmethod
    def _describe(self) -> dict[str, Any]: ...

    def describe(self) -> str:
        self._pipeline.warn_of_unsaved_state()
        # The description names the snapshots, so it grows until all have begun. A known length
        # means that they have, and from then on it can be kept.
        if self._description:
            return self._description
        settled = self.steps() != UNKNOWN
        description = json.dumps(self._describe())
        self._description = description if settled else ""
        return description


class ViewInput(_SeekingInput):
    """For a pipeline whose order is a view's. The count of steps is all the state that it needs."""

    @property
    def _mapped(self) -> MappedView:
        assert self._pipeline.as_view
        return self._pipeline.as_view

    def _from_step(self, step: int | None) -> Any:
        # Devices prefetch, so this dataset reaches its end before the training loop does.
        # DistributedIterator advances the epoch instead.
        mapped = self._mapped
        if step is not None:
            mapped = dataclasses.replace(mapped, view=mapped.view.then("slice", step, 1, -1))
        return self._distribute(lambda shares: mapped.build(shares, advance_epoch_at_end=True))

    def current(self) -> Any:
        if self._built is None:
            with tf.init_scope():
                self._built = self._from_step(None)
        return self._built

    def _counted(self) -> tf.data.Dataset:
        return self._mapped.view.read()

    def _state(self, start: StartState | None = None) -> dict[str, Any]:
        probe = dataclasses.replace(self._mapped.view, epoch_key="").read(start=start)
        return state_of(iter(probe), self._pipeline)

    def _describe(self) -> dict[str, Any]:
        return {"state": self._state()}

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        saved = json.loads(description.partition("\n")[0]).get("state")
        if saved is None:
            raise differs("its checkpoint is from a pipeline with other steps")
        ours = self._state(as_start_state(saved))
        if ours["view"] != saved["view"]:
            raise differs(
                f"its checkpoint has the steps {saved['view']!r}, and this dataset has "
                f"{ours['view']!r}. Keep the global batch size"
            )
        epoch_of(self.epoch_key, epoch, reset=True)
        return restart_in_place(iterator, self._from_step(steps))


class StreamInput(_SeekingInput):
    """For any other pipeline. Its state is the count of steps, and a bookmark from before it."""

    # A checkpoint that was written under a replay goes on under one, since that gives an
    # unseeded shuffle other seeds.
    _replaying: ReplayingInput | None = None
    _has_warned = False

    def _build(self, shares: Shares, **settings: Any) -> tf.data.Dataset:
        pipeline = dataclasses.replace(self._pipeline, shares=shares)
        if not self._has_warned:
            self._has_warned = True
            sharing.warn_of_repeated_work(pipeline.plan(keying=Keying()))
        return pipeline.build(ends_epoch=False, **settings)

    def _for_epoch(self, epoch: int, start: StartState | None = None) -> Any:
        self.history = SharedKey()
        return self._distribute(
            functools.partial(self._build, epoch=epoch, start=start, history=self.history.text)
        )

    def current(self) -> Any:
        if self._replaying:
            return self._replaying.current()
        # A dataset reshuffles for its second iterator, so each eager one gets its own.
        if self._built is None or tf.executing_eagerly():
            with tf.init_scope():
                self._built = self._for_epoch(int(epoch_of(self.epoch_key)[0]))
        return self._built

    def _counted(self) -> tf.data.Dataset:
        return self._pipeline.stock

    @property
    def _batch_sizes(self) -> list[str]:
        return [step.name for step in self._pipeline.steps if isinstance(step, Batch)]

    def _describe(self) -> dict[str, Any]:
        pipeline = dataclasses.replace(self._pipeline, shares=Shares(0, 1, 1))
        state = state_of(iter(pipeline.build(ends_epoch=False, epoch=0)), pipeline)
        return {"stream": state | {"bookmark": "", "consumed": 1}, "batches": self._batch_sizes}

    def describe(self) -> str:
        return self._replaying.describe() if self._replaying else super().describe()

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        head, _, bookmark = description.partition("\n")
        saved = json.loads(head)
        self._built = self._replaying = self.history = None
        if "topology" in saved:
            self._replaying = ReplayingInput(
                self._strategy, self._options, self._dataset, self.epoch_key
            )
            return self._replaying.restart(iterator, head, epoch, steps)
        if "stream" not in saved:
            raise differs("its checkpoint is from a pipeline with other steps")
        if saved["batches"] != self._batch_sizes:
            raise differs(
                f"its checkpoint has {saved['batches']}, and this dataset has {self._batch_sizes}. "
                "Keep the global batch size"
            )
        start = as_start_state(
            saved["stream"] | {"bookmark": bookmark, "epoch": epoch, "steps": steps}
        )
        self._restarted = self._for_epoch(epoch, start)  # Also holds the caches for the next epoch.
        return restart_in_place(iterator, self._restarted)
