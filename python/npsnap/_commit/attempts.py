"""Which writer job has each part, and when a part needs another attempt."""

import dataclasses
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from npsnap._base import timing
from npsnap._commit.receipts import Receipt

_MOST_AT_ONCE = 3  # Attempts at one part.
_MOST_DOUBLINGS = 6


@dataclasses.dataclass(eq=False, slots=True)
class _Job:
    id: int
    parts: list[int]  # Ascending, which is the order that they are handed out in.
    needed: set[int]  # The parts for which it may still give a chunk that counts.
    heard: float
    heard_current: float  # From an attempt that is its part's current one.
    handed_out: int = 0


@dataclasses.dataclass(eq=False, slots=True)
class Part:
    """A part that is not finished. Its *current* attempt is the newest, or the last to commit."""

    job: _Job | None = None  # Of the current attempt.
    older: list[_Job] = dataclasses.field(default_factory=list)
    writer: int | None = None
    heard: float = 0
    progress: int = -1
    progressed: float = 0
    stalls: int = 0
    is_second: bool = False  # Whether it follows a stalled attempt, and has not got on yet.
    setbacks: int = 0  # The attempts that were lost or have failed since its last commit.


class FailingParts(NamedTuple):
    lost: list[int]
    stalled: list[int]


class Attempts:
    """The coordinator sets `now`, and tells it what happens. It starts and stops writer jobs."""

    def __init__(self, start: Callable[[list[int]], int], stop: Callable[[int], None]):
        self._start, self._stop = start, stop
        self.now = 0.0
        self.parts: dict[int, Part] = {}
        self._jobs: dict[int, _Job] = {}
        self._running: dict[int, Part] = {}  # The parts whose current attempt is handed out.
        self._due: set[int] = set()
        self._false_alarms = 0

    def add(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.parts[number] = Part()
            self._due.add(number)

    def remove(self, number: int) -> None:
        self._forget_jobs(number)
        del self.parts[number]
        self._due.discard(number)

    def _forget_jobs(self, number: int) -> None:
        part = self.parts[number]
        for job in filter(None, [part.job, *part.older]):
            job.needed.discard(number)
        part.job, part.older = None, []
        self._running.pop(number, None)

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    def start_due(self) -> None:
        """Starts one job for all the parts that have no attempt. The lowest comes first."""
        if not self._due:
            return
        numbers = sorted(self._due)
        job = _Job(self._start(numbers), numbers, set(numbers), self.now, self.now)
        self._jobs[job.id], self._due = job, set()
        for number in numbers:
            self.parts[number].job = job

    def redo(self, number: int) -> None:
        """Makes a part due. A chunk from its attempt still counts, if it comes first."""
        part = self.parts[number]
        if part.job:
            part.older.append(part.job)
        if len(part.older) >= _MOST_AT_ONCE:
            part.older.pop(0).needed.discard(number)
        part.job = None
        self._running.pop(number, None)
        self._due.add(number)

    def set_back(self, number: int, *, counts: bool = True) -> None:
        """The same, for an attempt that is lost or has failed."""
        part = self.parts[number]
        part.setbacks += counts
        if part.job:
            part.job.needed.discard(number)
        part.job = None
        self.redo(number)

    def _begin(self, number: int, part: Part) -> None:
        part.heard = part.progressed = self.now
        part.writer, part.progress = None, -1
        self._running[number] = part

    def hear(self, receipt: Receipt, *, in_place: bool) -> bool:
        """Returns whether the receipt is from its part's current attempt.

        `in_place` says whether that attempt is exactly at the end of what is committed.
        """
        job, number = self._jobs.get(receipt.job_id), receipt.part
        if job is None:
            return False
        job.heard = self.now
        # The parts before this one have been handed out too, perhaps to a worker that has died.
        while job.handed_out < len(job.parts) and (next_ := job.parts[job.handed_out]) <= number:
            job.handed_out += 1
            if (part := self.parts.get(next_)) and part.job is job:
                self._begin(next_, part)
        part = self._running.get(number)
        if not (in_place and part and part.job is job):
            return False
        job.heard_current = part.heard = self.now
        part.writer = receipt.writer
        if receipt.progress > part.progress:
            part.is_second &= part.progress < 0
            part.progress, part.progressed = receipt.progress, self.now
        return True

    def committed(self, receipt: Receipt) -> None:
        """Other attempts close their chunks at other elements, and so are of no use any more."""
        job, part = self._jobs.get(receipt.job_id), self.parts[receipt.part]
        if job is not part.job:
            self._false_alarms += part.stalls > 0
        self._forget_jobs(receipt.part)
        part.setbacks, part.is_second = 0, False
        if job is None:
            self._due.add(receipt.part)
            return
        part.job, job.heard_current = job, self.now
        job.needed.add(receipt.part)
        self._due.discard(receipt.part)
        self._begin(receipt.part, part)
        part.writer = receipt.writer

    def end(self, job_id: int) -> bool:
        """Stops a job. Returns whether that leaves a part with no attempt."""
        job = self._jobs.pop(job_id, None)
        if job is None:
            return False
        self._stop(job_id)
        left = [number for number in job.needed if self.parts[number].job is job]
        for number in left:
            self.parts[number].job = None
            self.redo(number)
        return bool(left)

    def end_all(self) -> None:
        for job_id in list(self._jobs):
            self.end(job_id)

    def anyone_works(self, but: Container[int]) -> bool:
        return any(p.writer is not None and p.writer not in but for p in self._running.values())

    def patience(self, part: Part) -> float:
        """It grows if parts are only slow, as shows when a stalled attempt wins after all."""
        return timing.PART_STALLED * 2.0 ** min(
            max(part.stalls, self._false_alarms), _MOST_DOUBLINGS
        )

    def trouble(self, workers: int) -> FailingParts:
        """The parts whose writers are silent, and those that should get a second attempt now.

        If all the parts are slow, attempting each twice would double the load. So there are only
        as many second attempts that have yet to get on as there are workers, and the parts that
        readers need first have them.
        """
        now, lost, stalled, seconds = self.now, [], [], 0
        for number, part in self._running.items():
            if now - part.heard > timing.PART_OVERDUE:
                lost.append(number)
            elif (idle := now - part.progressed) > timing.PART_STALLED and idle > self.patience(
                part
            ):
                stalled.append(number)
            else:
                seconds += part.is_second
        seconds += sum(
            self.parts[number].is_second
            for job in self._jobs.values()
            if not job.handed_out
            for number in job.needed
        )
        return FailingParts(sorted(lost), sorted(stalled)[: max(max(workers, 1) - seconds, 0)])

    def note_stall(self, number: int, *, again: bool) -> None:
        part = self.parts[number]
        part.stalls, part.progressed = part.stalls + 1, self.now
        if again:
            part.is_second = True
            self.redo(number)

    def tidy_jobs(self, *, can_repeat: bool) -> None:
        """Ends the jobs that are of no use, and takes back the parts that a job does not get to."""
        for job in list(self._jobs.values()):
            # A job that nobody has taken up stays longer, since a worker that joins will find it.
            patience = timing.PART_OVERDUE * (1 if job.handed_out else 10)
            if not job.needed or (can_repeat and self.now - job.heard > patience):
                self.end(job.id)
            elif can_repeat and self.now - job.heard_current > patience:
                for number in job.parts[job.handed_out :]:
                    if number in job.needed and self.parts[number].job is job:
                        job.needed.discard(number)
                        self.parts[number].job = None
                        self.redo(number)
                job.handed_out = len(job.parts)
