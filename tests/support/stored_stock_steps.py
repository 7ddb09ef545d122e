"""Checkpoints of the steps that were stock's in version 2, and are tfsnap's own now.

    python stored_stock_steps.py FOLDER

tests/golden/v2/stock_steps was written by commit 9b6fd28. This file uses the public API alone.
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path

import tensorflow as tf

import tfsnap

Dataset = tf.data.Dataset


def counting(n):
    return Dataset.range(10 * n, 10 * n + 3)


STEPS = {
    "window": lambda d: d.window(3, 1, 1, True).flat_map(lambda w: w.batch(3)).map(tf.reduce_sum),
    "interleave": lambda d: d.global_shuffle(1).take(8).interleave(counting, 2).shuffle(4, 1),
    "slices": lambda d: d.shuffle(5, 1).batch(3).flat_map(Dataset.from_tensor_slices),
    "concatenate": lambda d: d.take(9).concatenate(d.global_shuffle(1).take(9)),
    "rebatch": lambda d: d.batch(5).rebatch(2).unbatch(),
    "take_while": lambda d: d.take_while(lambda n: n < 20),
    "zip": lambda d: tfsnap.Dataset.zip(d.shuffle(5, 1), d.skip(2)).map(tf.add),
    "sample": lambda d: tfsnap.Dataset.sample_from_datasets([d.take(9), d.skip(9)], seed=1),
}
KINDS = {
    "iter": iter,
    "resumable": tfsnap.ResumableIterator,
    "distribute": lambda batches: iter(tfsnap.distribute(tf.distribute.get_strategy(), batches)),
}
CASES = [*itertools.product(KINDS, STEPS)]


def begin(kind, name):
    return KINDS[kind](STEPS[name](tfsnap.load("/proc/self/cwd/rows")).batch(4))


def write(folder):
    folder.mkdir()
    os.chdir(folder)
    tfsnap.distributed_save(Dataset.range(24), "rows").wait()
    live = {f"{kind} {name}": begin(kind, name) for kind, name in CASES}
    for iterator in 2 * [*live.values()]:
        next(iterator)
    time.sleep(1)  # So that stock's buffers are full in the checkpoint.
    tf.train.Checkpoint(**live).write("checkpoint")
    rests = {key: [batch.numpy().tolist() for batch in iterator] for key, iterator in live.items()}
    Path("notes.json").write_text(json.dumps(rests) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
