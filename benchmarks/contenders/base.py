"""What a contender must do, and the measurements that are taken of it."""

import abc
import ctypes
import gc
import itertools
import os
import pickle
import random
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workloads import Columns, Workload

_TRIAL_S = 0.25
_POINTS = 1000


def digests(columns: Columns) -> Iterator[int]:
    """A checksum for each row, whichever kind of array holds its values."""
    for row in zip(*(columns[key] for key in sorted(columns)), strict=True):
        parts = (
            value if isinstance(value, bytes) else np.asarray(value).tobytes() for value in row
        )
        yield zlib.crc32(b"".join(parts))


def touch(batch: Any) -> None:
    """Reads every byte of a batch, as cheaply as its form allows. A mapped file is so read too."""
    if isinstance(batch, np.ndarray) and batch.dtype.kind != "O":
        np.maximum.reduce(batch, None, initial=0)
    elif isinstance(batch, (dict, tuple)):
        for part in batch.values() if isinstance(batch, dict) else batch:
            touch(part)
    elif isinstance(batch, (list, np.ndarray)):
        b"".join(batch if isinstance(batch, list) else batch.flat)
    elif isinstance(batch, (bytes, memoryview)):
        zlib.adler32(batch)
    elif hasattr(batch, "dense_shape"):
        touch((batch.indices, batch.values))
    else:  # A scalar or a tensor, which in TensorFlow may be ragged.
        touch(np.asarray(getattr(batch, "flat_values", batch)))


def resumer_of_loader(new_loader: Callable[[], Any], steps: int) -> tuple[Callable[[], Any], Any]:
    """`Contender.resumer`, for a loader that has `state_dict` and `load_state_dict`."""
    loader = new_loader()
    iterator = iter(loader)
    for _ in range(steps):
        next(iterator)
    state = loader.state_dict()

    def resume() -> Any:
        restored = new_loader()
        restored.load_state_dict(state)
        return next(iter(restored))

    return resume, next(iterator)


