"""`tfsnap.LocalCluster`."""

import atexit
import os
import select
import subprocess
import sys
import time
from types import TracebackType

from npsnap._base import arguments
from npsnap._base.exit_status import ends_normally
from npsnap._commit.thread_job import finish_or_cancel_saves
from tfsnap._write import servers

_START_S = 180


class LocalCluster:
    """A tf.data service on this machine: a dispatcher in this process, and worker processes.

    The servers have no authentication and listen on every interface. The workers end with this
    process, however it ends.

    >>> with tfsnap.LocalCluster(num_workers=1) as cluster:
    ...     tfsnap.distributed_save(tf.data.Dataset.range(9), folder / "c", cluster.address).wait()
    >>> len(tfsnap.load(folder / "c"))
    9

    Args:
        num_workers: How many worker processes to start.
        allow_python: Whether they may run the functions of `from_sequence` and `from_files`.

    Attributes:
        address: The dispatcher's `host:port`.
    """

    def __init__(self, num_workers: int = 2, *, allow_python: bool = False):
        count = arguments.integer("num_workers", num_workers, 0, 1024)
        self._dispatcher = servers.dispatcher(port=0)
        self.address: str = self._dispatcher.target.removeprefix("grpc://")
        self._workers: list[subprocess.Popen[bytes]] = []
        self._pid = os.getpid()
        atexit.register(self._at_exit)
        try:
            self._start_workers(count, ["--allow_python"] if allow_python else [])
        except BaseException:
            self._stop(finish=False)
            raise

    def _start_workers(self, count: int, flags: list[str]) -> None:
        command = [sys.executable, "-m", "npsnap", "worker", f"--dispatcher={self.address}"]
        command += ["--host=localhost", "--stop_with_stdin", *flags]
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ}
        for _ in range(count):
            # In a session of its own, a worker does not get the terminal's Ctrl-C.
            self._workers.append(
                subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,
                )
            )
        deadline = time.monotonic() + _START_S
        for worker in self._workers:
            assert worker.stdout
            ready, _, _ = select.select(
                [worker.stdout], [], [], max(deadline - time.monotonic(), 0)
            )
            if not ready or not worker.stdout.readline():
                raise RuntimeError(
                    "A worker process has not started. Its messages are on standard error; try "
                    "`python -m tfsnap worker` by hand."
                )

    def _stop(self, *, finish: bool) -> None:
        if self._dispatcher is None or os.getpid() != self._pid:
            return
        try:
            finish_or_cancel_saves(finish=finish, address=self.address)
        finally:
            for worker in self._workers:
                worker.kill()
            for worker in self._workers:
                worker.communicate()
            self._dispatcher.stop()
            self._dispatcher = None
            atexit.unregister(self._at_exit)

    def _at_exit(self) -> None:
        self._stop(finish=ends_normally())

    def stop(self) -> None:
        """Waits for this process's saves on the cluster, and then stops it."""
        self._stop(finish=True)

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Stops the cluster. After an exception, its saves are cancelled and not waited for."""
        succeeds = isinstance(error, SystemExit) and error.code in (None, 0)
        self._stop(finish=kind is None or succeeds)
