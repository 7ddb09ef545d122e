"""Records what one release does, so that test_stored_runs.py can hold later ones to it.

    python stored_runs.py FOLDER

It leaves training runs and saves half done, and notes how they go on. It also notes the order of
three epochs through each kind of iterator. tests/golden/v1/runs was written by commit 35fdc8d,
under TensorFlow 2.22, and is never written again. This file uses the public API alone, so that any
release can run it.
"""

import functools
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import keras
import tensorflow as tf

import tfsnap

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE

# SavedModels and Keras backups hold absolute paths. This one is right in any checkout.
HERE = "/proc/self/cwd"


def source():
    def row(n):
        return {"n": n, "tokens": tf.range(n % 4)}

    return Dataset.range(24).scan(0, lambda state, n: (state, row(n)))  # One part: one chunk.


def rows():
    return tfsnap.load(f"{HERE}/rows")


def numbers():
    return tfsnap.load(f"{HERE}/rows", columns=["n"])


def shifted(row):
    return row | {"n": row["n"] + 100}


def kept(row):
    return row["n"] % 3 > 0


PIPELINES = {
    "batch": lambda: numbers().global_shuffle(1).batch(4),
    "map": lambda: numbers().global_shuffle(1).map(shifted).batch(4),
    "map_after": lambda: numbers().global_shuffle(1).batch(4).map(shifted, 2).prefetch(2),
    "prefetch": lambda: numbers().global_shuffle(1).prefetch(3).batch(4).prefetch(2),
    "shuffle": lambda: numbers().shuffle(8, seed=1).batch(4),
    "shuffle_repeat": lambda: numbers().take(12).shuffle(8, seed=1).repeat(2).batch(4),
    "tutorial": lambda: (
        numbers().shuffle(8, seed=2).map(shifted, AUTOTUNE).batch(4).prefetch(AUTOTUNE)
    ),
    "filter": lambda: numbers().global_shuffle(1).filter(kept).batch(4),
    "padded_batch": lambda: rows().global_shuffle(1).padded_batch(4),
    "all": lambda: rows().filter(kept).shuffle(5, seed=3).map(shifted).padded_batch(4).prefetch(2),
    "no_snapshot": lambda: (
        Dataset.range(4)
        .shuffle(4, seed=4)
        .interleave(lambda k: Dataset.range(6 * k, 6 * k + 6), cycle_length=2)
        .map(lambda n: {"n": n})
        .batch(4)
    ),
}


@functools.cache
def two_replicas():
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


# Each takes a dataset, and gives the function that a training loop calls once for each epoch.
ITERATORS = {
    "iter": lambda dataset: dataset.__iter__,
    "resumable": lambda dataset: lambda: tfsnap.ResumableIterator(dataset),
    "distribute": lambda dataset: tfsnap.distribute(two_replicas(), dataset).__iter__,
}


def seen(steps):
    """Each step as text: the numbers that each replica got, and the width of any padding."""

    def text(batch):
        width = f" x{batch['tokens'].shape[1]}" if "tokens" in batch else ""
        return " ".join(map(str, batch["n"].numpy())) + width

    return [" | ".join(map(text, two_replicas().experimental_local_results(s))) for s in steps]


def three_epochs(kind, name, lengths):
    """`lengths` has, for each epoch, the steps before a `break`, or None."""
    begin_epoch = ITERATORS[kind](PIPELINES[name]())
    return [seen(itertools.islice(begin_epoch(), length)) for length in lengths]


EPOCH_LENGTHS = {"whole": (None, None, None), "break": (2, None, None), "late break": (None, 2, 3)}


def after_restore(kind, name):
    """The rest of the epoch in which the checkpoint was taken, and the next epoch."""
    begin_epoch = ITERATORS[kind](PIPELINES[name]())
    iterator = begin_epoch()
    checkpoint = tf.train.Checkpoint(**{f"{kind}_{name}": iterator})
    checkpoint.read("checkpoint").expect_partial().assert_existing_objects_matched()
    return [seen(iterator), seen(begin_epoch())]


class Recorder(keras.Model):
    """Its weights are the numbers that it was trained on, so they are the same on any machine."""

    def __init__(self):
        super().__init__()
        self.log = self.add_weight(shape=[80], initializer="zeros", trainable=False)
        self.count = self.add_weight(shape=[], initializer="zeros", trainable=False, dtype="int32")
        self.built = True

    def train_step(self, batch):
        places = self.count + tf.range(tf.size(batch["n"]))
        values = tf.cast(batch["n"], tf.float32)
        self.log.assign(tf.tensor_scatter_nd_update(self.log.value, places[:, None], values))
        self.count.assign_add(tf.size(values))
        return {}


class Stop(Exception):
    pass


