"""Makes a pipeline give one epoch's rows again, in the same order, in any process.

`distribute` restores a pipeline that cannot seek by replaying it. Unlike a save, that is on the
training loop's path, so the pipeline keeps its threads wherever they cannot change the rows.
"""

import itertools
import secrets
from collections.abc import Callable

import tensorflow as tf

from npsnap._plan.seeds import derive_seed
from tfsnap._base import tf_private
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.fresh_copy import detach_from_original
from tfsnap._graph.graph import PLANS, Graph, Scope
from tfsnap._graph.nodes import NodeDef, data_inputs
from tfsnap._graph.parallelism import cycle_length_input, make_sequential
from tfsnap._graph.pinning import keep_order, open_cycle_lengths
from tfsnap._graph.seeds import draws_randomly, is_unseeded, pin_seeds

# What a parallel interleave takes for each place in its cycle: one for it, and two to prefetch.
_THREADS_PER_CYCLE_ELEMENT = 3
_PASSES_OF_AN_EPOCH = 2**20


def _cycle_length_on(cores: int, scope: Scope, node: NodeDef) -> int:
    """The cycle length that stock chooses on a machine with that many cores."""
    if not node.op.startswith("ParallelInterleaveDatasetV"):
        return cores
    calls = scope.constant(node, len(data_inputs(node)) - 1)
    if calls == tf.data.AUTOTUNE:
        return -(-cores // _THREADS_PER_CYCLE_ELEMENT)
    return min(int(calls or cores), cores)


def pin_cycle_lengths(graph: Graph, default_cycles: set[str], cores: int) -> None:
    for scope, node in open_cycle_lengths(graph, default_cycles):
        length = _cycle_length_on(cores, scope, node)
        node.input[cycle_length_input(node)] = scope.add_constant(length)


def _picks_rows_randomly(graph: Graph, node: NodeDef, is_selected_by: bool) -> bool:
    """Whether the random numbers in a step's functions can decide which rows come, or when.

    Those in a map only change its rows' values, unless a later step selects or expands by value.
    """
    if not draws_randomly(graph, [node]):
        return False
    inner = [(s, n) for s, n in graph.scoped_nodes([node]) if s.in_function]
    by_value = op_kinds.SELECT_BY_VALUE | op_kinds.EXPAND_BY_VALUE
    if is_selected_by or any(is_unseeded(s, n) or n.op in by_value for s, n in inner):
        return True
    maps = [n for n in [node, *(n for _, n in inner)] if n.op in op_kinds.MAPS]
    in_maps = sum(map(op_kinds.is_random, graph.inner_nodes(maps)))
    return sum(op_kinds.is_random(n) for _, n in inner) > in_maps


def _draws_in_order(graph: Graph, node: NodeDef) -> bool:
    """A parallel interleave calls its function in order, but runs what that returns in parallel."""
    inner = graph.inner_nodes([node])
    return node.op.startswith("ParallelInterleaveDatasetV") and not any(
        draws_randomly(graph, [n]) for n in inner if "Dataset" in n.op
    )


def before_selection(graph: Graph, nodes: list[NodeDef]) -> set[str]:
    """The names of the nodes whose values a later step selects or expands by."""
    selecting = [n for n in nodes if n.op.removeprefix("Experimental") in op_kinds.SELECT_BY_VALUE]
    selecting += [graph.node(n.input[0]) for n in nodes if n.op in op_kinds.EXPAND_BY_VALUE]
    return {n.name for n in graph.upstream_of(selecting)}


def _replace_cache(graph: Graph, node: NodeDef, holder: tf.data.Dataset) -> None:
    other = Graph.of(tf_private.variant_of(holder))
    (cache,) = (n for n in other.upstream() if n.op == node.op)
    handle = graph.top.add("Const")
    handle.attr.MergeFrom(other.node(cache.input[-1]).attr)
    node.input[-1] = handle.name


def seed_for_epoch(
    graph: Graph,
    epoch: int,
    host: int,
    counter_at: Callable[[int], str],
    caches: dict[tuple[int, int], tf.data.Dataset],
) -> None:
    """Makes the order of a first pass that of an epoch. Epoch 0 keeps the user's seeds.

    Args:
        graph: The pipeline.
        epoch: Which epoch.
        host: Goes into the seeds that the pipeline leaves open.
        counter_at: Makes an epoch counter with a value, and returns its key.
        caches: What holds the caches that take the place of the user's, from epoch to epoch.
    """
    top = graph.top
    detach_from_original(graph, keep_caches=True)
    # A node's number goes into its seed, so released orders depend on this numbering.
    nodes = list({n.name: n for n in graph.upstream(nested=False) + graph.upstream()}.values())
    cached = {n.name for n in graph.upstream_of(n for n in nodes if n.op in op_kinds.CACHES)}
    selected = before_selection(graph, nodes)
    # The user's own pass may have filled a cache, in an order that no other process has.
    ordering = {
        n.name
        for n in nodes
        if n.op in op_kinds.SEEDED
        or (n.op in PLANS and len(top.constant(n, reader_node.STEP_KEYS)))
        or (n.op == "TfsnapReadDataset" and reader_node.epoch_key(top, n))
        or _picks_rows_randomly(graph, n, n.name in selected)
    }
    for number, node in enumerate(nodes):
        is_in_memory = node.op == "CacheDatasetV2" and not top.constant(node, 1).item()
        if is_in_memory and any(n.name in ordering for n in graph.upstream(node.name)):
            holder = caches.setdefault((host, number), tf.data.Dataset.range(0).cache())
            _replace_cache(graph, node, holder)
    counters: dict[bytes | str, str] = {}
    for number, node in enumerate(nodes):
        varies = node.name not in cached and all(
            value.b for name, value in node.attr.items() if name.endswith("_each_iteration")
        )
        if node.op == "TfsnapReadDataset":
            old = reader_node.epoch_key(top, node) or node.name
            reader_node.set_epoch_key(
                top, node, counters.setdefault(old, counter_at(epoch * varies))
            )
        elif node.op in op_kinds.SEEDED:
            place = op_kinds.SEEDED[node.op]
            if is_unseeded(top, node):
                node.input[place] = top.add_constant(derive_seed(number, host, epoch * varies))
            elif epoch and varies:
                node.input[place] = top.add_constant(derive_seed(top.constant(node, place), epoch))
        elif _picks_rows_randomly(graph, node, node.name in selected):
            seeds = (derive_seed(number, host, epoch * varies, n) for n in itertools.count())
            pin_seeds(graph, [node], seeds)
            if not _draws_in_order(graph, node):
                make_sequential(graph, [node])
    for scope, node in graph.scoped_nodes(graph.upstream()):
        if node.op == "TfsnapReadDataset" and scope.in_function:
            # A shared counter would depend on which of the function's datasets are alive.
            reader_node.set_epoch_key(scope, node, "")
    keep_order(graph)


def forget_global_seed(graph: Graph) -> None:
    """Leaves stock's shuffles only the seeds that they were given, on which hosts agree."""
    for node in graph.upstream():
        if (place := op_kinds.SEEDED.get(node.op)) is None:
            continue
        first, second = (graph.top.constant(node, place + n) for n in range(2))
        if first == tf_private.global_seed():
            seeds = (
                (0, 0)
                if tf_private.seed_is_from_global(second)
                else (tf_private.NO_GLOBAL_SEED, second)
            )
            node.input[place : place + 2] = map(graph.top.add_constant, seeds)


def set_up_plans(graph: Graph, epoch: int, host: int, slots: list[list[str]] | None) -> bool:
    """Starts tfsnap's plans at an epoch. They get `slots`, or else the seeds on which hosts agree.

    Returns false if the slots do not fit.
    """
    top, nodes = graph.top, graph.upstream()
    plans = [node for node in nodes if node.op in PLANS]
    if slots is not None and [*map(len, slots)] != [
        len(reader_node.slots(graph, plan)) for plan in plans
    ]:
        return False
    cached = {n.name for n in graph.upstream_of(n for n in nodes if n.op in op_kinds.CACHES)}
    repeated = {n.name for n in graph.upstream_of(n for n in nodes if "Repeat" in n.op)}
    for number, plan in enumerate(plans):
        words = reader_node.slots(graph, plan) if slots is None else slots[number]
        if slots is None and not plan.attr["shared"].b:
            words = [reader_node.slot_for_host(slot, host) for slot in words]
            plan.attr["shared"].b = True
        keys = [secrets.token_hex(8) for _ in top.constant(plan, reader_node.STEP_KEYS)]
        # Nothing has counted the passes that earlier epochs have taken of a repeat.
        may_repeat = (
            plan.name in repeated or graph.cardinality(plan.name) == tf.data.INFINITE_CARDINALITY
        )
        first = 0 if plan.name in cached else epoch * (_PASSES_OF_AN_EPOCH if may_repeat else 1)
        plan.input[reader_node.SLOTS] = top.add_constant(words, tf.string)
        plan.input[reader_node.STEP_KEYS] = top.add_constant(keys, tf.string)
        plan.input[reader_node.LEAST_EPOCH] = top.add_constant(first)
        plan.attr["has_looks"].b = False
    return True


def draws_values(graph: Graph) -> bool:
    """Whether it has random numbers that `seed_for_epoch` leaves alone, as they change only values.

    Seeding those would put a common augmentation on one thread.
    """
    nodes = graph.upstream()
    selected = before_selection(graph, nodes)
    return any(
        draws_randomly(graph, [n]) and not _picks_rows_randomly(graph, n, n.name in selected)
        for n in nodes
    )


def may_vary(graph: Graph) -> bool:
    """Whether a second pass may give other rows, or another order, than the first."""
    nodes = graph.upstream()
    return draws_randomly(graph, nodes) or any(
        node.op in (*op_kinds.SEEDED, *PLANS)
        or (node.op == "TfsnapReadDataset" and reader_node.epoch_key(graph.top, node))
        for node in nodes
    )
