"""Timing, workloads and processes for the benchmarks."""

import contextlib
import functools
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import flags

import tfsnap
from contenders.tf_data import in_memory
from workloads import FOR_PIPELINES, WORKLOADS

REPEATS = flags.DEFINE_integer("repeats", 5, "Runs of each contender.", lower_bound=1)

MAIN = ("rows", "tokens", "images")

workload = functools.cache(lambda name: (WORKLOADS | FOR_PIPELINES)[name]())


def source(name: str) -> tf.data.Dataset:
    return in_memory(workload(name).columns)


def saved(folder: Path, name: str, make: Callable[[], tf.data.Dataset] | None = None) -> str:
    """The path of an uncompressed snapshot, which is made on first use."""
    if not (folder / name).exists():
        tfsnap.distributed_save(
            make() if make else source(name), folder / name, compression=None
        ).wait()
    return str(folder / name)


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def medians(*contenders: Callable[[], Any], tidy: Callable[[], Any] = lambda: None) -> list[float]:
    """Runs the contenders in turn, so that a slow moment hits them all."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(REPEATS.value):
        for run, taken in zip(contenders, times, strict=True):
            taken.append(seconds(run))
            tidy()
    return [statistics.median(taken) for taken in times]


def epoch(dataset: tf.data.Dataset, rows: int) -> Callable[[], None]:
    """A Python loop over the batches, which checks that it has got all the rows."""

    def run() -> None:
        count = 0
        for batch in dataset:
            count += len(next(iter(batch.values())) if isinstance(batch, dict) else batch)
        assert count == rows, f"{count} rows instead of {rows}"

    return run


def report(what: str, result: str, target: str = "") -> None:
    print(f"| {what} | {result} | {target} |", flush=True)


def versus(ours: float, theirs: float) -> str:
    return f"{theirs / ours:.1f}x ({ours:.3f} s against {theirs:.3f} s)"


def bytes_read() -> int:
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


_PEAK = """
import re, sys, time, tensorflow as tf, tfsnap
def megabytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
list(tf.data.Dataset.range(1))
idle = megabytes("VmRSS")
{code}
print(megabytes("VmHWM") - idle)
"""


def memory(code: str, *arguments: Any) -> list[float]:
    """Runs `code` in a new process; returns the numbers it prints, and its peak MB above idle."""
    command = [sys.executable, "-c", _PEAK.format(code=code), *map(str, arguments)]
    return list(map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))


@contextlib.contextmanager
def service(workers: int, work_dir: Path) -> Iterator[str]:
    """A service that stock's save can use too, with each worker pinned to a core."""
    stock = tf.data.experimental.service
    dispatcher = stock.DispatchServer(
        stock.DispatcherConfig(work_dir=str(work_dir), fault_tolerant_mode=True)
    )
    address = dispatcher.target.removeprefix("grpc://")
    command = [
        sys.executable,
        "-m",
        "tfsnap",
        "worker",
        f"--dispatcher={address}",
        "--host=localhost",
    ]
    processes = [
        subprocess.Popen(["taskset", "-c", str(core), *command], stdout=subprocess.PIPE)
        for core in range(workers)
    ]
    try:
        assert all(process.stdout and process.stdout.readline() for process in processes)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.communicate()
        dispatcher.stop()
