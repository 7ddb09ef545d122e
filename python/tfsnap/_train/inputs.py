"""The two ways to give a strategy its input, and to move that input to a checkpoint's place.

A tfsnap dataset is divided among the replicas by our reader, which can seek. Any other dataset is
divided by the strategy itself, and can only be read again from the start of the epoch.
"""

import abc
import dataclasses
import functools
import json
import os
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import errors, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph
from tfsnap._graph.hidden_state import hidden_state
from tfsnap._graph.parallelism import make_sequential
from tfsnap._graph.pinning import default_cycle_nodes
from tfsnap._graph.replay import pin_cycle_lengths, seed_for_epoch
from tfsnap._graph.reuse import racing_nodes
from tfsnap._native.library import ops
from tfsnap._read.dataset import Dataset, pipeline_of, shared_among
from tfsnap._read.state import as_start_state, state_of
from tfsnap._read.view import Shares, StartState, View, new_key

_Policy = tf.data.experimental.AutoShardPolicy
_CORES_OF_EACH_HOST = 16
UNKNOWN = int(tf.data.UNKNOWN_CARDINALITY)


def epoch_of(key: Any, at_least: Any = 0, *, reset: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Raises or resets an epoch counter. Returns its value, and a tensor that keeps it alive."""
    with tf.device("CPU:0"):
        epoch, holder = ops.tfsnap_epoch(key, at_least, reset=reset)
    return epoch, holder


def _differs(what: str) -> tf.errors.OpError:
    return errors.make(
        tf.errors.FailedPreconditionError, f"Cannot restore the distributed iterator: {what}."
    )


class StrategyInput(abc.ABC):
    """Makes the strategy's own distributed datasets, each starting at a given place."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any):
        self._strategy, self._options = strategy, options
        self.epoch_key = new_key()
        with tf.init_scope():
            self._holder = epoch_of(self.epoch_key)[1]

    @abc.abstractmethod
    def current(self) -> Any:
        """The distributed dataset whose new iterators are at the start of the current epoch."""

    @abc.abstractmethod
    def steps(self) -> int:
        """The steps in an epoch, the same on all hosts, or a negative cardinality."""

    @abc.abstractmethod
    def describe(self) -> str:
        """What a checkpoint must agree with."""

    @abc.abstractmethod
    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        """Moves one of the strategy's iterators; the result must be kept alive with it."""


class SeekingInput(StrategyInput):
    """Each replica reads its share of each global batch, and a restore is one seek."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, dataset: Dataset):
        super().__init__(strategy, options)
        self._dataset = dataset
        pipeline = shared_among(dataset, Shares(0, 1, 1))
        self._view = dataclasses.replace(pipeline.view, epoch_key=self.epoch_key)
        self._pipeline = pipeline
        self._description, self._steps = "", UNKNOWN
        self._built: Any = None

    def _distribute(self, view: View) -> Any:
        def replica_batches(context: tf.distribute.InputContext) -> tf.data.Dataset:
            total = context.num_replicas_in_sync
            count = total // context.num_input_pipelines
            shares = Shares(context.input_pipeline_id * count, count, total)
            # Devices prefetch, so this dataset reaches its end before the training loop does.
            # DistributedIterator advances the epoch instead.
            return dataclasses.replace(self._pipeline, view=view, shares=shares).build(
                ends_epoch=False
            )

        return self._strategy.distribute_datasets_from_function(replica_batches, self._options)

    def current(self) -> Any:
        if self._built is None:
            with tf.init_scope():
                self._built = self._distribute(self._view)
        return self._built

    def steps(self) -> int:
        if self._steps == UNKNOWN:
            with tf.init_scope():
                self._steps = int(self._view.read().cardinality())
        return self._steps

    def _probe(self, start: StartState | None = None) -> Any:
        return iter(dataclasses.replace(self._view, epoch_key="").read(start=start))

    def describe(self) -> str:
        # The description names the snapshots, so it grows until all have begun. A known length
        # means that they have, and from then on it can be kept.
        if self._description:
            return self._description
        settled = self.steps() != UNKNOWN
        description = json.dumps({"state": state_of(self._probe())})
        self._description = description if settled else ""
        return description

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        saved = json.loads(description).get("state")
        if saved is None:
            raise _differs("its checkpoint is from a pipeline that is no tfsnap view")
        ours = state_of(self._probe(as_start_state(saved)))
        if ours["view"] != saved["view"]:
            raise _differs(
                f"its checkpoint has the steps {saved['view']!r}, and this dataset has "
                f"{ours['view']!r}. Keep the global batch size"
            )
        epoch_of(self.epoch_key, epoch, reset=True)
        return _restart_in_place(iterator, self._distribute(self._view.then("slice", steps, 1, -1)))


class ReplayingInput(StrategyInput):
    """Each epoch reads a copy of the pipeline with seeds of its own, and a restore replays it."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, source: Any):
        super().__init__(strategy, options)
        self._source = source
        self._pipelines: dict[int, tf.data.Dataset] = {}
        self._restored_cores: int | None = None
        self._built: Any = None

    def _pipeline(self, context: tf.distribute.InputContext) -> tf.data.Dataset:
        if context.input_pipeline_id not in self._pipelines:
            dataset = self._source(context)
            if not isinstance(dataset, tf.data.Dataset):
                raise TypeError(
                    f"The function must return a dataset, not {type(dataset).__name__}."
                )
            self._pipelines[context.input_pipeline_id] = dataset
        return self._pipelines[context.input_pipeline_id]

    @functools.cached_property
    def _context(self) -> tf.distribute.InputContext:
        contexts = []

        def note(context: tf.distribute.InputContext) -> tf.data.Dataset:
            contexts.append(context)
            return tf.data.Dataset.range(0).batch(1)

        self._strategy.distribute_datasets_from_function(note, self._options)
        return contexts[0]

    @property
    def _dataset(self) -> tf.data.Dataset:
        return self._pipeline(self._context) if callable(self._source) else self._source

    def _cores(self) -> int:
        """The core count from which an interleave with no `cycle_length` takes one."""
        # Hosts may differ, and must still agree with each other and with the chief's checkpoint.
        alone = self._context.num_input_pipelines == 1
        return self._restored_cores or (_own_cores() if alone else _CORES_OF_EACH_HOST)

    def _distribute(self, epoch: int) -> Any:
        cores = self._cores()
        if callable(self._source):
            return self._strategy.distribute_datasets_from_function(
                lambda context: _copy(
                    self._pipeline(context), epoch, context.input_pipeline_id, cores
                ),
                self._options,
            )
        # Hosts that split one stream must agree on it; hosts that each read it all should not.
        whole = self._source.options().experimental_distribute.auto_shard_policy == _Policy.OFF
        dataset = _copy(self._source, epoch, self._context.input_pipeline_id if whole else 0, cores)
        return self._strategy.experimental_distribute_dataset(dataset, self._options)

    def current(self) -> Any:
        # A copy reshuffles for its second iterator, so each eager one gets its own.
        if self._built is None or tf.executing_eagerly():
            with tf.init_scope():
                self._built = self._distribute(int(epoch_of(self.epoch_key)[0]))
        return self._built

    def steps(self) -> int:
        with tf.init_scope():
            replicas = self._strategy.num_replicas_in_sync
            if not callable(self._source):
                count = int(self._source.cardinality())
                return count if count < 0 or self._context.num_input_pipelines == 1 else UNKNOWN
            count = int(self._pipeline(self._context).cardinality())
            if count < 0 or self._context.num_input_pipelines > 1:
                return count if count < 0 else UNKNOWN
            return -(-count // replicas)

    def describe(self) -> str:
        hosts, replicas = self._context.num_input_pipelines, self._strategy.num_replicas_in_sync
        topology = f"{replicas} replica(s) with {hosts} input pipeline(s)"
        topology += f" and the batch sizes {_batch_sizes(self._dataset)}"
        return json.dumps({"topology": topology, "cores": self._cores()})

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        saved, ours = (json.loads(d).get("topology") for d in (description, self.describe()))
        if saved != ours:
            raise _differs(
                f"its checkpoint is from {saved or 'a tfsnap view'}, and this is {ours}. Another "
                "topology needs a tfsnap dataset with only map and prefetch beside its fused "
                "steps; with any other, such as a filter, restore with all as it was saved"
            )
        if steps and (state := hidden_state(Graph.of(tf_private.variant_of(self._dataset)))):
            logging.warning(
                "tfsnap restores this pipeline by replaying it, which is exact only if it gives "
                "the same rows again. It may not, since %s.",
                state,
            )
        # The first release stored no core count, and used this machine's.
        self._restored_cores = json.loads(description).get("cores", _own_cores())
        self._built = None
        epoch_of(self.epoch_key, epoch, reset=True)
        new = _restart_in_place(iterator, self._distribute(epoch))
        # Straight from the replicas' iterators, so that no host waits for another.
        replicas = tf_private.device_iterators(iterator)
        for _ in range(steps):
            for replica in replicas:
                replica.get_next_as_optional()
        return new


def _own_cores() -> int:
    return len(os.sched_getaffinity(0))


def _batch_sizes(dataset: tf.data.Dataset) -> list[int]:
    graph = Graph.of(tf_private.variant_of(dataset))
    sizes = []
    for node in graph.upstream(nested=False):
        if node.op in op_kinds.BATCHES:
            sizes.append(int(graph.top.constant(node, 1)))
        elif node.op == "TfsnapReadDataset":
            steps = graph.top.constant(node, reader_node.STEPS)
            sizes += [int(step.split()[1]) for step in steps if step.startswith(b"batch")]
    return sizes


def _copy(dataset: tf.data.Dataset, epoch: int, host: int, cores: int) -> tf.data.Dataset:
    """The dataset, in an order that depends on nothing but the epoch and, if unseeded, the host."""
    graph = Graph.of(tf_private.variant_of(dataset))
    holders = []

    def counter_at(first_epoch: int) -> str:
        key = new_key()
        holders.append(epoch_of(key, first_epoch)[1])
        return key

    pin_cycle_lengths(graph, default_cycle_nodes(graph, dataset), cores)
    seed_for_epoch(graph, epoch, host, counter_at)
    racing = racing_nodes(graph)
    make_sequential(graph, racing)
    copy = VariantDataset(graph.build(), dataset.element_spec, [dataset])
    if not racing:
        return copy
    options = tf.data.Options()
    options.experimental_optimization.map_parallelization = False
    return copy.with_options(options)


def input_for(strategy: tf.distribute.Strategy, source: Any, options: Any) -> StrategyInput:
    pipeline = pipeline_of(source)
    if pipeline is not None and (pipeline.shares or len(pipeline.view.batches) < 2):
        policy = source.options().experimental_distribute.auto_shard_policy
        if pipeline.shares or policy not in (_Policy.OFF, _Policy.HINT):
            return SeekingInput(strategy, options, source)
    return ReplayingInput(strategy, options, source)


def _restart_in_place(iterator: Any, distributed: Any) -> object:
    """Restarts a strategy's iterator on another of its datasets, in the resources that it has.

    The result must be kept alive. No pipeline gets a second iterator, which would reshuffle it.
    """
    sources, keep = tf_private.replica_datasets(iterator, distributed)
    for target, source in zip(tf_private.device_iterators(iterator), sources, strict=True):
        resource = tf_private.iterator_resource(target)
        assert resource is not None
        with tf.device(resource.device):
            tf.raw_ops.MakeIterator(dataset=tf_private.variant_of(source), iterator=resource)
    return keep
