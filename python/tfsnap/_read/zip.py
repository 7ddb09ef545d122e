"""`tfsnap.Dataset.zip` of views, which is a view again."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import tf_private
from tfsnap._format.skipped import read_skipped
from tfsnap._format.snapshot import is_finished
from tfsnap._read.about import paths_of
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.user_function import call_with
from tfsnap._read.view import View


def _left_out(pipeline: ReadPipeline) -> list[tuple[int, str]]:
    paths = enumerate(paths_of(pipeline))
    return [(number, each.input) for number, path in paths for each in read_skipped(path)]


def check_alignment(sides: Sequence[ReadPipeline]) -> None:
    """Raises if the rows are known not to belong together, and warns if they may not."""
    if not tf.executing_eagerly():
        return
    names = [repr(next(iter(paths_of(side)), "a dataset")) for side in sides]
    counts = [int(side.stock.cardinality()) for side in sides]
    left_out = [_left_out(side) for side in sides]
    for name, count, skipped in zip(names[1:], counts[1:], left_out[1:], strict=True):
        # A snapshot that was computed from the other has the same rows, and has skipped none.
        is_derived = not (skipped and left_out[0]) and count == counts[0] >= 0
        if skipped != left_out[0] and not is_derived and min(count, counts[0]) >= 0:
            raise ValueError(
                f"The saves to {names[0]} and {name} have left out different inputs, such as "
                f"{min(set(skipped) ^ set(left_out[0]))[1]}, so their rows do not belong together. "
                "Compute the new column from the first snapshot, or mend those inputs."
            )
        if count != counts[0] and min(count, counts[0]) >= 0:
            logging.warning(
                "tfsnap: `zip` joins %s, which has %d elements, and %s, which has %d. It ends with "
                "the shorter. Check that their rows belong together.",
                *(names[0], counts[0], name, count),
            )
    running = [path for side in sides for path in paths_of(side) if not is_finished(path)]
    if running and len(sides) > 1 and min(counts) == tf.data.UNKNOWN_CARDINALITY:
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
