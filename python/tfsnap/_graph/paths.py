"""Makes the relative paths in a pipeline mean the same in every process, and at every time.

A path may be computed, or read from the data, so it is resolved where an op opens it. The elements
themselves are left alone: a pipeline that yields its files' names still yields them as they were.
"""

import glob
import os

from tfsnap._base import tf_private
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, data_inputs

_SAMPLE = 16
_LONGEST_PATH = 4096


def _is_relative(path: bytes) -> bool:
    return bool(path) and not path.startswith(b"/") and b"://" not in path


def resolve_paths(graph: Graph, folder: str) -> bool:
    """Starts the graph's relative paths in `folder`. Returns whether it may have any."""
    found, attr = False, {"s": os.fsencode(folder)}
    for scope, node in graph.scoped_nodes(graph.upstream()):
        place = op_kinds.PATH_INPUTS.get(node.op.removeprefix("Experimental"))
        if place is None:
            continue
        paths = scope.constant(node, place)
        if paths is not None and not any(map(_is_relative, paths.flat)):
            continue
        found = True
        if node.op == "MatchingFiles":  # Its results must stay relative.
            node.op = "TfsnapMatchingFiles"
            node.attr["folder"].s = attr["s"]
        else:
            resolver = scope.add("TfsnapResolvePaths", [node.input[place]], folder=attr)
            node.input[place] = scope.output(resolver)
    return found


def resolve_serialized(encoded: bytes, folder: str) -> bytes | None:
    """The same for what `serialize_tensors` gives, or None if that has no relative path.

    A lookup table is serialised as the name of the file that it was filled from.
    """
    graph = Graph.parse(encoded)
    return graph.definition.SerializeToString() if resolve_paths(graph, folder) else None


def _may_open_files(node: NodeDef) -> bool:
    known = node.op.removeprefix("Experimental") in op_kinds.PATH_INPUTS
    suspect = op_kinds.has_state(node) or node.op == "MatchingFilesDataset"
    return suspect and not known and tf_private.takes_strings(node.op)


def _has_computed_input(scope: Scope, node: NodeDef) -> bool:
    """For a dataset that takes no other."""
    inputs = [scope.input(node, i) for i in range(len(data_inputs(node)))]
    is_source = not any(source and "Dataset" in source.op for source in inputs)
    return is_source and any(source is None or source.op != "Const" for source in inputs)


def depends_on_folder(graph: Graph, folder: str) -> bool:
    """Whether the pipeline may open relative paths where `resolve_paths` cannot reach them."""
    nodes = [node for _, node in graph.scoped_nodes(graph.upstream())]
    if graph.unseen() or any(node.op in op_kinds.PYTHON for node in nodes):
        return True
    if not any(map(_may_open_files, nodes)):
        return False
    # Most such ops open nothing, and their workers may well run in other folders.
    samples = [
        name
        for strings in graph.string_arrays(in_functions=True)
        for name in strings.flat[:_SAMPLE]
        if name and len(name) < _LONGEST_PATH and b"\0" not in name
    ]
    names = [os.fsdecode(name) for name in samples if _is_relative(name)]
    # A dataset's path may be computed, and is relative if it can start with nothing else.
    if len(names) == len(samples) and any(
        _may_open_files(node) and "Dataset" in node.op and _has_computed_input(scope, node)
        for scope, node in graph.scoped_nodes(graph.upstream())
    ):
        return True
    return any(
        glob.glob(name, root_dir=folder) or os.path.exists(f"{folder}/{name}") for name in names
    )
