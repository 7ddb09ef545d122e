"""The input for any dataset. The strategy divides it, and a restore reads the epoch again."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from absl import logging

import tfsnap
from npsnap._plan.pipeline import RestorePolicy
from npsnap._plan.seeds import new_key
from npsnap._plan.state import State
from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import PLANS, Graph
from tfsnap._graph.hidden_state import hidden_state
from tfsnap._graph.order import Digests, digests_agree, order_of, watch_generators
from tfsnap._graph.parallelism import make_sequential
from tfsnap._graph.pinning import default_cycle_nodes
from tfsnap._graph.replay import (
    draws_values,
    forget_global_seed,
    pin_cycle_lengths,
    seed_for_epoch,
    set_up_plans,
)
from tfsnap._graph.reuse import racing_nodes
from tfsnap._migrations.old_forms import replayed_form
from tfsnap._read.checkpoints import DISTRIBUTED_VERSION, refusal
from tfsnap._train.strategy_input import (
    UNKNOWN,
    Feed,
    Position,
    StrategyInput,
    epoch_of,
    restart_in_place,
)

_Policy = tf.data.experimental.AutoShardPolicy
_CORES_OF_EACH_HOST = 16
_RANDOM_VALUES = (
    "a function draws random numbers. Those are repeated only for a tfsnap dataset that resumes by "
    "a seek, as its `explain` tells"
)
_OTHER_ORDER = (
    "{}, so a replay would lose some rows and repeat others. Restore with the pipeline as it was "
    "saved, or from the end of an epoch, or start anew. For the same order in every run, sort "
    "lists of files, and give a fixed seed to all that shuffles them, such as "
    "`image_dataset_from_directory`, `random` and NumPy"
)


class _Settings(NamedTuple):
    """What decides a replay's order, besides the pipeline and the epoch."""

    version: int
    cores: int  # From which an interleave with no `cycle_length` takes one.
    slots: list[list[str]] | None  # Those of tfsnap's plans, unless the hosts share them.


