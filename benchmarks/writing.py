"""Saving snapshots, and appending slices."""

import itertools
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfsnap
from harness import MAIN, REPEATS, medians, memory, report, service, source, versus, workload

_numbers = itertools.count()


def _fresh(folder: Path) -> Path:
    return folder / "scratch" / str(next(_numbers))


def _tidy(folder: Path) -> Callable[[], None]:
    """Removes what was written, and keeps its write-back from slowing the next contender."""

    def tidy() -> None:
        for chunks in folder.glob("scratch/*/chunks"):
            shutil.rmtree(chunks)
        for file in folder.glob("scratch/*"):
            if file.is_file():
                file.unlink()
        os.sync()

    (folder / "scratch").mkdir(exist_ok=True)
    return tidy


def _ours(folder: Path, dataset: tf.data.Dataset, address: str | None) -> Callable[[], None]:
    def run() -> None:
        job = tfsnap.distributed_save(dataset, _fresh(folder), address)
        job.wait()
        assert job.progress().elements == len(dataset)

    return run


def _stock(folder: Path, dataset: tf.data.Dataset, address: str) -> Callable[[], None]:
    def run() -> None:
        path = _fresh(folder)
        tf.data.experimental.distributed_save(dataset, str(path), address)
        while not (path / "DONE").exists():
            assert not (path / "ERROR").exists()
            time.sleep(0.01)

    return run


def _in_slabs(name: str) -> tf.data.Dataset:
    """Stock writes a file for each element of its source, so it is best given a few large ones."""
    slabs = next(iter(source(name).batch(workload(name).count // 16).batch(16)))
    return tf.data.Dataset.from_tensor_slices(slabs).unbatch()


def _costly(n: tf.Tensor) -> tf.Tensor:
    matrix = tf.fill([128, 128], tf.cast(n, tf.float32) * 1e-9)
    for _ in range(40):
        matrix = tf.tanh(matrix @ matrix + 1e-3)
    return matrix[0]


def save(folder: Path) -> None:
    with service(2, _fresh(folder)) as two:
        for name in MAIN:
            dataset = _in_slabs(name)
            ours, stock = medians(
                _ours(folder, dataset, two), _stock(folder, dataset, two), tidy=_tidy(folder)
            )
            report(
                f"Save {name} on two workers, against stock",
                versus(ours, stock),
            )


def ragged(folder: Path) -> None:
    rows = workload("ragged").columns["tokens"]
    values = np.concatenate(rows)
    even = values[: len(values) // len(rows) * len(rows)].reshape(len(rows), -1)
    ours, dense = medians(
        _ours(folder, source("ragged"), None),
        _ours(folder, tf.data.Dataset.from_tensor_slices(even), None),
        tidy=_tidy(folder),
    )
    report("Save ragged rows, against the same bytes dense", versus(ours, dense))


def costly(folder: Path) -> None:
    dataset = tf.data.Dataset.range(1920).shuffle(1920).map(_costly, tf.data.AUTOTUNE)
    saving, iterating = medians(
        _ours(folder, dataset, None), lambda: dataset.reduce(0, lambda n, _: n + 1)
    )
    report(
        "A costly map on all cores: saved, against merely iterated",
        f"{iterating / saving:.2f}x ({saving:.2f} s against {iterating:.2f} s)",
    )
    dataset = tf.data.Dataset.range(1920).shuffle(1920).map(_costly)
    with service(2, _fresh(folder)) as two, service(1, _fresh(folder)) as one:
        both, single = medians(_ours(folder, dataset, two), _ours(folder, dataset, one))
        report("A costly map after a shuffle: two workers, against one", versus(both, single))


def follow(folder: Path) -> None:
    def delay() -> float:
        produced = []

        def generate() -> Iterator[int]:
            for n in range(10**9):
                produced.append(time.monotonic())
                yield n
                time.sleep(0.005)

        path = _fresh(folder)
        dataset = tf.data.Dataset.from_generator(
            generate, output_signature=tf.TensorSpec([], tf.int64)
        )
        job = tfsnap.distributed_save(dataset, path)
        next(iter(tfsnap.load(path, wait=True).batch(32)))
        waited = time.monotonic() - produced[31]
        job.cancel()
        return waited

    waited = statistics.median(delay() for _ in range(REPEATS.value))
    report(
        "From producing the first batch to reading it, in a save of two months",
        f"{waited:.2f} s",
    )


def slices(folder: Path) -> None:
    tidy = _tidy(folder)

    def append(count: int, piece: tf.Tensor, *, merge: bool) -> Callable[[], None]:
        def run() -> None:
            file, size = _fresh(folder), len(piece)
            for i in range(count):
                tfsnap.append_slices(file, ["v"], [f"{count * size} {i * size},{size}"], [piece])
            if merge:
                tfsnap.merge_appended_slices(file)

        return run

    piece = tf.random.normal([4 << 20])
    specs = [f"{32 * len(piece)} {i * len(piece)},{len(piece)}" for i in range(32)]
    ours, stock = medians(
        append(32, piece, merge=True),
        lambda: tf.raw_ops.SaveSlices(
            filename=str(_fresh(folder)),
            tensor_names=["v"] * 32,
            shapes_and_slices=specs,
            data=[piece] * 32,
        ),
        tidy=tidy,
    )
    report("Append and merge 512 MB, against one `SaveSlices`", versus(ours, stock))
    few, many = medians(
        append(1000, piece[:8], merge=False), append(10_000, piece[:8], merge=False)
    )
    report(
        "10,000 small appends, against 1,000",
        f"{many / few:.1f}x the time ({many:.2f} s)",
    )
    code = (
        "count, size = int(sys.argv[2]), 4 << 20\n"
        "for i in range(count):\n"
        "    spec = f'{count * size} {i * size},{size}'\n"
        "    tfsnap.append_slices(sys.argv[1], ['v'], [spec], [tf.fill([size], 1.5)])\n"
        "tfsnap.merge_appended_slices(sys.argv[1])"
    )
    extra = [memory(code, _fresh(folder), n)[0] for n in (13, 128)]
    tidy()
    report(
        "Extra memory to append and merge 0.2 GB and 2 GB in 16 MB slices",
        "{:.0f} MB and {:.0f} MB".format(*extra),
    )
