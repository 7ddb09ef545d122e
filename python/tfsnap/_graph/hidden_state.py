"""Says what in a pipeline can make one element depend on those before it, beyond its seeds."""

from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph


def hidden_state(graph: Graph) -> str | None:
    """The first such thing, and what to do about it."""
    nodes = graph.upstream()
    stateful = [node for node in graph.inner_nodes(nodes) if op_kinds.has_state(node)]
    for node in stateful:
        if node.op in op_kinds.PYTHON:
            return (
                f"{node.op} (from_generator or py_function) may keep state in Python. Use "
                "tfsnap.from_sequence or tfsnap.from_files, which run Python on all cores"
            )
    for node in stateful:
        if "Dataset" in node.op:
            return f"{node.op} in a function may keep state. Move it out of the function"
        return f"{node.op} may change state. Use stateless or tf.random ops in its place"
    if graph.unseen():
        return (
            "it holds a dataset, an optional or a list that cannot be examined. Build that from "
            "tensors and TensorFlow's own dataset ops"
        )
    return None
