"""Makes a pipeline give the same elements each time, and in each process.

A part can then be computed again after a crash, and compared with what was committed.
"""

import itertools

import tensorflow as tf

from npsnap._plan.seeds import derive_seed
from tfsnap._base import tf_private
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, data_inputs
from tfsnap._graph.parallelism import cycle_length_input
from tfsnap._graph.seeds import pin_seeds


def interleaves_in(dataset: tf.data.Dataset) -> list[tuple[str, bool]]:
    """For each interleave, the name of its function, and whether it was given no cycle length.

    The dataset's graph cannot tell, since it may have this machine's core count in that place.
    """
    own = tf_private.describe_interleave(dataset)
    inputs = [*tf_private.inputs_of(dataset), *getattr(dataset, "stock_steps", ())]
    below = [found for each in inputs for found in interleaves_in(each)]
    return below if own is None else [own, *below]


def default_cycle_nodes(graph: Graph, dataset: tf.data.Dataset) -> set[str]:
    """The names of the graph's own interleaves that were given no cycle length."""
    functions = {name for name, is_default in interleaves_in(dataset) if is_default}
    interleaves = (node for node in graph.upstream() if node.op in op_kinds.INTERLEAVES)
    return {node.name for node in interleaves if node.attr["f"].func.name in functions}


def open_cycle_lengths(graph: Graph, default_cycles: set[str]) -> list[tuple[Scope, NodeDef]]:
    """All the interleaves whose cycle length depends on the machine, in functions too."""
    return [
        (scope, node)
        for scope, node in graph.scoped_nodes(graph.upstream())
        if node.op in op_kinds.INTERLEAVES
        and (
            (not scope.in_function and node.name in default_cycles)
            or scope.constant(node, cycle_length_input(node)) == tf.data.AUTOTUNE
        )
    ]


def keep_order(graph: Graph) -> None:
    """Makes parallel steps, and readers of a save that is running, give their elements in order."""
    for scope, node in graph.scoped_nodes(graph.upstream()):
        if "deterministic" in node.attr and "Dataset" in node.op:
            node.attr["deterministic"].s = b"true"
        if "sloppy" in node.attr:
            node.attr["sloppy"].b = False
        if node.op.endswith("ParallelInterleaveDataset"):  # The oldest has it as an input.
            node.input[len(data_inputs(node)) - 3] = scope.add_constant(False, tf.bool)
        if node.op == "TfsnapReadDataset" and not scope.in_function:
            reader_node.need_final_order(scope, node)


def pin(graph: Graph, seed: int, cycle_length: int, default_cycles: set[str]) -> None:
    """Closes all that the pipeline leaves open: seeds, cycle lengths and the order of results."""
    pin_seeds(graph, graph.upstream(), (derive_seed(seed, n) for n in itertools.count()))
    reader_node.seed_shuffles_apart(graph)
    in_helpers = (node for node in graph.upstream() if node.op == op_kinds.IN_HELPERS)
    for number, node in enumerate(in_helpers):
        node.attr["seed"].i = node.attr["seed"].i or derive_seed(seed, number, 0)
    keep_order(graph)
    for scope, node in open_cycle_lengths(graph, default_cycles):
        node.input[cycle_length_input(node)] = scope.add_constant(cycle_length)
        if node.op.startswith("ParallelInterleaveDatasetV"):
            node.input[len(data_inputs(node)) - 1] = scope.add_constant(tf.data.AUTOTUNE)
