"""The jobs of everyday_jobs.py, beside stock on the same files, with default settings."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from absl import flags

import tfsnap
from contenders.remote import Remote
from contenders.tf_data import in_memory
from everyday_jobs import JOBS, Job
from harness import Seconds, epoch, medians, memory, report, versus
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


def _pillow_peers(
    stack: contextlib.ExitStack, folder: Path, name: str, pictures: Any
) -> dict[str, Callable[[], Any]]:
    peers = {}
    for peer in ("DataLoader", "GrainThreads", "GrainProcesses"):
        remote = Remote("pillow_maps", peer, sys.executable, folder)
        stack.enter_context(contextlib.closing(remote))
        remote.call("begin", folder / f"{name}-{peer}", pictures, name, JOBS[name].batch)
        peers[peer] = functools.partial(remote.call, "epoch", len(pictures))
    return peers


def _warm_medians(*contenders: Callable[[], Any]) -> list[Seconds]:
    """A first turn starts threads and processes, and does not count."""
    for run in contenders:
        run()
    return medians(*contenders)


class _Resumable:
    def __init__(self, dataset: tf.data.Dataset):
        self._dataset = dataset

    def __iter__(self) -> Iterator[Any]:
        return tfsnap.ResumableIterator(self._dataset)


def everyday(folder: Path) -> None:
    for name in _CHOSEN.value:
        job = JOBS[name]
        path, columns = _saved(folder, job)
        ours, stock = job.on(tfsnap.load(path)), job.on(tf.data.Dataset.load(path))
        rows = len(next(iter(columns.values())))
        plain, resumable, theirs = _warm_medians(
            *(epoch(each, rows) for each in (ours, _Resumable(ours), stock))
        )
        report(f"{name} under `iter`, against stock", versus(plain, theirs))
        report(f"{name} under `ResumableIterator`, against stock", versus(resumable, theirs))


def everyday_peers(folder: Path) -> None:
    for name in (each for each in _CHOSEN.value if each in _IN_PILLOW):
        path, columns = _saved(folder, JOBS[name])
        pictures = columns[_IN_PILLOW[name]]
        with contextlib.ExitStack() as stack:
            peers = _pillow_peers(stack, folder, name, pictures)
            own = epoch(JOBS[name].on(tfsnap.load(path)), len(pictures))
            ours, *theirs = _warm_medians(own, *peers.values())
        for peer, taken in zip(peers, theirs, strict=True):
            report(f"{name}, against {peer}", versus(ours, taken))


def everyday_memory(folder: Path) -> None:
    for name in _CHOSEN.value:
        path, _ = _saved(folder, JOBS[name])
        (ours,), (stock,) = (memory(_EPOCH, name, path, each) for each in ("ours", "stock"))
        result = f"{ours / stock:.2f}x ({ours:.0f} MB against {stock:.0f} MB)"
        report(f"{name}: peak memory above idle, against stock", result)
