"""What is committed of each part, as the log says."""

import dataclasses
from collections.abc import Iterable

from npsnap._format.plan import ENDS_PART, ENDS_SOURCE, Commit, Plan, source_range


@dataclasses.dataclass(frozen=True)
class Progress:
    """What a save has committed.

    Attributes:
        elements: The elements so far.
        bytes: Their size on disk.
        parts_done: The parts that are finished.
        parts: All the parts, or None until a source of unknown length has ended.
        total_elements: The elements at the end, or None if that is not known.
        skipped: The inputs that have raised an error, and were left out.
    """

    elements: int
    bytes: int
    parts_done: int
    parts: int | None
    total_elements: int | None
    skipped: int = 0

    @property
    def fraction(self) -> float | None:
        """How much of the save is done, from 0 to 1, if that can be told."""
        if self.total_elements and not self.skipped:
            return self.elements / self.total_elements
        return self.parts_done / self.parts if self.parts else None


@dataclasses.dataclass
class _Part:
    chunks: int = 0
    elements: int = 0
    hash: int = 0
    ended: bool = False


class CommittedParts:
    def __init__(self, plan: Plan, commits: Iterable[Commit] = ()):
        self._plan = plan
        self._parts = [_Part() for _ in range(plan.choices.parts)]
        self._end = len(self._parts)
        self._counted = plan.choices.splits is not None or plan.choices.parts == 1
        self._elements = self._bytes = self._ended = 0
        for commit in commits:
            self.add(commit)

    def add(self, commit: Commit) -> Commit:
        """Records a commit, and returns it with its number within the part."""
        part = self._parts[commit.part]
        commit = commit._replace(number=part.chunks)
        part.chunks += commit.elements > 0
        part.elements += commit.elements
        part.hash = commit.content_hash
        self._elements += commit.elements
        self._bytes += commit.stored_bytes
        if commit.flags & ENDS_PART:
            part.ended = True
            self._ended += commit.part < self._end
        if commit.flags & ENDS_SOURCE and commit.part < self._end:
            self._end, self._counted = commit.part + 1, True
            self._ended = sum(part.ended for part in self._parts[: self._end])
        return commit

    def continues(self, part: int, first: int, hash_before: int) -> bool:
        """Whether an attempt is exactly at the end of what is committed."""
        return (self._parts[part].elements, self._parts[part].hash) == (first, hash_before)

    def is_open(self, part: int) -> bool:
        return part < self._end and not self._parts[part].ended

    def open_parts(self) -> list[int]:
        return [part for part in range(self._end) if self.is_open(part)]

    def ended_parts(self) -> list[int]:
        return [part for part in range(self._end) if not self.is_open(part)]

    def task(self, part: int) -> tuple[int, ...]:
        """What a writer needs to go on with a part: a row of the write op's `tasks`."""
        state = self._parts[part]
        return (part, *source_range(self._plan.choices, part), state.elements, state.hash)

    def progress(self, skipped: int = 0) -> Progress:
        parts = self._end if self._counted else None
        return Progress(
            self._elements, self._bytes, self._ended, parts, self._plan.elements, skipped
        )
