"""Timing, workloads and processes for the benchmarks."""

import contextlib
import functools
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import flags

import tfsnap
from contenders.base import touch
from contenders.tf_data import in_memory
from workloads import FOR_PIPELINES, WORKLOADS

REPEATS = flags.DEFINE_integer("repeats", 5, "Runs of each contender.", lower_bound=1)
PEERS_PYTHON = flags.DEFINE_string(
    "peers_python",
    str(Path(__file__).absolute().parents[1] / ".venv-trainers/bin/python"),
    "A Python with the peers that need PyTorch.",
)

MAIN = ("rows", "tokens", "images")

workload = functools.cache(lambda name: (WORKLOADS | FOR_PIPELINES)[name]())


def source(name: str) -> tf.data.Dataset:
    return in_memory(workload(name).columns)


def saved(folder: Path, name: str, make: Callable[[], tf.data.Dataset] | None = None) -> str:
    """The path of a snapshot with default settings, which is made on first use."""
    if not (folder / name).exists():
        tfsnap.distributed_save(make() if make else source(name), folder / name).wait()
    return str(folder / name)


class Seconds(float):
    """A time that was measured. If it is a median, `runs` has the times that it is from."""

    runs: Sequence[float] = ()


def median_of(runs: Sequence[float]) -> Seconds:
    median = Seconds(statistics.median(runs))
    median.runs = runs
    return median


def seconds(run: Callable[[], Any]) -> Seconds:
    """A function that returns `Seconds` has timed itself."""
    start = time.perf_counter()
    result = run()
    return result if isinstance(result, Seconds) else Seconds(time.perf_counter() - start)


def medians(
    *contenders: Callable[[], Any], tidy: Callable[[], Any] = lambda: None
) -> list[Seconds]:
    """Runs the contenders in turn, so that a slow moment hits them all."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(REPEATS.value):
        for run, taken in zip(contenders, times, strict=True):
            taken.append(seconds(run))
            tidy()
    return [median_of(taken) for taken in times]


def to_last_batch(start: Callable[[], Iterator[Any]]) -> tuple[Seconds, int]:
    """The time of a loop that reads every byte, and its rows.

    The clock stops at the last batch, since stock can take seconds to end and drop an iterator.
    """
    begun = ended = time.perf_counter()
    rows = 0
    for batch in start():
        touch(batch)
        rows += _rows_in(batch)
        ended = time.perf_counter()
    return Seconds(ended - begun), rows


def _rows_in(batch: Any) -> int:
    if isinstance(batch, (dict, tuple)):
        has_label = isinstance(batch, dict) and "label" in batch
        return _rows_in(batch["label"] if has_label else tf.nest.flatten(batch)[0])
    return int(batch.dense_shape[0]) if isinstance(batch, tf.SparseTensor) else len(batch)


def epoch(batches: Iterable[Any], rows: int) -> Callable[[], Seconds]:
    """Times a loop over the batches, and checks that it has got all the rows."""

    def run() -> Seconds:
        taken, count = to_last_batch(batches.__iter__)
        assert count == rows, f"{count} rows instead of {rows}"
        return taken

    return run


def report(what: str, result: str) -> None:
    print(f"| {what} | {result} |", flush=True)


def versus(ours: Seconds, theirs: Seconds) -> str:
    """Our speed as a multiple of theirs: the median of the turns, and their range."""
    ratios = [b / a for a, b in zip(ours.runs, theirs.runs, strict=True)]
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    return f"{statistics.median(ratios):.1f}x ({spread}): {ours:.3f} s against {theirs:.3f} s"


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
