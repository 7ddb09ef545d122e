"""Finds the datasets of a pipeline that are iterated more than once, and differ each time.

Some datasets *remember* their iterators: a shuffle has another order for each, a reader takes the
next epoch, and a cache is filled by the first. Where a pipeline makes several iterators of one, it
matters in which order that happens, and in which process.
"""

import collections

from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef


def remembers(graph: Graph, nodes: list[NodeDef]) -> bool:
    """Whether some nodes, or their functions, may give other elements to a second iterator."""
    return any(
        node.op in op_kinds.SEEDED
        or node.op in op_kinds.SHUFFLES | op_kinds.CACHES
        or op_kinds.is_random(node)
        or (node.op == "TfsnapReadDataset" and reader_node.depends_on_epoch(scope, node))
        for scope, node in graph.scoped_nodes(nodes)
    )


def reused_nodes(graph: Graph) -> list[NodeDef]:
    """The nodes that several steps take, or that are nested and so can be iterated at will."""
    nodes = graph.upstream()
    uses = collections.Counter(name for node in nodes for name in node.input)
    return graph.upstream_of(n for n in nodes if uses[n.name] > 1) + graph.nested_in(nodes)


def yields_remembering_datasets(graph: Graph, node: NodeDef) -> bool:
    """Whether a node's elements may be datasets that remember."""
    if not graph.may_yield_datasets(node.name):
        return False
    nodes = graph.upstream(node.name)
    made_in_functions = any(n.op in op_kinds.SEEDED for n in graph.inner_nodes(nodes))
    return made_in_functions or remembers(graph, graph.nested_in(nodes))


def racing_nodes(graph: Graph) -> list[NodeDef]:
    """The steps whose threads could make iterators of one dataset in any order.

    They lie between a reused dataset that remembers, and a step that brings its uses together.
    """
    shared = {n.name for n in reused_nodes(graph) if "Dataset" in n.op and remembers(graph, [n])}
    if not shared:
        return []
    after = [n for n in graph.upstream() if any(m.name in shared for m in graph.upstream(n.name))]
    names = {node.name for node in after}

    def joins(node: NodeDef) -> bool:
        inputs = [name for name in node.input if name in names]
        opens = node.op in op_kinds.INTERLEAVES and graph.may_yield_datasets(node.input[0])
        return len(inputs) > 1 or opens or bool(graph.nested_in([node]))

    return [node for node in graph.upstream_of(filter(joins, after)) if node.name in names]
