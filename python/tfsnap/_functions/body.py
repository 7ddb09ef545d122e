"""The ops of a function of one row, and the way in which they are rewritten into other such ops."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._functions.element_function import needed_ops
from tfsnap._graph.nodes import function_attrs


class Body:
    """`checks` are the ops that must run though no output needs them, such as assertions."""

    def __init__(
        self,
        graph: tf.Graph,
        inputs: Sequence[tf.Tensor],
        outputs: Sequence[tf.Tensor],
        checks: Iterable[tf.Operation],
    ):
        self.graph, self.inputs, self.outputs, self.checks = graph, inputs, outputs, set(checks)

    @classmethod
    def of(cls, graph: Any, results: Iterable[int] | None = None) -> "Body":
        """Of a traced function, with all or some of its results."""
        every = needed_ops(graph, [*(each.op for each in graph.outputs), *graph.control_outputs])
        checks = [*graph.control_outputs, *(c for op in every for c in op.control_inputs)]
        outputs = graph.outputs if results is None else [graph.outputs[r] for r in results]
        return cls(graph, graph.inputs, outputs, checks)

    @functools.cached_property
    def ops(self) -> list[tf.Operation]:
        """In the order in which they must run."""
        found = needed_ops(self.graph, [*(each.op for each in self.outputs), *self.checks])
        return [op for op in found if op.type not in ("Placeholder", "NoOp")]

    @functools.cached_property
    def _users(self) -> dict[str, list[tf.Operation]]:
        users: dict[str, list[tf.Operation]] = {}
        for op in self.ops:
            for tensor in op.inputs:
                users.setdefault(tensor.name, []).append(op)
        return users

    def users(self, tensor: tf.Tensor) -> list[tf.Operation]:
        return self._users.get(tensor.name, [])

    def returns(self, tensor: tf.Tensor) -> bool:
        return any(tensor is each for each in self.outputs)


def attrs_of(op: tf.Operation) -> dict[str, Any]:
    return {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}


def add_op(kind: str, inputs: Sequence[tf.Tensor], attrs: Mapping[str, Any]) -> tf.Operation:
    return tf.compat.v1.get_default_graph().create_op(kind, list(inputs), attrs=dict(attrs))


def copy_op(op: tf.Operation, inputs: Sequence[tf.Tensor], **changes: Any) -> tf.Operation:
    """Adds an op of another graph to that which is being built. `changes` are to its attributes."""
    for function in function_attrs(op.node_def):
        tf_private.copy_function(function.name, op.graph)
    changed = {name: tf.compat.v1.AttrValue(**value) for name, value in changes.items()}
    return add_op(op.type, inputs, attrs_of(op) | changed)


class Rewriting:
    """Copies a body op by op. A subclass puts other ops in the place of some."""

    def __init__(self) -> None:
        self.checks: list[tf.Operation] = []

    def rewrite(self, body: Body) -> Body:
        with tf_private.new_graph().as_default() as graph:
            inputs = [tf.compat.v1.placeholder(each.dtype, each.shape) for each in body.inputs]
            outputs = self.add(body, inputs)
        return Body(graph, inputs, outputs, self.checks)

    def add(self, body: Body, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Adds a body's ops to the graph that is being built, and returns its outputs there."""
        made = {old.name: new for old, new in zip(body.inputs, inputs, strict=True)}
        for op in body.ops:
            results = self.replace(op, made)
            for old, new in zip(op.outputs, results, strict=True):
                new.set_shape(old.shape)
                made[old.name] = new
            if op in body.checks:
                self.checks += [each.op for each in results]
        return [made[each.name] for each in body.outputs]

    def replace(self, op: tf.Operation, made: Mapping[str, tf.Tensor]) -> Sequence[tf.Tensor]:
        """What stands for an op's outputs. `made` has that for all earlier tensors, by name."""
        copy = copy_op(op, [made[each.name] for each in op.inputs])
        if not copy.outputs:
            self.checks.append(copy)
        return list(copy.outputs)
