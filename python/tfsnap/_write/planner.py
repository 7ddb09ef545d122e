"""Decides where to cut a pipeline, so that the steps after the cut run on each part alone.

Each writer runs the steps before the cut for itself, and passes over the other parts'
elements, so those must be cheap. The steps after it must commute with splitting.
"""

import math
import os
import secrets
from typing import NamedTuple

import tensorflow as tf
from absl import logging

from npsnap._commit.pipeline import PlannedSave
from npsnap._format.plan import Choices, Plan
from tfsnap._base import tf_private
from tfsnap._graph import op_kinds, reader_node
from tfsnap._graph.caches import drop_caches
from tfsnap._graph.csv_files import split_csv_by_file
from tfsnap._graph.fingerprint import Fingerprint, StepHashes, fingerprint
from tfsnap._graph.fresh_copy import detach_from_original
from tfsnap._graph.graph import Graph
from tfsnap._graph.hidden_state import hidden_state
from tfsnap._graph.late_maps import move_maps_late
from tfsnap._graph.nodes import NodeDef, producer
from tfsnap._graph.parallelism import (
    cycle_length_input,
    interleave_in_file_order,
    make_sequential,
    optimize,
)
from tfsnap._graph.pinning import default_cycle_nodes, interleaves_in, pin
from tfsnap._graph.reuse import racing_nodes, remembers, yields_remembering_datasets
from tfsnap._graph.seeds import draws_randomly, is_unseeded
from tfsnap._write import remedies
from tfsnap._write.pipeline import WritePipeline

_MAX_PARTS = 1 << 16
_OPEN_ENDED_PARTS = 1 << 14
_COPIED_PART, _LEAST_PART = 32 << 20, 2 << 20  # In bytes.
_RECORD, _GUESSED_VALUE = 32, 1024
_CORES_OF_A_WORKER = 4
_FEW_FILES = 8
_MAX_THREADS = 256
_MAX_THREADS_ON_REPLAYED_SOURCE = 8

_LATE_MAPS = " with late maps"  # Ends the fingerprint of a plan whose cut is in such a graph.
_ANY_FOR_ONE = op_kinds.ANY_FOR_ONE | {op_kinds.IN_HELPERS}
_NESTED = (
    "A dataset in a function or in an element gives other elements each time that it is read: "
    "remove its shuffle or cache, and use `global_shuffle` after `load`"
)


class DifferentPipelineError(Exception):
    """The dataset is not the one that the earlier plan was made for."""

    def __init__(self, steps: list[StepHashes]):
        self.steps = steps


class UnsafePlanError(Exception):
    """The earlier plan has a cut that can lose or repeat rows."""


class _Cut(NamedTuple):
    steps: int | None
    multiple: int = 1
    obstacles: tuple[str, ...] = ()  # Why there is none, and what to do.


def _refuse_infinite(cardinality: int) -> None:
    if cardinality == tf.data.INFINITE_CARDINALITY:
        raise ValueError(
            "Cannot save an infinite dataset. Bound it with `take`, or call `repeat` after `load`."
        )


def _is_costly(graph: Graph, nodes: list[NodeDef]) -> bool:
    return any(node.op not in op_kinds.CHEAP_OPS for node in nodes + graph.inner_nodes(nodes))


def _open_interleaves(graph: Graph, default_cycles: set[str], in_any_order: bool) -> set[str]:
    """The interleaves whose order the pipeline does not fix."""

    def is_open(node: NodeDef) -> bool:
        order = node.attr["deterministic"].s if "deterministic" in node.attr else None
        if node.name in default_cycles or order == b"false":
            return True
        if order == b"default" and in_any_order:
            return True
        cycle = graph.top.constant(node, cycle_length_input(node))
        below = graph.upstream(node.input[0])
        return cycle == 1 or any(
            n.op in op_kinds.SHUFFLES and is_unseeded(graph.top, n) for n in below
        )

    return {n.name for n in graph.upstream() if n.op in op_kinds.INTERLEAVES and is_open(n)}


def _chain(graph: Graph, steps: int) -> list[NodeDef]:
    """The output, and the first inputs for some steps back from it."""
    chain = [graph.node(graph.output)]
    for _ in range(steps):
        chain.append(graph.node(chain[-1].input[0]))
    return chain


