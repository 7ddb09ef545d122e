"""Splitting and packing examples whose lengths are log-normal, as for a language model."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfsnap
from harness import MAIN, bytes_read, epoch, medians, report, saved, versus

LENGTH, EXAMPLES, BINS = 2048, 400_000, 128


@functools.cache
def _lengths() -> np.ndarray:
    return np.random.default_rng(0).lognormal(np.log(150), 1, EXAMPLES).clip(1, LENGTH).astype(int)


def examples(folder: Path, dtype: Any = np.int32) -> str:
    def make() -> tf.data.Dataset:
        values = np.random.default_rng(1).integers(1, 256, _lengths().sum(), dtype)
        tokens = tf.RaggedTensor.from_row_lengths(values, _lengths())
        return tf.data.Dataset.from_tensor_slices({"tokens": tokens}).map(lambda row: row)

    return saved(folder, f"examples-{np.dtype(dtype)}", make)


def _packed(path: Any) -> tfsnap.Dataset:
    return tfsnap.load(path).global_shuffle(1).pack_examples(LENGTH).batch(32)


def _bytes_read_by(hosts: int, batches: tfsnap.Dataset) -> int:
    before = bytes_read()
    for host in range(hosts):
        batches.at_epoch(0).host_shard(host, hosts).reduce(0, lambda n, _: n + 1)
    return bytes_read() - before


def splitting(folder: Path) -> None:
    for name in MAIN:
        whole = tfsnap.load(saved(folder, name))
        most = whole.split([0.9, 0.1])[0]
        times = medians(*(epoch(d.global_shuffle(1).batch(256), len(d)) for d in (whole, most)))
        rate = len(most) / times[1] / (len(whole) / times[0])
        report(f"Rows a second of a shuffled 90% of {name}, against the whole", f"{rate:.2f}x")


def packing(folder: Path) -> None:
    import grain  # Only this section needs Grain.

    import grain_pipelines

    path, count, rows = examples(folder), EXAMPLES // 10, {}  # Grain needs minutes for all.
    few = tfsnap.load(path).take(count)
    columns = {"tokens": [row["tokens"] for row in few.as_numpy_iterator()]}
    shuffled = grain_pipelines.iterated(
        grain_pipelines.source(folder, "examples", columns).shuffle(1)
    )
    ours = few.global_shuffle(1).pack_examples(LENGTH).batch(32)
    theirs = grain.experimental.BestFitPackIterDataset(
        shuffled, length_struct={"tokens": LENGTH}, num_packing_bins=BINS
    ).batch(32)

    def read(name: str, batches: Any) -> None:
        rows[name] = sum(len(batch["tokens"]) for batch in batches)

    times = medians(lambda: read("ours", ours), lambda: read("theirs", theirs))
    report(f"`pack_examples`, against Grain's best fit with {BINS} bins", versus(*times))
    full = (f"{_lengths()[:count].sum() / LENGTH / each:.2%}" for each in rows.values())
    report("How full its rows are, and Grain's", " and ".join(full))

    by_tokens = tfsnap.load(path).global_shuffle(1).batch_by_tokens(8192)
    padded = sum(batch["tokens"].size for batch in by_tokens.as_numpy_iterator())
    report("Padding of `batch_by_tokens(8192)`", f"{1 - _lengths().sum() / padded:.2%}")

    sources = [tfsnap.load(path).global_shuffle(seed) for seed in (1, 2)]
    even, uneven = (tfsnap.mix(sources, w).pack_examples(LENGTH) for w in ([1, 1], [7, 3]))
    for name, batches in (
        ("`pack_examples`", _packed(path)),
        ("`pack_examples` after an even mix", even.batch(32)),
        ("`pack_examples` after a mix of 7 to 3", uneven.batch(32)),
        ("`batch_by_tokens`", by_tokens),
    ):
        ratio = _bytes_read_by(4, batches) / _bytes_read_by(1, batches)
        report(f"Bytes that 4 hosts read together, against one, under {name}", f"{ratio:.2f}x")


def packing_at_scale(folder: Path) -> None:
    """A token is one byte here, so that the snapshot has 2.5 GB."""
    copies = [examples(folder, np.uint8)] * (10_000_000 // EXAMPLES)
    path = saved(folder, "ten-million", lambda: tfsnap.load(copies))
    (first,) = medians(lambda: next(tfsnap.ResumableIterator(_packed(path))))
    report("From `load` to the first packed batch, of 10 million examples", f"{first:.2f} s")

    iterator = tfsnap.ResumableIterator(_packed(path))
    iterator.set_state(iterator.get_state() | {"examples": 32 * 20_011})
    next(iterator)
    state = iterator.get_state()

    def restore() -> None:
        restored = tfsnap.ResumableIterator(_packed(path))
        restored.set_state(state)
        next(restored)

    report("The same, with a restore at step 20,000", f"{medians(restore)[0]:.2f} s")
    report("Size of that state", f"{len(json.dumps(state)):,} bytes")
