"""Makes a graph independent of the dataset that it was taken from.

A dataset's graph refers to the dataset's seed generators, caches and epoch counters. Iterating
over a copy would advance or fill those, and so change what the user's own dataset gives.
"""

import collections
import secrets

import tensorflow as tf

from tfsnap._graph import reader_node
from tfsnap._graph.graph import Graph

_HAVE_SEED_GENERATOR = ("ShuffleDatasetV3", "ShuffleAndRepeatDatasetV2", "RandomDatasetV2")


def _merge_copies(graph: Graph) -> None:
    """Makes a dataset that has state one node again; its graph has a copy for each use."""
    first_with: dict[bytes, str] = {}
    for node in graph.upstream():
        if node.op in (*_HAVE_SEED_GENERATOR, "CacheDatasetV2"):
            handle = graph.node(node.input[-1]).attr["value"].tensor.SerializeToString()
            if first_with.setdefault(handle, node.name) != node.name:
                graph.redirect(node, first_with[handle])


def detach_from_original(graph: Graph, *, keep_caches: bool = False) -> None:
    """Makes the graph a freshly built dataset: it shares no seeds, epochs or caches."""
    top = graph.top
    _merge_copies(graph)
    readers = [node for node in graph.upstream() if node.op == "TfsnapReadDataset"]
    uses = collections.Counter(reader_node.epoch_key(graph, reader) for reader in readers)
    # Readers that took epochs in turn still do; an empty key is a counter of one's own.
    keys = {old: secrets.token_hex(8) * bool(old and n > 1) for old, n in uses.items()}
    for node in graph.upstream():
        if node.op in _HAVE_SEED_GENERATOR:
            node.input[-1] = top.add("DummySeedGenerator").name
        elif node.op == "CacheDatasetV2" and not keep_caches:
            node.input[-1] = top.add("DummyMemoryCache").name
        elif node.op == "TfsnapReadDataset":
            key = keys[reader_node.epoch_key(graph, node)]
            node.input[reader_node.EPOCH_KEY] = top.add_constant(key.encode(), tf.string)
            node.attr["steady"].b = False
        elif node.op == "TfsnapEpochEndDataset":
            graph.bypass(node)
