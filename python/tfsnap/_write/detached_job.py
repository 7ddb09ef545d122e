"""A save that another process coordinates, so that it outlives its caller."""

import contextlib
import subprocess
import sys
import tempfile

import tensorflow as tf

from npsnap._base import errors
from npsnap._commit.caller import cancelled_error
from npsnap._commit.committer import Committer, SaveIsRunningError
from npsnap._commit.job import FinishedJob
from npsnap._format.plan import Plan
from npsnap._format.snapshot import is_finished, read_error


class DetachedJob(FinishedJob):
    """A save whose coordinator is `tfsnap resume`, in a session of its own."""

    def __init__(self, root: str, plan: Plan, address: str | None):
        super().__init__(root, plan)
        self._is_cancelled = False
        command = [sys.executable, "-m", "npsnap", "resume", "--noprogress"]
        command += [f"--dispatcher={address}"] if address else []
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, "--", root],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def _join(self, timeout: float) -> bool:
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return False
        return True

    def _stop(self) -> None:
        self._is_cancelled |= not self.done()
        self._process.terminate()

    def cancel(self) -> None:
        super().cancel()
        # A process that is stopped while it starts has told the readers nothing.
        if self.done() and not is_finished(self._root) and not read_error(self._root):
            with contextlib.suppress(SaveIsRunningError):  # It had only joined that.
                Committer(self._root, self._plan, {}, new=False).close(cancelled_error(self._root))

    def _error(self) -> tf.errors.OpError | None:
        if is_finished(self._root):
            return None
        if self._is_cancelled:
            return cancelled_error(self._root)
        self._output.seek(0)
        return read_error(self._root) or errors.make(
            errors.AbortedError,
            f"The detached save to {self._root} has ended with status {self._process.returncode}. "
            f"Go on with `tfsnap resume`. It said: "
            f"{self._output.read()[-2000:].decode(errors='replace')}",
        )