def _possible_cuts(graph: Graph, open_interleaves: set[str], counted: bool) -> list[_Cut]:
    """Each cut that has only commuting steps after it, from the output back."""
    node = graph.node(graph.output)
    cuts, multiple, ignoring = [_Cut(0)], 1, False
    # A captured dataset that remembers carries its state from one element to the next.
    while not remembers(graph, graph.nested_in([node])):
        if node.op in op_kinds.BATCHES:
            if ignoring:
                break
            multiple *= int(graph.top.constant(node, 1))
        elif node.op in _ANY_FOR_ONE or node.name in open_interleaves:
            if multiple > 1:
                break
            ignoring |= node.op == "IgnoreErrorsDataset"
        elif node.op not in op_kinds.ONE_FOR_ONE and not (
            node.op == "AssertCardinalityDataset" and counted and multiple == 1
        ):
            break
        cuts.append(_Cut(len(cuts), multiple))
        node = graph.node(node.input[0])
    return cuts


def _earliest_cut(graph: Graph, open_interleaves: set[str], counted: bool) -> tuple[int, int]:
    """How many of the last steps can run on each part, and the size of the groups they batch."""
    cuts = _possible_cuts(graph, open_interleaves, counted)
    chain = _chain(graph, len(cuts) - 1)
    steps = len(cuts) - 1
    # Each writer has its own copy of the source. A dataset in an element would remember only the
    # iterators that this writer has made.
    while steps and yields_remembering_datasets(graph, chain[steps]):
        steps -= 1
    ops = [node.op for node in chain[:steps]]
    if "IgnoreErrorsDataset" in ops and any(
        node.op not in op_kinds.INFALLIBLE for node in graph.upstream(chain[steps].name)
    ):
        # The errors of the source are ignored too, so each writer must pass over the same ones.
        return ops.index("IgnoreErrorsDataset"), 1
    return steps, cuts[steps].multiple


def _state_in(graph: Graph) -> str | None:
    """What makes the pipeline's elements depend on those before, if anything."""
    readers = [node for node in graph.upstream() if node.op == "TfsnapReadDataset"]
    if any(reader_node.epoch_key(graph.top, reader) for reader in readers):
        return "a tfsnap dataset is used twice, and each use takes an epoch. Load it for each"
    return hidden_state(graph)


def _loses_whole_batches(graph: Graph) -> bool:
    """Whether an ignored error may come from a map that stock fuses with the batch after it."""
    ignoring = [node for node in graph.upstream() if node.op == "IgnoreErrorsDataset"]
    return any(
        node.op in op_kinds.BATCHES and "MapDataset" in graph.node(node.input[0]).op
        for last in ignoring
        for node in graph.upstream(last.name)
    )


def _find_cut(graph: Graph, open_interleaves: set[str], counted: bool, workers: int) -> _Cut:
    steps, multiple = _earliest_cut(graph, open_interleaves, counted)
    *tail, source = _chain(graph, steps)
    splits = graph.cardinality(source.name)
    _refuse_infinite(splits)

    def must_divide(nodes: list[NodeDef]) -> bool:
        return _is_costly(graph, nodes) or draws_randomly(graph, nodes)

    state = _state_in(graph)
    has_work = any(graph.called_by([node]) or node.op in op_kinds.PARSERS for node in tail)
    if (
        state
        or _loses_whole_batches(graph)
        or must_divide(graph.upstream(source.name))
        or not (has_work or source.op in op_kinds.SEEKABLE)
    ):
        obstacles = remedies.obstacles(graph, open_interleaves, must_divide)
        return _Cut(
            None, obstacles=(state, *obstacles) if state else tuple(obstacles) or (_NESTED,)
        )

    # Too few files to go round: share out their rows instead, if reading is the cheap step.
    if 0 <= splits < max(_FEW_FILES, workers) and not any("Ignore" in n.op for n in tail):
        for i, node in reversed(list(enumerate(tail))):
            if _is_costly(graph, [node]) or draws_randomly(graph, [node]):
                break
            expands = node.op == "FlatMapDataset" or node.name in open_interleaves
            if (
                expands
                and _is_costly(graph, tail[:i])
                and not yields_remembering_datasets(graph, node)
            ):
                return _Cut(i)
    return _Cut(steps, multiple)


def _with_late_maps(graph: Graph, open_interleaves: set[str], counted: bool) -> Graph | None:
    """The same pipeline, if maps before its earliest cut can go behind that."""
    moved = graph.copy()
    last = _chain(moved, _earliest_cut(moved, open_interleaves, counted)[0])[-1]
    return moved if move_maps_late(moved, last) else None


