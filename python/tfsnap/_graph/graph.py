"""A dataset's graph, in a form that can be examined, edited and built again."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._base.tf_private import FunctionDef
from tfsnap._graph.nodes import NodeDef, function_attrs, producer, value_of
from tfsnap._native.library import ops


@dataclasses.dataclass
class Scope:
    """The nodes of the graph itself, or of one function in it."""

    nodes: Any  # The repeated field.
    in_function: bool

    def __post_init__(self) -> None:
        self._by_name = {node.name: node for node in self.nodes}

    def input(self, node: NodeDef, i: int) -> NodeDef | None:
        return self._by_name.get(producer(node.input[i]))

    def constant(self, node: NodeDef, i: int) -> Any:
        """The value of an input, or None if it is not a constant."""
        source = self.input(node, i)
        if source is None or source.op != "Const":
            return None
        return value_of(source)

    def add(self, op: str, inputs: Iterable[str] = (), **attrs: Any) -> NodeDef:
        node = self.nodes.add(name=f"tfsnap_{len(self.nodes)}", op=op, input=inputs)
        for name, value in attrs.items():
            node.attr[name].CopyFrom(tf.compat.v1.AttrValue(**value))
        self._by_name[node.name] = node
        return node

    def output(self, node: NodeDef, name: str = "output") -> str:
        return f"{node.name}:{name}:0" if self.in_function else node.name

    def add_constant(self, value: Any, dtype: tf.DType = tf.int64) -> str:
        tensor = tf.make_tensor_proto(np.asarray(value, dtype.as_numpy_dtype), dtype)
        node = self.add("Const", dtype={"type": tensor.dtype}, value={"tensor": tensor})
        return self.output(node)


class Graph:
    """Tensors and resources are not in the graph: `captured` has them, by placeholder."""

    def __init__(self, definition: Any, output: str, captured: dict[str, tf.Tensor]):
        self.definition = definition
        self.output = output
        self.captured = captured
        self.top = Scope(definition.node, in_function=False)
        self.functions = {f.signature.name: f for f in definition.library.function}

    @classmethod
    def of(cls, variant: tf.Tensor) -> "Graph":
        with tf.device("CPU:0"):
            encoded, output, _ = ops.tfsnap_dataset_to_graph(variant, [])
            definition = tf.compat.v1.GraphDef.FromString(encoded.numpy())
            holes = [node for node in definition.node if node.op == "Placeholder"]
            types = [tf.as_dtype(node.attr["dtype"].type) for node in holes]
            captured = ops.tfsnap_dataset_to_graph(variant, types)[2]
        names = [node.name for node in holes]
        return cls(definition, output.numpy().decode(), dict(zip(names, captured, strict=True)))

    def copy(self) -> "Graph":
        definition = tf.compat.v1.GraphDef()
        definition.CopyFrom(self.definition)
        return Graph(definition, self.output, dict(self.captured))

    def node(self, name: str) -> NodeDef:
        return self.top._by_name[producer(name)]

    def upstream(self, name: str | None = None) -> list[NodeDef]:
        """A node and all that it depends on, each once, depth first."""
        found: dict[str, NodeDef] = {}
        pending = [name or self.output]
        while pending:
            node = self.node(pending.pop())
            if node.name not in found:
                found[node.name] = node
                pending += reversed(node.input)
        return list(found.values())

    def called_by(self, nodes: Iterable[NodeDef]) -> list[FunctionDef]:
        """The functions that some nodes run, directly or not, each once, depth first."""
        found: dict[str, FunctionDef] = {}

        def visit(node: NodeDef) -> None:
            for name in [node.op, *(attr.name for attr in function_attrs(node))]:
                if name in self.functions and name not in found:
                    found[name] = self.functions[name]
                    for inner in found[name].node_def:
                        visit(inner)

        for node in nodes:
            visit(node)
        return list(found.values())

    def inner_nodes(self, nodes: Iterable[NodeDef]) -> list[NodeDef]:
        """The nodes in the functions that some nodes run, but for calls by name."""
        inner = (node for function in self.called_by(nodes) for node in function.node_def)
        return [node for node in inner if node.op not in self.functions]

    def scoped_nodes(self, nodes: list[NodeDef]) -> Iterator[tuple[Scope, NodeDef]]:
        """Some nodes of the graph and those in their functions, each with its scope."""
        functions = self.called_by(nodes)
        yield from ((self.top, node) for node in nodes)
        for function in functions:
            scope = Scope(function.node_def, in_function=True)
            yield from ((scope, node) for node in list(function.node_def))

    def add_function(self, like: FunctionDef) -> FunctionDef:
        function = self.definition.library.function.add()
        function.CopyFrom(like)
        function.signature.name = f"tfsnap_{len(self.functions)}_{like.signature.name}"
        self.functions[function.signature.name] = function
        return function

    def redirect(self, node: NodeDef, to: str) -> None:
        """Gives all that uses a node another one instead."""
        for user in self.definition.node:
            for i, name in enumerate(user.input):
                if name == node.name:
                    user.input[i] = to
        if self.output == node.name:
            self.output = to

    def bypass(self, node: NodeDef) -> None:
        """Takes a dataset out of the pipeline, in favour of its first input."""
        self.redirect(node, node.input[0])

    def pruned(self, name: str | None = None) -> "Graph":
        """The part of the graph that a node needs."""
        nodes = self.upstream(name)
        definition = tf.compat.v1.GraphDef(node=nodes, versions=self.definition.versions)
        definition.library.function.extend(self.called_by(nodes))
        captured = {n.name: self.captured[n.name] for n in nodes if n.name in self.captured}
        return Graph(definition, name or self.output, captured)

    def build(self, name: str | None = None) -> tf.Tensor:
        """The variant tensor that holds a node's dataset."""
        needed = self.pruned(name)
        with tf.device("CPU:0"):
            return ops.tfsnap_dataset_from_graph(
                needed.definition.SerializeToString(), needed.output, list(needed.captured.values())
            )

    def cardinality(self, name: str | None = None) -> int:
        return int(tf.raw_ops.DatasetCardinality(input_dataset=self.build(name)))

    def flat_spec(self, name: str) -> tuple[tf.TensorSpec, ...]:
        """What a dataset node yields, as far as its attributes say."""
        node = self.node(name)
        if node.op in ("TextLineDataset", "TFRecordDataset", "TFRecordDatasetV2"):
            return (tf.TensorSpec([], tf.string),)
        key = "Toutput_types" if "Toutput_types" in node.attr else "output_types"
        if key not in node.attr or "output_shapes" not in node.attr:
            return ()
        pairs = zip(node.attr["output_shapes"].list.shape, node.attr[key].list.type, strict=False)
        return tuple(tf.TensorSpec(tf.TensorShape(s), tf.as_dtype(t)) for s, t in pairs)
