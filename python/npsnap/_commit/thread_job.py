"""Saves that this process takes part in, and what becomes of them when it exits."""

import atexit
import multiprocessing.util
import os
import sys
import threading

from npsnap._base import errors
from npsnap._base.exit_status import ends_normally
from npsnap._base.log import logger
from npsnap._commit.caller import Caller
from npsnap._commit.job import SaveJob
from npsnap._format.committed_parts import Progress
from npsnap._format.plan import Plan

_running: set["ThreadJob"] = set()


class ThreadJob(SaveJob):
    """A save that a thread of this process coordinates, or has joined."""

    def __init__(self, caller: Caller, plan: Plan):
        super().__init__(caller.root)
        self._address, self._identity = caller.writers.address, plan.identity
        self.max_errors = caller.writers.max_errors
        self._caller: Caller | None = caller
        self._progress = caller.progress
        self._failure: errors.Error | None = errors.make(
            errors.InternalError, f"The coordinator of {caller.root} has crashed."
        )
        self._ended = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(caller,), name="tfsnap-save", daemon=True
        )
        if multiprocessing.parent_process():  # Its forked children skip the hooks of `atexit`.
            multiprocessing.util.Finalize(None, _at_exit_of_child, exitpriority=0)
        _running.add(self)
        self._thread.start()

    def _run(self, caller: Caller) -> None:
        try:
            self._failure = caller.run()
            if self._failure and self._failure.error_code != errors.CancelledError.error_code:
                logger.error("The save to %s has failed: %s", self._root, self._failure.message)
        finally:
            self._progress, self._caller = caller.progress, None
            self._ended.set()
            caller.writers.join()  # A thread that is still in native code can abort an exit.
            _running.discard(self)

    def progress(self) -> Progress:
        caller = self._caller
        return caller.progress if caller else self._progress

    def _join(self, timeout: float) -> bool:
        return self._ended.wait(timeout)

    def _stop(self, *, by_exit: bool = False) -> None:
        if caller := self._caller:
            caller.cancel(by_exit=by_exit)

    def _error(self) -> errors.Error | None:
        return self._failure


def _started() -> list[ThreadJob]:
    return [job for job in list(_running) if job._thread.ident]  # Ctrl-C may have come before.


def running_job(root: str, plan: Plan) -> ThreadJob | None:
    """This process's job for a snapshot, if it has one that has not ended."""
    jobs = (job for job in _started() if (job._root, job._identity) == (root, plan.identity))
    return next((job for job in jobs if not job.done()), None)


def finish_or_cancel_saves(*, finish: bool, address: str | None = None) -> None:
    """Waits for the running saves, or those on one dispatcher, or else cancels them."""
    jobs = [job for job in _started() if address in (None, job._address)]
    try:
        for job in jobs if finish else ():
            if not job._join(0.1):
                logger.warning("Waiting for the save to %s. Ctrl-C cancels it.", job._root)
            while not job._join(1):
                pass
    finally:
        for job in jobs:
            job._stop(by_exit=True)
        for job in jobs:
            job.cancel()
            job._thread.join(10)


def _at_exit_of_child() -> None:
    error = sys.exc_info()[1]
    is_normal = error is None or (isinstance(error, SystemExit) and not error.code)
    finish_or_cancel_saves(finish=is_normal)


atexit.register(lambda: finish_or_cancel_saves(finish=ends_normally()))
os.register_at_fork(after_in_child=_running.clear)
