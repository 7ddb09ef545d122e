"""Saves that this process coordinates, and what becomes of them when it exits."""

import atexit
import os
import sys
import threading

import tensorflow as tf
from absl import logging

from tfsnap._base import errors
from tfsnap._format.committed_parts import Progress
from tfsnap._write.coordinator import Coordinator
from tfsnap._write.job import SaveJob

_running: set["ThreadJob"] = set()


class ThreadJob(SaveJob):
    """A save whose coordinator is a thread of this process."""

    def __init__(self, root: str, coordinator: Coordinator, address: str | None, keep: object):
        super().__init__(root)
        self.address = address
        self._coordinator: Coordinator | None = coordinator
        self._progress = coordinator.progress
        self._failure: tf.errors.OpError | None = errors.make(
            tf.errors.InternalError, f"The coordinator of {root} has crashed."
        )
        self._ended = threading.Event()
        _running.add(self)
        # `keep` is the user's dataset: its Python callbacks live only as long as it does.
        self._thread = threading.Thread(
            target=self._run, args=(coordinator, keep), name="tfsnap-save", daemon=True
        )
        self._thread.start()

    def _run(self, coordinator: Coordinator, keep: object) -> None:
        try:
            self._failure = coordinator.run()
            if self._failure and self._failure.error_code != tf.errors.CANCELLED:
                logging.error("The save to %s has failed: %s", self._root, self._failure.message)
        finally:
            self._progress, self._coordinator = coordinator.progress, None
            self._ended.set()
            coordinator.join_writer_jobs()
            _running.discard(self)

    def progress(self) -> Progress:
        coordinator = self._coordinator
        return coordinator.progress if coordinator else self._progress

    def _join(self, timeout: float) -> bool:
        return self._ended.wait(timeout)

    def _stop(self) -> None:
        if coordinator := self._coordinator:
            coordinator.cancel()

    def _error(self) -> tf.errors.OpError | None:
        return self._failure


def finish_or_cancel_saves(*, finish: bool, address: str | None = None) -> None:
    """Waits for the running saves, or those on one dispatcher, or else cancels them."""
    jobs = [job for job in list(_running) if address in (None, job.address)]
    try:
        for job in jobs if finish else ():
            if not job._join(0.1):
                logging.warning("Waiting for the save to %s. Ctrl-C cancels it.", job._root)
            while not job._join(1):
                pass
    finally:
        for job in jobs:
            job.cancel()
            job._thread.join(10)


def ends_normally() -> bool:
    """Whether the interpreter is exiting without an uncaught exception."""
    return hasattr(sys, "ps1") or not hasattr(sys, "last_value")


atexit.register(lambda: finish_or_cancel_saves(finish=ends_normally()))
os.register_at_fork(after_in_child=_running.clear)
