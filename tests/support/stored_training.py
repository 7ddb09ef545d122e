"""Writes or checks what augmented training stores: python stored_training.py write|check FOLDER

The golden copy is from the oldest TensorFlow, since its NumPy cannot read a newer one's pickles.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfsnap
from stored_runs import Recorder, Stop


def draws():
    generator = keras.random.SeedGenerator(3)

    def draw(n):
        shape = tf.shape(n)
        by_ops = [tf.random.uniform(shape, 0, 1000, tf.int64, seed) for seed in (None, 7)]
        return {
            "n": by_ops[0] + by_ops[1] + keras.random.randint(shape, 0, 1000, "int64", generator)
        }

    return draw


def pipelines(folder):
    rows = tfsnap.load(folder / "rows")
    return {
        "view": rows.global_shuffle(1).map(draws()).batch(4),
        "shares": rows.batch(4).map(draws()).host_shard(1, 2),
        "stream": rows.map(draws()).shuffle(5, seed=1).batch(4),
    }


def fit(folder, backup, stop_after):
    def stop(batch, logs):
        if int(model.count.numpy()) == stop_after:
            raise Stop

    model, dataset = Recorder(), pipelines(folder)["stream"]
    model.compile("sgd", run_eagerly=True)
    callbacks = [
        tfsnap.keras.BackupAndRestore(backup, dataset, 1),
        keras.callbacks.LambdaCallback(on_train_batch_end=stop),
    ]
    history = model.fit(dataset, epochs=2, callbacks=callbacks, verbose=0, shuffle=False)
    return [history.epoch, model.log.numpy().tolist()]


def rest(iterator):
    return [batch["n"].tolist() for batch in iterator]


def write(folder):
    tfsnap.distributed_save(tf.data.Dataset.range(12), folder / "rows").wait()
    tf.random.set_seed(1)  # So that the interrupted `fit` begins as this one.
    notes = {"fit": fit(folder, folder / "backup", None)}
    tf.random.set_seed(None)
    for name, dataset in pipelines(folder).items():
        iterator = dataset.as_numpy_iterator()
        next(iterator)
        notes[name] = [iterator.get_state(), rest(iterator)]
    (folder / "notes.json").write_text(json.dumps(notes) + "\n")
    try:
        tf.random.set_seed(1)
        fit(folder, folder / "backup", 20)
    except Stop:
        return


def check(folder, *, has_todays_draws=True):
    """The draws choose no rows, so those of an earlier version need not come again."""
    notes = json.loads((folder / "notes.json").read_text())
    for name, dataset in pipelines(folder).items():
        iterator, (state, expected) = dataset.as_numpy_iterator(), notes[name]
        iterator.set_state(state)
        drawn = rest(iterator)
        assert drawn == expected if has_todays_draws else np.shape(drawn) == np.shape(expected)
    with tempfile.TemporaryDirectory() as scratch:
        backup = shutil.copytree(folder / "backup", Path(scratch, "backup"))
        epochs, log = fit(folder, backup, 4)  # A run from the start would stop at 4.
    kept = None if has_todays_draws else 16  # The examples in the backup.
    assert epochs == notes["fit"][0] and log[:kept] == notes["fit"][1][:kept]
    assert np.count_nonzero(log) == 24


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
