"""The text of `explain`."""

import collections
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from npsnap._base import arguments
from npsnap._plan.builder import Note, Program
from npsnap._plan.calling import FunctionStep
from npsnap._plan.pipeline import BasePipeline, Use
from npsnap._plan.step import Step
from npsnap._plan.steps.read import Read
from npsnap._plan.steps.records import Records

Line = tuple[str, str, str]  # A step, how it runs, and why.


class TimedRun(NamedTuple):
    elements: Iterator[Any]
    # For each stage so far: its nanoseconds, and why a batch was last done row by row, if any was.
    report: Callable[[], Sequence[tuple[int, str]]]


def lines_of(plan: Step, program: Program) -> list[Line]:
    return [(step.name, *program.notes.get(step.token, Note())[:2]) for step in plan.walk()]


def as_table(lines: Sequence[Sequence[str]], *after: str) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n".join([*rows, *after])


def count_of(batches: Any) -> int:
    return arguments.integer("batches", batches, 0, 2**62)


def speed_of(elements: Iterator[Any], count: int) -> str:
    """Takes that many elements."""
    start = time.perf_counter()
    times = [time.perf_counter() for _ in itertools.islice(elements, count)]
    if not times:
        return "It has no elements to time."
    first = f"The first element took {(times[0] - start) * 1e3:,.1f} ms"
    if len(times) == 1:
        return f"{first}."
    each = (times[-1] - times[0]) / (len(times) - 1)
    return f"{first}, and the next {len(times) - 1:,} took {each * 1e3:,.2f} ms each."


def _shares(plan: Step, program: Program, nanoseconds: Sequence[int]) -> dict[object, float]:
    """By token. The steps that are fused into a view count as its first `load`."""
    steps = list(plan.walk())
    tokens = {step.token for step in steps}
    shares: dict[object, float] = collections.defaultdict(float)
    for token, label, spent in zip(program.tokens, program.labels, nanoseconds, strict=True):
        named = [step.token for step in steps if step.name.startswith(label)] or [steps[0].token]
        own = token if token in tokens else next((t for t in named if t not in shares), named[0])
        shares[own] += spent / max(sum(nanoseconds), 1)
    return shares


def _advice(step: Step, note: Note) -> list[str]:
    if isinstance(step, Records) or (isinstance(step, Read) and step.record_files):
        return ["For a store, pass `cache`. To read less, save the parsed records as a snapshot."]
    if isinstance(step, Read):
        return [
            "Read fewer bytes: pass `columns`, or save smaller types. For a store, pass `cache`."
        ]
    if not isinstance(step, FunctionStep):
        return ["Larger batches spread its cost over more rows."]
    advice = [f"{name} runs row by row, since {why}." for name, why in note.by_row.items() if why]
    if note.how == "row by row":
        advice.append(f"It runs row by row, since {note.why}.")
    if step.threads == 1:
        advice.append(
            "It is held to one thread. If its calls may overlap, raise `num_parallel_calls`."
        )
    return [*advice, "Save what is the same in every epoch, but keep images encoded."]


def explained(pipeline: BasePipeline, batches: Any, start: Callable[[Use], TimedRun]) -> str:
    plan, program = pipeline.plan, pipeline.program
    held = (
        "is a few integers"
        if program.is_view
        else "has the numbers of any rows that are in its buffers"
    )
    resumes = f"It resumes by a seek, on any number of hosts. Its state {held}."
    if not (count := count_of(batches)):
        return as_table(lines_of(plan, program), resumes)
    # With an audience of its own it takes no epoch from any loop.
    run = start(pipeline.use().but(audience="explain", is_timed=True))
    speed = speed_of(run.elements, count)
    nanoseconds, setbacks = zip(*run.report(), strict=True)
    shares = _shares(plan, program, nanoseconds)
    lines = [
        (name, f"{shares[step.token]:4.0%}" if step.token in shares else "", how, why)
        for step, (name, how, why) in zip(plan.walk(), lines_of(plan, program), strict=True)
    ]
    slowest = max(plan.walk(), key=lambda step: shares.get(step.token, 0))
    advice = _advice(slowest, program.notes.get(slowest.token, Note()))
    redone = (
        f"`{label}` has had to redo a batch row by row: {why.splitlines()[0]}"
        for label, why in zip(program.labels, setbacks, strict=True)
        if why
    )
    most = [f"`{slowest.name}` takes the most time.", *(f"- {each}" for each in advice)]
    return as_table(lines, resumes, speed, *redone, *most)
