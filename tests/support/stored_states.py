"""Records a release's states from the middle of an epoch, in each form and after each kind of step.

    python stored_states.py VERSION FOLDER

It uses the public API alone, so that any release can run it. tests/golden/v1/states was written by
commit 35fdc8d, and tests/golden/v2/states by 9b6fd28. All are from TensorFlow 2.22, and none is
ever written again. test_stored_states.py restores them.
"""

import contextlib
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfsnap
from stored_runs import HERE, Recorder, Stop, kept, shifted, two_replicas

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE
TAKEN, MOST = 2, 14  # The steps before the state is taken, and those that are noted after it.


def source():
    def row(n):
        return {"n": n, "tokens": tf.fill([n % 4 + 1], n)}

    return Dataset.range(30).scan(0, lambda state, n: (state, row(n)))  # One part: one chunk.


def rows():
    return tfsnap.load(f"{HERE}/rows")


def numbers():
    return tfsnap.load(f"{HERE}/rows", columns=["n"])


def shuffled():
    return numbers().global_shuffle(1)


def noisy(row):
    return row | {"x": tf.random.uniform(tf.shape(row["n"]))}


def tossing():
    """A map whose draws are of each kind: with a seed and without, in a loop, and a layer's."""
    generator = keras.random.SeedGenerator(3)

    def toss(row):
        in_loop = tf.map_fn(lambda _: tf.random.uniform([]), tf.zeros(2))
        by_ops = tf.random.uniform([]) + tf.random.uniform([], seed=5) + tf.reduce_sum(in_loop)
        return row | {"x": (by_ops + keras.random.uniform([], seed=generator)) % 1}

    return toss


def failing(row):
    with tf.control_dependencies([tf.Assert(row["n"] % 7 != 3, ["bad row"])]):
        return row | {"n": tf.identity(row["n"])}


def branching(row):
    return row | {"n": tf.cond(row["n"] > 9, lambda: row["n"] + 100, lambda: row["n"])}


def ignoring_state(dataset):
    """Stock's random ops need this for a checkpoint."""
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    return dataset.with_options(options)


def first(row, _):
    return row


def tokens_as_numbers(row):
    return {"n": row["tokens"]}


def with_global_seed(make):
    """The pipeline, in a program that has set a global seed."""

    def made():
        tf.random.set_seed(42)
        try:
            return make()
        finally:
            tf.random.set_seed(None)

    return made


