"""Measures tfsnap beside its peers and the physical limit; prints tables and draws a chart.

python benchmarks/peers.py --litdata_python=PYTHON [WORKLOAD ...]
"""

import collections
import contextlib
import os
import pickle
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from absl import app, flags, logging

import peers_report
from contenders.base import digests
from workloads import WORKLOADS

# By class: its module. Those that use tfsnap's files come after it.
CONTENDERS = {
    "Tfsnap": "tf_data",
    "TfsnapSnappy": "tf_data",
    "Stock": "tf_data",
    "StockSnappy": "tf_data",
    "TfRecord": "tf_data",
    "Grain": "array_record_grain",
    "LitData": "lit_data",
    "Limit": "limit",
}

LITDATA_PYTHON = flags.DEFINE_string("litdata_python", sys.executable, "A Python with litData.")
ONLY = flags.DEFINE_list("contenders", list(CONTENDERS), "Which to run; Tfsnap must be one.")
CHART = flags.DEFINE_string("chart", None, "The image file to draw the chart in.")
REPEATS = flags.DEFINE_integer("repeats", 9, "The most runs of a measurement.", lower_bound=1)
BUDGET = flags.DEFINE_float("budget", 2, "The seconds after which a contender repeats no more.")

_QUIET = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}


class Remote:
    """A contender's process."""

    def __init__(self, name: str, folder: Path):
        self.name = name
        python = os.path.abspath(LITDATA_PYTHON.value) if name == "LitData" else sys.executable
        self._process = subprocess.Popen(
            [python, "-m", "contenders", CONTENDERS[name], name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parent,
            env=os.environ | _QUIET | {"TMPDIR": str(folder)},
        )

    def close(self) -> None:
        self._process.communicate()

    def call(self, method: str, *arguments: Any) -> tuple[float, Any]:
        """The seconds that a method takes, and its result."""
        assert self._process.stdin and self._process.stdout
        pickle.dump((method, arguments), self._process.stdin)
        self._process.stdin.flush()
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise SystemExit(f"{self.name} has failed in `{method}`.") from None

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        root, total = psutil.Process(self._process.pid), 0.0
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                total += measure(process)
        return total

    def cpu_seconds(self) -> float:
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def _megabytes(self) -> float:
        def own(process: psutil.Process) -> float:
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", text))) / 1000

        return self._sum(own)

    def extra_megabytes(self, method: str, *arguments: Any) -> float:
        """The most memory above idle that it and its children hold during a call."""
        self.call("release")
        samples, done = [self._megabytes()], threading.Event()

        def sample() -> None:
            while not done.wait(0.02):
                samples.append(self._megabytes())

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        self.call(method, *arguments)
        done.set()
        sampler.join()
        return max(samples) - samples[0]


def _evict(folder: Path) -> None:
    os.sync()
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _in_turns(
    remotes: list[Remote],
    method: str,
    *arguments: Any,
    before: Callable[[Remote], Any] = lambda _: None,
) -> Iterator[tuple[str, float, float]]:
    """For each contender, the median seconds of a method and its mean CPU seconds.

    They take turns, so that a slow moment hits them all. A method that returns a number has
    timed itself.
    """
    times, cpu, spent = collections.defaultdict(list), collections.Counter(), collections.Counter()
    for _ in range(REPEATS.value):
        for remote in (r for r in remotes if spent[r.name] < BUDGET.value):
            before(remote)
            cpu[remote.name] -= remote.cpu_seconds()
            seconds, own = remote.call(method, *arguments)
            cpu[remote.name] += remote.cpu_seconds()
            spent[remote.name] += seconds
            times[remote.name].append(seconds if own is None else own)
    for name, taken in times.items():
        yield name, statistics.median(taken), cpu[name] / len(taken)


def _measure(everyone: list[Remote], workload: str, folder: Path) -> peers_report.Figures:
    figures: peers_report.Figures = collections.defaultdict(dict)
    readers = [remote for remote in everyone if remote.name != "Limit"]

    def timed(what: str, remotes: list[Remote], *call: Any, **options: Any) -> None:
        logging.info("%s: %s", workload, what)
        for name, seconds, cpu in _in_turns(remotes, *call, **options):
            figures[what][name], figures[f"{what} cpu"][name] = seconds, cpu

    data = folder / "data.pickle"
    made = WORKLOADS[workload]()
    data.write_bytes(pickle.dumps(made))
    np.save(data.with_suffix(".npy"), np.fromiter(digests(made.columns), np.uint32))
    for remote in everyone:
        remote.call("begin", folder / remote.name, data)
    timed("write", everyone, "write", before=lambda remote: (remote.call("clear"), os.sync()))
    os.sync()
    for remote in readers:
        logging.info("%s reads with %s", remote.name, remote.call("choose_setup")[1])
        for what, shuffled in (("shuffled memory", True), ("ordered memory", False)):
            figures[what][remote.name] = remote.extra_megabytes("check", shuffled)
    timed("ordered", everyone, "read", False)
    timed("shuffled", readers, "read", True)
    timed("first batch", readers, "first_batch")
    timed("restore", readers, "restore")
    timed("point", [r for r in readers if r.call("point_read")[1]], "point_read")
    timed("cold ordered", everyone, "read", False, before=lambda _: _evict(folder))
    timed("cold shuffled", readers, "read", True, before=lambda _: _evict(folder))
    return figures


def main(argv: list[str]) -> None:
    if set(argv[1:]) - set(WORKLOADS):
        raise app.UsageError(f"The workloads are: {', '.join(WORKLOADS)}.")
    if set(ONLY.value) - set(CONTENDERS) or "Tfsnap" not in ONLY.value:
        raise app.UsageError(f"The contenders are Tfsnap and any of: {', '.join(CONTENDERS)}.")
    results = {}
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfsnap-peers-")))
        remotes = [Remote(name, scratch) for name in CONTENDERS if name in ONLY.value]
        for remote in remotes:
            stack.callback(remote.close)
        for workload in argv[1:] or WORKLOADS:
            (scratch / workload).mkdir()
            results[workload] = _measure(remotes, workload, scratch / workload)
            shutil.rmtree(scratch / workload)
    print(peers_report.tables(results))
    if CHART.value:
        peers_report.draw(results, CHART.value)


if __name__ == "__main__":
    app.run(main)
