"""The text of `explain`."""

from collections.abc import Sequence

from npsnap._plan.builder import Note, Program
from npsnap._plan.step import Step

Line = tuple[str, str, str]  # A step, how it runs, and why.


def lines_of(plan: Step, program: Program) -> list[Line]:
    return [(step.name, *program.notes.get(step.token, Note())) for step in plan.walk()]


def how_it_resumes(program: Program) -> str:
    held = (
        "is a few integers"
        if program.is_view
        else "has the numbers of any rows that are in its buffers"
    )
    return f"It resumes by a seek, on any number of hosts. Its state {held}."


def as_table(lines: Sequence[Line], resumes: str) -> str:
    widths = [max(len(line[column]) for line in lines) for column in (0, 1)]
    rows = (f"{step:{widths[0]}}  {how:{widths[1]}}  {why}".rstrip() for step, how, why in lines)
    return "\n".join([*rows, resumes])
