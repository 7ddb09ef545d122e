"""Makes a pipeline give the same elements each time, and in each process.

A part can then be computed again after a crash, and compared with what was committed.
"""

import itertools

import tensorflow as tf

from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import data_inputs
from tfsnap._graph.parallelism import cycle_length_input
from tfsnap._graph.seeds import derive_seed, pin_seeds


def pin(graph: Graph, seed: int, cycle_length: int, default_cycles: set[str]) -> None:
    """Closes all that the pipeline leaves open: seeds, cycle lengths and the order of results."""
    pin_seeds(graph, (derive_seed(seed, n) for n in itertools.count()))
    for scope, node in graph.scoped_nodes(graph.upstream()):
        if "deterministic" in node.attr and node.op.count("Dataset"):
            node.attr["deterministic"].s = b"true"
        if "sloppy" in node.attr:
            node.attr["sloppy"].b = False
        if node.op in op_kinds.INTERLEAVES:
            place = cycle_length_input(node)
            marked = not scope.in_function and node.name in default_cycles
            if marked or scope.constant(node, place) == tf.data.AUTOTUNE:
                node.input[place] = scope.add_constant(cycle_length)
                if node.op.startswith("ParallelInterleaveDatasetV"):
                    node.input[len(data_inputs(node)) - 1] = scope.add_constant(tf.data.AUTOTUNE)
        if node.op == "TfsnapReadDataset" and not scope.in_function:
            reader_node.need_final_order(scope, node)
