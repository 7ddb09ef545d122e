"""Checks that the rows of the sides of a `zip` belong together."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npsnap._base.log import logger
from npsnap._format.plan import read_plan
from npsnap._format.skipped import read_by_part
from npsnap._format.snapshot import is_finished
from npsnap._plan.pipeline import BasePipeline
from npsnap._plan.schema import Column
from npsnap._plan.step import INFINITE
from npsnap._plan.steps.mix import Mix
from npsnap._plan.steps.read import Read
from npsnap._plan.view import View


class _Load(NamedTuple):
    """What one `load` reads."""

    name: str
    rows: int  # Negative if that is not known yet.
    parts: list[int]  # Of each snapshot.
    left_out: list[tuple[int, str, int]]  # The snapshot's number, the input and its part.


def _loads(side: BasePipeline) -> Iterator[_Load]:
    """None for a mix, whose rows come from several."""
    steps, number = list(side.plan.walk()), Column("int64", ())
    if any(isinstance(step, Mix) for step in steps):
        return
    for step in steps:
        if isinstance(step, Read) and not step.record_files:
            snapshots = step.view.steps[0].data
            paths = [place.path for place in snapshots.locations if isinstance(place.path, str)]
            indexes = View.of(snapshots.without_columns(), (number, number)).then("index")
            by_part = [read_by_part(path) for path in paths]
            plans = (read_plan(p) if any(by_part) else None for p in paths)
            left_out = [
                (n, each.input, part)
                for n, parts in enumerate(by_part)
                for part, inputs in parts.items()
                for each in inputs
            ]
            parts = [plan.choices.parts if plan else 0 for plan in plans]
            yield _Load(
                repr(next(iter(paths), "a snapshot")), side.host.count(indexes), parts, left_out
            )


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


def check_alignment(sides: Sequence[BasePipeline]) -> None:
    """Raises if the rows are known not to belong together, and warns if they may not."""
    loads = [load for side in sides for load in _loads(side)]
    for pair in itertools.combinations(loads, 2):
        _check_left_out(*pair)
    counts = [side.length() for side in sides]
    are_endless = set(counts) == {INFINITE}
    lengths = [load.rows for load in loads] if are_endless else counts
    if len({length for length in lengths if length >= 0}) > 1:
        logger.warning(
            "tfsnap: `zip` joins datasets of the lengths %s, from %s. %s Check that their rows "
            "belong together.",
            [length for length in lengths if length >= 0],
            ", ".join(load.name for load in loads) or "mixtures",
            "They drift apart as they repeat." if are_endless else "It ends with the shorter.",
        )
    running = [path for side in sides for path in side.paths if not is_finished(path)]
    if running and len(sides) > 1 and any(load.rows < 0 for load in loads):
        logger.warning(
            "tfsnap: the save to %s has not finished, so `zip` cannot check yet that its sides "
            "have the same length and have left out the same inputs.",
            running[0],
        )
