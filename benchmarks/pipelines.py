"""The pipelines that people write after `load`, beside stock's and Grain's."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tfsnap
from harness import epoch, medians, report, saved, source, to_last_batch, versus, workload

AUTOTUNE = tf.data.AUTOTUNE
BOUNDARIES = [40, 60, 80, 100, 130]


def features(row: Any) -> Any:
    return row | {"dense": tf.math.log1p(row["dense"]), "sparse": row["sparse"] % 1000}


def branching(row: Any) -> Any:
    return tf.cond(row["label"] > 0.5, lambda: features(row), lambda: row)


def _sentences() -> tf.data.Dataset:
    columns = workload("sentences").columns
    lengths = [len(row) for row in columns["tokens"]]
    tokens = tf.RaggedTensor.from_row_lengths(np.concatenate(columns["tokens"]), lengths)
    rows = tf.data.Dataset.from_tensor_slices({"tokens": tokens, "label": columns["label"]})
    return rows.map(lambda row: row)  # Which makes each row of a ragged tensor a dense one.


def _sparse() -> tf.data.Dataset:
    def one_hot(row: Any) -> tf.SparseTensor:
        indices = tf.sort(row["sparse"])[:, None]
        return tf.SparseTensor(indices, tf.concat([row["dense"]] * 2, 0), [1 << 40])

    return source("rows").take(100_000).map(one_hot)


SOURCES = {"sentences": _sentences, "sparse": _sparse}


class Case(NamedTuple):
    data: str
    steps: Callable[[tf.data.Dataset], tf.data.Dataset]
    in_grain: Callable[[Any, Any], Any] | None  # Takes grain_pipelines, and its source.


CASES = {
    "shuffle(10_000).map(f, AUTOTUNE).batch(256).prefetch(AUTOTUNE)": Case(
        "rows",
        lambda d: d.shuffle(10_000).map(features, AUTOTUNE).batch(256).prefetch(AUTOTUNE),
        lambda g, d: g.iterated(d.shuffle(1).map(g.features)).batch(256),
    ),
    "map(f, AUTOTUNE).batch(256)": Case(
        "rows",
        lambda d: d.map(features, AUTOTUNE).batch(256),
        lambda g, d: g.iterated(d.map(g.features)).batch(256),
    ),
    "shuffle(10_000).batch(256)": Case(
        "rows",
        lambda d: d.shuffle(10_000).batch(256),
        lambda g, d: g.iterated(d.shuffle(1)).batch(256),
    ),
    "filter(p).batch(256)": Case(
        "rows",
        lambda d: d.filter(lambda row: row["label"] > 0.5).batch(256),
        lambda g, d: g.iterated(d.filter(lambda row: row["label"] > 0.5)).batch(256),
    ),
    "padded_batch(128)": Case(
        "sentences",
        lambda d: d.padded_batch(128),
        lambda g, d: g.iterated(d).batch(128, batch_fn=g.padded),
    ),
    "ragged_batch(128)": Case(
        "sentences",
        lambda d: d.ragged_batch(128),
        lambda g, d: g.iterated(d).batch(128, batch_fn=g.ragged),
    ),
    "bucket_by_sequence_length(...)": Case(
        "sentences",
        lambda d: d.bucket_by_sequence_length(
            lambda row: tf.shape(row["tokens"])[0], BOUNDARIES, [128] * 6
        ),
        None,
    ),
    "batch(256) of sparse tensors": Case("sparse", lambda d: d.batch(256), None),
    "map(with a branch, AUTOTUNE).batch(256)": Case(
        "rows",
        lambda d: d.map(branching, AUTOTUNE).batch(256),
        lambda g, d: g.iterated(d.map(lambda r: g.features(r) if r["label"] > 0.5 else r)).batch(
            256
        ),
    ),
}


def pipelines(folder: Path) -> None:
    import grain_pipelines  # Only this section needs Grain.

    for name, case in CASES.items():
        path = saved(folder, case.data, SOURCES.get(case.data))
        datasets = [
            case.steps(tfsnap.load(path)),
            case.steps(tf.data.Dataset.load(path)),
        ]
        if case.in_grain:
            rows = grain_pipelines.source(folder, case.data, workload(case.data).columns)
            datasets.append(case.in_grain(grain_pipelines, rows))
        _, count = to_last_batch(datasets[0].__iter__)
        ours, *theirs = medians(*(epoch(dataset, count) for dataset in datasets))
        for peer, taken in zip(("stock", "Grain"), theirs, strict=False):
            report(f"`{name}`, against {peer}", versus(ours, taken))


def restore_late(folder: Path) -> None:
    def build() -> tf.data.Dataset:
        rows = tfsnap.load(saved(folder, "rows")).repeat().filter(lambda row: row["label"] > 0.1)
        return rows.shuffle(10_000, seed=1).map(features, AUTOTUNE).batch(32).prefetch(AUTOTUNE)

    iterator, states = tfsnap.ResumableIterator(build()), []
    for step in (100, 1_000_000):
        iterator.set_state(iterator.get_state() | {"examples": 32 * (step - 1)})
        next(iterator)
        states.append(iterator.get_state())
    early, late = medians(
        *(lambda state=state: (iterator.set_state(state), next(iterator)) for state in states)
    )
    report(
        "Restore a filtered, shuffled and mapped pipeline, and read a batch: "
        "step 1,000,000 against step 100",
        f"{late / early:.2f}x the time ({late * 1000:.0f} ms)",
    )
    report(
        "Size of that state, with 10,000 rows in the buffer",
        f"{len(json.dumps(states[1])):,} bytes",
    )