# The pipelines that version 1 has, and then those that each later one has added.
PIPELINES = {
    1: {
        "in order": lambda: numbers().skip(1).shard(2, 1).repeat(2).batch(4),
        "no seed": lambda: numbers().global_shuffle().batch(4),
        "global seed": with_global_seed(lambda: numbers().global_shuffle().batch(4)),
        "endless": lambda: shuffled().repeat().batch(8).take(7),
        "cut repeat": lambda: shuffled().take(6).repeat().take(9).repeat(3).batch(5),
        "mapped": lambda: shuffled().map(shifted, 2).skip(2).repeat(2).batch(7).prefetch(2),
        "mapped batches": lambda: shuffled().batch(4, True).map(shifted, 2).prefetch(2),
        "shuffled batches": lambda: numbers().map(shifted).batch(4).global_shuffle(1),
        "batches of batches": lambda: shuffled().batch(2).batch(3),
        "index": lambda: shuffled().with_index().batch(4).map(lambda _, row: row),
        "pack": lambda: (
            tfsnap.load(f"{HERE}/rows", columns=["tokens"]).pack(4).map(tokens_as_numbers).batch(3)
        ),
        "mix": with_global_seed(
            lambda: tfsnap.mix([shuffled().repeat(), numbers().skip(20)], [2, 1]).batch(5)
        ),
        "zip": lambda: tfsnap.Dataset.zip(shuffled(), numbers()).map(first).batch(4),
        "zip, shuffle": lambda: (
            tfsnap.Dataset.zip(numbers().map(shifted), numbers()).shuffle(9).map(first).batch(4)
        ),
        "shuffle": lambda: numbers().shuffle(9).batch(4),
        "shuffle, global seed": with_global_seed(lambda: numbers().shuffle(9, 1).batch(4)),
        "map, repeat, shuffle": lambda: (
            shuffled().map(branching).skip(22).repeat(3).shuffle(9, 1).batch(4)
        ),
        "prefetch, filter": lambda: shuffled().prefetch(2).skip(1).filter(kept).batch(4),
        "map, batch, shuffle": lambda: numbers().map(branching).batch(4).shuffle(3, 1),
        "cache": lambda: numbers().shuffle(9, 1).map(branching).filter(kept).cache().batch(4),
        "enumerate": lambda: shuffled().enumerate().shuffle(5, 1).map(lambda _, r: r).batch(4),
        "unbatch": lambda: rows().ragged_batch(7).unbatch().shuffle(5, 1).ragged_batch(4),
        "ignore_errors": lambda: shuffled().map(failing).ignore_errors().batch(4),
        "buckets": lambda: (
            rows()
            .global_shuffle(1)
            .bucket_by_sequence_length(lambda row: tf.size(row["tokens"]), [3], [4, 3])
        ),
    },
    2: {
        "split": lambda: numbers().split([0.8, 0.2], 1)[0].global_shuffle(1).batch(4),
        "select": lambda: numbers().filter(kept).global_shuffle(1).select(range(1, 19)).batch(4),
        "shuffle of all": with_global_seed(lambda: numbers().cache().global_shuffle(1).batch(4)),
        "mix of streams": lambda: tfsnap.mix(
            [shuffled().map(shifted).repeat(), numbers().filter(kept).shuffle(4)], [1, 2], 3
        ).batch(5),
        "pack_examples": lambda: (
            rows().global_shuffle(1).map(branching).pack_examples(5).batch(3, drop_remainder=True)
        ),
        "batch_by_tokens": lambda: rows().global_shuffle(1).batch_by_tokens(12),
        "draws": lambda: ignoring_state(shuffled().map(noisy).batch(4).map(noisy)),
        "draws, shuffle": lambda: ignoring_state(
            shuffled().map(noisy).shuffle(9, 1).map(noisy).batch(4)
        ),
        "draws choose": lambda: ignoring_state(
            shuffled()
            .map(noisy)
            .repeat(2)
            .map(tossing())
            .filter(lambda row: row["x"] < 0.6)
            .shuffle(5, 1)
            .batch(4)
        ),
    },
    3: {
        "random filter": lambda: (
            numbers().filter(lambda _: tf.random.uniform([]) < 0.7).shuffle(5).batch(4)
        ),
    },
}


def pipelines_of(version):
    return {name: make for v in range(1, version + 1) for name, make in PIPELINES[v].items()}


def after_stock(dataset):
    """Versions 1 and 2 left this step to stock."""
    return dataset.take_while(lambda _: True)


def after_scan(dataset):
    return dataset.scan(0, lambda state, x: (state, x))


def distributed(source):
    return tfsnap.distribute(two_replicas(), source).__iter__


def for_each_replica(dataset):
    return distributed(lambda _: dataset.host_shard(1, 2))


# Each takes a dataset, and gives the function that a training loop calls once for each epoch.
KINDS = {
    "iter": lambda dataset: dataset.__iter__,
    "numpy": lambda dataset: dataset.as_numpy_iterator,
    "resumable": lambda dataset: lambda: tfsnap.ResumableIterator(dataset),
    "distribute": distributed,
    "under stock": lambda dataset: after_stock(dataset).__iter__,
    "replayed": lambda dataset: distributed(after_stock(dataset)),
    "share": lambda dataset: dataset.host_shard(1, 2).__iter__,
    "resumable share": lambda dataset: KINDS["resumable"](dataset.host_shard(1, 2)),
    "share under stock": lambda dataset: after_stock(dataset.host_shard(1, 2)).__iter__,
    "mapped share": lambda dataset: dataset.host_shard(1, 2).map(shifted, 2).prefetch(2).__iter__,
    "noisy share": lambda dataset: dataset.host_shard(1, 2).map(noisy, 2).prefetch(2).__iter__,
    "replayed share": for_each_replica,
    "scan, replayed": lambda dataset: distributed(after_scan(dataset)),
    "scan of a share": lambda dataset: after_scan(dataset.host_shard(1, 2)).__iter__,
}
# From version 3 on all kinds have one state, and these have each form of checkpoint around it.
FORMS = ("iter", "resumable", "distribute", "scan, replayed", "scan of a share")


def seen(steps):
    """The numbers in each step, as text."""

    def numbers_in(step):
        shares = getattr(step["n"], "values", [step["n"]])
        return sorted(int(n) for share in shares for n in np.ravel(share))

    return [" ".join(map(str, numbers_in(step))) for step in itertools.islice(steps, MOST)]


