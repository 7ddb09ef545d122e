"""The part of `Writers` that hears from each writer job on a thread of its own."""

import contextlib
import queue
import secrets
import threading
import time
from collections.abc import Callable, Generator, Iterable

from npsnap._commit.receipts import Receipt
from npsnap._commit.writers import WriterEvent

_STOP_S = 5.0

# Runs a job, and gives its encoded receipts as they come, at least once a second.
Receipts = Generator[Iterable[bytes], None, None]


class _WriterJob:
    """Nothing in it can hang the coordinator."""

    def __init__(self, job_id: int, receipts: Receipts, send: Callable[[WriterEvent], None]):
        self.stopped = False
        self.thread = threading.Thread(
            target=self._run, args=(job_id, receipts, send), name="tfsnap-receipts", daemon=True
        )
        self.thread.start()

    def _run(self, job_id: int, receipts: Receipts, send: Callable[[WriterEvent], None]) -> None:
        error = None
        try:
            with contextlib.closing(receipts):
                for encoded in receipts:
                    if self.stopped:
                        break
                    # A restarted dispatcher reuses ids, so another job's receipts can arrive.
                    if own := [r for r in map(Receipt.parse, encoded) if r.job_id == job_id]:
                        send(WriterEvent(job_id, own))
        except Exception as raised:
            error = raised.with_traceback(None)  # The frames would keep the writer running.
        send(WriterEvent(job_id, [], ended=True, error=error))


class WriterThreads:
    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[WriterEvent | None] = queue.SimpleQueue()
        self._jobs: dict[int, _WriterJob] = {}
        self._stopped: list[_WriterJob] = []

    def _start(self, run: Callable[[int], Receipts]) -> int:
        """`run` takes the new job's id."""
        job_id = secrets.randbits(63)
        self._jobs[job_id] = _WriterJob(job_id, run(job_id), self._inbox.put)
        return job_id

    def stop(self, job_id: int) -> None:
        job = self._jobs.pop(job_id)
        job.stopped = True
        self._stopped = [old for old in self._stopped if old.thread.is_alive()] + [job]

    def events(self, timeout: float) -> list[WriterEvent]:
        taken = []
        with contextlib.suppress(queue.Empty):
            taken.append(self._inbox.get(timeout=timeout))
        taken += [self._inbox.get() for _ in range(self._inbox.qsize())]
        return [event for event in taken if event]

    def wake(self) -> None:
        self._inbox.put(None)

    def join(self) -> None:
        deadline = time.monotonic() + _STOP_S
        while self._stopped:
            self._stopped.pop().thread.join(max(deadline - time.monotonic(), 0))
