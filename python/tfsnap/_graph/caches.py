"""Removes the caches that a single pass does not need."""

import collections
from collections.abc import Callable

import tensorflow as tf

from tfsnap._fs import files
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef


def upstream_of(graph: Graph, matches: Callable[[NodeDef], bool]) -> set[str]:
    found = [node for node in graph.upstream() if matches(node)]
    return {below.name for node in found for below in graph.upstream(node.name)}


def drop_caches(graph: Graph) -> None:
    """One pass needs no cache, unless the cache is read twice, or is a file with the data."""
    uses = collections.Counter(name for node in graph.upstream() for name in node.input)
    repeated = upstream_of(graph, lambda node: "Repeat" in node.op or uses[node.name] > 1)
    for node in graph.upstream():
        if node.op not in op_kinds.CACHES:
            continue
        file = graph.top.constant(node, 1).item().decode()
        if file and files.exists(f"{file}.index"):
            continue
        if node.name in repeated:
            node.input[1] = graph.top.add_constant(b"", tf.string)
        else:
            graph.bypass(node)
