"""Finds out whether a snapshot still has what its pipeline gives.

The fingerprint of a pipeline sees neither into Python nor into files. So where the pipeline has
Python or a file has changed, a sample of it is computed again and compared with what is stored.
"""

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npsnap._base import errors
from npsnap._base.log import logger
from npsnap._commit import source_files
from npsnap._commit.pipeline import Element, PartSample, Pipeline
from npsnap._format.commit_log import read_log
from npsnap._format.plan import ENDS_PART, Commit, Plan

_PARTS, _ELEMENTS = 3, 256  # The sample has up to so many elements of so many parts.
# Two runs of a random function may agree on fewer elements by chance, so more parts then decide.
_FEW_ELEMENTS, _MORE_PARTS = 64, 16


class Comparison(NamedTuple):
    difference: str = ""  # It completes "Cannot resume, because".
    compares_values: bool = False  # For the Pipeline that goes on.


def _are_equal(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape == b.shape and a.dtype.kind in "fc":  # Another processor may round otherwise.
        return bool(np.allclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True))
    return a.shape == b.shape and (a.tobytes() == b.tobytes() or np.array_equal(a, b))


def _first_difference(a: PartSample, b: PartSample) -> int | None:
    for number, (ours, theirs) in enumerate(zip(a.elements, b.elements, strict=False)):
        if len(ours) != len(theirs) or not all(map(_are_equal, ours, theirs)):
            return number
    shorter, longer = sorted((a, b), key=lambda run: len(run.elements))
    is_cut_short = shorter.is_whole and len(longer.elements) > len(shorter.elements)
    return len(shorter.elements) if is_cut_short else None


def _stored(root: str, plan: Plan, pipeline: Pipeline, commits: list[Commit]) -> PartSample:
    elements: list[Element] = []
    for commit in commits:
        if count := min(commit.elements, _ELEMENTS - len(elements)):
            elements += pipeline.stored(root, plan, commit, count)
    return PartSample(elements, len(elements) < _ELEMENTS and bool(commits[-1].flags & ENDS_PART))


def _spread(parts: Sequence[int]) -> set[int]:
    return {parts[(len(parts) - 1) * n // (_PARTS - 1)] for n in range(_PARTS if parts else 0)}


def _differ(first: list[PartSample], second: list[PartSample]) -> bool:
    return any(place is not None for place in map(_first_difference, first, second))


def _varies_in(root: str, parts: list[int], plan: Plan, pipeline: Pipeline) -> bool:
    with contextlib.suppress(errors.Error):  # Their sources may be gone.
        runs = list(pipeline.sample(root, plan, parts, _FEW_ELEMENTS))
        return _differ(runs[: len(parts)], runs[len(parts) :])
    return False


def _compare_sample(
    root: str, plan: Plan, pipeline: Pipeline, commits: list[Commit], parts: list[int]
) -> str | None:
    """Says where the sample differs. Gives "" if it does not, and None if it cannot tell."""
    stored = [_stored(root, plan, pipeline, [c for c in commits if c.part == p]) for p in parts]
    runs = pipeline.sample(root, plan, parts, _ELEMENTS)
    first = list(itertools.islice(runs, len(parts)))
    places = list(map(_first_difference, stored, first))
    if all(place is None for place in places):
        return ""
    second = list(runs)
    # A generator that an earlier save has used up gives nothing, which says nothing.
    is_used_up = not plan.choices.cut and not first[0].elements
    if is_used_up or _differ(first, second):
        return None
    others = sorted({c.part for c in commits if c.elements}.difference(parts))[:_MORE_PARTS]
    is_small = sum(len(run.elements) for run in first) < _FEW_ELEMENTS
    if is_small and others and _varies_in(root, others, plan, pipeline):
        return None
    for part, place, ours, again in zip(parts, places, stored, second, strict=True):
        if place is not None and _first_difference(ours, again) is not None:
            return f"element {place} of part {part} now differs from the one that is stored"
    return None


def _compare_despite_errors(
    root: str, plan: Plan, pipeline: Pipeline, commits: list[Commit], parts: list[int]
) -> str | None:
    """The same, but a part that raises says nothing, since its source may merely be gone."""
    try:
        return _compare_sample(root, plan, pipeline, commits, parts)
    except errors.Error as error:
        if len(parts) > 1:
            each = (_compare_despite_errors(root, plan, pipeline, commits, [p]) for p in parts)
            return next(filter(None, each), "")
        cause = errors.describe(error).partition("\n")[0]
        logger.warning("tfsnap cannot compare %s with its pipeline now: %s", root, cause)
        return ""


def examine(
    root: str, plan: Plan, pipeline: Pipeline, *, finished: bool, may_replace: bool
) -> Comparison:
    """Warns of what may have changed, and returns what surely has.

    With `may_replace`, a difference only costs time, so a likely one counts too.
    """
    now, changed = source_files.changes(root, pipeline.folder)
    if not (pipeline.has_python or (changed and (finished or may_replace))):
        return Comparison()
    commits = read_log(root, plan)
    used = sorted({commit.part for commit in commits if commit.elements})
    by_part = source_files.parts_that_read(pipeline, plan.choices, changed)
    reading = [part for part in used if part in by_part]
    before, names = source_files.stored_stamps(root), {n for p in reading for n in by_part[p]}
    for name in sorted(names) if may_replace or (finished and pipeline.has_helpers) else ():
        if (old := before[name]) and (new := now[name]) and old[0] != new[0]:
            return Comparison(f"its source {name!r} has changed")
    gone = {name for name in changed if now[name] is None}
    parts = [p for p in used if not gone or gone.isdisjoint(by_part.get(p, ()))]
    parts = sorted(_spread(parts) | _spread([part for part in parts if part in by_part]))
    # The save itself compares all of a pipeline that is one part, as it replays that.
    is_replayed = not finished and not pipeline.is_cut and not may_replace
    difference: str | None = ""
    if parts and not is_replayed:
        difference = _compare_despite_errors(root, plan, pipeline, commits, parts)
    if difference:
        cause = f"its source {changed[0]!r}" if changed else "its Python code, or what that reads,"
        return Comparison(f"{cause} has changed: {difference}")
    if finished and changed:
        logger.warning("%s is finished, but its source %r has changed.", root, changed[0])
    return Comparison(compares_values=bool(changed) and difference is not None)
