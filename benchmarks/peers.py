"""Both packages beside their peers and the physical limit: tables, and a chart."""

import collections
import contextlib
import json
import os
import pickle
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags, logging

import peers_report
from contenders import CONTENDERS
from contenders.base import digests
from contenders.remote import Remote
from harness import PEERS_PYTHON, REPEATS
from workloads import WORKLOADS

CHOSEN = flags.DEFINE_list("workloads", list(WORKLOADS), "Those to run beside the peers.")
ONLY = flags.DEFINE_list("contenders", list(CONTENDERS), "Which to run; Npsnap must be one.")
CHART = flags.DEFINE_string("chart", None, "The image file to draw the chart in.")
FIGURES = flags.DEFINE_string("figures", None, "A JSON file for the figures as they are taken.")
BUDGET = flags.DEFINE_float("budget", 2, "The seconds after which a contender repeats no more.")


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
        logging.info("%s: %d runs, from %.3g s to %.3g s", name, len(taken), min(taken), max(taken))
        yield name, statistics.median(taken), cpu[name] / len(taken)


def _measure(everyone: list[Remote], workload: str, folder: Path) -> peers_report.Figures:
    figures: peers_report.Figures = collections.defaultdict(dict)
    readers = [remote for remote in everyone if remote.name != "Limit"]

    def timed(what: str, remotes: list[Remote], *call: Any, **options: Any) -> None:
        logging.info("%s: %s", workload, what)
        for name, seconds, cpu in _in_turns(remotes, *call, **options):
            figures[what][name], figures[f"{what} cpu"][name] = seconds, cpu

    def chill(remote: Remote) -> None:
        remote.call("release")  # Pages that are mapped would stay.
        _evict(folder)

    data = folder / "data.pickle"
    made = WORKLOADS[workload]()
    data.write_bytes(pickle.dumps(made))
    np.save(data.with_suffix(".npy"), np.fromiter(digests(made.columns), np.uint32))
    for remote in everyone:
        remote.call("begin", folder / remote.name, data)
    timed("write", everyone, "write", before=lambda remote: (remote.call("clear"), os.sync()))
    os.sync()
    for remote in readers:
        logging.info("%s reads with %s", remote.name, remote.call("choose_setups")[1])
        for what, shuffled in (("ordered memory", False), ("shuffled memory", True)):
            figures[what][remote.name] = remote.extra_megabytes("check", shuffled)
    timed("ordered", everyone, "read", False)
    timed("shuffled", readers, "read", True)
    timed("first batch", readers, "first_batch")
    timed("restore", readers, "restore")
    indexable = [remote for remote in readers if remote.call("point_read")[1]]
    timed("point", indexable, "point_read")
    timed("list", indexable, "list_read")
    timed("cold ordered", everyone, "read", False, before=chill)
    timed("cold shuffled", readers, "read", True, before=chill)
    if "Limit" in figures["cold ordered"]:  # What the disk gives, in any order.
        figures["cold shuffled"]["Limit"] = figures["cold ordered"]["Limit"]
    return figures


def peers(folder: Path) -> None:
    if set(CHOSEN.value) - set(WORKLOADS):
        raise app.UsageError(f"The workloads are: {', '.join(WORKLOADS)}.")
    if set(ONLY.value) - set(CONTENDERS) or "Npsnap" not in ONLY.value:
        raise app.UsageError(f"The contenders are Npsnap and any of: {', '.join(CONTENDERS)}.")
    if "Stock" in ONLY.value and "Tfsnap" not in ONLY.value:
        raise app.UsageError("Stock reads Tfsnap's files too, so it needs that contender.")
    results = {}
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        other = os.path.abspath(PEERS_PYTHON.value)
        remotes = [
            Remote(
                CONTENDERS[name].module,
                name,
                other if CONTENDERS[name].apart else sys.executable,
                scratch,
            )
            for name in CONTENDERS
            if name in ONLY.value
        ]
        for remote in remotes:
            stack.callback(remote.close)
        for workload in CHOSEN.value:
            (scratch / workload).mkdir()
            results[workload] = _measure(remotes, workload, scratch / workload)
            shutil.rmtree(scratch / workload)
            if FIGURES.value:
                Path(FIGURES.value).write_text(json.dumps(results))
    print(f"\n{peers_report.tables(results)}")
    if CHART.value:
        peers_report.draw(results, CHART.value)
