"""Removes the caches that a single pass does not need."""

import os

import tensorflow as tf

from tfsnap._fs import files
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph
from tfsnap._graph.reuse import reused_nodes


def drop_caches(graph: Graph) -> None:
    """One pass needs no cache, unless the cache is read twice, or is a file with the data."""
    repeats = [node for node in graph.upstream() if "Repeat" in node.op]
    repeated = {node.name for node in reused_nodes(graph) + graph.upstream_of(repeats)}
    for node in graph.upstream():
        if node.op not in op_kinds.CACHES:
            continue
        file = os.fsdecode(graph.top.constant(node, 1).item())
        if file and files.exists(f"{file}.index"):
            continue
        if node.name in repeated:
            node.input[1] = graph.top.add_constant(b"", tf.string)
        else:
            graph.bypass(node)
