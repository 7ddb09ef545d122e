"""Tokenises Python's standard library, and trains on it while it is being saved."""

import contextlib
import sysconfig
import tempfile
import threading
import time
from pathlib import Path

import keras
import tensorflow as tf
from absl import app, flags

import tfsnap

CLUSTER = flags.DEFINE_bool("cluster", False, "Save on a LocalCluster instead of on threads.")
STEPS = flags.DEFINE_integer("steps", 300, "Training steps.", lower_bound=20)
FILES = flags.DEFINE_integer("files", 2000, "The most source files to read.", lower_bound=1)

VOCABULARY, LENGTH, BATCH = 2048, 32, 32
AUTOTUNE = tf.data.AUTOTUNE


def source_files() -> list[str]:
    files = Path(sysconfig.get_path("stdlib")).rglob("*.py")
    return sorted(str(f) for f in files if "site-packages" not in f.parts)[: FILES.value]


def tokenise(file: tf.Tensor) -> tf.Tensor:
    """A file's words and symbols, as hashed ids in rows of LENGTH + 1."""
    text = tf.strings.regex_replace(tf.io.read_file(file), r"(\w+|\S)", r" \1 ")
    ids = tf.cast(tf.strings.to_hash_bucket_fast(tf.strings.split(text), VOCABULARY), tf.int32)
    return tf.signal.frame(ids, LENGTH + 1, LENGTH + 1)


def next_token_pairs(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return row[:-1], row[1:]


def train(path: Path, job: tfsnap.SaveJob, started: float) -> list[str]:
    model = keras.Sequential(
        [keras.layers.Embedding(VOCABULARY, 32), keras.layers.Dense(VOCABULARY)]
    )
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(True))
    rows = tfsnap.load(path, wait=True).repeat().shuffle(10_000)
    batches = rows.map(next_token_pairs, AUTOTUNE).batch(BATCH).prefetch(AUTOTUNE)
    report, losses = [], []
    for inputs, targets in batches.take(STEPS.value):
        if not report:
            report.append(
                f"The first batch came after {time.monotonic() - started:.2f} s, "
                f"with {job.progress().fraction:.0%} of the save done."
            )
        model.reset_metrics()
        losses.append(float(model.train_on_batch(inputs, targets)))
    first, last = sum(losses[:10]) / 10, sum(losses[-10:]) / 10
    report.append(f"The loss fell from {first:.2f} to {last:.2f} in {len(losses)} steps.")
    return ["", "How each step of the input pipeline has run:", batches.explain(), "", *report]


def main(_: list[str]) -> None:
    dataset = tf.data.Dataset.from_tensor_slices(source_files()).map(tokenise).unbatch()
    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "tokens")
        address = stack.enter_context(tfsnap.LocalCluster(2)).address if CLUSTER.value else None
        started = time.monotonic()
        job = tfsnap.distributed_save(dataset, path, address)
        bar = threading.Thread(target=job.wait, kwargs={"progress": True}, daemon=True)
        bar.start()
        stack.callback(job.cancel)
        report = train(path, job, started)
        bar.join()
        print(*report, f"The snapshot has {len(tfsnap.load(path)):,} rows.", sep="\n")


if __name__ == "__main__":
    app.run(main)