def fit(name, backup, stop_after=None, save_freq="epoch", **options):
    model = Recorder()
    model.compile("sgd", run_eagerly=True)

    def stop(batch, logs):
        if int(model.count.numpy()) == stop_after:
            raise Stop

    callback = tfsnap.keras.BackupAndRestore(backup, PIPELINES[name](), save_freq)
    callbacks = [callback, keras.callbacks.LambdaCallback(on_train_batch_end=stop)]
    model.fit(callback.dataset, epochs=3, callbacks=callbacks, verbose=0, shuffle=False, **options)
    return " ".join(str(int(n)) for n in model.log.numpy()[: int(model.count.numpy())])


def exported_module():
    """For each pipeline, a step of a ResumableIterator, and a function that runs a whole epoch."""
    module = tf.Module()

    def add(name, make):
        iterator = tfsnap.ResumableIterator(make())
        next(iterator)

        def epoch():
            numbers = tf.TensorArray(tf.int64, 0, dynamic_size=True, infer_shape=False)
            for batch in make():
                numbers = numbers.write(numbers.size(), batch["n"])
            return numbers.concat()

        setattr(module, f"iterator_{name}", iterator)
        setattr(module, f"step_{name}", tf.function(lambda: next(iterator), []))
        setattr(module, f"epoch_{name}", tf.function(epoch, []))

    for name, make in PIPELINES.items():
        add(name, make)
    return module


def from_saved_model(model, name):
    steps = seen(getattr(model, f"step_{name}")() for _ in range(3))
    return [steps, getattr(model, f"epoch_{name}")().numpy().tolist()]


def gated(n):
    """From 30 on, reads the file "gate". While that is an unopened pipe, the save is stuck."""
    name = tf.gather(
        ["", "gate"], tf.minimum(n, 1)
    )  # No constant, which the optimiser would read at once.
    text = tf.cond(n >= 30, lambda: tf.io.read_file(name), lambda: tf.constant(""))
    return n + tf.cast(tf.strings.length(text), tf.int64)


def tens(k):
    return Dataset.range(10 * k, 10 * k + 10)


TEXTS = {f"s{k}.txt": "".join(f"{4 * k + n}\n" for n in range(4)) for k in range(9)}
SAVES = {
    "relative_files": lambda: (
        tf.data.TextLineDataset(list(TEXTS))
        .map(lambda line: tf.strings.to_number(line, tf.int64))
        .map(gated)
    ),
    "random": lambda: (
        Dataset.range(4)
        .interleave(lambda k: tens(k).shuffle(10))
        .map(lambda n: 1000 * gated(n) + tf.random.uniform([], 0, 1000, tf.int64))
    ),
    "one_part": lambda: Dataset.range(40).map(gated).cache().shuffle(5).repeat(2),
}


def write_unfinished_save(name, target):
    """Copies a save that is stuck, as a kill would leave it. Returns what it gives in the end."""
    os.mkfifo("gate")
    job = tfsnap.distributed_save(SAVES[name](), name)
    time.sleep(5)
    assert job.progress().elements and not job.done()
    shutil.copytree(name, target, ignore=shutil.ignore_patterns("staging", "lease"))
    with open("gate", "r+b", buffering=0):
        job.cancel()
    os.remove("gate")
    Path("gate").touch()
    tfsnap.distributed_save(SAVES[name](), name, resume=True).wait()
    os.remove("gate")
    return [int(n) for n in tfsnap.load(name)]


def write(folder):
    folder.mkdir()
    os.chdir(folder)
    tfsnap.distributed_save(source(), f"{HERE}/rows").wait()
    notes, live = {}, {}
    for kind, name in itertools.product(ITERATORS, PIPELINES):
        for case, lengths in EPOCH_LENGTHS.items():
            notes[f"order {kind} {name} {case}"] = three_epochs(kind, name, lengths)
        begin_epoch = ITERATORS[kind](PIPELINES[name]())
        list(begin_epoch())
        live[f"{kind}_{name}"] = iterator = begin_epoch()
        next(iterator), next(iterator)
    time.sleep(1)  # So that stock's buffers are full in the checkpoint.
    tf.train.Checkpoint(**live).write("checkpoint")
    tf.saved_model.save(exported_module(), "saved_model")
    model = tf.saved_model.load("saved_model")
    for name in PIPELINES:
        for kind in ITERATORS:
            rest, _ = notes[f"restore {kind} {name}"] = after_restore(kind, name)
            assert rest == seen(live[f"{kind}_{name}"])
        notes[f"saved_model {name}"] = from_saved_model(model, name)
        with tempfile.TemporaryDirectory() as backup:
            notes[f"fit {name}"] = fit(name, backup)
            notes[f"fit {name} break"] = fit(name, backup, steps_per_epoch=2)
        try:
            fit(name, f"{HERE}/backups/{name}", stop_after=28, save_freq=1)
        except Stop:
            continue
        raise AssertionError(f"The fit over {name} was not interrupted.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for file, text in TEXTS.items():
            Path(file).write_text(text)
        for name in SAVES:
            notes[f"save {name}"] = write_unfinished_save(name, folder / "saves" / name)
    lines = (f"{json.dumps(key)}: {json.dumps(notes[key])}" for key in sorted(notes))
    (folder / "notes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    write(Path(sys.argv[1]).absolute())
