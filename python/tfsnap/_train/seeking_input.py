"""The input for a tfsnap dataset. Each replica reads its share, and a restore is a seek."""

import functools
from typing import Any

import tensorflow as tf

from npsnap._plan.pipeline import RestorePolicy, Use
from npsnap._plan.seeds import new_key
from npsnap._plan.state import State
from npsnap._plan.steps.share import Shares
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations import states as old_states
from tfsnap._read.iterators import PlanIterator
from tfsnap._read.loop import Loop
from tfsnap._train.replaying_input import ReplayedFeed, ReplayingInput
from tfsnap._train.strategy_input import Feed, Position, StrategyInput, restart_in_place


def _shares(context: tf.distribute.InputContext) -> Shares:
    total = context.num_replicas_in_sync
    count = total // context.num_input_pipelines
    return Shares(context.input_pipeline_id * count, count, total)


def _rewritten(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """A strategy's iterator frees its dataset before it stops the thread that reads from it.

    That crashes, unless the thread reads a copy of its own, which any one rewrite gives it.
    """
    options = tf.data.Options()
    options.experimental_optimization.noop_elimination = True
    return dataset.with_options(options)


class SeekingInput(StrategyInput):
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        options: Any,
        dataset: tf.data.Dataset,
        pipeline: Pipeline,
        strict: bool,
    ):
        super().__init__(strategy, options, new_key())
        self._dataset, self._whole = dataset, pipeline
        self._pipeline = pipeline.divided(_shares(self.context))
        is_shared = self.context.num_input_pipelines > 1
        self._use = Use(
            f"distribute-{self._pipeline.use().audience}",
            is_shared,
            reports_back=True,
            strict=strict,
        )
        if is_shared:
            self._pipeline.warn_of_sharing()
        self.least_epoch = 0

    def distribute(self, pipeline: Pipeline, use: Use) -> Any:
        def replica_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            assert pipeline.share
            own = pipeline
            if _shares(context) != pipeline.share.shares:
                own = pipeline.with_plan(pipeline.share.but(shares=_shares(context)))
            return _rewritten(own.dataset(use))

        return self._strategy.distribute_datasets_from_function(replica_batches, self._options)

    @functools.cached_property
    def _for_graphs(self) -> Any:
        with tf.init_scope():
            return self.distribute(self._pipeline, self._use.but(loop=self.loop_key))

    def current(self) -> Any:
        return self._for_graphs

    def feed(self, least_epoch: int = 0, *, exactly: bool = False) -> Feed:
        if exactly:
            return _SeekingFeed(
                self, self._pipeline, self._use.but(audience=new_key(), least_epoch=least_epoch)
            )
        return _SeekingFeed(
            self, self._pipeline, self._use.but(least_epoch=max(least_epoch, self.least_epoch))
        )

    def steps(self) -> int:
        with tf.init_scope():
            return self._whole.length()

    def replaying(self) -> ReplayingInput:
        return ReplayingInput(self._strategy, self._options, self._dataset, self.epoch_key)

    def state_in(self, serialized: tf.Tensor) -> str:
        reader = PlanIterator(
            self._whole, Use(new_key(), self._use.shared, strict=self._use.strict)
        )
        reader.restore_serialized(serialized)
        return reader.state_as_text().numpy().decode()


class _SeekingFeed(Loop, Feed):
    """A checkpoint that was written under a replay ends its epoch under one."""

    def __init__(self, source: SeekingInput, pipeline: Pipeline, use: Use):
        super().__init__(pipeline, use)
        self._source, self.loop_key = source, self._use.loop
        self._held = source.distribute(pipeline, self._use)
        self.iterator = iter(self._held)
        self._replayed: ReplayedFeed | None = None

    def _run(self, pipeline: Pipeline, use: Use) -> None:
        self._held = restart_in_place(self.iterator, self._source.distribute(pipeline, use))
        self._replayed, self._source.least_epoch = None, 0

    def describe(self) -> Any:
        if self._replayed:
            return self._replayed.describe()
        self.check_unsaved_state()
        return self.state_as_text()

    def restore(
        self, description: str, position: Position, accept: RestorePolicy | None = None
    ) -> Position:
        if old_states.of_distributed(description, *position) is not None:
            self.restore_described(description, *position, accept)
            return Position()
        replayed = ReplayedFeed(self._source.replaying(), self.iterator)
        position = replayed.restore(description, position)
        self._replayed, self._source.least_epoch = replayed, position.epoch + 1
        return position

    def restore_serialized(self, serialized: tf.Tensor) -> Position:
        self.go_on_from(self._source.state_in(serialized))
        return Position()

    def state_at(self, position: Position) -> State:
        return self._replayed.state_at(position) if self._replayed else self.get_state()

    def go_to_state(self, state: State, strict: bool) -> Position:
        if ReplayedFeed.has_written(state):
            return self.restore(*ReplayedFeed.described(state))
        self.set_state(state, strict)
        return Position()
