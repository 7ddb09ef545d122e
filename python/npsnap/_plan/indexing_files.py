"""Gives the records of TFRecord files their positions, by reading them through their indexes."""

import numpy as np

from npsnap._plan.compiler import length_of
from npsnap._plan.host import Host, Local
from npsnap._plan.seeds import new_key
from npsnap._plan.step import UNKNOWN, Step
from npsnap._plan.steps import (
    Cache,
    Concatenate,
    Filter,
    IgnoreErrors,
    Repeat,
    Shuffle,
    Subsequence,
)
from npsnap._plan.steps.read import Read
from npsnap._plan.steps.records import RECORD, Records, listing_of
from npsnap._plan.steps.shuffle import GlobalShuffle
from npsnap._plan.view import Location, SnapshotList, Stored, View


class NoPositionsError(TypeError):
    """The files cannot be read by position."""


def _names(step: Records, method: str) -> tuple[np.ndarray, Shuffle | None]:
    """The files that each pass reads, and the shuffle that their names go through."""
    listed, shuffle = listing_of(step.before), None
    names = listed.values if listed else None
    for each in step.before.chain()[1:]:
        if isinstance(each, Shuffle):
            shuffle = each
        elif isinstance(each, Subsequence) and not shuffle and names is not None:
            start, stride, limit = each.words
            names = names[start::stride][: None if limit < 0 else limit]
        elif not (each.one_for_one or isinstance(each, Cache)):
            names = None
    if names is None or not len(names):
        raise NoPositionsError(
            f"{method} needs to know the files. Give TFRecordDataset their names as a list that is "
            "not empty, or a `list_files` with no steps after it."
        )
    return names, shuffle


def _read(step: Records, names: np.ndarray, host: Host) -> Read:
    if not step.indexed:
        reading = step.reading
        location = Location.of_records([*names], reading.index_folder, new_key() + reading.cache)
        view = View.of(SnapshotList((location,), (Stored(1, (0,)),)), RECORD)
        step.indexed.append(Read(view=view, holder=Local(host.reader(view))))
    read: Read = step.indexed[0]
    return read


def _by_index(
    step: Records, host: Host, method: str, in_order: bool, keeps_shuffling: bool
) -> Step:
    if kind := step.reading.compression:
        raise NoPositionsError(
            f"{method} needs random access, which {kind} files do not have. Use `shuffle`, or save "
            f"them once, with `tfsnap.distributed_save(tfsnap.TFRecordDataset(files, {kind!r}), "
            "path).wait()` or `npsnap.save`, and `load` that path."
        )
    names, shuffle = _names(step, method)
    read = _read(step, names, host)
    if not in_order:
        if shuffle and keeps_shuffling:
            return GlobalShuffle.after(read, host, shuffle.seed, shuffle.reshuffles)
        return read
    if shuffle or not step.cycle.length or step.cycle.block > 1:
        raise NoPositionsError(
            f"{method} goes by each record's position, and here that depends on "
            f"{'a shuffle of the files' if shuffle else 'how the files are interleaved'}. Give "
            "TFRecordDataset a list of names, and a number or None as `num_parallel_reads`."
        )
    return (
        read
        if step.cycle.length == 1
        else read.but(view=read.view.then("turns", step.cycle.length))
    )


def indexed(
    plan: Step, host: Host, method: str, *, in_order: bool = True, keeps_shuffling: bool = False
) -> Step:
    """Without `in_order`, only the set of the elements stays, as far as later steps allow that.

    With `keeps_shuffling`, files that came in a new order in each epoch give shuffled records.
    """
    if isinstance(plan, Records):
        return _by_index(plan, host, method, in_order, keeps_shuffling)
    if not has_records(plan):
        return plan
    any_order = Cache | Concatenate | Filter | IgnoreErrors | Repeat | Shuffle
    in_order |= not (plan.one_for_one or isinstance(plan, any_order))
    inputs = (
        indexed(each, host, method, in_order=in_order, keeps_shuffling=keeps_shuffling)
        for each in plan.inputs
    )
    return plan.but(inputs=tuple(inputs))


def has_records(plan: Step) -> bool:
    return any(isinstance(step, Records) for step in plan.walk())


def build_indexes(plan: Step, host: Host) -> None:
    for step in plan.walk():
        if isinstance(step, Read) and step.record_files:
            host.build_indexes(View.of(step.view.steps[0].data, RECORD))


def length_by_indexes(plan: Step, host: Host) -> int:
    """Builds the indexes if that makes the length known. Otherwise it is UNKNOWN."""

    def is_countable(step: Step) -> bool:
        if isinstance(step, Records | Read) or step.needs_view:
            return isinstance(step, Records) or all(map(is_countable, step.inputs))
        return (
            all(map(is_countable, step.inputs)) and step.length(*[1] * len(step.inputs)) != UNKNOWN
        )

    def in_any_order(step: Step) -> Step:
        return _by_index(step, host, "`len`", False, False) if isinstance(step, Records) else step

    reads = (step for step in plan.walk() if isinstance(step, Read))
    if not (has_records(plan) or any(read.record_files for read in reads)) or not is_countable(
        plan
    ):
        return UNKNOWN
    plan = plan.changed(in_any_order)
    build_indexes(plan, host)
    return length_of(plan, host)