def fit(dataset, backup, stop_at=None):
    """The numbers that two epochs have trained on. It is interrupted at the step `stop_at`."""

    def stop(batch, logs):
        if batch == stop_at and int(model.count.numpy()) > len(first_epoch) > 0:
            raise Stop

    def note(epoch, logs):
        first_epoch.extend([0] * int(model.count.numpy()) * (epoch == 0))

    model, first_epoch = Recorder(), []
    model.compile("sgd", run_eagerly=True)
    callback = tfsnap.keras.BackupAndRestore(backup, dataset, 1)
    others = keras.callbacks.LambdaCallback(on_train_batch_end=stop, on_epoch_end=note)
    model.fit(callback.dataset, epochs=2, callbacks=[callback, others], verbose=0, shuffle=False)
    return [int(n) for n in model.log.numpy()[: int(model.count.numpy())]]


FITS = ("no seed", "zip", "shuffle", "map, repeat, shuffle", "draws, shuffle", "draws choose")


def in_the_second_epoch(begin_epoch):
    earlier, iterator = seen(begin_epoch()), begin_epoch()
    return iterator, {"earlier": earlier, "before": seen(itertools.islice(iterator, TAKEN))}


def export(pipelines, notes):
    module = tf.Module()

    def add(name, dataset):
        iterator, notes[name] = in_the_second_epoch(KINDS["resumable"](dataset))
        with contextlib.suppress(TypeError):
            iterator.get_state()  # Without this, version 2 fails to export some random maps.
        module.iterators[name] = iterator
        module.steps[name] = tf.function(lambda: next(iterator)["n"], [])

    module.iterators, module.steps = {}, {}
    for name, make in pipelines.items():
        add(f"saved_model {name}", make())
    for name in {"mapped", "in order", "draws", "draws, shuffle"} & pipelines.keys():
        add(f"saved_model share {name}", pipelines[name]().host_shard(1, 2))
    if "draws" in pipelines:
        add("saved_model own draws", numbers().shuffle(9).batch(4).host_shard(1, 2).map(noisy))
    tf.saved_model.save(module, "saved_model")
    for name, iterator in module.iterators.items():
        notes[name]["rest"] = seen(iterator)


def write(version, folder):
    folder.mkdir()
    os.chdir(folder)
    tfsnap.distributed_save(source(), f"{HERE}/rows").wait()
    pipelines, notes, live = pipelines_of(version), {}, {}
    kinds = KINDS if version < 3 else {kind: KINDS[kind] for kind in FORMS}
    for (name, make), (kind, begin) in itertools.product(pipelines.items(), kinds.items()):
        try:
            iterator, note = in_the_second_epoch(begin(make()))
            with tempfile.TemporaryDirectory() as scratch:
                tf.train.Checkpoint(data=iterator).write(f"{scratch}/trial")
        except (AttributeError, TypeError, ValueError, tf.errors.FailedPreconditionError) as error:
            print(f"This release has no {kind} of {name}: {str(error)[:70]}")
            continue
        live[f"{kind} {name}"], notes[f"{kind} {name}"] = iterator, note
    time.sleep(1)  # So that stock's buffers are full in the checkpoint.
    tf.train.Checkpoint(**live).write("checkpoint")
    for key, iterator in live.items():
        with contextlib.suppress(AttributeError, TypeError):
            notes[key]["state"] = iterator.get_state()
        if key in ("iter in order", "iter mapped", "iter shuffle", "iter zip"):
            notes[key]["serialized"] = tfsnap.serialize_iterator(iterator).numpy().hex()
        notes[key]["rest"] = seen(iterator)
    export(pipelines, notes)
    for name in pipelines.keys() & FITS:
        make = pipelines[name] if version < 3 else with_global_seed(pipelines[name])
        notes[f"fit {name}"] = fit(make(), "unused")
        with contextlib.suppress(Stop):
            fit(make(), f"{HERE}/backups/{name}", stop_at=TAKEN)
    shutil.rmtree("unused", ignore_errors=True)
    lines = (f"{json.dumps(key)}: {json.dumps(notes[key])}" for key in sorted(notes))
    Path("notes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    write(int(sys.argv[1]), Path(sys.argv[2]).absolute())
