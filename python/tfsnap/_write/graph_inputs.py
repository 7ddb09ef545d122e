"""What a pipeline's graph reads: files, snapshots and Python functions."""

import functools
import os
import re
from collections.abc import Iterator

from npsnap._fs import files
from npsnap._plan.view import record_files_in
from npsnap._sources.code_hash import code_hash, users_functions
from npsnap._sources.function_hash import function_hash, users_callables
from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.graph import Graph
from tfsnap._graph.nodes import NodeDef

_READERS = {"TfsnapReadDataset", "LoadDataset", "ListSnapshotChunksDataset"}
_SAMPLE = 16
_LONGEST_PATH = 4096


def _locations(graph: Graph) -> Iterator[tuple[str, list[str]]]:
    """Each path that a view reads, with the TFRecord files that it stands for, if any."""
    for node in graph.upstream():
        if node.op == "TfsnapReadDataset":
            paths, specs = (graph.top.constant(node, n) for n in (0, reader_node.UNCHECKED_SPECS))
            yield from zip(map(os.fsdecode, paths), map(record_files_in, specs), strict=True)


def snapshots_read(graph: Graph) -> list[str]:
    return [path for path, record_files in _locations(graph) if not record_files]


def _read_in_helpers(graph: Graph) -> Iterator[tuple[str, int, int]]:
    """Each file, with the first portion that reads it and the one after the last."""
    for node in graph.upstream():
        if node.op == op_kinds.IN_HELPERS:
            names, portions = (graph.captured[name].numpy() for name in node.input[3:5])
            yield from zip(map(os.fsdecode, names), *portions.T.tolist(), strict=True)


def listed_files(graph: Graph) -> list[str]:
    nodes = graph.upstream()
    paths = [name for name, _, _ in _read_in_helpers(graph)]
    paths += [name for _, record_files in _locations(graph) for name in record_files]
    if not any(node.op in op_kinds.FILE_READERS for node in nodes + graph.inner_nodes(nodes)):
        return paths
    for strings in graph.string_arrays():
        names = [os.fsdecode(name) for name in strings.flat if len(name) < _LONGEST_PATH]
        if any(map(files.stamp, names[:_SAMPLE])):
            paths += names
    return paths


def positions(
    graph: Graph, cut: str, file_list: str, wanted: set[str]
) -> Iterator[tuple[str, int, int]]:
    """Where in the source those files are, as far as that can be told."""
    if file_list != cut:
        yield from (place for place in _read_in_helpers(graph) if place[0] in wanted)
        return
    source = VariantDataset(graph.build(cut), graph.flat_spec(cut))
    batches = source.map(lambda name, *_: name).batch(4096).as_numpy_iterator()
    for position, name in enumerate(os.fsdecode(name) for names in batches for name in names):
        if name in wanted:
            yield name, position, position + 1


def reads_from(graph: Graph, root: str) -> bool:
    """Whether the pipeline reads the snapshot, as a whole or by its files."""
    real = os.path.realpath(root)
    readers = [
        scope.constant(node, 0)
        for scope, node in graph.scoped_nodes(graph.upstream())
        if node.op in _READERS
    ]
    strings = functools.partial(graph.string_arrays, in_functions=True)

    def paths(arrays: list, having: bytes = b"") -> Iterator[str]:
        for name in (name for array in arrays for name in array.flat):
            if 0 < len(name) < _LONGEST_PATH and b"\0" not in name and re.search(having, name):
                yield os.path.realpath(os.fsdecode(name).removeprefix("file://"))

    if real in paths(strings() if any(r is None for r in readers) else readers):
        return True
    opening = {*op_kinds.PATH_INPUTS, op_kinds.IN_HELPERS}
    reads_files = any(n.op in opening for _, n in graph.scoped_nodes(graph.upstream()))
    inside = paths(strings() if reads_files else [], rb"chunks/|\.shard|tfsnap/plan$")
    return any(path.startswith(f"{real}/") for path in inside)


def hashes_of(node: NodeDef) -> str:
    if "code_hash" in node.attr:
        return str(node.attr["code_hash"].s.decode())
    callback = tf_private.python_callback(node.attr["token"].s.decode())
    return f"{code_hash([*users_functions(callback)])} {function_hash(*users_callables(callback))}"
