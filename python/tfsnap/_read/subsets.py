"""`split` and `select`, and the filters that become a `select` in order to have positions."""

import dataclasses
import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from tfsnap._base import tf_private
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.quotas import quotas_of
from tfsnap._read.split_warning import changing_order
from tfsnap._read.steps.batch import Batch
from tfsnap._read.steps.cache import Cache
from tfsnap._read.steps.filter import Filter
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.read import Read
from tfsnap._read.steps.repeat import Repeat
from tfsnap._read.steps.shuffle import Shuffle
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import LARGEST, View, new_key
from tfsnap._read.view_steps import in_the_way, with_view_changed

_VERDICTS_AT_ONCE = 256


def _selecting(pipeline: ReadPipeline, name: str, items: np.ndarray, length: int) -> ReadPipeline:
    """`length` is what the pipeline's must be, or -1."""
    items = np.ascontiguousarray(items, "<i8")
    digest = int.from_bytes(hashlib.sha256(items.data).digest()[:7], "little")
    words = digest, bool(np.all(items[1:] > items[:-1])), items.max(initial=-1), length
    with tf.device("CPU:0"):
        table = tf.constant(items)
    return with_view_changed(
        pipeline, name, lambda view: view.then("select", *words, tables=(*view.tables, table))
    )


def _verdicts(before: ReadPipeline, step: Filter) -> np.ndarray:
    if step.mask is None:
        judged = before.then(
            Map(before.stock, step.predicate, {}, of_batches=before.batch_levels > 0)
        )
        batched = Batch(judged.stock, batch_size=_VERDICTS_AT_ONCE, drop_remainder=False)
        batches = judged.then(batched, 1).for_plain_iteration()
        step.mask = np.concatenate([np.zeros(0, bool), *batches.as_numpy_iterator()])
    return step.mask


def _is_the_same_in_each_epoch(before: ReadPipeline, step: Filter) -> bool:
    if not before.as_view or before.as_view.view.varies or before.is_endless:
        return False
    deciding = StreamBuilder().look_back([*before.steps, step], Later())[0].deciding
    return not (before.as_view.view.has("index") and 0 in deciding)  # That column is the epoch.


def with_positions(pipeline: ReadPipeline, method: str) -> ReadPipeline:
    """Evaluates the pipeline's filters, if the result is then a view. If not, it stays as it is."""
    first, *rest = pipeline.steps
    if pipeline.as_view or pipeline.shares or not isinstance(first, Read):
        return pipeline
    others = tuple(step for step in rest if not isinstance(step, Filter))
    if not ReadPipeline((first, *others)).as_view or not tf_private.is_eager(pipeline.stock):
        return pipeline
    if not pipeline.plan().repeatable:
        raise ValueError(
            f"{method} evaluates a `filter` once, and this one depends on random numbers, Python "
            "or a variable, so it could keep other rows in the next epoch or on another host. "
            "Filter in the pipeline that you save, or compute a mask and pass it to `select`."
        )
    so_far = ReadPipeline((first,), len(first.view.batches))
    with tf.init_scope():
        for step in rest:
            if not isinstance(step, Filter):
                so_far = so_far.then(step.again(so_far.stock), int(isinstance(step, Batch)))
            elif _is_the_same_in_each_epoch(so_far, step):
                mask = _verdicts(so_far, step)
                so_far = _selecting(so_far, step.name, np.flatnonzero(mask), len(mask))
            else:
                return pipeline
    return so_far


def _needing_positions(pipeline: ReadPipeline, method: str) -> ReadPipeline:
    pipeline = with_positions(pipeline, method)
    if pipeline.shares:
        raise in_the_way(method, "host_shard")
    if pipeline.as_view:
        return pipeline
    count = next(n for n in range(len(pipeline.steps)) if not _first(pipeline, n + 1).as_view)
    blockers = [step for step in pipeline.steps[count:] if not isinstance(step, Filter)]
    name = next((s.name for s in blockers if not s.one_for_one), "")
    if not name:
        raise TypeError(
            f"{method} cannot evaluate this `filter` once, since it gets other rows in each epoch. "
            "Filter before `global_shuffle` and `repeat`, and outside any tf.function."
        )
    raise in_the_way(method, name)


def _first(pipeline: ReadPipeline, count: int) -> ReadPipeline:
    return dataclasses.replace(pipeline, steps=pipeline.steps[:count])


