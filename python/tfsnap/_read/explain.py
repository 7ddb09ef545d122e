"""The text of `Dataset.explain`."""

from collections.abc import Sequence

from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.map import Map
from tfsnap._read.stream import Note


def notes_of(pipeline: ReadPipeline) -> list[Note]:
    """How each step runs."""
    if pipeline.streams and not pipeline.is_plainly_stocks:
        builder = pipeline.plan()
        notes = builder.notes
    else:
        builder = ReadPipeline(pipeline.steps[:1]).plan()
        notes = builder.notes + [
            Note(step.name, "stock's", "no later step could run any faster for it" * step.streams)
            for step in pipeline.steps[1:]
        ]
    if pipeline.shares:
        by_rows = pipeline.as_view or builder.can_share_rows
        why = "each host computes its own rows" if by_rows else "each host computes whole batches"
        notes.append(Note("host_shard", why=why))
    after = (
        Note(step.name, "stock's", "it sees only this host's rows" * isinstance(step, Map))
        for step in pipeline.on_shares
    )
    return [*notes, *after]


def how_it_resumes(pipeline: ReadPipeline) -> str:
    if pipeline.as_view:
        return "It resumes by a seek, on any number of hosts. Its state is a few integers."
    if step := pipeline.random_choice:
        return (
            f"It resumes by a seek, but with other random numbers in {step}. Those choose rows, "
            "so it has no host_shard, and `distribute` resumes it by a replay."
        )
    return (
        "It resumes by a seek, on any number of hosts. Its state has the numbers of any rows that "
        "are in its buffers."
    )


def as_table(notes: Sequence[Note], resumes: str) -> str:
    widths = [max(len(note[column]) for note in notes) for column in (0, 1)]
    lines = (f"{step:{widths[0]}}  {how:{widths[1]}}  {why}".rstrip() for step, how, why in notes)
    return "\n".join([*lines, resumes])