class ReplayingInput(StrategyInput):
    """Each epoch reads a copy of the pipeline with seeds of its own, and a restore replays it."""

    def __init__(self, strategy: tf.distribute.Strategy, options: Any, source: Any, epoch_key: str):
        super().__init__(strategy, options, epoch_key)
        self._source = source
        self._pipelines: dict[int, tf.data.Dataset] = {}
        self._caches: dict[tuple[int, int], tf.data.Dataset] = {}
        self._built: Any = None
        self._restored: _Settings | None = None
        self._orders: dict[int, State] = {}  # By the count of cores.
        self.yielded: State = {}  # What the generators of the latest copy have yielded.

    def _pipeline(self, context: tf.distribute.InputContext) -> tf.data.Dataset:
        if context.input_pipeline_id not in self._pipelines:
            dataset = self._source(context)
            if not isinstance(dataset, tf.data.Dataset):
                raise TypeError(
                    f"The function must return a dataset, not {type(dataset).__name__}."
                )
            self._pipelines[context.input_pipeline_id] = dataset
        return self._pipelines[context.input_pipeline_id]

    @property
    def _dataset(self) -> tf.data.Dataset:
        return self._pipeline(self.context) if callable(self._source) else self._source

    def settings(self) -> _Settings:
        # Hosts may differ, and must still agree with each other and with the chief's checkpoint.
        if self._restored:
            return self._restored
        if self.context.num_input_pipelines > 1:
            return _Settings(DISTRIBUTED_VERSION, _CORES_OF_EACH_HOST, None)
        graph = _graph_of(self._dataset, DISTRIBUTED_VERSION)
        slots = [reader_node.slots(graph, node) for node in graph.upstream() if node.op in PLANS]
        return _Settings(DISTRIBUTED_VERSION, _own_cores(), slots)

    @property
    def _splits_one_stream(self) -> bool:
        """Hosts that split one stream must agree on it; hosts that each read it all should not."""
        return (
            not callable(self._source)
            and self._source.options().experimental_distribute.auto_shard_policy != _Policy.OFF
        )

    @property
    def stream(self) -> int:
        """Hosts with the same number have the same order."""
        return 0 if self._splits_one_stream else int(self.context.input_pipeline_id)

    @property
    def _must_agree(self) -> bool:
        return self._splits_one_stream and self.context.num_input_pipelines > 1

    def order(self, settings: _Settings) -> State:
        if settings.cores not in self._orders:
            graph = _graph_of(self._dataset, DISTRIBUTED_VERSION)
            pin_cycle_lengths(graph, default_cycle_nodes(graph, self._dataset), settings.cores)
            if self._must_agree:
                forget_global_seed(graph)
            order = order_of(graph, with_shared_seeds=self.context.num_input_pipelines > 1)
            self._orders[settings.cores] = {
                "stream": self.stream,
                "releases": f"{tf.__version__} {tfsnap.__version__}",
                **order._asdict(),
            }
        return dict(self._orders[settings.cores])

    def distribute(self, epoch: int, settings: _Settings) -> Any:
        digests: list[Digests] = []
        # Hosts that divide the files run a generator on different ones.
        host = int(self.context.input_pipeline_id)
        self.yielded = {"epoch": epoch, "host": host, "digests": digests}

        def copy(dataset: tf.data.Dataset, host: int) -> tf.data.Dataset:
            return _copy(
                dataset, epoch, host, settings, self._caches, digests, must_agree=self._must_agree
            )

        if callable(self._source):
            return self._strategy.distribute_datasets_from_function(
                lambda context: copy(self._pipeline(context), context.input_pipeline_id),
                self._options,
            )
        dataset = copy(self._source, self.stream)
        return self._strategy.experimental_distribute_dataset(dataset, self._options)

    def current(self) -> Any:
        # A copy reshuffles for its second iterator, so each eager call gets its own.
        if self._built is None or tf.executing_eagerly():
            with tf.init_scope():
                self._built = self.distribute(int(epoch_of(self.epoch_key)[0]), self.settings())
        return self._built

    def feed(self, least_epoch: int = 0, *, exactly: bool = False) -> Feed:
        epoch_of(self.epoch_key, least_epoch, reset=exactly)
        return ReplayedFeed(self, iter(self.current()))

    def steps(self) -> int:
        with tf.init_scope():
            replicas = self._strategy.num_replicas_in_sync
            if not callable(self._source):
                count = int(self._source.cardinality())
                return count if count < 0 or self.context.num_input_pipelines == 1 else UNKNOWN
            count = int(self._pipeline(self.context).cardinality())
            if count < 0 or self.context.num_input_pipelines > 1:
                return count if count < 0 else UNKNOWN
            return -(-count // replicas)

    def topology(self, version: int) -> str:
        hosts, replicas = self.context.num_input_pipelines, self._strategy.num_replicas_in_sync
        sizes = _batch_sizes(_graph_of(self._dataset, version))
        return f"{replicas} replica(s) with {hosts} input pipeline(s) and the batch sizes {sizes}"

    def restart(self, iterator: Any, settings: _Settings, position: Position) -> object:
        """Moves one of the strategy's iterators; the result must be kept alive with it."""
        graph = _graph_of(self._dataset, settings.version)
        state = hidden_state(graph) or (draws_values(graph) and _RANDOM_VALUES)
        if any(node.op == "ShuffleDatasetV2" for node in graph.upstream()):
            state = "ShuffleDatasetV2 takes its seeds from a resource. Use `shuffle`"
        if state and (position.steps or position.epoch):
            logging.warning(
                "tfsnap restores this pipeline by replaying it, which is exact only if it gives "
                "the same rows again. It may not, since %s.",
                state,
            )
        new = restart_in_place(iterator, self.distribute(position.epoch, settings))
        self._built, self._restored = None, settings
        # Straight from the replicas' iterators, so that no host waits for another.
        replicas = tf_private.device_iterators(iterator)
        for _ in range(position.steps):
            for replica in replicas:
                replica.get_next_as_optional()
        return new


class ReplayedFeed(Feed):
    def __init__(self, source: ReplayingInput, iterator: Any):
        self._source, self.iterator = source, iterator
        self._yielded = source.yielded

    def _described(self) -> State:
        with tf.init_scope():
            settings = self._source.settings()
            order = self._source.order(settings)
            if digests := self._yielded.get("digests"):
                order["yielded"] = self._yielded | {"digests": [each.copy() for each in digests]}
            topology = self._source.topology(settings.version)
            return {"topology": topology, **settings._asdict(), "order": order}

    def describe(self) -> str:
        return json.dumps(self._described())

    def restore(
        self, description: str, position: Position, accept: RestorePolicy | None = None
    ) -> Position:
        saved = json.loads(description.partition("\n")[0]) if description.startswith("{") else {}
        # Version 1 had no core count, and used this machine's.
        version = saved.get("version", 2 if "cores" in saved else 1)
        theirs, ours = saved.get("topology"), self._source.topology(version)
        if theirs != ours:
            raise refusal(
                f"its checkpoint is from {theirs or 'a pipeline that seeks'}, and this is {ours}. "
                "Another topology needs a tfsnap dataset that resumes by a seek, as its `explain` "
                "tells; with any other, restore with all as it was saved"
            )
        settings = _Settings(version, saved.get("cores", _own_cores()), saved.get("slots"))
        order = self._order_to_keep(saved, position)
        if order:
            self._check_graph(order, self._source.order(settings))
        before = self._source.settings(), Position(self._yielded.get("epoch", 0))
        self._restart(settings, position)
        yielded = order.get("yielded", {})
        is_comparable = all(yielded.get(key) == self._yielded[key] for key in ("epoch", "host"))
        if is_comparable and not digests_agree(yielded["digests"], self._yielded["digests"]):
            self._restart(*before)  # A program that goes on without its checkpoint loses no rows.
            raise refusal(_OTHER_ORDER.format("its generator now yields other elements"))
        return position

    def _restart(self, settings: _Settings, position: Position) -> None:
        self._held = self._source.restart(self.iterator, settings, position)
        self._yielded = self._source.yielded

    def _order_to_keep(self, saved: State, position: Position) -> State:
        """None matters between epochs. The chief's says nothing of another host's own stream."""
        order: State = saved.get("order", {})
        is_over = position.ended and position.steps == self._source.steps()
        is_within_epoch = position.steps and not is_over
        return order if is_within_epoch and order.get("stream") == self._source.stream else {}

    @staticmethod
    def _check_graph(theirs: State, ours: State) -> None:
        if theirs["arguments"] != ours["arguments"]:
            why = "the pipeline now has other data, another order of it, or another seed or size"
            raise refusal(_OTHER_ORDER.format(why))
        if theirs["releases"] == ours["releases"] and theirs["code"] != ours["code"]:
            raise refusal(_OTHER_ORDER.format("a step that chooses the rows has changed"))

    def restore_serialized(self, serialized: tf.Tensor) -> Position:
        raise refusal(
            "its checkpoint is not from `distribute`, which resumes this pipeline by a replay"
        )

    def state_at(self, position: Position) -> State:
        return self._described() | {name: int(value) for name, value in position._asdict().items()}

    @staticmethod
    def has_written(state: Any) -> bool:
        return isinstance(state, Mapping) and "topology" in state

    @staticmethod
    def described(state: State) -> tuple[str, Position]:
        """For `restore`. A state at the end of an epoch leads into the next."""
        epoch, steps, ended = (int(state[name]) for name in Position._fields)
        return json.dumps(dict(state), default=int), Position(epoch + 1) if ended else Position(
            epoch, steps
        )

    def go_to_state(self, state: State, strict: bool) -> Position:
        return (
            self.restore(*self.described(state))
            if self.has_written(state)
            else self.restore("", Position())
        )


def _graph_of(dataset: tf.data.Dataset, version: int) -> Graph:
    """tfsnap's plans stay whole in it, where earlier versions had them as stock's steps."""
    form = replayed_form(version) if version < DISTRIBUTED_VERSION else lambda _: None
    return Graph.of(tf_private.variant_of(dataset), form=form)


def _own_cores() -> int:
    return len(os.sched_getaffinity(0))


def _batch_sizes(graph: Graph) -> list[int]:
    sizes = []
    for node in graph.upstream(nested=False):
        if node.op in op_kinds.BATCHES:
            sizes.append(int(graph.top.constant(node, 1)))
        sizes += reader_node.batch_sizes(graph, node)
    return sizes


def _copy(
    dataset: tf.data.Dataset,
    epoch: int,
    host: int,
    settings: _Settings,
    caches: Any,
    digests: list[Digests],
    *,
    must_agree: bool,
) -> tf.data.Dataset:
    """The dataset, in an order that depends on nothing but the epoch and, if unseeded, the host."""
    graph = _graph_of(dataset, settings.version)
    holders = []

    def counter_at(first_epoch: int) -> str:
        key = new_key()
        holders.append(epoch_of(key, first_epoch)[1])
        return key

    pin_cycle_lengths(graph, default_cycle_nodes(graph, dataset), settings.cores)
    if must_agree and settings.version == DISTRIBUTED_VERSION:
        forget_global_seed(graph)
    seed_for_epoch(graph, epoch, host, counter_at, caches)
    if not set_up_plans(graph, epoch, host, settings.slots):
        raise refusal("its checkpoint is from a pipeline with other steps")
    racing = racing_nodes(graph)
    make_sequential(graph, racing)
    watched = watch_generators(graph, digests)
    copy = VariantDataset(graph.build(), dataset.element_spec, [*watched, dataset])
    if not racing:
        return copy
    options = tf.data.Options()
    options.experimental_optimization.map_parallelization = False
    return copy.with_options(options)