def _bytes_in(graph: Graph, source: NodeDef, rows: int) -> int:
    """What the rows of a source will take, counting a guess for each of varying size."""
    flat = graph.flat_spec(source.name)
    known = [spec for spec in flat if spec.dtype.is_numeric and spec.shape.is_fully_defined()]
    plain = sum(spec.shape.num_elements() * spec.dtype.size + _RECORD for spec in known)
    return int(rows * (plain + (len(flat) - len(known)) * _GUESSED_VALUE))


def _choose(graph: Graph, cut: _Cut, seed: int, cycle_length: int, workers: int) -> Choices:
    if cut.steps is None:
        return Choices(seed, cycle_length, None, None, 1, 1)
    *tail, source = _chain(graph, cut.steps)
    splits = graph.cardinality(source.name)
    if splits < 0:
        return Choices(seed, cycle_length, cut.steps, None, cut.multiple, _OPEN_ENDED_PARTS)
    wanted = [math.isqrt(splits) // 8]
    if draws_randomly(graph, tail):
        wanted += [64, 4 * workers]  # Seeds follow the parts, so these depend on little else.
    else:
        wanted += [32, 16 * workers, 4 * (os.cpu_count() or 1)]
    if any(node.op in op_kinds.FILE_READERS - {"ReadFile"} for node in graph.inner_nodes(tail)):
        wanted.append(1024)
    if any(node.op == op_kinds.IN_HELPERS for node in tail):
        wanted.append(min(splits // 16, 4096))  # A resume computes each unfinished part again.
    if source.op in op_kinds.SEEKABLE and not tail and (size := _bytes_in(graph, source, splits)):
        # With nothing to compute, a part only costs its syncs, and later a file to open.
        cores = workers * _CORES_OF_A_WORKER or os.cpu_count() or 1
        wanted = [min(max(size // _COPIED_PART, min(cores, size // _LEAST_PART)), max(wanted))]
    parts = max(min(-(-splits // cut.multiple), max(wanted), _MAX_PARTS), 1)
    return Choices(seed, cycle_length, cut.steps, splits, cut.multiple, parts)


def _file_list(graph: Graph, source: NodeDef | None) -> str:
    """The dataset whose latest element best says which file an error is about."""
    if any(node.op in op_kinds.SERIALIZE_INPUT for node in graph.upstream()):
        return ""  # The dataset that watches the names has no graph.
    one_string = (tf.TensorSpec([], tf.string),)
    nodes = graph.upstream(source.name if source else None)
    if source is not None and not any(
        n.op in op_kinds.FILE_READERS for n in graph.inner_nodes(nodes)
    ):
        return source.name if graph.flat_spec(source.name)[:1] == one_string else ""
    for node in nodes:
        reads = any(n.op in op_kinds.FILE_READERS for n in graph.inner_nodes([node]))
        if reads and node.input and graph.flat_spec(node.input[0])[:1] == one_string:
            return producer(node.input[0])
    return ""


def _prepare_one_part(graph: Graph, dataset: tf.data.Dataset) -> WritePipeline:
    nodes, wanted = graph.upstream(), dataset.options().experimental_optimization
    rewrites = []
    if draws_randomly(graph, nodes):
        make_sequential(graph, nodes)
    elif any("MapDataset" in node.op and _is_costly(graph, [node]) for node in nodes):
        rewrites.append("map_parallelization")
    if _loses_whole_batches(graph):
        rewrites.append("map_and_batch_fusion")
    by_default = wanted.apply_default_optimizations is not False
    rewrites = [
        r for r in rewrites if getattr(wanted, r) or (by_default and getattr(wanted, r) is None)
    ]
    if rewrites:
        optimize(graph, rewrites, tf_private.flat_specs(dataset.element_spec))
    return WritePipeline(graph.pruned(), "", _file_list(graph, None), (1, 1), reseed=False)


def _prepare(graph: Graph, choices: Choices, open_interleaves: set[str]) -> WritePipeline:
    assert choices.cut is not None
    *tail, source = _chain(graph, choices.cut)
    # A function that waits on I/O needs as many threads as it asked for.
    least = make_sequential(graph, tail)
    # All writers must get the same elements from the source.
    make_sequential(graph, racing_nodes(graph))
    for node in tail:
        if node.name in open_interleaves:
            interleave_in_file_order(node)
        elif node.op in ("PrefetchDataset", "AssertCardinalityDataset"):
            graph.bypass(node)
    replayed = source.op not in op_kinds.SEEKABLE and choices.splits is None
    most = _MAX_THREADS_ON_REPLAYED_SOURCE if replayed else _MAX_THREADS
    # Each thread has a helper of its own.
    in_helpers = (n for _, n in graph.scoped_nodes(graph.upstream()) if n.op == op_kinds.IN_HELPERS)
    most = min([most, *(node.attr["num_processes"].i or most for node in in_helpers)])
    reseed = draws_randomly(graph, tail)
    return WritePipeline(
        graph.pruned(), source.name, _file_list(graph, source), (least, most), reseed
    )


class _Pinned(NamedTuple):
    graph: Graph
    open_interleaves: set[str]
    fingerprint: Fingerprint

    def is_that_of(self, earlier: Plan) -> bool:
        if earlier.fingerprint.removesuffix(_LATE_MAPS) == self.fingerprint.whole:
            return True
        older = fingerprint(self.graph, self.open_interleaves, by_digest=False)
        return earlier.fingerprint == older.whole


def _pinned(dataset: tf.data.Dataset, seed: int, cycle_length: int, *, nested: bool) -> _Pinned:
    """Without `nested`, it sees only the outer pipeline, from which older plans are made."""
    graph = Graph.of(tf_private.variant_of(dataset), nested=nested)
    default_cycles = default_cycle_nodes(graph, dataset)
    interleaves = sum(node.op in op_kinds.INTERLEAVES for node in graph.upstream())
    if not nested and interleaves != len(interleaves_in(dataset)):
        default_cycles = set()
    detach_from_original(graph)
    drop_caches(graph)
    split_csv_by_file(graph)
    for node in graph.upstream():
        if node.op == "OptionsDataset":
            graph.bypass(node)
    in_any_order = dataset.options().deterministic is False
    open_interleaves = _open_interleaves(graph, default_cycles, in_any_order)
    pin(graph, seed, cycle_length, default_cycles)
    return _Pinned(graph, open_interleaves, fingerprint(graph, open_interleaves))


def _as_planned(dataset: tf.data.Dataset, earlier: Plan) -> _Pinned:
    choices = earlier.choices
    whole = _pinned(dataset, choices.seed, choices.cycle_length, nested=True)
    if whole.is_that_of(earlier):
        return whole
    outer = _pinned(dataset, choices.seed, choices.cycle_length, nested=False)
    if not outer.is_that_of(earlier):
        raise DifferentPipelineError(whole.fingerprint.steps)
    is_moved = earlier.fingerprint.endswith(_LATE_MAPS)
    if (
        choices.cut
        and not is_moved
        and yields_remembering_datasets(whole.graph, _chain(whole.graph, choices.cut)[-1])
    ):
        raise UnsafePlanError
    return outer


def plan(dataset: tf.data.Dataset, workers: int, earlier: Plan | None) -> PlannedSave:
    """Plans a save on that many workers, or again as it was planned `earlier`."""
    elements = int(dataset.cardinality())
    _refuse_infinite(elements)
    if earlier:
        graph, open_interleaves, hashed = _as_planned(dataset, earlier)
        choices = earlier.choices
        if earlier.fingerprint.endswith(_LATE_MAPS):
            graph = _with_late_maps(graph, open_interleaves, elements >= 0) or graph
            hashed = hashed._replace(whole=earlier.fingerprint)
    else:
        seed, cycle_length = secrets.randbits(62), os.cpu_count() or 1
        graph, open_interleaves, hashed = _pinned(dataset, seed, cycle_length, nested=True)
        cut = _find_cut(graph, open_interleaves, elements >= 0, workers)
        moved = cut.steps is None and _with_late_maps(graph, open_interleaves, elements >= 0)
        if moved and (later := _find_cut(moved, open_interleaves, elements >= 0, workers)).steps:
            graph, cut, hashed = moved, later, hashed._replace(whole=hashed.whole + _LATE_MAPS)
        if cut.obstacles and elements not in (0, 1):
            logging.warning(
                "tfsnap saves this pipeline as one part. To divide it, mend all of this:%s",
                "".join(f"\n- {text}." for text in cut.obstacles),
            )
        choices = _choose(graph, cut, seed, cycle_length, workers)
    if choices.cut is None:
        pipeline = _prepare_one_part(graph, dataset)
    else:
        pipeline = _prepare(graph, choices, open_interleaves)
    if any(node.op in op_kinds.MAY_MISCOUNT for node in graph.upstream()):
        elements = -1
    return PlannedSave(pipeline, choices, *hashed, elements if elements >= 0 else None)
