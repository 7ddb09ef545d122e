"""What parts and workers cost the dispatcher and the coordinator, and how soon it acts."""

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
from absl import logging

import tfsnap
from harness import report
from tfsnap._write import service

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from simulation.disk import Faults
from simulation.save import Save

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
        numbers = tf.data.Dataset.range(parts).map(tf.identity)  # A mere copy has few parts.
        job = tfsnap.distributed_save(numbers, folder / "parts", address)
        job.wait()
    assert job.progress().parts == parts
    report(
        "CPU time for each part of one chunk, in the dispatcher and the caller",
        "{:.2f} ms and {:.2f} ms".format(*(1e3 * cpu / parts for cpu in used[:2])),
    )

    os.mkfifo(pipe := folder / "pipe")  # Nobody writes to it, so the workers only report.
    stuck = tf.data.Dataset.range(10_000).map(lambda _: tf.io.read_file(str(pipe)))
    span = 10  # It ends before the parts get second attempts.
    for workers in (4, 16, 48):
        with _cluster(workers) as (address, dispatcher):
            job = tfsnap.distributed_save(stuck, folder / f"stuck-{workers}", address)
            time.sleep(5)
            with _cpu_seconds(dispatcher) as used, mock.patch.object(logging, "warning") as warn:
                time.sleep(span)
            assert not warn.called, "Some workers are not heard."
            job.cancel()
        report(
            f"CPU time a second for each of {workers} busy workers: the dispatcher, the caller, "
            "and its Python alone",
            "{:.1f}, {:.1f} and {:.1f} ms".format(*(1e3 * cpu / workers / span for cpu in used)),
        )


def simulated(_: Path) -> None:
    """The real coordinator among simulated workers. Its CPU time passes on the simulated clock."""
    for threads in (1, 16):
        # A part takes about 30 s, and a call to the store 50 ms.
        with Save(0, [150] * (4000 * threads), is_bucket=True, chunk_chance=0) as save:
            for _worker in range(2000):
                save.cluster.add_worker(threads)
            script = save.add_script(Faults(seconds=0.05))
            script.cpu_takes_time = True
            loads = []
            while not script.is_dead:
                before = script.cpu_seconds
                save.run(10)
                loads.append((script.cpu_seconds - before) / 10)
            assert script.has_succeeded
            report(
                f"Coordinating 2,000 simulated workers of {threads} core(s), in its busiest 10 s",
                f"{max(loads):.2f} of a core; "
                f"{save.cluster.jobs_started - 1} writer jobs for parts that were taken for lost",
            )
    with Save(0, [400] * 4, is_bucket=True, chunk_chance=1) as save:
        workers = [save.cluster.add_worker(1) for _worker in range(4)]
        save.add_script(Faults(seconds=0.1))  # A commit is six calls.
        save.world.run(10)
        workers[0].is_dead = True
        save.world.run(100, lambda: save.cluster.jobs_started > 1)
        report("A dead worker is noticed, with commits of 0.6 s", f"{save.world.now - 10:.1f} s")
