"""Makes a map that sees one host's share of a batch draw what it would for the whole batch.

- A draw whose shape begins with the share's rows is made for all the rows, and the share's own are
  picked from it.
- One whose shape is otherwise a constant is the batch's, and so the same on all hosts.
- Any other is the share's own. So is each draw in a loop, which may be going through the rows.

The key is that of a batch, as kernels/stream/stages/keys.cc has it.
"""

import functools
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import NodeDef

# Each takes a shape and then a seed or a key, and nothing that has the same shape as the result.
_SHAPED = {
    f"Stateless{name}{version}"
    for name in ("RandomUniform", "RandomUniformInt", "RandomNormal", "TruncatedNormal")
    for version in ("", "V2")
}
# The other draws, by where they take their seed or key.
_SEED_AT = {
    "StatelessRandomGammaV2": 1,
    "StatelessRandomGammaV3": 1,
    "StatelessRandomPoisson": 1,
    "StatelessShuffle": 1,
    "StatelessMultinomial": 2,
}


Shapes = frozenset[tuple[int, ...]]


def constant_shapes(function: tf.Graph) -> Shapes:
    """Those of a function's draws. One that a share's trace has too does not follow the rows."""
    graph = Graph(function.as_graph_def(), "", {})
    shapes = (
        scope.constant(node, 0)
        for scope, node in graph.scoped_nodes(list(graph.top.nodes))
        if node.op in _SHAPED or (op_kinds.is_random(node) and node.input)
    )
    return frozenset(tuple(shape.ravel().tolist()) for shape in shapes if shape is not None)


def _of_share(seed: tf.Tensor, key: tf.Tensor, applies: Any = True) -> tf.Tensor:
    first_place = tf.reduce_sum(key[3:4]) * tf.cast(applies, tf.int64)
    return tf.bitwise.bitwise_xor(seed, tf.cast(first_place * 2**12, seed.dtype))


def _plan(
    shape: tf.Tensor, seed: tf.Tensor, key: tf.Tensor, *, is_batchs: bool, may_be_rows: bool
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The shape of a matrix to draw, its seed, and the rows to take from it."""
    sizes, places = tf.cast(shape, tf.int64), key[3:]
    first, rest = tf.reduce_prod(sizes[:1]), tf.reduce_prod(sizes[1:])
    by_rows = may_be_rows & (tf.size(sizes) > 0) & tf.equal(first, tf.size(places, tf.int64))
    kept = first * tf.cast(by_rows, tf.int64)
    return (
        tf.cast(tf.stack([tf.where(by_rows, key[2], first), rest]), shape.dtype),
        _of_share(seed, key, ~by_rows & (not is_batchs)),
        tf.concat([places[:kept], tf.range(first - kept)], 0),
    )


def _own_rows(drawn: tf.Tensor, rows: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.gather(drawn, rows), shape)


def _call(graph: Graph, function: Any, types: list[tf.DType]) -> dict[str, Any]:
    """The attributes of a PartitionedCall of a Python function."""
    signature = [tf.TensorSpec(None, dtype) for dtype in types]
    traced = tf.function(function, autograph=False).get_concrete_function(*signature)
    name = graph.add_function(traced.function_def, unique=True).signature.name
    return {
        "f": {"func": {"name": name}},
        "Tin": {"list": {"type": [dtype.as_datatype_enum for dtype in types]}},
        "Tout": {"list": {"type": [result.dtype.as_datatype_enum for result in traced.outputs]}},
    }


def draw_for_batch(
    graph: Graph, scope: Scope, node: NodeDef, key: str, whole: Shapes, *, in_loop: bool
) -> None:
    """Rewrites a node, if it is a stateless draw. `whole` is from the trace for whole batches."""
    if node.op in _SEED_AT:
        at = _SEED_AT[node.op]
        attrs = _call(graph, _of_share, [tf_private.input_types(node)[at], tf.int64])
        node.input[at] = scope.output(scope.add("PartitionedCall", [node.input[at], key], **attrs))
    if node.op not in _SHAPED:
        return
    shape, (shape_type, seed_type, *_) = node.input[0], tf_private.input_types(node)
    constant = scope.constant(node, 0)
    is_batchs = constant is not None and tuple(constant.tolist()) in whole
    planner = functools.partial(
        _plan, is_batchs=is_batchs and not in_loop, may_be_rows=not (is_batchs or in_loop)
    )
    attrs = _call(graph, planner, [shape_type, seed_type, tf.int64])
    plan = scope.add("PartitionedCall", [*node.input[:2], key], **attrs)
    planned = [scope.output(plan, "output", i) for i in range(3)]
    draw = scope.add(node.op, [*planned[:2], *node.input[2:]])
    draw.attr.MergeFrom(node.attr)
    attrs = _call(graph, _own_rows, [tf.as_dtype(node.attr["dtype"].type), tf.int64, shape_type])
    own = scope.add("PartitionedCall", [scope.output(draw), planned[2], shape], **attrs)
    node.op, node.input[:] = "Identity", [scope.output(own)]
    node.ClearField("attr")
    node.attr["T"].type = draw.attr["dtype"].type
