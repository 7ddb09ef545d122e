"""Builds seeded random pipelines from every dataset op, and compares tfsnap with stock on them.

    python random_pipelines.py --minutes=20

A pipeline's datasets may be made in functions, captured by functions, held in other datasets'
elements, and used twice. This file uses tfsnap's public API alone, so any release can run it.
"""

import argparse
import collections
import faulthandler
import itertools
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import tensorflow as tf

import tfsnap
from dataset_ops import KEEP_ANY_ORDER, OUTSIDE_FUNCTIONS, SOURCES, STEPS, Dataset, R, write_files

# What real pipelines are mostly made of, and so where steps most often meet.
COMMON = (
    "MapDataset ParallelMapDatasetV2 FilterDataset FlatMapDataset InterleaveDataset "
    "ParallelInterleaveDatasetV4 ShuffleDatasetV3 ShuffleDatasetV3 CacheDatasetV2 CacheDatasetV2 "
    "ConcatenateDataset ZipDataset RepeatDataset TakeDataset BatchDatasetV2 PrefetchDataset"
).split()
MOST_ELEMENTS = 20_000


class Generator:
    """Two with the same seed build the same pipeline, which shares no state and no cache file.

    With `open_order`, some steps have no seed or no fixed order. With `same_rows` too, the pipeline
    has only steps that give the same set of elements in any case.
    """

    def __init__(self, seed, files, *, open_order=False, same_rows=False):
        self.rng, self.files = random.Random(seed), files
        self.open_order, self._same_rows = open_order, open_order and same_rows
        self.kept, self.used = [], []
        self._earlier, self._depth = [], 0

    def new_path(self):
        return tempfile.mkdtemp(dir=self.files) + "/data"

    def bounded(self, dataset):
        """Keeps the steps that multiply rows from making too many."""
        return dataset.filter(lambda n: n % 3 == 0) if self._same_rows else dataset.take(12)

    def _pick(self, table, preferred):
        names = preferred if self.rng.random() < 0.65 else sorted(table)
        if table is STEPS and self._same_rows:
            names = [name for name in names if name in KEEP_ANY_ORDER]
        if not tf.executing_eagerly():
            names = [name for name in names if name not in OUTSIDE_FUNCTIONS]
        self.used.append(self.rng.choice(names))
        return table[self.used[-1]]

    def _steps(self, dataset, most):
        self._depth += 1
        for _ in range(self.rng.randint(1, most) if self._depth < 4 else 0):
            if self.rng.random() < 0.12:
                dataset = self._as_elements(dataset)
            elif self.open_order and self.rng.random() < 0.1:
                self.used.append("default cycle_length")
                calls = self.rng.choice([None, 2, tf.data.AUTOTUNE])
                dataset = self.bounded(dataset).interleave(
                    self.inner_function(), num_parallel_calls=calls
                )
            else:
                dataset = self._pick(STEPS, COMMON)(dataset, self.rng.randint(1, 5), self)
            if tf.executing_eagerly():
                self._earlier.append(dataset)
        self._depth -= 1
        return dataset

    def _as_elements(self, dataset):
        self.used.append("datasets as elements")
        held = Dataset.from_tensor_slices([dataset, self.other()])
        return (
            held.flat_map(lambda d: d)
            if self.rng.random() < 0.7
            else held.interleave(lambda d: d, 2, 1, 2)
        )

    def other(self):
        """A second input: one that the pipeline uses already, or a new one."""
        if self._earlier and self.rng.random() < 0.35:
            self.used.append("used twice")
            return self.rng.choice(self._earlier)
        return self.pipeline(2)

    def inner_function(self):
        """A function from a number to a dataset, which it makes or has captured."""
        if self.rng.random() < 0.3:
            self.used.append("captured")
            captured = self.bounded(self.other())
            return lambda n: captured.map(lambda m: (m + n) % 1009)
        seed = self.rng.random()

        def make(n):
            outer, self.rng = self.rng, random.Random(seed)  # It may be traced twice.
            dataset = self._steps(R(n, n + 5), 2)
            self.rng = outer
            return dataset

        return tf.autograph.experimental.do_not_convert(make)

    def pipeline(self, most=4):
        source = self._pick(SOURCES, ["RangeDataset"])(self.rng.randint(1, 5), self)
        self.kept.append(source)  # A raw op does not keep the Python callbacks of its input alive.
        return self._steps(source, most)


def numbers(elements):
    return [element.numpy().tolist() for element in elements]


class StockFails(Exception):
    """Stock cannot run the pipeline, as when two iterators fill one cache file at once."""


def stock_result(build):
    try:
        result = numbers(itertools.islice(build(), MOST_ELEMENTS))
    except tf.errors.OpError as error:
        raise StockFails from error
    if len(result) == MOST_ELEMENTS:
        raise StockFails("Some of its ops never end in certain company.")
    return result


def check_save(seed, files, address=None):
    """The snapshot is what stock gives, and the save has left the dataset as it was."""
    open_order = seed % 3 == 0
    generators = [Generator(seed, files, open_order=open_order, same_rows=True) for _ in range(2)]
    expected = stock_result(generators[0].pipeline)
    dataset, path = generators[1].pipeline(), generators[1].new_path()
    tfsnap.distributed_save(dataset, path, address).wait(120)
    arrange = sorted if open_order else list
    assert arrange(numbers(tfsnap.load(path))) == arrange(expected), generators[1].used
    return generators[1].used


def check_restore(seed, files):
    """After a restore, `distribute` goes on as it would have. Its first epoch is stock's."""
    open_order = seed % 3 > 0
    generators = [Generator(seed, files, open_order=open_order) for _ in range(3)]
    expected = stock_result(lambda: generators[0].pipeline().batch(3))
    if any("NonSerializable" in op or op == "ShuffleDatasetV2" for op in generators[0].used):
        return []  # Their seeds cannot be reached, and a restore warns of that.
    strategy = tf.distribute.get_strategy()
    first, second = (
        iter(tfsnap.distribute(strategy, g.pipeline().batch(3))) for g in generators[1:]
    )
    before = numbers(itertools.islice(first, len(expected) // 2))
    saved = tf.train.Checkpoint(data=first).write(generators[1].new_path())
    after = numbers(first)
    if not open_order and before + after != expected:
        if stock_result(lambda: Generator(seed, files).pipeline().batch(3)) != expected:
            raise StockFails("Its threads race for a dataset that is used twice.")
        raise AssertionError(generators[1].used)
    tf.train.Checkpoint(data=second).read(saved).assert_consumed()
    assert numbers(second) == after, generators[1].used
    return generators[1].used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--first_seed", type=int, default=0)
    arguments = parser.parse_args()
    faulthandler.enable()
    outcomes, used = collections.Counter(), set()
    deadline = time.monotonic() + 60 * arguments.minutes
    with tempfile.TemporaryDirectory() as files:
        write_files(Path(files))
        for seed in itertools.count(arguments.first_seed):
            for check in (check_save, check_restore):
                try:
                    used.update(check(seed, files))
                    outcomes["passed"] += 1
                except StockFails:
                    outcomes["stock fails"] += 1
                except Exception as error:
                    outcomes["failed"] += 1
                    summary = traceback.format_exception_only(error)[0].strip()[:700]
                    print(f"{check.__name__} fails for seed {seed}: {summary}", flush=True)
            if time.monotonic() > deadline:
                break
    print(f"Up to seed {seed}: {dict(outcomes)}. Never used: {sorted({*SOURCES, *STEPS} - used)}.")
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main())
