"""Makes a plan of one of stock's small datasets, such as files' names or a list of choices."""

import weakref

import numpy as np
import tensorflow as tf

from npsnap._plan.host import LeftToStock
from npsnap._plan.seeds import Counter, new_seed, seeds_for_shuffle
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import STEPS
from npsnap._plan.steps.listed import Listed
from tfsnap._base import tf_private
from tfsnap._engine.host import TensorFlowHost
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph

_MOST_VALUES = 1 << 24
# A shuffle counts its epochs for all the datasets that are made of it.
_plans: weakref.WeakKeyDictionary[tf.data.Dataset, Step] = weakref.WeakKeyDictionary()


def _listed(dataset: tf.data.Dataset) -> Listed:
    spec = dataset.element_spec
    if spec not in (tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int64)):
        raise LeftToStock(f"it takes a dataset of {spec}")
    graph = Graph.of(tf_private.variant_of(dataset))
    nodes = (node for _, node in graph.scoped_nodes(graph.upstream()))
    varies = any(node.op in op_kinds.SEEDED or op_kinds.has_effect(node) for node in nodes)
    if varies or dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise LeftToStock("it takes a dataset of stock's that is endless, or other in each epoch")
    batches = dataset.take(_MOST_VALUES + 1).batch(1 << 16).as_numpy_iterator()
    values = np.concatenate([np.zeros(0, spec.dtype.as_numpy_dtype), *batches])
    if len(values) > _MOST_VALUES:
        raise LeftToStock(f"it takes a dataset of stock's with over {_MOST_VALUES:,} elements")
    return Listed(values=values)


def _counter(
    seeds: tuple[int, int], reshuffles: bool, host: TensorFlowHost
) -> tuple[int | None, Counter]:
    """The seed that one of stock's shuffles was given, and a counter with the two that it has."""
    first, second = seeds
    has_global = seeds != (0, 0) and first != tf_private.NO_GLOBAL_SEED
    is_given = seeds != (0, 0) and not (has_global and tf_private.seed_is_from_global(second))
    seed, own = second if is_given else None, (new_seed(), new_seed()) if seeds == (0, 0) else seeds
    known = first if has_global else None
    return seed, Counter(
        host.key(), own, seeds_for_shuffle(seed), known, keeps_order=not reshuffles
    )


def _converted(dataset: tf.data.Dataset) -> Step:
    if not (last := tf_private.last_choosing_step(dataset)):
        return _listed(dataset)
    (method, keywords, before), host = last, TensorFlowHost()
    if method != "shuffle":
        return STEPS[method].of(plan_of_stocks(before), host, Call(method, keywords))
    seed, counter = _counter(keywords.pop("seeds"), keywords["reshuffle_each_iteration"], host)
    with tf_private.global_seed_as(None):  # Stock has drawn this shuffle's seed already.
        step = STEPS[method].of(
            plan_of_stocks(before), host, Call(method, keywords | {"seed": seed})
        )
    return step.but(counter=counter)


def plan_of_stocks(dataset: tf.data.Dataset) -> Step:
    """Its last shuffles, repeats and slices become steps, and what is before them a list."""
    if dataset not in _plans:
        _plans[dataset] = _converted(dataset)
    return _plans[dataset]
