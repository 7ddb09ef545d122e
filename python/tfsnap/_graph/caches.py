"""Removes the caches that a single pass does not need."""

import os

import tensorflow as tf

from npsnap._fs import files
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef
from tfsnap._graph.reuse import reused_nodes


def _refuse_shared_files(graph: Graph) -> None:
    """Stock would fill such a file from one dataset, and give its rows for the other."""
    first_with: dict[str, NodeDef] = {}
    for node in graph.upstream():
        if node.op not in op_kinds.CACHES or not (file := graph.top.constant(node, 1).item()):
            continue
        first: NodeDef = first_with.setdefault(os.path.abspath(os.fsdecode(file)), node)
        if all(below.name != node.name for below in graph.upstream(first.name)):
            raise ValueError(
                f"Two datasets in the pipeline are cached in the same file, {os.fsdecode(file)!r}. "
                "Give each its own, or leave the caches out."
            )


def drop_caches(graph: Graph) -> None:
    """One pass needs no cache, unless the cache is read twice, or is a file with the data."""
    _refuse_shared_files(graph)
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
