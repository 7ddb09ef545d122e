"""What a save returns."""

import abc
import threading
import time

from npsnap._base import arguments, errors
from npsnap._base.progress_bar import ProgressBar
from npsnap._format.commit_log import LogReader
from npsnap._format.committed_parts import CommittedParts, Progress
from npsnap._format.plan import Plan
from npsnap._format.skipped import read_skipped


class SaveJob(abc.ABC):
    """A save that is running or has ended.

    >>> job = npsnap.save(npsnap.Dataset.from_tensor_slices(np.arange(100)), folder / "job")
    >>> job.wait()
    >>> job.done(), job.progress().elements
    (True, 100)
    """

    def __init__(self, root: str):
        self._root = root

    def wait(self, timeout: float | None = None, progress: bool = False) -> None:
        """Waits for the snapshot to be finished.

        Args:
            timeout: The most seconds to wait, or None for no bound. The save goes on after it.
            progress: Whether to show a progress bar on standard error.

        Raises:
            errors.Error: The save has failed with that error, or was cancelled.
            TimeoutError: `timeout` has passed.
        """
        limit = arguments.seconds(timeout)
        start = time.monotonic()
        bar = ProgressBar() if progress else None
        try:
            while True:
                left = 0.2 if limit is None else limit - (time.monotonic() - start)
                ended = self._join(min(max(left, 0), 0.2))
                if bar:
                    now = self.progress()
                    bar.update(now.fraction, now.elements, now.bytes)
                if ended:
                    break
                if left <= 0:
                    raise TimeoutError(f"The save to {self._root} is running after {limit:g} s.")
        finally:
            if bar:
                bar.close()
        if error := self._error():
            raise errors.from_code(error.error_code, error.message)

    def done(self) -> bool:
        """Whether the save has ended, well or not."""
        return self._join(0)

    def cancel(self) -> None:
        """Stops the save, and returns once it has stopped. `resume=True` can go on with it.

        A job that has joined the save of another process only leaves it.
        """
        self._stop()
        self._join(30)

    @abc.abstractmethod
    def progress(self) -> Progress:
        """What is committed: `elements`, `bytes`, `parts_done`, `parts`, `fraction`, `skipped`."""

    @abc.abstractmethod
    def _join(self, timeout: float) -> bool: ...

    @abc.abstractmethod
    def _stop(self) -> None: ...

    @abc.abstractmethod
    def _error(self) -> errors.Error | None: ...


class FinishedJob(SaveJob):
    """A save that had nothing left to do. Its progress is read from the log."""

    def __init__(self, root: str, plan: Plan):
        super().__init__(root)
        self._plan, self._committed, self._log = plan, CommittedParts(plan), LogReader(root, plan)
        self._lock, self._skipped = threading.Lock(), 0

    def progress(self) -> Progress:
        with self._lock:
            if list(map(self._committed.add, self._log.read_on())):
                self._skipped = len(read_skipped(self._root))
            return self._committed.progress(self._skipped)

    def _join(self, timeout: float) -> bool:
        return True

    def _stop(self) -> None:
        """There is nothing to stop."""

    def _error(self) -> errors.Error | None:
        return None
