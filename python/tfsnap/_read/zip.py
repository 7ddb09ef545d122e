"""`tfsnap.Dataset.zip` of views, which is a view again."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from absl import logging

from tfsnap._base import tf_private
from tfsnap._format.plan import read_plan
from tfsnap._format.skipped import read_by_part
from tfsnap._format.snapshot import is_finished
from tfsnap._read.about import paths_of
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.user_function import call_with
from tfsnap._read.view import SnapshotList, View


class _Load(NamedTuple):
    """What one `load` reads."""

    name: str
    rows: int  # Negative if that is not known yet.
    parts: list[int]  # Of each snapshot.
    left_out: list[tuple[int, str, int]]  # The snapshot's number, the input and its part.


def _loads(side: ReadPipeline) -> Iterator[_Load]:
    """None for a mix, whose rows come from several."""
    views = side.steps[0].views()
    if len(views) > 1 or views[0].has("mix") or views[0].has("mixes"):
        return
    number = tf.TensorSpec([], tf.int64)
    for step in views[0].steps:
        if isinstance(step, SnapshotList):
            paths = [place.path for place in step.locations if isinstance(place.path, str)]
            rows = View((step._replace(columns=()), "index"), (number, number)).read().cardinality()
            by_part = [read_by_part(path) for path in paths]
            plans = (read_plan(p) if any(by_part) else None for p in paths)
            left_out = [
                (n, each.input, part)
                for n, parts in enumerate(by_part)
                for part, inputs in parts.items()
                for each in inputs
            ]
            parts = [plan.choices.parts if plan else 0 for plan in plans]
            yield _Load(repr(next(iter(paths), "a snapshot")), int(rows), parts, left_out)


def _check_left_out(a: _Load, b: _Load) -> None:
    # Inputs may have one name, so their parts are compared too where those mean the same.
    ours, theirs = ([each[: 2 + (a.parts == b.parts)] for each in side.left_out] for side in (a, b))
    # A snapshot that was computed from the other has its rows, and has left out none.
    is_derived = not (ours and theirs) and a.rows == b.rows
    if ours != theirs and not is_derived and min(a.rows, b.rows) >= 0:
        example = min(set(ours) ^ set(theirs) or ours)[1]
        raise ValueError(
            f"The saves to {a.name} and {b.name} have left out different inputs, such as "
            f"{example}, so their rows do not belong together. Compute the new column from the "
            "whole of the first snapshot, or mend those inputs."
        )


def check_alignment(sides: Sequence[ReadPipeline]) -> None:
    """Raises if the rows are known not to belong together, and warns if they may not."""
    if not tf.executing_eagerly():
        return
    loads = [load for side in sides for load in _loads(side)]
    for pair in itertools.combinations(loads, 2):
        _check_left_out(*pair)
    counts = [int(side.stock.cardinality()) for side in sides]
    are_endless = set(counts) == {int(tf.data.INFINITE_CARDINALITY)}
    lengths = [load.rows for load in loads] if are_endless else counts
    if len({length for length in lengths if length >= 0}) > 1:
        logging.warning(
            "tfsnap: `zip` joins datasets of the lengths %s, from %s. %s Check that their rows "
            "belong together.",
            [length for length in lengths if length >= 0],
            ", ".join(load.name for load in loads) or "mixtures",
            "They drift apart as they repeat." if are_endless else "It ends with the shorter.",
        )
    running = [path for side in sides for path in paths_of(side) if not is_finished(path)]
    if running and len(sides) > 1 and any(load.rows < 0 for load in loads):
        logging.warning(
            "tfsnap: the save to %s has not finished, so `zip` cannot check yet that its sides "
            "have the same length and have left out the same inputs.",
            running[0],
        )


def can_join(side: ReadPipeline) -> bool:
    if not side.as_view or side.shares or side.batch_levels:
        return False
    return not (side.as_view.view.has("index") or side.as_view.view.has("pack"))


def _on_one_side(structure: Any, side: int, step: Map, before: tf.data.Dataset) -> Map:
    function = step.function.for_spec(tf_private.leaves_up_to(structure, before.element_spec)[side])

    def mapped(*element: Any) -> Any:
        whole = element if type(before.element_spec) is tuple else element[0]
        parts = tf_private.leaves_up_to(structure, whole)
        parts[side] = call_with(function, parts[side])
        return tf_private.with_leaves(structure, parts)

    mapped.__name__ = step.function.name
    return Map(before, tf_private.unconverted(mapped), step.keywords_in_order, of_batches=False)


def join(structure: Any, sides: Sequence[ReadPipeline]) -> ReadPipeline:
    """`structure` is a nest with a leaf for each side. Their maps come after the joined view."""
    mapped = [side.as_view for side in sides if side.as_view]
    spec = tf_private.with_leaves(structure, [each.view.spec for each in mapped])
    view = View.joining([each.view for each in mapped], spec).then("zip", len(sides))
    pipeline = ReadPipeline.of(view, "zip")
    for side, each in enumerate(mapped):
        for step in each.on_rows:
            if isinstance(step, Map):
                pipeline = pipeline.then(_on_one_side(structure, side, step, pipeline.stock))
            else:
                pipeline = pipeline.again([step])
    return pipeline
