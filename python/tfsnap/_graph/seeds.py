"""Gives seeds to a pipeline's shuffles and random ops, so that it can be repeated."""

import hashlib
from collections.abc import Callable, Iterator

import tensorflow as tf

from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.caches import upstream_of
from tfsnap._graph.fresh_copy import detach_from_original
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, function_attrs


def derive_seed(*numbers: int) -> int:
    digest = hashlib.sha256(repr([int(n) for n in numbers]).encode()).digest()
    return int.from_bytes(digest[:7], "little") + 1


def is_unseeded(scope: Scope, node: NodeDef) -> bool:
    first = op_kinds.SEEDED.get(node.op)
    return first is not None and all(scope.constant(node, first + i) == 0 for i in range(2))


def seed_for_epoch(graph: Graph, epoch: int, host: int, counter_at: Callable[[int], str]) -> None:
    """Makes the order of a first pass that of an epoch. Epoch 0 keeps the user's seeds.

    Args:
        graph: The pipeline.
        epoch: Which epoch.
        host: Goes into the seeds that the pipeline leaves open.
        counter_at: Makes an epoch counter with a value, and returns its key.
    """
    top = graph.top
    detach_from_original(graph, keep_caches=True)
    cached = upstream_of(graph, lambda node: node.op in op_kinds.CACHES)
    counters: dict[bytes | str, str] = {}
    for number, node in enumerate(graph.upstream()):
        varies = node.name not in cached and all(
            value.b for name, value in node.attr.items() if name.endswith("_each_iteration")
        )
        if node.op == "TfsnapReadDataset":
            old = reader_node.epoch_key(graph, node) or node.name
            key = counters.setdefault(old, counter_at(epoch * varies))
            node.input[reader_node.EPOCH_KEY] = top.add_constant(key.encode(), tf.string)
            reader_node.need_final_order(top, node)
        elif node.op in op_kinds.SEEDED:
            place = op_kinds.SEEDED[node.op]
            if is_unseeded(top, node):
                node.input[place] = top.add_constant(derive_seed(number, host, epoch * varies))
            elif epoch and varies:
                node.input[place] = top.add_constant(derive_seed(top.constant(node, place), epoch))


def draws_randomly(graph: Graph, nodes: list[NodeDef]) -> bool:
    """Whether the functions of some nodes use random numbers."""
    return any(
        op_kinds.is_random(node) or (scope.in_function and is_unseeded(scope, node))
        for scope, node in graph.scoped_nodes(nodes)
    )


def _copy_random_functions(graph: Graph, nodes: list[NodeDef]) -> None:
    """Gives each call its own copy, since two calls with the same seeds would draw the same."""
    for node in nodes:
        callees = [(attr, "name") for attr in function_attrs(node)] + [(node, "op")]
        for holder, field in callees:
            function = graph.functions.get(getattr(holder, field))
            call = tf.compat.v1.NodeDef(op=getattr(holder, field))
            if function is not None and draws_randomly(graph, [call]):
                function = graph.add_function(function)
                setattr(holder, field, function.signature.name)
                _copy_random_functions(graph, list(function.node_def))


def pin_seeds(graph: Graph, seeds: Iterator[int]) -> None:
    _copy_random_functions(graph, graph.upstream())
    for scope, node in graph.scoped_nodes(graph.upstream()):
        if op_kinds.is_random(node):
            if not (node.attr["seed"].i or node.attr["seed2"].i):
                node.attr["seed"].i, node.attr["seed2"].i = next(seeds), next(seeds)
        elif is_unseeded(scope, node):
            seed = scope.add_constant(next(seeds))
            if scope.in_function:
                # Each call makes a dataset, and each should have an order of its own.
                bounds = [scope.add_constant(v) for v in (tf.zeros([0], tf.int64), 1, 2**62)]
                int64 = {"type": tf.int64.as_datatype_enum}
                draw = scope.add(
                    "RandomUniformInt",
                    bounds,
                    T=int64,
                    Tout=int64,
                    seed={"i": next(seeds)},
                    seed2={"i": next(seeds)},
                )
                seed = scope.output(draw)
            node.input[op_kinds.SEEDED[node.op]] = seed
