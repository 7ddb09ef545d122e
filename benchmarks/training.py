"""Training with Keras: what backups cost, and what repeatable augmentation does."""

from pathlib import Path

import keras
import tensorflow as tf

import tfsnap
from contenders.tf_data import in_order
from harness import epoch, medians, report, saved, versus, workload


def _fashion(folder: Path) -> tfsnap.Dataset:
    return tfsnap.load(saved(folder, "fashion")).map(lambda row: (row["image"], row["label"]))


def _model() -> keras.Model:
    """That of examples/fashion_mnist.py."""
    layers = keras.layers
    model = keras.Sequential(
        [layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    return model


class _Stop(Exception):
    pass


def backups(folder: Path) -> None:
    train, model = _fashion(folder).global_shuffle(0).batch(128), _model()

    def fit(*callbacks: keras.callbacks.Callback, data: tf.data.Dataset = train) -> None:
        model.fit(data, epochs=2, callbacks=list(callbacks), verbose=0, shuffle=False)

    fit()
    backup = tfsnap.keras.BackupAndRestore(folder / "backup", train, save_freq=100)
    plain, backed_up = medians(fit, lambda: fit(backup))
    report(
        "Fashion-MNIST with a backup every 100 steps, against none",
        f"{backed_up / plain - 1:+.1%} of {plain:.1f} s",
    )

    def stop_at(step: int) -> keras.callbacks.Callback:
        def stop(batch: int, logs: object) -> None:
            if batch >= step:
                raise _Stop

        return keras.callbacks.LambdaCallback(on_train_batch_begin=stop)

    def go_on(name: str, step: int) -> None:
        try:
            fit(tfsnap.keras.BackupAndRestore(folder / name, train, save_freq=5), stop_at(step))
        except _Stop:
            return

    go_on("early", 5)
    go_on("late", 465)
    early, late = medians(lambda: go_on("early", 0), lambda: go_on("late", 0))
    report(
        "Resuming that `fit` at step 465 of 469, against step 5",
        f"{late / early:.2f}x the time ({late * 1000:.0f} ms)",
    )


def augmented(rows: tf.data.Dataset) -> tf.data.Dataset:
    def augment(row: dict[str, tf.Tensor]) -> tf.Tensor:
        flipped = tf.image.random_flip_left_right(tf.reshape(row["image"], [28, 28, 1]))
        return tf.image.random_brightness(flipped, 0.2)

    return rows.shuffle(10_000, seed=1).map(augment, tf.data.AUTOTUNE).batch(128)


def augmentation(folder: Path) -> None:
    path, count = saved(folder, "fashion"), workload("fashion").count
    loaded = tfsnap.load(path), tf.data.Dataset.load(path, reader_func=in_order)
    ours, stock = medians(*(epoch(augmented(rows), count) for rows in loaded))
    report("A random flip and brightness that repeat, against stock's", versus(ours, stock))
