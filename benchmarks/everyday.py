"""The jobs of everyday_jobs.py, beside stock on the same files, with default settings."""

import contextlib
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import flags

import tfsnap
from contenders.remote import Remote
from contenders.tf_data import in_memory
from everyday_jobs import JOBS, Job
from harness import REPEATS, memory, report
from workloads import Columns

_CHOSEN = flags.DEFINE_list("jobs", list(JOBS), "The everyday jobs to run.")
_IN_PILLOW = {"imagenet": "jpeg", "resized": "jpeg", "cifar": "image"}  # With their columns.
_EPOCH = f"""
sys.path.insert(0, {str(Path(__file__).parent)!r})
from everyday_jobs import JOBS
idle = megabytes("VmRSS")
load = tfsnap.load if sys.argv[3] == "ours" else tf.data.Dataset.load
for batch in JOBS[sys.argv[1]].on(load(sys.argv[2])):
    pass
"""


def _saved(folder: Path, job: Job) -> tuple[str, Columns]:
    path, columns = folder / f"everyday-{job.data.__name__}", job.data()
    if not path.exists():
        tfsnap.distributed_save(in_memory(columns), path).wait()
    return str(path), columns


def _to_last_batch(start: Callable[[], Iterator[Any]], batches: int) -> float:
    """The clock stops before the iterator is dropped, which can take stock a while."""
    begun = time.perf_counter()
    iterator = start()
    for _ in range(batches):
        next(iterator)
    taken = time.perf_counter() - begun
    assert next(iterator, None) is None, "There are more batches than rows for them."
    return taken


def _pillow_peers(
    stack: contextlib.ExitStack, folder: Path, name: str, pictures: Any
) -> dict[str, Callable[[], float]]:
    def epoch(remote: Remote) -> float:
        return remote.call("epoch", len(pictures))[0]

    peers = {}
    for peer in ("DataLoader", "GrainThreads", "GrainProcesses"):
        remote = Remote("pillow_maps", peer, sys.executable, folder)
        stack.enter_context(contextlib.closing(remote))
        remote.call("begin", folder / f"{name}-{peer}", pictures, name, JOBS[name].batch)
        peers[peer] = functools.partial(epoch, remote)
    return peers


def _times(contenders: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    """They take turns. The first turn starts threads and processes, and does not count."""
    turns = [[run() for run in contenders.values()] for _ in range(REPEATS.value + 1)]
    return dict(zip(contenders, map(list, zip(*turns[1:], strict=True)), strict=True))


def _ratio(ours: list[float], theirs: list[float]) -> str:
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"


def _run(folder: Path, name: str, *, with_peers: bool) -> None:
    job = JOBS[name]
    path, columns = _saved(folder, job)
    batches = -(-len(next(iter(columns.values()))) // job.batch)
    ours, stock = job.on(tfsnap.load(path)), job.on(tf.data.Dataset.load(path))
    starts = {"iter": ours.__iter__, "ResumableIterator": lambda: tfsnap.ResumableIterator(ours)}
    starts = {"iter": ours.__iter__} if with_peers else starts | {"stock": stock.__iter__}
    contenders = {k: functools.partial(_to_last_batch, v, batches) for k, v in starts.items()}
    with contextlib.ExitStack() as stack:
        peers = _pillow_peers(stack, folder, name, columns[_IN_PILLOW[name]]) if with_peers else {}
        times = _times({**contenders, **peers})
    seconds = {each: statistics.median(taken) for each, taken in times.items()}
    pairs = [("iter", each) for each in peers] or [(each, "stock") for each in [*starts][:2]]
    for a, b in pairs:
        result = f"{_ratio(times[a], times[b])}: {seconds[a]:.3f} s against {seconds[b]:.3f} s"
        report(f"{name} under `{a}`, against {b}", result, "" if peers else job.target)


def everyday(folder: Path) -> None:
    for name in _CHOSEN.value:
        _run(folder, name, with_peers=False)


def everyday_peers(folder: Path) -> None:
    for name in (each for each in _CHOSEN.value if each in _IN_PILLOW):
        _run(folder, name, with_peers=True)


def everyday_memory(folder: Path) -> None:
    for name in _CHOSEN.value:
        path, _ = _saved(folder, JOBS[name])
        (ours,), (stock,) = (memory(_EPOCH, name, path, each) for each in ("ours", "stock"))
        result = f"{ours / stock:.2f}x ({ours:.0f} MB against {stock:.0f} MB)"
        report(f"{name}: peak memory above idle, against stock", result, "1.5x")
