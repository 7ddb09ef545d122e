"""Commits what the writers stage, and has the parts that they drop done again."""

import collections
from collections.abc import Callable

from npsnap._base import errors, timing
from npsnap._base.clock import Stopwatch
from npsnap._base.log import logger
from npsnap._commit import receipts
from npsnap._commit.attempts import Attempts
from npsnap._commit.committer import Committer
from npsnap._commit.receipts import Receipt
from npsnap._commit.worker_health import WorkerHealth
from npsnap._commit.writers import WriterEvent, Writers
from npsnap._format.committed_parts import CommittedParts
from npsnap._format.plan import ENDS_SOURCE, Commit
from npsnap._format.skipped import Skipped

_MAX_SETBACKS = 8  # After so many attempts in a row at one part, the part is to blame.
_MAX_FAILED_JOBS = 8
_NOTICE_EVERY_S = 60


class Coordinator:
    """Fills a snapshot's log. docs/architecture.md has the protocol as a sequence.

    Args:
        committer: Has the file system and the clock.
        writers: They compute the parts.
        check_cancelled: Raises the error to stop with, once there is one.
    """

    def __init__(self, committer: Committer, writers: Writers, check_cancelled: Callable[[], None]):
        self._committer, self._writers, self._root = committer, writers, committer.root
        self._check_cancelled = check_cancelled
        self._committed = CommittedParts(committer.plan, committer.commits)
        self._skipped = sum(map(len, committer.skipped.values()))
        self._newly_skipped: dict[int, list[Skipped]] = {}
        self.progress = self._committed.progress(self._skipped)
        self._attempts = Attempts(
            lambda parts: writers.start([self._committed.task(part) for part in parts]),
            writers.stop,
        )
        self._health = WorkerHealth()
        self._stopwatch = Stopwatch(committer.fs.clock, timing.PART_OVERDUE / 3)
        self._now = self._last_heard = self._dispatcher_seen = 0.0
        self._failed_jobs = 0
        self._next_notice: dict[object, float] = collections.defaultdict(float)

        self._changed_files: dict[int, list[str]] = {}
        self._unverified: set[int] = set()
        self._staged: list[tuple[str, Commit]] = []
        self._discarded: list[str] = []

    def run(self) -> None:
        """Returns once every part is committed."""
        try:
            self._changed_files, accept_sources = self._writers.open(self._committer)
            # Nothing new is committed until the changed files are known to give the same data.
            self._unverified = self._changed_files.keys() & self._committed.ended_parts()
            self._work_through(sorted(self._unverified))
            accept_sources()
            self._work_through(self._committed.open_parts())
        finally:
            self._committer.stop_writers()
            self._attempts.end_all()
        if self._has_only_errors():
            earlier = self._committer.skipped | self._newly_skipped
            first = next(inputs[0] for _, inputs in sorted(earlier.items()) if inputs)
            raise errors.make(
                errors.InvalidArgumentError,
                f"The save to {self._root} has no element: no input has given one, and "
                f"{self._skipped} have raised an error. The first is {': '.join(first)}\nCheck "
                "the format and the compression that the pipeline reads, and save again with "
                "overwrite=True.",
            )
        if self._skipped:
            message = "tfsnap has left %d inputs out of %s. `tfsnap inspect` lists them."
            logger.warning(message, self._skipped, self._root)
        elif (expected := self._committer.plan.elements) not in (None, self.progress.elements):
            raise errors.make(
                errors.FailedPreconditionError,
                f"The dataset saved to {self._root} has given {self.progress.elements} elements, "
                f"and its cardinality is {expected}. Correct its assert_cardinality.",
            )

    def _work_through(self, parts: list[int]) -> None:
        attempts = self._attempts
        attempts.add(parts)
        attempts.start_due()
        next_check = self._now + timing.PART_CHECK
        while attempts.parts:
            self._check_cancelled()
            # The time is read first, and the check comes before the commit. So however long a
            # commit takes, all that was said until `now` has been heard when a worker is judged.
            self._now = attempts.now = self._stopwatch.read()
            try:
                for event in self._writers.events(timing.PART_CHECK):
                    self._handle(event)
                is_checked = self._now >= next_check and self._check_attempts()
            finally:
                self._commit()  # Good chunks that came with an error are kept for the resume.
            if self._now >= next_check:
                next_check = self._now + timing.PART_CHECK
            if is_checked and attempts.has_due:
                self._committer.check_fence()  # Writers also stop when a successor comes.
                attempts.start_due()

    def _has_only_errors(self) -> bool:
        return bool(self._skipped) and not self._committed.progress().elements

    def _commit(self) -> None:
        # Until some input is good the save may yet fail, and a resume must then try all of them.
        if self._staged and not self._has_only_errors():
            staged, self._staged = self._staged, []
            left_out, self._newly_skipped = self._newly_skipped, {}
            self._committer.commit(staged, left_out)
            self.progress = self._committed.progress(self._skipped)
        discarded, self._discarded = self._discarded, []
        self._committer.discard(discarded)

    def _warn(self, about: object, message: str, *arguments: object) -> None:
        if self._now >= self._next_notice[about]:
            self._next_notice[about] = self._now + _NOTICE_EVERY_S
            logger.warning(message, *arguments)

    def _handle(self, event: WriterEvent) -> None:
        if event.receipts:
            self._last_heard = self._dispatcher_seen = self._now
            self._failed_jobs = 0
        for receipt in event.receipts:
            self._take(receipt)
        if event.ended and self._attempts.end(event.job_id):
            self._job_has_failed(event.error)

    def _take(self, receipt: Receipt) -> None:
        kind, part = receipt.kind, receipt.part
        if receipt.text and kind in (receipts.ALIVE, receipts.SEES_NO_STAGING):
            self._health.names[receipt.writer] = receipt.text
        if kind == receipts.SEES_NO_STAGING:
            return self._worker_sees_no_staging(receipt)
        self._health.heard[receipt.writer] = self._now
        # Two attempts at one part close their chunks at different elements. A chunk counts only if
        # it starts exactly where the committed ones end, so no element is saved twice.
        in_place = part in self._attempts.parts and self._committed.continues(
            part, receipt.first, receipt.hash_before
        )
        is_current = self._attempts.hear(receipt, in_place=in_place)
        if kind == receipts.STAGED:
            if in_place:
                self._accept(receipt)
            elif receipt.text:
                self._discarded.append(receipt.text)
        elif is_current and kind == receipts.REPLAY_DIFFERS:
            raise self._replay_differs(part)
        elif is_current and kind != receipts.ALIVE:
            self._attempt_has_failed(receipt)

    def _accept(self, receipt: Receipt) -> None:
        attempts, part, commit = self._attempts, receipt.part, receipt.commit
        assert commit
        self._health.committed(part)
        if part in self._unverified:
            if commit.elements:
                raise self._replay_differs(part)
            self._unverified.remove(part)
        else:
            self._note_skipped(part, list(receipt.skipped))
            self._staged.append((receipt.text, self._committed.add(commit)))
            attempts.committed(receipt)
        for each in list(attempts.parts) if commit.flags & ENDS_SOURCE else [part]:
            if each not in self._unverified and not self._committed.is_open(each):
                attempts.remove(each)

    def _note_skipped(self, part: int, inputs: list[Skipped]) -> None:
        before = self._newly_skipped.get(part, self._committer.skipped.get(part, []))
        if inputs == before:
            return
        total, most = self._skipped + len(inputs) - len(before), self._writers.max_errors
        if len(inputs) > len(before):
            if total > most:
                raise errors.make(
                    errors.InvalidArgumentError,
                    f"More inputs than max_errors={most} have raised an error. The last is "
                    f"{': '.join(inputs[-1])}\nRaise that, and save to {self._root} again with "
                    "resume=True.",
                )
            self._warn("skipped", "tfsnap leaves out %s: %s", *inputs[-1])
        self._skipped, self._newly_skipped[part] = total, inputs

    def _attempt_has_failed(self, failure: Receipt) -> None:
        health, part, text = self._health, failure.part, failure.text
        if self._writers.address and not health.is_of_data(failure):
            worker = health.name(failure.writer)
            self._attempts.set_back(part, counts=health.blames_part(failure))
            is_last = health.fails_for_good(failure, self._now)
            is_last = is_last and not self._attempts.anyone_works(but=health.failing)
            if not is_last and self._attempts.parts[part].setbacks < _MAX_SETBACKS:
                message = "tfsnap hands part %d to another worker, since %s has failed: %s"
                return self._warn(failure.writer, message, part, worker, text)
            text = (
                f"Part {part} has failed on every worker that has tried, last on {worker}: {text}"
            )
        if "Op type not registered" in text:
            text += "\nLoad the library with that op in every worker."
        if "File system scheme" in text:
            text += "\nRun `pip install boto3` on every worker, and start it with `tfsnap worker`."
        if part in self._unverified:
            text += f"\nThat was in checking the changed source {self._changed_files[part][0]!r}."
        raise errors.from_code(
            failure.error_code,
            f"{text}\nOnce that is mended, save to {self._root} again with resume=True.",
        )

    def _worker_sees_no_staging(self, receipt: Receipt) -> None:
        text = (
            f"{self._health.name(receipt.writer)} cannot see {self._committer.staging}. Save to a "
            "file system that the caller and all workers share, under the same path."
        )
        is_last = self._health.fails_for_good(receipt, self._now)
        if is_last and not self._attempts.anyone_works(but=self._health.failing):
            raise errors.make(errors.FailedPreconditionError, f"The save has stopped: {text}")
        self._warn(receipt.writer, "tfsnap: %s", text)

    def _replay_differs(self, part: int) -> errors.Error:
        changed = self._changed_files.get(part)
        cause = (
            f"its source has changed ({', '.join(map(repr, changed[:5]))}). Put the source back"
            if changed
            else "the pipeline, or what it reads, gives other data each time. Make it repeatable"
        )
        return errors.make(
            errors.FailedPreconditionError,
            f"Cannot go on with {self._root}: part {part} differs from what is committed of it, "
            f"because {cause} and resume, or delete the snapshot and save it anew.",
        )

    def _job_has_failed(self, error: Exception | None) -> None:
        address = self._writers.address
        text = errors.describe(error) if error else "its staging folder has gone"
        lacks_ops = "TfsnapWriteDataset" in text and "not registered" in text
        self._failed_jobs += 1
        if lacks_ops:
            raise errors.make(
                errors.FailedPreconditionError,
                f"The dispatcher at {address}, or one of its workers, has not loaded tfsnap's ops. "
                "Start them with `tfsnap dispatcher` and `tfsnap worker`, or import tfsnap before "
                f"starting the server, and resume. It said: {text}",
            )
        if not address or self._failed_jobs >= _MAX_FAILED_JOBS:
            raise errors.from_code(
                getattr(error, "error_code", errors.AbortedError.error_code),
                f"The writers for {self._root} have stopped: {text}. Go on with resume=True.",
            )

    def _check_attempts(self) -> bool:
        """Makes the parts due that need another attempt. Returns whether a job can be started."""
        attempts, writers = self._attempts, self._writers
        workers = self._committer.lease.workers = self._health.count(self._now)
        is_quiet = self._failed_jobs or self._now - self._last_heard > timing.WRITERS_SILENT
        if writers.address and is_quiet and not self._dispatcher_is_up():
            return False
        lost, stalled = attempts.trouble(workers)
        for part in lost if writers.address else ():
            self._attempt_is_lost(part)
        for part in stalled:
            self._attempt_has_stalled(part)
        attempts.tidy_jobs(can_repeat=writers.can_repeat)
        return True

    def _attempt_is_lost(self, part: int) -> None:
        state = self._attempts.parts[part]
        worker = self._health.name(state.writer)
        self._warn(
            ("lost", state.writer), "tfsnap has lost %s, and hands its parts to the others.", worker
        )
        self._attempts.set_back(part)
        if state.setbacks >= _MAX_SETBACKS:
            raise errors.make(
                errors.AbortedError,
                f"{_MAX_SETBACKS} workers in a row have died or failed on part {part} of "
                f"{self._root}, and the last was {worker}. Look in their logs for a crash or a "
                "lack of memory, and go on with resume=True.",
            )

    def _attempt_has_stalled(self, part: int) -> None:
        state, again = self._attempts.parts[part], self._writers.can_repeat
        self._warn(
            ("stalled", state.writer),
            "tfsnap: part %d of %s has made no progress for %.0f s%s. %s",
            part,
            self._root,
            self._now - state.progressed,
            f" on {self._health.name(state.writer)}" if self._writers.address else "",
            "A second attempt starts, and the first to get on counts."
            if again
            else "Its pipeline is waiting for something.",
        )
        self._attempts.note_stall(part, again=again)

    def _dispatcher_is_up(self) -> bool:
        try:
            self._writers.check_dispatcher()
        except errors.UnavailableError:
            if self._now - self._dispatcher_seen > timing.DISPATCHER_DOWN:
                raise
            up, waiting = False, "the dispatcher at %s to come back"
        else:
            self._dispatcher_seen = self._now
            up, waiting = True, "a worker at the dispatcher %s. Start one with `tfsnap worker`"
        if self._now - self._last_heard > timing.WRITERS_SILENT and not self._health.failing:
            self._warn("waiting", f"tfsnap is waiting for {waiting}.", self._writers.address)
        return up
