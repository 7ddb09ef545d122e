"""More data, more chunks, more parts and more workers."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil
import tensorflow as tf

import tfsnap
from harness import COUNTS, medians, memory, report, saved, seconds, workload
from tfsnap import _format, _service, _snapshot, _store


def tenfold(folder: Path) -> None:
    for name in COUNTS:
        source, batch = saved(folder, name), workload(name).batch
        paths = {times: folder / f"{name}-{times}" for times in (1, 10)}
        steps = {
            "save": "tfsnap.distributed_save(tfsnap.load(source).repeat(times), path, None, None)"
            ".wait()",
            "read": f"for _ in tfsnap.load(path).batch({batch}): pass",
            "shuffle": f"for _ in tfsnap.load(path).global_shuffle(1).batch({batch}): pass",
        }
        results = []
        for what, code in steps.items():
            code = f"source, path, times = *sys.argv[1:3], int(sys.argv[3])\n{code}"
            small, large = (memory(code, source, path, times) for times, path in paths.items())
            results.append(
                f"{what}: {large.seconds / small.seconds:.1f}x the time, "
                f"{small.extra:.0f} and {large.extra:.0f} MB"
            )
        for path in paths.values():
            shutil.rmtree(path)
        report(f"Ten times the {name}, against once", "; ".join(results), "11x, flat")


def chunks(folder: Path) -> None:
    """Commits copies of one chunk, as a coordinator does, with a reader following."""
    small = saved(folder, "one", lambda: tf.data.Dataset.from_tensors(7))
    plan, root = _format.read_plan(small), str(folder / "many")
    (commit,) = (c for c in _format.read_log(small, plan)[0] if c.elements)
    data, index = (Path(small, d, commit.name).read_bytes() for d in ("chunks", "tfsnap/index"))
    names = (_snapshot.SPEC_FILE, _snapshot.METADATA_FILE)
    files = {name: Path(small, name).read_bytes() for name in names}
    store = _store.Store(root, dataclasses.replace(plan, elements=None), files, new=True)

    def add(count: int) -> None:
        numbers = range(len(store.commits), len(store.commits) + count)
        for n in numbers:
            Path(store.staging, f"{n}").write_bytes(data)
            Path(store.staging, f"{n}.index").write_bytes(index)
        store.commit([(f"{n}", commit._replace(number=n, flags=0)) for n in numbers])

    def poll() -> float:
        follower = iter(tfsnap.load(root).skip(len(store.commits) - 1))
        next(follower)
        return sorted((add(1), seconds(lambda: next(follower)))[1] for _ in range(21))[10]

    add(10)
    early = poll()
    while len(store.commits) < 100_000:
        add(1000)
    late = poll()
    store.finish()
    os.sync()
    few, many = medians(*(lambda p=path: next(iter(tfsnap.load(p))) for path in (small, root)))
    extra = memory("next(iter(tfsnap.load(sys.argv[1])))", root).extra
    report(
        "Open 100,000 chunks and read an element, against one chunk",
        f"{many - few:.2f} s more; {extra:.0f} MB; a manifest of "
        f"{Path(root, 'tfsnap/manifest').stat().st_size / 1e6:.1f} MB",
        "1 s",
    )
    report(
        "A follower's step to a new chunk, after 10 chunks and after 100,000",
        f"{early * 1e3:.2f} ms and {late * 1e3:.2f} ms",
        "flat",
    )


_WORKERS = """
import sys
from tfsnap import _servers
workers = [_servers.worker(sys.argv[1], 0, "localhost") for _ in range(int(sys.argv[2]))]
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
    """Gives the CPU seconds that the dispatcher and this process have used within it."""
    processes = (dispatcher, psutil.Process())
    used = [sum(process.cpu_times()[:2]) for process in processes]
    yield used
    used[:] = (sum(p.cpu_times()[:2]) - before for p, before in zip(processes, used, strict=True))


def cluster(folder: Path) -> None:
    parts = 4000  # The plan for 250 workers.
    with (
        _cluster(2) as (address, dispatcher),
        mock.patch.object(_service, "count_workers", return_value=parts // 16),
        _cpu_seconds(dispatcher) as used,
    ):
        job = tfsnap.distributed_save(tf.data.Dataset.range(parts), folder / "parts", address)
        job.wait()
    assert job.progress().parts == parts
    report(
        "CPU time for each part of one chunk, in the dispatcher and the coordinator",
        "{:.2f} ms and {:.2f} ms".format(*(1e3 * cpu / parts for cpu in used)),
    )

    os.mkfifo(pipe := folder / "pipe")  # Nobody writes to it, so the workers only report.
    stuck = tf.data.Dataset.range(10_000).map(lambda _: tf.io.read_file(str(pipe)))
    loads, sizes, span = [], (4, 64), 5
    for workers in sizes:
        with _cluster(workers) as (address, dispatcher):
            job = tfsnap.distributed_save(stuck, folder / f"stuck-{workers}", address)
            time.sleep(4)
            with _cpu_seconds(dispatcher) as used:
                time.sleep(span)
            assert not job.done()
            job.cancel()
        loads.append(used)
    each = [(many - few) / (sizes[1] - sizes[0]) / span for few, many in zip(*loads, strict=True)]
    report(
        "CPU time a second for each busy worker, in the dispatcher and the coordinator",
        "{:.2f} ms and {:.2f} ms".format(*(1e3 * cpu for cpu in each)),
    )
