"""What parts and workers cost the dispatcher and the coordinator."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil
import tensorflow as tf

import tfsnap
from harness import report
from tfsnap._format.lease import read_lease
from tfsnap._write import service

_WORKERS = """
import sys
from tfsnap._write import servers
workers = [servers.worker(sys.argv[1], 0, "localhost") for _ in range(int(sys.argv[2]))]
print(flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def _cluster(workers: int) -> Iterator[tuple[str, psutil.Process]]:
    """A dispatcher's address and process. The workers share one more process."""
    with contextlib.ExitStack() as stack:

        def start(*arguments: str) -> tuple[str, psutil.Process]:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], **pipes))
            stack.callback(process.kill)
            return process.stdout.readline().strip(), psutil.Process(process.pid)

        address, dispatcher = start("-m", "tfsnap", "dispatcher", "--host=localhost")
        start("-c", _WORKERS, address, str(workers))
        yield address, dispatcher


@contextlib.contextmanager
def _cpu_seconds(dispatcher: psutil.Process) -> Iterator[list[float]]:
    """Gives the CPU seconds used within it: by the dispatcher, by this process, and by those of
    its threads that run Python and last throughout."""
    caller = psutil.Process()

    def so_far() -> list[float]:
        python = {thread.native_id for thread in threading.enumerate()}
        threads = [t.user_time + t.system_time for t in caller.threads() if t.id in python]
        return [sum(dispatcher.cpu_times()[:2]), sum(caller.cpu_times()[:2]), sum(threads)]

    used = so_far()
    yield used
    used[:] = (after - before for after, before in zip(so_far(), used, strict=True))


def coordination(folder: Path) -> None:
    parts = 4000  # The plan for 250 workers.
    with (
        _cluster(2) as (address, dispatcher),
        mock.patch.object(service, "count_workers", return_value=parts // 16),
        _cpu_seconds(dispatcher) as used,
    ):
        job = tfsnap.distributed_save(tf.data.Dataset.range(parts), folder / "parts", address)
        job.wait()
    assert job.progress().parts == parts
    report(
        "CPU time for each part of one chunk, in the dispatcher and the caller",
        "{:.2f} ms and {:.2f} ms".format(*(1e3 * cpu / parts for cpu in used[:2])),
    )

    os.mkfifo(pipe := folder / "pipe")  # Nobody writes to it, so the workers only report.
    stuck = tf.data.Dataset.range(10_000).map(lambda _: tf.io.read_file(str(pipe)))
    span = 10
    for workers in (4, 16, 48):
        with _cluster(workers) as (address, dispatcher):
            job = tfsnap.distributed_save(stuck, path := folder / f"stuck-{workers}", address)
            time.sleep(5)
            with _cpu_seconds(dispatcher) as used:
                time.sleep(span)
            assert read_lease(str(path))["workers"] == workers, "Some workers are not heard."
            job.cancel()
        report(
            f"CPU time a second for each of {workers} busy workers: the dispatcher, the caller, "
            "and its Python alone",
            "{:.1f}, {:.1f} and {:.1f} ms".format(*(1e3 * cpu / workers / span for cpu in used)),
        )
