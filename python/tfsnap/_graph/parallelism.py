"""Changes how a pipeline uses threads."""

from collections.abc import Sequence

import tensorflow as tf

from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef, become, data_inputs, output_attr_values


def cycle_length_input(node: NodeDef) -> int:
    return len(data_inputs(node)) - op_kinds.INTERLEAVES[node.op]


def make_sequential(graph: Graph, nodes: list[NodeDef]) -> int:
    """Runs some nodes, and the datasets in their functions, on their caller's thread.

    Returns the most parallel calls that any of them asked for by number.
    """
    asked = 0
    for scope, node in graph.scoped_nodes(nodes):
        parallel = node.op in op_kinds.PARALLEL_MAPS or "ParallelInterleaveDatasetV" in node.op
        if parallel:
            asked = max(asked, int(scope.constant(node, len(data_inputs(node)) - 1) or 0))
        if node.op in op_kinds.PARALLEL_MAPS:
            become(node, "MapDataset", 1, ("preserve_cardinality", "use_inter_op_parallelism"))
        elif node.op in op_kinds.INTERLEAVES:
            become(node, "InterleaveDataset", op_kinds.INTERLEAVES[node.op] - 2, ())
        elif node.op == "PrefetchDataset":
            node.input[1] = scope.add_constant(0)
    return asked


def interleave_in_file_order(node: NodeDef) -> None:
    become(node, "FlatMapDataset", op_kinds.INTERLEAVES[node.op], ())


def optimize(graph: Graph, rewrites: list[str], flat_spec: Sequence[tf.TensorSpec]) -> None:
    """Has stock apply some of its optimisations, as it does for an iterator."""
    top = graph.top
    lists = [
        top.add_constant(names, tf.string) for names in ([r.encode() for r in rewrites], [], [])
    ]
    graph.output = top.add(
        "OptimizeDatasetV2",
        [graph.output, *lists],
        optimization_configs={"list": {"s": [b"map_parallelization:autotune:true"]}},
        **output_attr_values(flat_spec),
    ).name