def select(pipeline: ReadPipeline, indices: Any) -> ReadPipeline:
    pipeline = _needing_positions(pipeline, "`select`")
    if isinstance(indices, slice | set | frozenset | str):
        raise TypeError(
            f"`select` takes a list of indices or a mask; got {type(indices).__name__}."
        )
    given = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(
            "`select` takes a vector of integers, or of booleans for a mask; got "
            f"{given.dtype} with the shape {list(given.shape)}."
        )
    count = int(pipeline.stock.cardinality()) if tf.executing_eagerly() else -1
    if given.dtype == bool:
        if count >= 0 and len(given) != count:
            raise ValueError(f"The mask has {len(given)} values, and the dataset {count} elements.")
        items, length = np.flatnonzero(given), len(given)
    else:
        least, most = (-count, count - 1) if count >= 0 else (0, LARGEST - 1)
        if (wrong := given[(given < least) | (given > most)]).size:
            size = f"{count} elements" if count >= 0 else "unknown or endless length"
            raise IndexError(f"Index {wrong[0]} is out of range for a dataset of {size}.")
        if given.size > 2 and given.size == count and given.min() >= 0 and given.max() <= 1:
            logging.warning(
                "tfsnap: `select` takes these zeros and ones as indices. For a mask, pass booleans."
            )
        items, length = given.astype(np.int64) + count * (given < 0), -1
    if changing_order(pipeline):
        logging.warning(
            "tfsnap: `select` comes after a shuffle that has a new order in each epoch, so it "
            "keeps other rows in each. Select before the shuffle."
        )
    return _selecting(pipeline, "select", items, length)


def _quotas(fractions: Iterable[float]) -> list[int]:
    if not isinstance(fractions, Iterable) or isinstance(fractions, Mapping | str):
        raise TypeError(f"`fractions` must be a list, such as [0.9, 0.1]; got {fractions!r}.")
    given = [float(fraction) for fraction in fractions]
    if not all(fraction >= 0 for fraction in given) or not math.isclose(
        sum(given), 1, abs_tol=1e-6
    ):
        raise ValueError(f"The fractions must not be negative, and must add up to 1; got {given}.")
    return quotas_of(given)


def _before_reordering(pipeline: ReadPipeline) -> tuple[ReadPipeline, list[Step]]:
    """Takes off the steps from the first `shuffle`, `repeat` or `cache` on, if all go by rows."""
    steps, by_rows = pipeline.steps, Shuffle | Repeat | Cache | Filter
    first, at = steps[0], len(steps)
    while at > 1 and (steps[at - 1].one_for_one or isinstance(steps[at - 1], by_rows)):
        at -= 1
    if isinstance(first, Read) and not _ends_reordered(first.view):
        while at < len(steps) and (steps[at].one_for_one or isinstance(steps[at], Filter)):
            at += 1
    return _first(pipeline, at), list(steps[at:])


def _ends_reordered(view: View) -> int:
    """How many of a view's last steps only shuffle or repeat its rows, or add their index."""
    is_such = [str(step).startswith(("shuffle", "repeat", "index")) for step in view.steps]
    count = is_such[::-1].index(False)
    return count if any(step != "index" for step in view.steps[len(view.steps) - count :]) else 0


def split(pipeline: ReadPipeline, fractions: Iterable[float], seed: int) -> list[ReadPipeline]:
    """A row's side goes by its place before any shuffle or repeat, which are then done again."""
    quotas = _quotas(fractions)
    if pipeline.shares:
        raise in_the_way("`split`", "host_shard")
    head, tail = _before_reordering(pipeline)
    head = _needing_positions(head, "`split`")
    assert head.as_view
    view = head.as_view.view
    at = len(view.steps) - _ends_reordered(view)
    rest = dataclasses.replace(view, steps=view.steps[:at])
    if rest.varies or rest.has("repeat"):
        raise ValueError(
            "`split` needs each row once, and in the same place in every epoch. Split before "
            "`global_shuffle` and `repeat`, and before any `mix` or `take` that follows those."
        )
    sides = []
    for level, quota in enumerate(quotas):
        total = max(sum(quotas[level:]), 1)
        words = seed, level, quota // math.gcd(quota, total), total // math.gcd(quota, total)
        own = rest if quota == total else rest.then("split", *words, 0)
        own = dataclasses.replace(
            own, steps=own.steps + view.steps[at:], epoch_key=view.epoch_key and new_key()
        )
        sides.append(with_view_changed(head, "split", lambda _, own=own: own).again(tail))  # type: ignore[misc]
        rest = rest.then("split", *words, 1)
    return sides
