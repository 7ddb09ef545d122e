"""Makes a pipeline pass over the inputs that raise, and lose no others with them."""

import tensorflow as tf

from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef, output_attr_values
from tfsnap._graph.parallelism import make_sequential

# These drop the elements that they have gathered if the next one raises.
_GATHERING = op_kinds.BATCHES | {
    "DenseToSparseBatchDataset",
    "MapAndBatchDataset",
    "RebatchDataset",
    "RebatchDatasetV2",
    "WindowDataset",
}


def _refuse(why: str) -> ValueError:
    return ValueError(f"`max_errors` cannot leave inputs out of this pipeline, since {why}.")


def _main_chain(graph: Graph) -> list[NodeDef]:
    """From the output back, as far as each step has one dataset before it."""
    chain = [graph.node(graph.output)]
    while len(before := [n for n in map(graph.node, chain[-1].input) if "Dataset" in n.op]) == 1:
        chain += before
    return chain


def _can_fail(graph: Graph, node: NodeDef) -> bool:
    return any(n.op not in op_kinds.INFALLIBLE for n in graph.upstream(node.input[0]))


def _check(graph: Graph, chain: list[NodeDef]) -> None:
    nodes, in_chain = graph.upstream(), {node.name for node in chain}
    inner = graph.inner_nodes(nodes)
    if any(node.op == "GeneratorDataset" for node in nodes + inner):
        raise _refuse("a generator that has raised yields no more. Use tfsnap.from_sequence")
    aside = [n for n in nodes if n.op in _GATHERING and n.name not in in_chain]
    has_inner_work = any("Map" in n.op or n.op in op_kinds.FILE_READERS for n in inner)
    if any(_can_fail(graph, node) for node in aside) or (
        has_inner_work and any(node.op in _GATHERING for node in inner)
    ):
        raise _refuse("an error would take other rows of a batch with it. Batch after `load`")


def _skip_after(graph: Graph, name: str, like: NodeDef) -> str:
    """A node that takes `name`, whose elements are those of `like`."""
    while not (spec := graph.flat_spec(like.name)) and "Dataset" in like.op and like.input:
        like = graph.node(like.input[0])
    if not spec:
        spec = (tf.TensorSpec([], tf.string),)  # The file readers, which have no attributes.
    return str(graph.top.add("TfsnapSkipErrorsDataset", [name], **output_attr_values(spec)).name)


def skip_errors(graph: Graph, source: str) -> None:
    """`source` is the node at which the pipeline is cut, if any."""
    chain = _main_chain(graph)
    _check(graph, chain)
    # On one thread, an error is known to be about the input that was taken last.
    make_sequential(graph, graph.upstream())
    is_after_cut = bool(source)
    for node in chain:
        is_after_cut &= node.name != source
        if node.op == "OptimizeDatasetV2":
            kept = [r for r in graph.top.constant(node, 1) if r != b"map_parallelization"]
            node.input[1] = graph.top.add_constant(kept, tf.string)
        elif node.op == "MapAndBatchDataset":
            raise _refuse("an error in map_and_batch loses its batch. Use `map`, and then `batch`")
        elif node.op in _GATHERING and _can_fail(graph, node):
            if is_after_cut and len(node.input) > 2 and _drops_remainder(graph, node):
                raise _refuse("a batch that is a row short would be dropped. Batch after `load`")
            node.input[0] = _skip_after(graph, node.input[0], graph.node(node.input[0]))
    for node in chain:
        if node.op == "AssertCardinalityDataset" and node.name != source:
            graph.bypass(node)
    graph.output = _skip_after(graph, graph.output, graph.node(graph.output))


def _drops_remainder(graph: Graph, batch: NodeDef) -> bool:
    values = (graph.top.constant(batch, i) for i in range(2, len(batch.input)))
    flags = [value for value in values if value is not None and value.dtype == bool]
    return bool(flags and flags[-1])
