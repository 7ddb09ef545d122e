"""What the coordinator needs of those who compute the parts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from npsnap._commit.committer import Committer
from npsnap._commit.receipts import Receipt


class WriterEvent(NamedTuple):
    """Receipts that have come in, or the end of a writer job."""

    job_id: int
    receipts: list[Receipt]
    ended: bool = False
    error: Exception | None = None


class ChangedSources(NamedTuple):
    by_part: dict[int, list[str]]  # The changed files that each part may read.
    accept: Callable[[], None]  # Records them as they are now.


class Writers(Protocol):
    address: str | None  # Of the dispatcher, if they are workers that can be lost.
    can_repeat: bool  # Whether two attempts at one part can run at once.
    max_errors: int  # How many inputs they may leave out.

    def open(self, committer: Committer) -> ChangedSources:
        """Gets ready to write in the committer's staging folder."""

    def start(self, tasks: Sequence[Sequence[int]]) -> int:
        """Starts a writer job, and returns its id at once."""

    def stop(self, job_id: int) -> None: ...

    def events(self, timeout: float) -> list[WriterEvent]:
        """All that has happened since the last call. It waits for the first, or for `wake`."""

    def wake(self) -> None: ...

    def check_dispatcher(self) -> None:
        """Raises errors.UnavailableError if it does not answer."""

    def join(self) -> None:
        """Gives the jobs that were stopped a moment to end."""
