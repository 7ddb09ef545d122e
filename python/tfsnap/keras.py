"""Keras callbacks."""

from typing import Any

import keras
import tensorflow as tf

from npsnap._base import arguments
from npsnap._fs import files
from npsnap._plan.step import Step
from tfsnap._base import tf_private
from tfsnap._keras.backed_up_fit import BackedUpFit
from tfsnap._keras.fit import Fit
from tfsnap._read.dataset import pipeline_of

__all__ = ["BackupAndRestore"]


def _has_step(plan: Step, step: Step) -> bool:
    return plan.token is step.token or any(_has_step(each, step) for each in plan.inputs)


def _is_made_from(dataset: tf.data.Dataset, source: tf.data.Dataset) -> bool:
    pipeline, sources = pipeline_of(dataset), pipeline_of(source)
    if dataset is source or (pipeline and sources and _has_step(pipeline.plan, sources.plan)):
        return True
    return any(_is_made_from(each, source) for each in tf_private.inputs_of(dataset))


class BackupAndRestore(keras.callbacks.Callback):
    """Makes an interrupted `fit` end exactly as an uninterrupted one.

    Run the same `fit` again after any interruption. It goes on with the next batch, and with the
    weights, the optimizer, the history and the callbacks' state that it had. A callback of your own
    joins in if it has the methods `state_dict()` and `load_state_dict(state)`. SIGTERM waits for a
    backup. The backup is deleted when `fit` ends.

    >>> import keras
    >>> model = keras.Sequential([keras.layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> pairs = tfsnap.load(numbers).map(lambda x: ([tf.cast(x, tf.float32)], x)).batch(5)
    >>> backup = tfsnap.keras.BackupAndRestore(folder / "backup", pairs, save_freq=1)
    >>> history = model.fit(backup.dataset, epochs=2, callbacks=[backup], verbose=0)

    Args:
        backup_dir: A folder for the backup alone. It holds a pickle, so use only one you trust.
        dataset: The training data, as for `tfsnap.distribute`.
        save_freq: "epoch", or the steps between backups. There is one at each epoch's end too.

    Attributes:
        dataset: What to give `fit`, as it is or with further steps.
    """

    def __init__(self, backup_dir: Any, dataset: tf.data.Dataset, save_freq: str | int = "epoch"):
        super().__init__()
        if keras.backend.backend() not in ("tensorflow", "jax"):
            raise RuntimeError(
                "BackupAndRestore needs Keras's TensorFlow or JAX backend. On another, keep the "
                "`state_dict` of `as_numpy_iterator()` in your own checkpoint."
            )
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
        self.dataset = dataset
        self._folder = files.as_path(backup_dir)
        self._every = (
            None if save_freq == "epoch" else arguments.integer("save_freq", save_freq, 1, 2**62)
        )

    def on_train_begin(self, logs: Any = None) -> None:
        fit = Fit(self.model)
        if not _is_made_from(fit.given_data, self.dataset):
            raise ValueError(
                f"`fit` was given other data than the BackupAndRestore for {self._folder}. Give "
                "`fit` the callback's `dataset`, or make another callback, with a folder of its "
                "own, for this data."
            )
        # The user's own CallbackList still has that of a `fit` that has raised.
        fit.callbacks[:] = [each for each in fit.callbacks if not isinstance(each, BackedUpFit)]
        fit.callbacks.append(BackedUpFit(fit, self._folder, self._every))
