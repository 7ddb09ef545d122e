"""Commits what the writers stage, and has the parts that they drop done again."""

import collections
import contextlib
import queue
import time

import tensorflow as tf
from absl import logging

from tfsnap._base import errors, timing
from tfsnap._format.committed_parts import CommittedParts
from tfsnap._format.plan import Commit
from tfsnap._fs import files
from tfsnap._write import service, source_files
from tfsnap._write.committer import Committer, FencedError, cancelled_error
from tfsnap._write.pipeline import WritePipeline
from tfsnap._write.receipts import Receipt, ReceiptKind
from tfsnap._write.writer_job import WriterEvent, WriterJob

DISPATCHER_DOWN_S = 120.0
_MAX_LOSSES = 8  # After so many workers lost in a row on one part, the part is to blame.
_MAX_FAILED_JOBS = 8
_STOP_S = 5.0


class Coordinator:
    """Runs one save to its end. docs/architecture.md has the protocol as a sequence."""

    def __init__(self, committer: Committer, pipeline: WritePipeline, address: str | None):
        self._committer, self._pipeline, self._address = committer, pipeline, address
        self._committed = CommittedParts(committer.plan, committer.commits)
        self.progress = self._committed.progress()
        self._inbox: queue.SimpleQueue[WriterEvent | None] = queue.SimpleQueue()
        self._cancelled = False

        self._jobs: list[WriterJob] = []
        self._retired: list[WriterJob] = []
        self._job_of: dict[int, WriterJob] = {}
        self._heard: dict[int, float] = {}  # By part, since it was last handed out.
        self._losses: collections.Counter[int] = collections.Counter()
        self._writers: dict[int, float] = {}
        self._failed_jobs = 0
        self._last_event = self._dispatcher_seen = time.monotonic()
        self._next_notice = 0.0

        self._changed_files: dict[int, list[str]] = {}  # The changed files that each part may read.
        self._unverified: set[int] = set()

    def cancel(self) -> None:
        self._cancelled = True
        self._inbox.put(None)

    def run(self) -> tf.errors.OpError | None:
        """Finishes the snapshot, or marks it with the error that it returns."""
        committer = self._committer
        try:
            try:
                self._write()
            finally:
                self._stop_writer_jobs()
            committer.finish()
        except Exception as raised:
            self.join_writer_jobs()  # So that no writer is still filling the staging folder.
            error = self._explain(raised)
            committer.close(error)
            return error
        return None

    def _explain(self, error: Exception) -> tf.errors.OpError:
        root = self._committer.root
        if isinstance(error, FencedError) or self._committer.is_fenced():
            return errors.make(
                tf.errors.AbortedError,
                f"The save to {root} has stopped: another has taken it over, or the folder "
                "has been deleted.",
            )
        if isinstance(error, tf.errors.OpError):
            return error.with_traceback(None)
        if not isinstance(error, OSError):
            logging.exception("The coordinator of %s has failed.", root)
        return errors.from_os(error, f"Mend that, and save to {root} again with resume=True.")

    def _write(self) -> None:
        committer, plan = self._committer, self._committer.plan
        stamps, changed = (
            source_files.changes(committer.root, self._pipeline.folder)
            if committer.commits
            else ({}, [])
        )
        self._changed_files = source_files.parts_that_read(self._pipeline, plan.choices, changed)
        if self._address:
            self._given = self._pipeline  # It owns tables that the other has only handles to.
            self._pipeline = self._pipeline.for_workers(committer.staging)
        # Nothing new is committed until the changed files are known to give the same data.
        self._unverified = self._changed_files.keys() & self._committed.ended_parts()
        self._work_through(sorted(self._unverified))
        if changed:
            files.replace(f"{committer.root}/tfsnap/sources", source_files.encode(stamps))
        self._work_through(self._committed.open_parts())
        if plan.elements not in (None, self.progress.elements):
            raise errors.make(
                tf.errors.FailedPreconditionError,
                f"The dataset saved to {committer.root} has given {self.progress.elements} "
                f"elements, and its cardinality is {plan.elements}. "
                "Correct its assert_cardinality.",
            )

    def _is_wanted(self, part: int) -> bool:
        return part in self._unverified or self._committed.is_open(part)

    def _work_through(self, parts: list[int]) -> None:
        self._submit(parts)
        pending = collections.deque(parts)
        next_check = time.monotonic() + timing.PART_CHECK
        while pending:
            staged: list[tuple[str, Commit]] = []
            try:
                for event in self._take_events():
                    self._handle(event, staged)
            finally:
                # Good chunks that came with an error are kept for the resume.
                if staged:
                    self._committer.commit(staged)
                    self.progress = self._committed.progress()
            while pending and not self._is_wanted(pending[0]):
                pending.popleft()
            if pending and self._cancelled:
                raise cancelled_error(self._committer.root)
            if pending and time.monotonic() >= next_check:
                self._check_writer_jobs()
                next_check = time.monotonic() + timing.PART_CHECK

    def _take_events(self) -> list[WriterEvent]:
        taken = []
        with contextlib.suppress(queue.Empty):
            taken.append(self._inbox.get(timeout=timing.PART_CHECK))
            while True:
                taken.append(self._inbox.get_nowait())
        return [event for event in taken if event]

    def _submit(self, parts: list[int]) -> None:
        if not parts:
            return
        tasks = [self._committed.task(part) for part in parts]
        staging, compression = self._committer.staging, self._committer.plan.compression
        new = WriterJob(
            parts,
            lambda job_id: self._pipeline.writer(staging, compression, job_id, tasks),
            self._address,
            self._inbox,
        )
        self._jobs.append(new)
        for part in parts:
            self._job_of[part] = new
            self._heard.pop(part, None)

    def _handle(self, event: WriterEvent, staged: list[tuple[str, Commit]]) -> None:
        now = time.monotonic()
        if event.receipts:
            event.job.heard = self._last_event = self._dispatcher_seen = now
            self._failed_jobs = 0
        for receipt in event.receipts:
            self._writers[receipt.writer] = now
            event.job.last_started = max(event.job.last_started, receipt.commit.part)
            self._take(receipt, staged, now)
        if event.ended and event.job in self._jobs:
            self._job_ended(event.job, event.error)

    def _take(self, receipt: Receipt, staged: list[tuple[str, Commit]], now: float) -> None:
        part = receipt.commit.part
        wanted = self._is_wanted(part)
        if wanted and receipt.kind == ReceiptKind.FAILED:
            raise errors.from_code(receipt.error_code, self._failure(part, receipt.text))
        if wanted and receipt.kind == ReceiptKind.REPLAY_DIFFERS:
            raise self._replay_differs(part)
        # Two attempts at one part close their chunks at different elements. A chunk counts only if
        # it starts exactly where the committed ones end, so no element is saved twice.
        if not wanted or not self._committed.continues(part, receipt.first, receipt.hash_before):
            if receipt.kind == ReceiptKind.STAGED and receipt.text:
                self._committer.discard(receipt.text)
            return
        self._heard[part] = now
        if receipt.kind != ReceiptKind.STAGED:
            return
        del self._losses[part]
        if part not in self._unverified:
            staged.append((receipt.text, self._committed.add(receipt.commit)))
        elif receipt.commit.elements:
            raise self._replay_differs(part)
        else:
            self._unverified.remove(part)

    def _failure(self, part: int, text: str) -> str:
        root = self._committer.root
        if "Op type not registered" in text:
            text += "\nLoad the library with that op in every worker."
        if "File system scheme" in text:
            text += "\nInstall tfsnap[s3] on every worker, and start it with `tfsnap worker`."
        if part in self._unverified:
            text += f"\nThat was in checking the changed source {self._changed_files[part][0]!r}."
        return f"{text}\nOnce that is mended, save to {root} again with resume=True."

    def _replay_differs(self, part: int) -> tf.errors.OpError:
        changed = self._changed_files.get(part)
        cause = (
            f"its source has changed ({', '.join(map(repr, changed[:5]))}). Put the source back"
            if changed
            else "the pipeline, or what it reads, gives other data each time. Make it repeatable"
        )
        return errors.make(
            tf.errors.FailedPreconditionError,
            f"Cannot go on with {self._committer.root}: part {part} differs from what is committed "
            f"of it, because {cause} and resume, or delete the snapshot and save it anew.",
        )

    def _job_ended(self, ended: WriterJob, error: Exception | None) -> None:
        self._retire(ended)
        if not any(self._is_wanted(p) and self._job_of[p] is ended for p in ended.parts):
            return
        text = errors.describe(error) if error else "its staging folder has gone"
        if "TfsnapWriteDataset" in text and "not registered" in text:
            raise errors.make(
                tf.errors.FailedPreconditionError,
                f"The dispatcher at {self._address}, or one of its workers, has not loaded "
                "tfsnap's ops. Start them with `tfsnap dispatcher` and `tfsnap worker`, or import "
                f"tfsnap before starting the server, and resume. It said: {text}",
            )
        self._failed_jobs += 1
        if not self._address or self._failed_jobs >= _MAX_FAILED_JOBS:
            raise errors.from_code(
                getattr(error, "error_code", tf.errors.ABORTED),
                f"The writers for {self._committer.root} have stopped: {text}. "
                "Go on with resume=True.",
            )

    def _retire(self, old: WriterJob) -> None:
        old.cancel()
        self._jobs.remove(old)
        self._retired = [r for r in self._retired if not r.join(0)] + [old]

    def _check_writer_jobs(self) -> None:
        now = time.monotonic()
        self._writers = {w: t for w, t in self._writers.items() if now - t < timing.WRITERS_SILENT}
        self._committer.lease.workers = len(self._writers)
        if not self._address or not self._inbox.empty():
            return
        if (
            self._failed_jobs or now - self._last_event > timing.WRITERS_SILENT
        ) and not self._dispatcher_is_up():
            return
        for running in list(self._jobs):
            # A job that nobody has taken up stays, since a worker that joins will find it.
            patience = (
                timing.PART_OVERDUE if running.last_started >= 0 else 10 * timing.PART_OVERDUE
            )
            if now - running.heard > patience:
                self._retire(running)
        overdue = [part for part in self._job_of if self._is_overdue(part, now)]
        for part in overdue:
            self._losses[part] += part in self._heard
            if self._losses[part] >= _MAX_LOSSES:
                raise errors.make(
                    tf.errors.AbortedError,
                    f"{_MAX_LOSSES} workers in a row have died or stalled on part {part} of "
                    f"{self._committer.root}. Look in their logs for a crash or a lack of memory, "
                    "and go on with resume=True.",
                )
        if any(part in self._heard for part in overdue):
            logging.warning("tfsnap has lost a worker, and hands its parts to the others.")
        self._submit(sorted(overdue))

    def _is_overdue(self, part: int, now: float) -> bool:
        if not self._is_wanted(part):
            return False
        owner = self._job_of[part]
        if owner not in self._jobs:
            return True
        if part > owner.last_started:
            return False
        # A later part has been handed out, so this one has too, perhaps to a dead worker.
        return now - self._heard.setdefault(part, now) > timing.PART_OVERDUE

    def _dispatcher_is_up(self) -> bool:
        assert self._address
        now = time.monotonic()
        try:
            service.count_workers(self._address, timeout=1)
        except tf.errors.UnavailableError:
            if now - self._dispatcher_seen > DISPATCHER_DOWN_S:
                raise
            up, waiting = False, "the dispatcher at %s to come back"
        else:
            self._dispatcher_seen = now
            up, waiting = True, "a worker at the dispatcher %s. Start one with `tfsnap worker`"
        if now >= self._next_notice and now - self._last_event > timing.WRITERS_SILENT:
            logging.warning(f"tfsnap is waiting for {waiting}.", self._address)
            self._next_notice = now + 60
        return up

    def _stop_writer_jobs(self) -> None:
        self._committer.stop_writers()
        for running in list(self._jobs):
            self._retire(running)

    def join_writer_jobs(self) -> None:
        """Gives the writer jobs a moment to end, since a thread in TensorFlow can abort an exit."""
        deadline = time.monotonic() + _STOP_S
        while self._retired:
            self._retired.pop().join(deadline - time.monotonic())
