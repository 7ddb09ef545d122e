"""The steps that stock does not have. Each changes a pipeline's view."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, specs, tf_private
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.filter import Filter
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.read import Read
from tfsnap._read.steps.reorder import Reorder
from tfsnap._read.steps.settings import Setting
from tfsnap._read.steps.shuffle import Shuffle
from tfsnap._read.steps.step import Step
from tfsnap._read.steps.unbatch import Unbatch
from tfsnap._read.view import View, new_key

LONGEST_ROW = 2**28  # Of `pack`. With its segment ids and positions, such a row takes 3 GiB.


def in_the_way(method: str, step: str) -> TypeError:
    return TypeError(
        f"{method} works on the stored elements. Use it before `{step.partition('(')[0]}`."
    )


def stored_view(pipeline: ReadPipeline, method: str) -> View:
    """The view whose items are the pipeline's elements."""
    if pipeline.shares:
        raise in_the_way(method, "host_shard")
    if pipeline.as_view and not pipeline.as_view.maps:
        return pipeline.as_view.view
    first, *rest = pipeline.steps
    if not isinstance(first, Read):
        raise in_the_way(method, first.name)
    others = [step for step in rest if not isinstance(step, Setting)]
    others = [step for step in others if not isinstance(step, Filter)] or others
    raise in_the_way(method, next((s for s in others if not s.fuse(first.view)), others[-1]).name)


def with_view_changed(
    pipeline: ReadPipeline, name: str, change: Callable[[View], View]
) -> ReadPipeline:
    """Moves the maps and settings behind a new step of the view."""
    mapped, first = pipeline.as_view, pipeline.steps[0]
    assert mapped and isinstance(first, Read)
    view = change(mapped.view)
    # Under `host_shard`, the pipeline's key is the one that counts.
    pipeline = dataclasses.replace(pipeline, epoch_key=pipeline.epoch_key and view.epoch_key)
    if mapped.maps_before_batch:
        built = dataclasses.replace(mapped, view=view).build()
        step = Reorder(
            name, lambda old: dataclasses.replace(change(old), epoch_key=view.epoch_key), built
        )
        return dataclasses.replace(pipeline, steps=(*pipeline.steps, step))
    moved = [step.name for step in pipeline.steps[1:] if not step.one_for_one]
    steps: list[Step] = [Read(view, (*first.names, *moved, name))]
    for each in mapped.on_rows + mapped.on_batches:
        steps.append(each.again(steps[-1].stock))
    return dataclasses.replace(pipeline, steps=tuple(steps))


def global_shuffle(pipeline: ReadPipeline, seed: int | None, reshuffle: bool) -> ReadPipeline:
    if not pipeline.as_view:
        # The elements have no positions, so they all go through a buffer, as numbers of rows.
        step = Shuffle(pipeline.stock, tf.data.UNKNOWN_CARDINALITY, seed or 0, reshuffle)
        if not step.streams:
            raise TypeError("In a tf.function, use `global_shuffle` straight after `load`.")
        step.name = "global_shuffle"
        return pipeline.then(step)
    words = ["shuffle", reshuffle, *([] if seed is None else [seed])]
    return with_view_changed(
        pipeline, "global_shuffle", lambda view: view.then(*words, epoch_key=new_key())
    )


def _indexed(view: View) -> View:
    if view.has("index"):
        raise ValueError("The elements have their index already.")
    where = dict.fromkeys(["epoch", "index"], tf.TensorSpec([], tf.int64))
    for size, drop_remainder in view.batches:
        where = tf_private.batch_spec(where, size if drop_remainder else None)
    return view.then("index", spec=(where, view.spec), epoch_key=view.epoch_key or new_key())


def with_index(pipeline: ReadPipeline) -> ReadPipeline:
    first = pipeline.steps[0]
    if pipeline.as_view or pipeline.shares or not isinstance(first, Read):
        stored_view(pipeline, "`with_index`")
        return with_view_changed(pipeline, "with_index", _indexed)
    steps: list[Step] = [Read(_indexed(first.view), (*first.names, "with_index"))]
    for step in pipeline.steps[1:]:
        if (indexed := step.with_index(steps[-1].stock)) is None:
            raise in_the_way("`with_index`", step.name)
        steps.append(indexed)
    return dataclasses.replace(pipeline, steps=tuple(steps))


def pack(pipeline: ReadPipeline, length: int) -> ReadPipeline:
    view = stored_view(pipeline, "`pack`")
    length = arguments.integer("length", length, 1, LONGEST_ROW)
    if not all(str(step).startswith(("slice", "split", "select")) for step in view.steps[1:]):
        after = "a shuffle" if view.has("shuffle") else "a mix" if view.has("mix") else "that"
        raise ValueError(
            f"`pack` applies to snapshots in their stored order, and cannot come after {after}. "
            "Call it sooner; the packed rows can be shuffled, sliced and mixed. Or use "
            "`pack_examples`, which comes after any step."
        )
    leaf, *others = tf_private.leaves(view.spec)
    dense_or_ragged = isinstance(leaf, tf.TensorSpec | tf.RaggedTensorSpec)
    if (
        others
        or not dense_or_ragged
        or not leaf.dtype.is_integer
        or leaf.shape.rank not in (1, None)
    ):
        raise TypeError(
            f"`pack` needs one vector of integers in each element, and these are {view.spec}. "
            "Choose the tokens with load(..., columns=[key])."
        )
    spec = dict.fromkeys(["positions", "segment_ids"], tf.TensorSpec([length], tf.int32))
    spec["tokens"] = tf.TensorSpec([length], leaf.dtype)
    return with_view_changed(
        pipeline, f"pack({length})", lambda old: old.then("pack", length, spec=spec)
    )


def with_dense_vectors(pipeline: ReadPipeline) -> ReadPipeline:
    """With the rows of ragged tensors as plain vectors."""
    first, *rest = pipeline.steps
    spec = pipeline.stock.element_spec
    if tf_private.leaves(specs.with_dense_rows(spec)) == tf_private.leaves(spec):
        return pipeline
    was_batched = pipeline.batch_levels or any(isinstance(step, Unbatch) for step in rest)
    if isinstance(first, Read) and not was_batched:
        view = dataclasses.replace(first.view, spec=specs.with_dense_rows(first.view.spec))
        return ReadPipeline.of(view, *first.names).again(rest)

    def as_dense(*element: Any) -> Any:  # A function gets and returns such a row as a tensor.
        return element if type(spec) is tuple else element[0]

    return pipeline.then(
        Map(pipeline.stock, tf_private.unconverted(as_dense), {}, of_batches=False)
    )
