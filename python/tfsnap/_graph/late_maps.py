"""Moves maps behind the `zip`, `shuffle` and `prefetch` steps that follow them.

Those steps choose by position, so the elements stay the same. What is then before the one map is
cheap, and a save can be cut there. Keras's loaders of images and of time series need that.
"""

from collections import Counter
from typing import NamedTuple

import tensorflow as tf

from tfsnap._base.tf_private import FunctionDef
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, data_inputs, output_attr_values

_MAPS = op_kinds.PARALLEL_MAPS | {"MapDataset"}
_BY_POSITION = (op_kinds.SHUFFLES - {"ShuffleDatasetV2"}) | {
    "PrefetchDataset",
    "RepeatDataset",
    "ShardDataset",
    "SkipDataset",
    "TakeDataset",
    "ZipDataset",
}


class _Deferred(NamedTuple):
    """A dataset without its maps."""

    node: str
    columns: list[tuple[str, tf.TensorSpec]]  # Its tensors, as the arguments of the one function.
    results: list[str]  # What the maps make of those, in that function.


class _Mover:
    def __init__(self, graph: Graph):
        self._graph, self.function = graph, FunctionDef()
        self._body = Scope(self.function.node_def, in_function=True)
        self._columns = 0
        self._uses = Counter(name for node in graph.upstream() for name in data_inputs(node))
        self.captured: list[tuple[str, int]] = []  # The maps' other inputs, and their types.

    def _is_pure_map(self, node: NodeDef) -> bool:
        inner = self._graph.inner_nodes([node]) if node.op in _MAPS else None
        return inner is not None and not any(map(op_kinds.has_effect, inner))

    def _source(self, node: NodeDef) -> _Deferred:
        flat, first = self._graph.flat_spec(node.name), self._columns
        self._columns += len(flat)
        columns = [(f"column_{first + n}", spec) for n, spec in enumerate(flat)]
        if not flat:
            raise LookupError(node.name)
        return _Deferred(node.name, columns, [name for name, _ in columns])

    def _call(self, node: NodeDef, before: _Deferred) -> _Deferred:
        types, arguments = node.attr["Targuments"].list.type, [*before.results]
        for name, dtype in zip(data_inputs(node)[1:], types, strict=False):
            arguments.append(f"captured_{len(self.captured)}")
            self.captured.append((name, dtype))
        called = self._graph.functions[node.attr["f"].func.name].signature
        call = self._body.add(called.name, arguments)
        return before._replace(results=[f"{call.name}:{each.name}:0" for each in called.output_arg])

    def deferred(self, node: NodeDef) -> _Deferred:
        graph = self._graph
        # The users of one shuffle take turns at its orders, which copies of it would not.
        if self._uses[node.name] > 1:
            return self._source(node)
        if self._is_pure_map(node):
            return self._call(node, self.deferred(graph.node(node.input[0])))
        if node.op not in _BY_POSITION:
            return self._source(node)
        count = node.attr["N"].i if node.op == "ZipDataset" else 1
        sides = [self.deferred(graph.node(name)) for name in node.input[:count]]
        columns = [column for side in sides for column in side.columns]
        copy = graph.top.add(node.op, [*(side.node for side in sides), *node.input[count:]])
        copy.attr.MergeFrom(node.attr)
        for name, value in output_attr_values([spec for _, spec in columns]).items():
            copy.attr[name].CopyFrom(tf.compat.v1.AttrValue(**value))
        return _Deferred(copy.name, columns, [result for side in sides for result in side.results])


def move_maps_late(graph: Graph, last: NodeDef) -> bool:
    """For the steps up to `last`. Says whether it has moved any."""
    # An error costs other elements before a buffer or a zip than after it.
    if any(node.op == "IgnoreErrorsDataset" for node in graph.upstream()):
        return False
    mover, flat = _Mover(graph), graph.flat_spec(last.name)
    try:
        source, columns, results = mover.deferred(last)
    except LookupError:  # A step does not say what it yields.
        return False
    if not mover.function.node_def:
        return False
    signature = mover.function.signature
    signature.name = "late_maps"
    signature.is_stateful = any(
        f.signature.is_stateful for f in graph.called_by(mover.function.node_def)
    )
    for name, spec in columns:
        signature.input_arg.add(name=name, type=spec.dtype.as_datatype_enum)
    for number, (_, dtype) in enumerate(mover.captured):
        signature.input_arg.add(name=f"captured_{number}", type=dtype)
    for number, (result, spec) in enumerate(zip(results, flat, strict=True)):
        signature.output_arg.add(name=f"result_{number}", type=spec.dtype.as_datatype_enum)
        mover.function.ret[f"result_{number}"] = result
    for call in mover.function.node_def:  # Their checks must run, as they have in the maps.
        signature.control_output.append(call.name)
        mover.function.control_ret[call.name] = call.name
    mapped = graph.top.add(
        "MapDataset",
        [source, *(name for name, _ in mover.captured)],
        f={"func": {"name": graph.add_function(mover.function).signature.name}},
        Targuments={"list": {"type": [dtype for _, dtype in mover.captured]}},
        preserve_cardinality={"b": True},
        **output_attr_values(flat),
    )
    graph.redirect(last, mapped.name)
    return True
