"""Rewrites a function so that its random numbers depend on a key, and on no state.

A *key* is a vector whose first two numbers tell an element from all others; it is defined in
kernels/stream/stages/keys.cc. A *salt* tells one source of random numbers from the others, and is
the same for sources with the same seeds. Random numbers come from two kinds of source:

- An op such as `tf.random.uniform` becomes its stateless twin, seeded by the key and its salt.
- Keras's layers and `tf.random.Generator` step a *seed variable*. Each call gets a variable of
  its own in place of that, whose value comes from the key and the salt.

Checkpoints rely on these numbers, so the way to derive them is fixed.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._graph import op_kinds, share_draws, stateless_twins
from tfsnap._graph.element_function import READ_VARIABLES, ElementFunction
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, add_input, data_inputs, function_attrs, producer
from tfsnap._graph.seeds import derive_seed
from tfsnap._native.library import ops

_KEY = "tfsnap_key"
_COMPILED = "_XlaMustCompile"  # XLA has no kernel for our op.
_INT64 = tf.int64.as_datatype_enum
_LOOPS = ("While", "StatelessWhile")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class Salts(NamedTuple):
    unseeded: int  # From which each op with no seeds gets its own.
    variables: tuple[int, ...]  # For each of the function's seed variables.
    host: int  # Is added to all of them.


class KeyedDraws:
    """`whole` is set if elements are shares of batches, as for `share_draws.draw_for_batch`.

    Attributes:
        is_random: Whether a random op is left, for want of a stateless twin.
        has_state, has_effects: As an ElementFunction's, but for the seed variables.
        reads_variables: Other than seed variables.
    """

    def __init__(self, function: ElementFunction, salts: Salts, whole: share_draws.Shapes | None):
        self._function, self._salts, self._whole = function, salts, whole
        self._graph = Graph(function.graph.as_graph_def(), "", {})
        self._sites = itertools.count()
        self.is_random = self.has_state = self.has_effects = self.reads_variables = False
        handles = function.graph.inputs[len(function.inputs) :]
        seeds = {handles[captured].op.name for captured in function.seed_variables}
        originals = set(self._graph.functions)
        self._rewrite(self._graph.top, seeds)
        given = {tensor.op.name for tensor in function.graph.inputs}
        nodes = [node for node in self._graph.definition.node if node.name not in given]
        for node in nodes:
            node.attr.pop("_class", None)  # It may name an argument as the one to be placed with.
        self._definition = tf.compat.v1.GraphDef(
            node=nodes, versions=self._graph.definition.versions
        )
        self._definition.library.function.extend(self._graph.called_by(nodes))
        for added in self._graph.functions.keys() - originals:
            tf_private.register_function(self._graph.functions[added], owner=self)

    def _rewrite(self, scope: Scope, seeds: set[str], in_loop: bool = False) -> None:
        """`seeds` are the names under which this scope has the seed variables."""
        for node in list(scope.nodes):
            if node.op in (*_LOOPS, *_BRANCHES, *_CALLS) or node.op in self._graph.functions:
                self._pass_key(node, seeds, in_loop)
                continue
            if op_kinds.is_random(node) and node.op in stateless_twins.TWINS:
                stateless_twins.replace(
                    scope, node, self._seed(scope, self._salt_of(node) + self._salts.host)
                )
            elif not (node.input and producer(node.input[0]) in seeds):
                for each in [node, *self._graph.inner_nodes([node])]:
                    self.is_random |= op_kinds.is_random(each)
                    self.has_state |= self.is_random or op_kinds.has_state(each)
                    self.has_effects |= op_kinds.has_effect(each)
                    self.reads_variables |= each.op in READ_VARIABLES
                if not self._function.seed_variables:
                    continue
            if self._whole is not None:
                share_draws.draw_for_batch(
                    self._graph, scope, node, _KEY, self._whole, in_loop=in_loop
                )

    def _salt_of(self, node: NodeDef) -> int:
        seeds = node.attr["seed"].i, node.attr["seed2"].i
        return (
            derive_seed(*seeds)
            if any(seeds)
            else derive_seed(self._salts.unseeded, next(self._sites))
        )

    @staticmethod
    def _seed(scope: Scope, salt: int) -> str:
        return scope.output(scope.add("TfsnapSeed", [_KEY], salt={"i": salt}))

    def _pass_key(self, call: NodeDef, seeds: set[str], in_loop: bool) -> None:
        """Gives a call its own copies of its functions, with the key as one more argument."""
        arguments = data_inputs(call)[call.op in _BRANCHES :]
        is_loop, is_direct = call.op in _LOOPS, call.op in self._graph.functions
        callees = [(call, "op")] if is_direct else [(f, "name") for f in function_attrs(call)]
        for holder, field in callees:
            function = self._graph.add_function(
                self._graph.functions[getattr(holder, field)], unique=True
            )
            is_body = is_loop and call.attr["body"].func.name == getattr(holder, field)
            setattr(holder, field, function.signature.name)
            pairs = zip(function.signature.input_arg, arguments, strict=True)
            inner = {argument.name for argument, given in pairs if producer(given) in seeds}
            function.signature.input_arg.add(name=_KEY, type=_INT64)
            function.attr.pop("_input_shapes", None)
            function.attr.pop(_COMPILED, None)
            scope = Scope(function.node_def, in_function=True)
            self._rewrite(scope, inner, in_loop or is_loop)
            if is_body:  # Each turn draws anew.
                function.signature.output_arg.add(name=f"{_KEY}_next", type=_INT64)
                function.ret[f"{_KEY}_next"] = self._seed(scope, 0)
        add_input(call, _KEY)
        call.attr.pop(_COMPILED, None)
        if not is_direct:
            call.attr["T" if is_loop else "Tin"].list.type.append(_INT64)
        if is_loop:
            call.ClearField("experimental_type")
            if call.attr["output_shapes"].list.shape:
                call.attr["output_shapes"].list.shape.add(unknown_rank=True)

    def __call__(self, key: tf.Tensor, columns: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Adds the function's ops to the graph that is being traced."""
        function = self._function
        captured: list[Any] = list(function.traced.captured_inputs)
        pairs = zip(function.seed_variables.items(), self._salts.variables, strict=True)
        for (i, variable), salt in pairs:
            handle = tf_private.anonymous_variable(variable.dtype, variable.shape)
            seed = (
                ops.tfsnap_seed(key, salt + self._salts.host)[:2] % 2**30
            )  # It fits any type, and can be stepped.
            value = tf.cast(tf.pad(seed, [[0, variable.shape[0] - 2]]), variable.dtype)
            with tf.control_dependencies(
                [tf.raw_ops.AssignVariableOp(resource=handle, value=value)]
            ):
                captured[i] = tf.identity(handle)
        given = zip(function.graph.inputs, [*columns, *captured], strict=True)
        inputs = {f"{_KEY}:0": key} | {hole.name: tf.identity(tensor) for hole, tensor in given}
        used = {producer(name) for node in self._definition.node for name in node.input}
        results = tf.import_graph_def(
            self._definition,
            {name: tensor for name, tensor in inputs.items() if producer(name) in used},
            [result.name for result in function.graph.outputs],
        )
        return [
            tf.ensure_shape(new, old.shape) if not new.shape.is_subtype_of(old.shape) else new
            for new, old in zip(results, function.graph.outputs, strict=True)
        ]
