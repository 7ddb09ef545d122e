"""Turns a random op into the stateless one that has the same distribution."""

from typing import NamedTuple

import tensorflow as tf

from tfsnap._graph.graph import Scope
from tfsnap._graph.nodes import NodeDef, data_inputs, set_inputs


class _Twin(NamedTuple):
    op: str
    seed_at: int = 1  # Among its inputs.
    renamed: tuple[tuple[str, str], ...] = ()  # The attributes, by their old and new names.


TWINS = {
    "RandomUniform": _Twin("StatelessRandomUniform"),
    "RandomStandardNormal": _Twin("StatelessRandomNormal"),
    "TruncatedNormal": _Twin("StatelessTruncatedNormal"),
    "RandomUniformInt": _Twin("StatelessRandomUniformInt", 1, (("Tout", "dtype"),)),
    "RandomGamma": _Twin("StatelessRandomGammaV2", 1, (("T", "dtype"), ("S", "T"))),
    "RandomPoissonV2": _Twin("StatelessRandomPoisson", 1, (("R", "Rtype"), ("S", "T"))),
    "Multinomial": _Twin("StatelessMultinomial", 2),
    "SampleDistortedBoundingBoxV2": _Twin("StatelessSampleDistortedBoundingBox", 3),
    "RandomShuffle": _Twin("StatelessShuffle"),
}
_INT32, _INT64 = ({"type": dtype.as_datatype_enum} for dtype in (tf.int32, tf.int64))


def replace(scope: Scope, node: NodeDef, seed: str) -> None:
    """`seed` names a vector of two or more int64."""
    twin, inputs = TWINS[node.op], data_inputs(node)
    del node.attr["seed"], node.attr["seed2"]
    for old, new in twin.renamed:
        node.attr[new].CopyFrom(node.attr.pop(old))
    bounds = [scope.add_constant([n]) for n in (0, 2)]
    seed = scope.output(scope.add("Slice", [seed, *bounds], T=_INT64, Index=_INT64))
    if node.op in ("RandomGamma", "RandomPoissonV2"):
        # These append the shape of their parameter to the one that they are given.
        parameter = {"type": node.attr["dtype" if node.op == "RandomGamma" else "Rtype"].type}
        sizes = {"type": node.attr["T"].type}
        inner = scope.output(scope.add("Shape", [inputs[1]], T=parameter, out_type=sizes))
        parts = [inputs[0], inner, scope.add_constant(0, tf.int32)]
        inputs[0] = scope.output(scope.add("ConcatV2", parts, N={"i": 2}, T=sizes, Tidx=_INT32))
    if node.op == "RandomShuffle":
        split = scope.add("StatelessRandomGetKeyCounter", [seed], Tseed=_INT64)
        inputs += [scope.output(split, "key"), scope.output(split, "counter", 1)]
        inputs.append(scope.add_constant(tf.random.Algorithm.PHILOX.value, tf.int32))
    else:
        inputs.insert(twin.seed_at, seed)
        node.attr["Tseed"].type = _INT64["type"]
    node.op = twin.op
    set_inputs(node, inputs)
