"""`tfsnap.keras.BackupAndRestore`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from support import Dataset, rows


class Stop(Exception):
    pass


class StopAt(keras.callbacks.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, batch, logs=None):
        if int(self.model.optimizer.iterations.numpy()) >= self.step:
            raise Stop


def pairs(path, reshuffle=True):
    def pair(n):
        x = tf.cast(n, tf.float32) / 100
        return tf.stack([x, x * x]), tf.sin(9 * x)

    return tfsnap.load(path).global_shuffle(1, reshuffle).map(pair).batch(16)


def fit(dataset, folder, save_freq, stop=10**6, execution=1, **options):
    layers = [
        keras.layers.Dense(4, kernel_initializer=keras.initializers.GlorotUniform(1)),
        keras.layers.Dropout(0.3, seed=1),
        keras.layers.Dense(1, kernel_initializer="ones"),
    ]
    model = keras.Sequential(layers)
    model.compile("adam", "mse", metrics=["mae"], steps_per_execution=execution)
    backup = tfsnap.keras.BackupAndRestore(folder, dataset, save_freq)
    halving = keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
    history = model.fit(
        backup.dataset, epochs=3, callbacks=[backup, halving, StopAt(stop)], verbose=0, **options
    )
    last = {name: values[-1] for name, values in history.history.items()}
    return rows(model.get_weights()), int(model.optimizer.iterations.numpy()), last


CASES = {
    "epoch": (pairs, "epoch", {}, 21),
    "step": (pairs, 2, {}, 21),
    "repeating": (lambda p: pairs(p).repeat(), 2, {"steps_per_epoch": 5}, 15),
    "several steps at once": (pairs, 3, {"execution": 3}, 21),
    "unknown length": (lambda p: pairs(p).filter(lambda *_: True), 7, {}, 21),
    "validation": (pairs, 4, {"validation_data": (np.ones((4, 2)), np.ones(4))}, 21),
}


@pytest.mark.parametrize("case", CASES)
def test_an_interrupted_fit_ends_as_an_uninterrupted_one(case, hundred, tmp_path):
    make, frequency, options, steps = CASES[case]
    expected = fit(make(hundred), tmp_path / "whole", frequency, **options)
    # Older versions count the step that finds the end of an epoch, with or without the callback.
    finds_end = case in ("several steps at once", "unknown length")
    assert expected[1] in (steps, steps + 3 * finds_end)
    for stop in (7, steps - 1):
        with pytest.raises(Stop):
            fit(make(hundred), tmp_path / "backup", frequency, stop, **options)
    assert fit(make(hundred), tmp_path / "backup", frequency, **options) == expected
    assert not list((tmp_path / "backup").iterdir())


def test_it_trains_as_fit_does_alone(hundred, tmp_path):
    weights = []
    for backed_up in (False, True):
        model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile("sgd", "mse")
        dataset = pairs(hundred, reshuffle=False)
        callbacks = [tfsnap.keras.BackupAndRestore(tmp_path, dataset)] * backed_up
        model.fit(dataset, epochs=2, callbacks=callbacks, verbose=0)
        weights.append(rows(model.get_weights()))
    assert weights[0] == weights[1]


@pytest.mark.slow
def test_a_kill_during_a_backup_leaves_the_one_before(hundred, processes, tmp_path):
    code = f"""
        import os
        sys.path.insert(0, {__file__.rpartition("/")[0]!r})
        from test_keras import fit, pairs
        from tensorflow.python.lib.io import file_io
        rename = file_io.rename
        def die_in_the_ninth(source, target, *rest):
            if os.path.exists(sys.argv[2] + "/ckpt-9.index"):
                os.kill(os.getpid(), 9)
            rename(source, target, *rest)
        file_io.rename = die_in_the_ninth
        fit(pairs(sys.argv[1]), sys.argv[2], 1)
        """
    processes.finish(processes.script(code, hundred, tmp_path / "backup"), status=-9)
    assert fit(pairs(hundred), tmp_path / "backup", 1) == fit(pairs(hundred), tmp_path / "whole", 1)


def test_what_cannot_be_resumed_is_refused(hundred, tmp_path):
    with pytest.raises(ValueError, match="Repeat the dataset"):
        fit(pairs(hundred), tmp_path, 1, steps_per_epoch=3)
    labelled = Dataset.from_tensors((tf.ones([2, 2]), [0, 1]))
    with pytest.raises(ValueError, match="class_weight"):
        fit(labelled, tmp_path, 1, class_weight={0: 1.0, 1: 2.0})


def test_a_backup_that_cannot_be_read_is_not_taken_for_none(hundred, tmp_path):
    (tmp_path / "checkpoint").write_text("not a state file")
    with pytest.raises(tf.errors.FailedPreconditionError, match="delete the backup"):
        fit(pairs(hundred), tmp_path, "epoch")


@pytest.mark.parametrize("hook", ["on_train_begin", "on_train_batch_begin", "on_train_batch_end"])
def test_an_interrupted_fit_leaves_the_model_free_for_other_data(hook, hundred, tmp_path):
    def stop_in(hook, epoch):
        def stop(*_, **__):
            if int(model.optimizer.iterations.numpy()) > 7 * epoch:
                raise Stop

        backup = tfsnap.keras.BackupAndRestore(tmp_path, pairs(hundred), 1)
        callbacks = [backup, keras.callbacks.LambdaCallback(**{hook: stop})]
        with pytest.raises(Stop):
            model.fit(backup.dataset, epochs=3, callbacks=callbacks, verbose=0)

    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1, use_bias=False)])
    model.compile("sgd", "mse")
    zeros = Dataset.from_tensors((tf.zeros([4, 2]), tf.zeros(4))).repeat(3)
    stop_in("on_train_batch_end", 1)
    stop_in(hook, 1)  # This one has restored a backup from the second epoch.
    model.reset_metrics()
    assert model.train_on_batch(np.zeros((4, 2), "float32"), np.zeros(4, "float32")) == 0
    stop_in(hook, 1)
    assert model.fit(zeros, epochs=2, verbose=0).history["loss"] == [0, 0]
