"""The input for any dataset. The strategy divides it, and a restore reads the epoch again."""

import functools
import json
import os
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph
from tfsnap._graph.hidden_state import hidden_state
from tfsnap._graph.parallelism import make_sequential
from tfsnap._graph.pinning import default_cycle_nodes
from tfsnap._graph.replay import draws_values, pin_cycle_lengths, seed_for_epoch
from tfsnap._graph.reuse import racing_nodes
from tfsnap._read.view import new_key
from tfsnap._train.strategy_input import UNKNOWN, StrategyInput, differs, epoch_of, restart_in_place

_Policy = tf.data.experimental.AutoShardPolicy
_CORES_OF_EACH_HOST = 16
_RANDOM_VALUES = (
    "a function draws random numbers. Those are repeated only for a tfsnap dataset that resumes by "
    "a seek, as its `explain` tells"
)


class ReplayingInput(StrategyInput):
    """Each epoch reads a copy of the pipeline with seeds of its own, and a restore replays it."""

    def __init__(
        self, strategy: tf.distribute.Strategy, options: Any, source: Any, epoch_key: str = ""
    ):
        super().__init__(strategy, options, epoch_key)
        self._source = source
        self._pipelines: dict[int, tf.data.Dataset] = {}
        self._caches: dict[tuple[int, int], tf.data.Dataset] = {}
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
                    self._pipeline(context), epoch, context.input_pipeline_id, cores, self._caches
                ),
                self._options,
            )
        # Hosts that split one stream must agree on it; hosts that each read it all should not.
        whole = self._source.options().experimental_distribute.auto_shard_policy == _Policy.OFF
        host = self._context.input_pipeline_id if whole else 0
        dataset = _copy(self._source, epoch, host, cores, self._caches)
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
            raise differs(
                f"its checkpoint is from {saved or 'a pipeline that seeks'}, and this is "
                f"{ours}. Another topology needs a tfsnap dataset that resumes by a seek, as its "
                "`explain` tells; with any other, restore with all as it was saved"
            )
        graph = Graph.of(tf_private.variant_of(self._dataset))
        state = hidden_state(graph) or (draws_values(graph) and _RANDOM_VALUES)
        if any(node.op == "ShuffleDatasetV2" for node in graph.upstream()):
            state = "ShuffleDatasetV2 takes its seeds from a resource. Use `shuffle`"
        if state and (steps or epoch):
            logging.warning(
                "tfsnap restores this pipeline by replaying it, which is exact only if it gives "
                "the same rows again. It may not, since %s.",
                state,
            )
        # A checkpoint of version 1 may have no core count, and then used this machine's.
        self._restored_cores = json.loads(description).get("cores", _own_cores())
        self._built = None
        epoch_of(self.epoch_key, epoch, reset=True)
        new = restart_in_place(iterator, self._distribute(epoch))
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


def _copy(
    dataset: tf.data.Dataset, epoch: int, host: int, cores: int, caches: Any
) -> tf.data.Dataset:
    """The dataset, in an order that depends on nothing but the epoch and, if unseeded, the host."""
    graph = Graph.of(tf_private.variant_of(dataset))
    holders = []

    def counter_at(first_epoch: int) -> str:
        key = new_key()
        holders.append(epoch_of(key, first_epoch)[1])
        return key

    pin_cycle_lengths(graph, default_cycle_nodes(graph, dataset), cores)
    seed_for_epoch(graph, epoch, host, counter_at, caches)
    racing = racing_nodes(graph)
    make_sequential(graph, racing)
    copy = VariantDataset(graph.build(), dataset.element_spec, [dataset])
    if not racing:
        return copy
    options = tf.data.Options()
    options.experimental_optimization.map_parallelization = False
    return copy.with_options(options)
