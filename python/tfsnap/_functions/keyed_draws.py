"""Rewrites a function so that its random numbers depend on seeds that it is given, and on no state.

The kernels make two *roots* of each element's key (core/stream/stage.h): one for the draws to
which the user has given a seed, and one for the others. A *salt* tells a source of random numbers
from the others of its root, and is the same only for sources with the same given seed.

- An op such as `tf.random.uniform` becomes its stateless twin, seeded by its root and its salt.
- Keras's layers and `tf.random.Generator` step a *seed variable*. Each call gets a variable of
  its own in place of that, whose value comes from the root and the salt.
- A branch or an inner function gets the roots. A loop changes them as it begins, and in each turn.

States rely on these numbers, so the way to derive them is fixed.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._plan.host import Draw
from npsnap._plan.seeds import derive_seed
from tfsnap._base import tf_private
from tfsnap._functions import stateless_twins
from tfsnap._functions.element_function import ElementFunction
from tfsnap._functions.seed_variables import SeedVariable
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef, add_input, data_inputs, function_attrs, producer

_COMPILED = "_XlaMustCompile"  # XLA has no kernel for our ops.
_INT64, _RESOURCE = tf.int64.as_datatype_enum, tf.resource.as_datatype_enum
_LOOPS = ("While", "StatelessWhile")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def _given_seed(node: NodeDef, neighbours: collections.Counter[int]) -> int | None:
    """`neighbours` counts the second seeds of the random ops in its scope.

    Under a global seed, TensorFlow numbers the ops that were given none from 0 in each scope.
    """
    first, second = node.attr["seed"].i, node.attr["seed2"].i
    if tf_private.SEED_IS_GIVEN in node.attr:
        is_given = node.attr[tf_private.SEED_IS_GIVEN].b
    elif first == tf_private.NO_GLOBAL_SEED or not (first or second):
        is_given = bool(first)
    else:  # It is in a tf.function that was traced before.
        is_given = second >= neighbours.total() or neighbours[second] > 1
    return second % (2**31 - 1) if is_given else None


class KeyedDraws:
    """The rewritten function.

    Attributes:
        draws: The seeds that a call takes.
        left: The function's nodes that are neither keyed nor use a seed variable.
    """

    roots: tuple[str, ...] = ("tfsnap_open", "tfsnap_given")
    entering, turning = 1, 2  # The salts of a loop.

    def __init__(self, function: ElementFunction, variables: dict[int, SeedVariable]):
        self._function, self._variables = function, variables
        self._graph = Graph(function.graph.as_graph_def(), "", {})
        self._sites = itertools.count()
        self.draws: list[Draw] = []
        self.left: list[NodeDef] = []
        handles = function.graph.inputs[len(function.inputs) :]
        originals = set(self._graph.functions)
        self._rewrite(self._graph.top, {handles[place].op.name for place in variables}, {})
        self._of_variables = [self._seed_of(variable) for variable in variables.values()]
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

    def _argument(self, draw: Draw) -> int:
        if draw not in self.draws:
            self.draws.append(draw)
        return self.draws.index(draw)

    def _seed_of(self, variable: SeedVariable) -> int:
        if variable.is_given:
            return self._argument(Draw(True, derive_seed(*variable.seed, -1), variable.identity))
        return self._argument(Draw(False, derive_seed(next(self._sites))))

    def _salted(self, scope: Scope, root: int, salt: int) -> str:
        """The kernels derive the seeds of the outermost scope, which spares an op for each."""
        if not scope.in_function:
            return f"tfsnap_seed_{self._argument(Draw(bool(root), salt))}"
        if not salt:
            return self.roots[root]
        return scope.output(scope.add("TfsnapSeed", [self.roots[root]], salt={"i": salt}))

    def _key(self, scope: Scope, node: NodeDef, seed: int | None, results: Any) -> bool:
        """Rewrites a random op, if that can be done."""
        if not stateless_twins.can_be_seeded(node):
            return False
        salt = derive_seed(next(self._sites) if seed is None else seed)
        salted = self._salted(scope, seed is not None, salt)
        if node.op in stateless_twins.TWINS:
            stateless_twins.replace(scope, node, salted)
        else:
            stateless_twins.call_with_seed(scope, node, salted, results)
        return True

    def _rewrite(self, scope: Scope, handles: set[str], results: Any) -> None:
        """`handles` are the names under which this scope has the seed variables."""
        seconds = collections.Counter(
            n.attr["seed2"].i for n in scope.nodes if op_kinds.is_random(n)
        )
        for node in list(scope.nodes):
            if node.op in (*_LOOPS, *_BRANCHES, *_CALLS) or node.op in self._graph.functions:
                self._pass_roots(scope, node, handles)
            elif op_kinds.is_random(node) and self._key(
                scope, node, _given_seed(node, seconds), results
            ):
                continue
            elif not (node.input and producer(node.input[0]) in handles):
                self.left += [node, *self._graph.inner_nodes([node])]

    def _pass_roots(self, outer: Scope, call: NodeDef, handles: set[str]) -> None:
        """Gives a call its own copies of its functions, with the roots as more arguments."""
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
            inner = {argument.name for argument, given in pairs if producer(given) in handles}
            function.attr.pop("_input_shapes", None)
            function.attr.pop(_COMPILED, None)
            scope = Scope(function.node_def, in_function=True)
            self._rewrite(scope, inner, function.ret)
            for name in self.roots:
                function.signature.input_arg.add(name=name, type=_INT64)
                if is_body:
                    function.signature.output_arg.add(name=f"{name}_next", type=_INT64)
                    turn = scope.add("TfsnapSeed", [name], salt={"i": self.turning})
                    function.ret[f"{name}_next"] = scope.output(turn)
        call.attr.pop(_COMPILED, None)
        for root in range(len(self.roots)):
            add_input(call, self._salted(outer, root, self.entering if is_loop else 0))
            if not is_direct:
                call.attr["T" if is_loop else "Tin"].list.type.append(_INT64)
            if is_loop and call.attr["output_shapes"].list.shape:
                call.attr["output_shapes"].list.shape.add(unknown_rank=True)
        if is_loop:
            call.ClearField("experimental_type")
        elif call.op in _BRANCHES and _RESOURCE not in call.attr["Tin"].list.type:
            # One op costs far less than a switch and a merge for each tensor, but has one device.
            call.attr.pop("_lower_using_switch_merge", None)

    def __call__(self, columns: Sequence[tf.Tensor], seeds: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Adds the function's ops to the graph that is being traced."""
        function = self._function
        captured: list[Any] = list(function.traced.captured_inputs)
        for (place, variable), seed in zip(
            self._variables.items(), self._of_variables, strict=True
        ):
            handle = tf_private.anonymous_variable(variable.dtype, variable.shape)
            small = seeds[seed] % 2**30  # It fits any type, and can be stepped.
            value = tf.cast(tf.pad(small, [[0, variable.shape[0] - 2]]), variable.dtype)
            with tf.control_dependencies(
                [tf.raw_ops.AssignVariableOp(resource=handle, value=value)]
            ):
                captured[place] = tf.identity(handle)
        given = zip(function.graph.inputs, [*columns, *captured], strict=True)
        inputs = {f"tfsnap_seed_{n}:0": seed for n, seed in enumerate(seeds)}
        inputs |= {hole.name: tf.identity(tensor) for hole, tensor in given}
        used = {producer(name) for node in self._definition.node for name in node.input}
        return tf.import_graph_def(
            self._definition,
            {name: tensor for name, tensor in inputs.items() if producer(name) in used},
            [result.name for result in function.graph.outputs],
        )
