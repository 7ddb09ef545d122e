"""TFRecord files that are read in place, and windows over a time series."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfsnap
from everyday_jobs import examples, parsed
from harness import epoch, medians, memory, report, saved, versus

AUTOTUNE = tf.data.AUTOTUNE
_OPEN = """
import glob
files, start = sorted(glob.glob(sys.argv[1] + "/*")), time.perf_counter()
next(iter({dataset}.batch(256)))
print(time.perf_counter() - start)
"""
_OURS = "tfsnap.TFRecordDataset(files, index=sys.argv[2])"


def _write(folder: Path, files: int, each: int) -> list[str]:
    folder.mkdir()
    made, names = examples()["record"], [str(folder / f"{n:05}") for n in range(files)]
    for n, name in enumerate(names):
        with tf.io.TFRecordWriter(name) as file:
            for row in range(n * each, (n + 1) * each):
                file.write(made[row % len(made)])
    return names


def records(folder: Path) -> None:
    files, index, count = _write(folder / "records", 16, 12_500), folder / "index", 200_000

    class Ours:
        """Each epoch opens the files anew."""

        def __iter__(self) -> Any:
            rows = tfsnap.TFRecordDataset(files, index=index).global_shuffle(1)
            return iter(rows.map(parsed).batch(256))

    def with_no_index() -> float:
        shutil.rmtree(index, ignore_errors=True)
        return epoch(Ours(), count)()

    names = tf.data.Dataset.list_files(files)
    rows = names.interleave(tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE).shuffle(10_000)
    by_rows = rows.map(parsed, AUTOTUNE).batch(256).prefetch(AUTOTUNE)
    first, later, stock = medians(with_no_index, epoch(Ours(), count), epoch(by_rows, count))
    report("TFRecord files, shuffled and parsed, against stock", versus(later, stock))
    report("The same, with the building of the index", versus(first, stock))
    sizes = [sum(f.stat().st_size for f in each.rglob("*")) for each in (index, folder / "records")]
    report("Size of the index, against the files", f"{sizes[0] / sizes[1]:.2%}")


def many_files(folder: Path) -> None:
    _write(folder / "files", 10_000, 100)
    for what, dataset in (
        ("stock, in order", "tf.data.TFRecordDataset(files)"),
        ("in order", _OURS),
        ("shuffled, building the index", f"{_OURS}.global_shuffle(1)"),
        ("shuffled, with the index", f"{_OURS}.global_shuffle(1)"),
    ):
        taken, peak = memory(_OPEN.format(dataset=dataset), folder / "files", folder / "indexes")
        report(f"The first batch of 10,000 TFRecord files: {what}", f"{taken:.2f} s, {peak:.0f} MB")


def windows(folder: Path) -> None:
    series = np.random.default_rng(0).standard_normal((30_000, 8), np.float32)
    path = saved(folder, "series", lambda: tf.data.Dataset.from_tensor_slices(series))

    def forecasts(rows: tf.data.Dataset) -> tf.data.Dataset:
        cut = rows.window(49, shift=1, drop_remainder=True).flat_map(lambda w: w.batch(49))
        pairs = cut.shuffle(1000).map(lambda w: (w[:-1], w[-1]), AUTOTUNE)
        return pairs.batch(256).prefetch(AUTOTUNE)

    loaded = tfsnap.load(path), tf.data.Dataset.load(path)
    times = medians(*(epoch(forecasts(rows), len(series) - 48) for rows in loaded))
    report("Windows of 49, shuffled, mapped and batched, against stock", versus(*times))
