"""A `fit` with all that a resume has to get right. As a program, it can be killed at a step."""

import json
import os
import pathlib
import sys

import keras
import numpy as np
import tensorflow as tf

import tfsnap


class Stop(Exception):
    pass


class Interrupt(keras.callbacks.Callback):
    """Raises Stop, or sends a signal, once the optimizer has taken some steps."""

    def __init__(self, step, signal=None):
        self.step, self.signal = step, signal

    def on_train_batch_end(self, batch, logs=None):
        if int(self.model.optimizer.iterations.numpy()) >= self.step:
            if not self.signal:
                raise Stop
            self.step = 10**6
            os.kill(os.getpid(), self.signal)

    def state_dict(self):
        return None

    def load_state_dict(self, state):
        pass


class Losses(keras.callbacks.Callback):
    """A user's callback that joins the backup."""

    def __init__(self):
        self.losses, self.calls = [], 0

    def on_train_batch_end(self, batch, logs=None):
        self.losses.append((batch, float(logs["loss"])))
        self.calls += 1

    def state_dict(self):
        return {"losses": self.losses}

    def load_state_dict(self, state):
        self.losses = list(state["losses"])


def pairs(path, order=lambda rows: rows.global_shuffle(1), seed=1):
    """100 rows, with an augmentation by an op and one by a layer, which follow a global seed."""
    flip = keras.layers.RandomFlip("horizontal")

    def pair(n):
        x = tf.cast(n, tf.float32) / 100
        image = tf.reshape([x, x * x + tf.random.normal([], 0, 0.1)], [1, 2, 1])
        return tf.reshape(flip(image), [2]), tf.cast(tf.sin(9 * x) > 0, tf.float32)

    tf.random.set_seed(seed)
    dataset = order(tfsnap.load(path)).map(pair).batch(16)
    tf.random.set_seed(None)
    return dataset


def new_model(execution=1):
    layers = [
        keras.layers.Dense(4, kernel_initializer=keras.initializers.GlorotUniform(1)),
        keras.layers.Dropout(0.3, seed=1),
        keras.layers.Dense(1, kernel_initializer="ones"),
    ]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.1), "mse", metrics=["mae"], steps_per_execution=execution)
    return model


def fit(dataset, folder, every, interrupt=None, execution=1, epochs=3, **options):
    """All that the run leaves behind, and how many steps it has taken itself."""
    folder = pathlib.Path(folder)
    model, losses, best = new_model(execution), Losses(), folder / "best.weights.h5"
    # Each epoch but the second is worse than the first, and patience runs out after the fourth.
    score = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update(score=1.0 + (epoch != 1) + epoch / 10)
    )
    watch = {"monitor": "score", "mode": "min"}
    backup = tfsnap.keras.BackupAndRestore(folder / "backup", dataset, every)
    callbacks = [
        score,
        keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True, **watch),
        backup,
        keras.callbacks.ModelCheckpoint(best, save_best_only=True, save_weights_only=True, **watch),
        keras.callbacks.ReduceLROnPlateau(patience=1, cooldown=1, **watch),
        keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2),
        keras.callbacks.CSVLogger(folder / "log.csv"),
        losses,
        interrupt or Interrupt(10**6),
    ]
    folder.mkdir(exist_ok=True)
    history = model.fit(
        backup.dataset, epochs=epochs, callbacks=callbacks, verbose=0, shuffle=False, **options
    )
    left = {
        "weights": [np.array(w).tobytes().hex() for w in model.get_weights()],
        "steps": int(model.optimizer.iterations.numpy()),
        "history": (history.epoch, history.history),
        "losses": losses.losses,
        "log": (folder / "log.csv").read_text(),
    }
    model.load_weights(best)
    left["best"] = [np.array(w).tobytes().hex() for w in model.get_weights()]
    return json.loads(json.dumps(left)), losses.calls


if __name__ == "__main__":
    path, folder, every, step, signal = sys.argv[1], sys.argv[2], *map(int, sys.argv[3:6])
    options = {"epochs": 9, "class_weight": {0: 1.0, 1: 3.0}, "validation_data": pairs(path)}
    print(json.dumps(fit(pairs(path), folder, every, Interrupt(step, signal), **options)))
