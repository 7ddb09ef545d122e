"""What starting a save needs to know of the pipeline that it runs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from npsnap._format.plan import Choices, Commit, Plan

Element = Sequence[np.ndarray]  # Its arrays. Equal elements have equal ones.


class PartSample(NamedTuple):
    """The first elements of a part."""

    elements: list[Element]
    is_whole: bool  # Whether the part has no more.


class Pipeline(Protocol):
    """A pipeline as it has been planned. It never changes."""

    @property
    def folder(self) -> str:
        """Where its relative paths start."""

    @property
    def max_errors(self) -> int: ...

    @property
    def is_cut(self) -> bool:
        """Whether it runs in parts that are each a range of its source."""

    @property
    def has_python(self) -> bool: ...

    @property
    def has_helpers(self) -> bool:
        """Whether that Python is `from_sequence`'s or `from_files`'s."""

    @property
    def calls_python_here(self) -> bool:
        """Whether running it may change objects of this process."""

    def but(self, **changes: Any) -> Any:
        """With another `max_errors`, or `compares_values` as core/write/attempt.h has that."""

    def code(self) -> list[str]:
        """For each function its `code_hash`, and after a space its `function_hash`."""

    def source_files(self) -> list[str]:
        """The files that it reads, and the marks of the snapshots that it does."""

    def positions_of(self, files: set[str]) -> Iterator[tuple[str, int, int]]:
        """The range of the source that reads each of some files, as far as that can be told."""

    def reads_from(self, root: str) -> bool:
        """Whether it reads the snapshot, as a whole or by its files."""

    def stored(self, root: str, plan: Plan, chunk: Commit, count: int) -> list[Element]:
        """The first elements of a chunk."""

    def sample(self, root: str, plan: Plan, parts: list[int], most: int) -> Iterator[PartSample]:
        """Some parts twice over, as a writer would compute them, and no further than it is asked.

        The second time, Python's seeded generators draw other numbers.
        """


class PlannedSave(NamedTuple):
    pipeline: Any  # A Pipeline.
    choices: Choices
    fingerprint: str
    steps: list[Any]  # What the planner can tell a difference by.
    elements: int | None
