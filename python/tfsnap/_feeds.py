"""How a strategy is fed: by shares of a tfsnap view, or by stock's rules from any dataset."""

import abc
import dataclasses
import functools
import json
from typing import Any

import tensorflow as tf

from tfsnap import _dataset, _errors, _op_kinds, _rewrites, _state, _tf_private, _view
from tfsnap._graph import Graph
from tfsnap._library import ops

_Policy = tf.data.experimental.AutoShardPolicy
UNKNOWN = int(tf.data.UNKNOWN_CARDINALITY)


def epoch_of(token: Any, at_least: Any = 0, *, reset: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Raises or resets an epoch counter. Returns its value, and a tensor that keeps it alive."""
    with tf.device("CPU:0"):
        epoch, holder = ops.tfsnap_epoch(token, at_least, reset=reset)
    return epoch, holder


def _differs(what: str) -> tf.errors.OpError:
    return _errors.make(
        tf.errors.FailedPreconditionError, f"Cannot restore the distributed iterator: {what}."
    )


class Feed(abc.ABC):
    """Makes the strategy's own distributed datasets, each starting at a given place."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any):
        self._strategy, self._options = strategy, options
        self.epochs = _view.new_token()
        with tf.init_scope():
            self._holder = epoch_of(self.epochs)[1]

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


class ViewFeed(Feed):
    """Each replica reads its share of each global batch, and a restore is one seek."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, dataset: _dataset.Dataset):
        super().__init__(strategy, options)
        self._dataset = dataset
        recipe = _dataset.shared_among(dataset, _view.Hosts(0, 1, 1))
        self._view = dataclasses.replace(recipe.view, epochs=self.epochs)
        self._recipe = recipe
        self._description, self._steps = "", UNKNOWN
        self._built: Any = None

    def _distribute(self, view: _view.View) -> Any:
        def shares(context: tf.distribute.InputContext) -> tf.data.Dataset:
            total = context.num_replicas_in_sync
            count = total // context.num_input_pipelines
            hosts = _view.Hosts(context.input_pipeline_id * count, count, total)
            # The devices prefetch, so the iterator is what advances the epoch.
            return dataclasses.replace(self._recipe, view=view, hosts=hosts).build(ends_epoch=False)

        return self._strategy.distribute_datasets_from_function(shares, self._options)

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

    def _probe(self, start: _view.Start | None = None) -> Any:
        return iter(dataclasses.replace(self._view, epochs="").read(start=start))

    def describe(self) -> str:
        # It changes only until all the snapshots have begun, which a known length implies.
        if self._description:
            return self._description
        settled = self.steps() != UNKNOWN
        description = json.dumps({"state": _state.get(self._probe())})
        self._description = description if settled else ""
        return description

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        saved = json.loads(description).get("state")
        if saved is None:
            raise _differs("its checkpoint is from a pipeline that is no tfsnap view")
        ours = _state.get(self._probe(_state.as_start(saved)))
        if ours["view"] != saved["view"]:
            raise _differs(
                f"its checkpoint has the steps {saved['view']!r}, and this dataset has "
                f"{ours['view']!r}. Keep the global batch size"
            )
        epoch_of(self.epochs, epoch, reset=True)
        return _tf_private.rebind(
            iterator, self._distribute(self._view.then("slice", steps, 1, -1))
        )


class ReplayFeed(Feed):
    """Each epoch reads a copy of the pipeline with seeds of its own, and a restore replays it."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, source: Any):
        super().__init__(strategy, options)
        self._source = source
        self._pipelines: dict[int, tf.data.Dataset] = {}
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

    def _distribute(self, epoch: int) -> Any:
        if callable(self._source):
            return self._strategy.distribute_datasets_from_function(
                lambda context: _copy(self._pipeline(context), epoch, context.input_pipeline_id),
                self._options,
            )
        # Hosts that split one stream must agree on it; hosts that each read it all should not.
        whole = self._source.options().experimental_distribute.auto_shard_policy == _Policy.OFF
        dataset = _copy(self._source, epoch, self._context.input_pipeline_id if whole else 0)
        return self._strategy.experimental_distribute_dataset(dataset, self._options)

    def current(self) -> Any:
        # A copy reshuffles for its second iterator, so each eager one gets its own.
        if self._built is None or tf.executing_eagerly():
            with tf.init_scope():
                self._built = self._distribute(int(epoch_of(self.epochs)[0]))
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
        dataset = self._pipeline(self._context) if callable(self._source) else self._source
        topology = f"{replicas} replica(s) with {hosts} input pipeline(s)"
        return json.dumps({"topology": f"{topology} and the batch sizes {_batch_sizes(dataset)}"})

    def restart(self, iterator: Any, description: str, epoch: int, steps: int) -> object:
        saved, ours = (json.loads(d).get("topology") for d in (description, self.describe()))
        if saved != ours:
            raise _differs(
                f"its checkpoint is from {saved or 'a tfsnap view'}, and this is {ours}. Another "
                "topology needs a tfsnap dataset with only map and prefetch beside its fused "
                "steps; with any other, such as a filter, restore with all as it was saved"
            )
        epoch_of(self.epochs, epoch, reset=True)
        new = _tf_private.rebind(iterator, self._distribute(epoch))
        # Straight from the replicas' iterators, so that no host waits for another.
        replicas = _tf_private.device_iterators(iterator)
        for _ in range(steps):
            for replica in replicas:
                replica.get_next_as_optional()
        return new


def _batch_sizes(dataset: tf.data.Dataset) -> list[int]:
    graph = Graph.of(_tf_private.variant_of(dataset))
    sizes = []
    for node in graph.upstream():
        if node.op in _op_kinds.BATCHES:
            sizes.append(int(graph.top.constant(node, 1)))
        elif node.op == "TfsnapReadDataset":
            steps = graph.top.constant(node, _rewrites.READER_STEPS)
            sizes += [int(step.split()[1]) for step in steps if step.startswith(b"batch")]
    return sizes


def _copy(dataset: tf.data.Dataset, epoch: int, host: int) -> tf.data.Dataset:
    """The dataset, in an order that depends on nothing but the epoch and, if unseeded, the host."""
    graph = Graph.of(_tf_private.variant_of(dataset))
    holders = []

    def counter_at(first_epoch: int) -> str:
        token = _view.new_token()
        holders.append(epoch_of(token, first_epoch)[1])
        return token

    _rewrites.seed_for_epoch(graph, epoch, host, counter_at)
    return _tf_private.VariantDataset(graph.build(), dataset.element_spec, [dataset])


def feed_for(strategy: tf.distribute.Strategy, source: Any, options: Any) -> Feed:
    recipe = _dataset.recipe_of(source)
    if recipe is not None and (recipe.hosts or len(recipe.view.batches) < 2):
        policy = source.options().experimental_distribute.auto_shard_policy
        if recipe.hosts or policy not in (_Policy.OFF, _Policy.HINT):
            return ViewFeed(strategy, options, source)
    return ReplayFeed(strategy, options, source)