class Contender(abc.ABC):
    keeps_order = True
    syncs = False

    def __init__(self, path: Path, data: Path):
        """`path` is its own to write; `data` is the file with the pickled workload."""
        self.path, self.data = path, data
        workload: Workload = pickle.loads(data.read_bytes())
        self.count, self.batch = workload.count, workload.batch
        self.sample = {key: column[0] for key, column in workload.columns.items()}
        self.sample = pickle.loads(pickle.dumps(self.sample))  # Not views of all the data.
        self.variable = isinstance(next(iter(workload.columns.values())), list)
        self._write: Callable[[], Any] | None = self.writer(workload.columns)
        self.setup = self.setups()[0]
        self._best: dict[bool | str, Any] = {}  # By whether it shuffles, and for a quick start.
        self._ordered = np.empty(0)
        self._opened: dict[bool, Iterable[Any]] = {}

    @abc.abstractmethod
    def writer(self, columns: Columns) -> Callable[[], Any]:
        """Gets the data ready in memory, and returns what writes it."""

    def setups(self) -> Sequence[Any]:
        """The ways to read that its docs suggest. `self.setup` is the one to use now."""
        return [None]

    @abc.abstractmethod
    def batches(self, shuffled: bool) -> Iterable[Any]:
        """Opens what was written."""

    def columns_of(self, batch: Any) -> Columns:
        return batch

    def indexable(self) -> Any:
        """What gives an element by its index, if anything does."""
        return None

    def row_of(self, element: Any) -> Columns:
        return element

    @abc.abstractmethod
    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        """Stops a shuffled epoch; returns what restores it and reads a batch, and that batch."""

    # The rest is what the driver calls.

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def write(self) -> None:
        """With the syncs that tfsnap makes by itself: of each file, and of each folder."""
        assert self._write
        self._write()
        for path in () if self.syncs else (*self.path.rglob("*"), self.path):
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)

    def _trial(self, setup: Any, shuffled: bool) -> tuple[float, float]:
        """The seconds to the first batch, and an estimate of those for an epoch."""
        self.setup, start = setup, time.perf_counter()
        batches = iter(self.batches(shuffled))
        next(batches)
        first, taken = time.perf_counter(), 0
        for _ in map(touch, batches):
            taken += 1
            if time.perf_counter() - first > _TRIAL_S:
                break
        rest = (time.perf_counter() - first) / taken * self.count / self.batch
        return first - start, first - start + rest

    def choose_setups(self) -> str:
        self._write = None
        ordered, shuffled = (
            {s: self._trial(s, mix) for s in self.setups()} for mix in (False, True)
        )
        self._best = {
            False: min(ordered, key=lambda setup: ordered[setup][1]),
            True: min(shuffled, key=lambda setup: shuffled[setup][1]),
            "start": min(shuffled, key=lambda setup: shuffled[setup][0]),
        }
        return str(self._best)

    def release(self) -> None:
        """Gives back all memory that is not in use, so that a peak can be told from idle."""
        self._opened.clear()
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)

    def _epoch(self, shuffled: bool) -> Iterable[Any]:
        if shuffled not in self._opened:
            self.setup = self._best[shuffled]
            self._opened[shuffled] = self.batches(shuffled)
        return self._opened[shuffled]

    def check(self, shuffled: bool) -> None:
        rows = itertools.chain.from_iterable(
            digests(self.columns_of(batch)) for batch in self._epoch(shuffled)
        )
        got, expected = np.fromiter(rows, np.uint32), np.load(self.data.with_suffix(".npy"))
        assert np.array_equal(np.sort(got), np.sort(expected)), "The data differs."
        if shuffled:
            assert np.mean(got == self._ordered) < 0.5, "It is not shuffled."
        else:
            assert not self.keeps_order or np.array_equal(got, expected), "It is out of order."
            self._ordered = got

    def read(self, shuffled: bool) -> float:
        """The seconds to the last batch."""
        start = end = time.perf_counter()
        batches = 0
        for _ in map(touch, self._epoch(shuffled)):
            batches, end = batches + 1, time.perf_counter()
        assert batches >= self.count / self.batch, "Batches are missing."
        return end - start

    def first_batch(self) -> float:
        self.setup, start = self._best["start"], time.perf_counter()
        batches = iter(self.batches(shuffled=True))
        touch(next(batches))
        return time.perf_counter() - start

    def point_read(self) -> float | None:
        source = self.indexable()
        if source is None:
            return None
        indices = random.Random(0).sample(range(self.count), _POINTS)
        source[0]
        start = time.perf_counter()
        for index in indices:
            touch(source[index])
        taken = time.perf_counter() - start
        expected = np.load(self.data.with_suffix(".npy"))
        rows = (self.row_of(source[index]) for index in indices[:20])
        got = [next(digests({key: [value] for key, value in row.items()})) for row in rows]
        assert len(set(got)) > 15 and np.isin(got, expected).all(), "The data differs."
        assert not self.keeps_order or got == list(expected[indices[:20]]), "The rows are others."
        return taken / _POINTS

    def rows_at(self, source: Any, indices: list[int]) -> Any:
        """A batch of the elements at some indices."""
        return source[indices]

    def list_read(self) -> float:
        source, chance = self.indexable(), random.Random(0)
        lists = [chance.sample(range(self.count), 256) for _ in range(8)]
        self.rows_at(source, [0])
        start = time.perf_counter()
        for indices in lists:
            touch(batch := self.rows_at(source, indices))
        taken = time.perf_counter() - start
        got, expected = (
            list(digests(self.columns_of(batch))),
            np.load(self.data.with_suffix(".npy")),
        )
        assert len(got) == 256 and np.isin(got, expected).all(), "The data differs."
        assert not self.keeps_order or got == list(expected[lists[-1]]), "The rows are others."
        return taken / len(lists)

    def restore(self) -> float:
        self.setup = self._best["start"]
        resume, expected = self.resumer(self.count // self.batch // 2)
        start = time.perf_counter()
        touch(batch := resume())
        taken = time.perf_counter() - start
        same = list(digests(self.columns_of(batch))) == list(digests(self.columns_of(expected)))
        assert same, "The restored iterator gives another batch."
        return taken
