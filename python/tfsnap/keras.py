"""Keras callbacks."""

import operator
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfsnap._base import arguments, errors, tf_private
from tfsnap._fs import files
from tfsnap._train.distribute import distribute, has_ended

__all__ = ["BackupAndRestore"]

# Which one a step raises depends on the version of Keras.
_END_OF_DATA = (StopIteration, tf.errors.OutOfRangeError)


def _fit_identity(model: keras.Model) -> tuple[object, object]:
    """Objects that each call of `fit` replaces."""
    history = getattr(model, "history", None)
    return history, getattr(history, "params", None)


class _FirstEpoch(int):
    """An epoch for `fit` to start at, which is false for any other `fit` than the one it is for.

    `fit` takes `model._initial_epoch or initial_epoch`, and nothing clears that if `fit` raises.
    """

    applies: Callable[[], bool]

    def __new__(cls, epoch: int, applies: Callable[[], bool]) -> "_FirstEpoch":
        self = super().__new__(cls, epoch)
        self.applies = applies
        return self

    def __bool__(self) -> bool:
        return self != 0 and self.applies()


class BackupAndRestore(keras.callbacks.Callback):
    """Makes `fit` resume on the exact next batch, with the weights and optimizer that it had.

    Run the same `fit` again after any interruption. The backup is deleted when `fit` ends.

    >>> import keras
    >>> model = keras.Sequential([keras.layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> pairs = tfsnap.load(numbers).map(lambda x: ([tf.cast(x, tf.float32)], x)).batch(5)
    >>> backup = tfsnap.keras.BackupAndRestore(folder / "backup", pairs, save_freq=1)
    >>> history = model.fit(backup.dataset, epochs=2, callbacks=[backup], verbose=0)

    Args:
        backup_dir: A folder for the backup alone.
        dataset: The training data, as for `tfsnap.distribute`.
        save_freq: "epoch", or the steps between backups. There is one at each epoch's end too.

    Attributes:
        dataset: What to give `fit`.
    """

    def __init__(self, backup_dir: Any, dataset: tf.data.Dataset, save_freq: str | int = "epoch"):
        super().__init__()
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                "BackupAndRestore needs Keras's TensorFlow backend. On another, keep "
                "ResumableIterator.get_state() in your own checkpoint."
            )
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
        self.dataset = dataset
        self._folder = files.as_path(backup_dir)
        self._every = (
            None if save_freq == "epoch" else arguments.integer("save_freq", save_freq, 1, 2**62)
        )

    def on_train_begin(self, logs: Any = None) -> None:
        model = self.model
        steps = self.params.get("steps")
        batches = self._batches = int(self.dataset.cardinality())
        if (
            steps
            and 0 < batches != steps
            and (batches % steps or steps % model.steps_per_execution)
        ):
            raise ValueError(
                f"steps_per_epoch={steps} does not divide the dataset's {batches} batches, so "
                "Keras would cut epochs short in a way that cannot be resumed. Repeat the dataset."
            )
        # A `fit` that has raised at just the wrong moment has left its stand-in there.
        self._train: Callable[[Any], Any] = getattr(
            model.train_function, "unwrapped", model.train_function
        )
        self._fit = _fit_identity(model)
        self._distributed = distribute(model.distribute_strategy, self.dataset)
        self._iterator = iter(self._distributed)
        self._place = tf.Variable([0, 0], dtype=tf.int64, trainable=False)  # Epoch and step.
        self._checkpoint = tf.train.Checkpoint(place=self._place)
        self._manager = tf.train.CheckpointManager(self._checkpoint, self._folder, max_to_keep=1)
        self._epoch = self._step = self._done = self._saved = 0
        self._mid_epoch: list[tuple[Any, Any]] = []
        if self._manager.latest_checkpoint:
            self._restore()
        elif files.read(f"{self._folder}/checkpoint") is not None:
            # The manager takes a state file that it fails to read for none.
            raise errors.make(
                tf.errors.FailedPreconditionError,
                f"{self._folder}/checkpoint could not be read. Try again, or delete the backup "
                "to train from the start.",
            )
        tf_private.set_first_keras_epoch(model, _FirstEpoch(self._epoch, self._is_in_its_fit))

    def _is_in_its_fit(self) -> bool:
        return all(map(operator.is_, self._fit, _fit_identity(self.model)))

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        # Keras tells a callback nothing when `fit` raises. So the stand-in removes itself after
        # one step, and does nothing for any other caller, whose data is not ours.
        def train_function(iterator: Any) -> Any:
            self.model.train_function = self._train
            if self._is_in_its_fit() and hasattr(iterator, "element_spec"):
                return self._train_or_skip(iterator.element_spec)
            return self._train(iterator)

        train_function.unwrapped = self._train  # type: ignore[attr-defined]
        self.model.train_function = train_function

    def _track(self) -> None:
        model = self.model
        variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
        self._checkpoint.variables = [variable.value for variable in variables]
        self._checkpoint.iterator = self._iterator

    def _restore(self) -> None:
        # One step builds the model, the optimizer and the metrics; all that it did is overwritten.
        self._train(self._iterator)
        self._track()
        try:
            self._checkpoint.restore(self._manager.latest_checkpoint).assert_consumed()
        except (AssertionError, ValueError) as error:
            raise ValueError(
                f"The backup in {self._folder} is from another model or optimizer. Delete it, or "
                "use another folder."
            ) from error
        self._epoch, self._done = map(int, self._place.numpy())
        if self._done:
            variables = [*self.model.metrics_variables, *self.model.optimizer.variables]
            self._mid_epoch = [(variable, variable.numpy()) for variable in variables]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        tf_private.set_first_keras_epoch(self.model, None)
        self._epoch, self._step, self._saved = epoch, 0, self._done

    def _train_or_skip(self, keras_spec: Any) -> Any:
        if len(tf.nest.flatten(keras_spec)) != len(tf.nest.flatten(self._iterator.element_spec)):
            raise ValueError(
                "Give `fit` the callback's own `dataset`. In place of `class_weight`, map that "
                "dataset to (x, y, sample_weight)."
            )
        self._step += self.model.steps_per_execution
        # Beginning the epoch again has reset the metrics, and other callbacks may have changed
        # the learning rate, then or on a step that is skipped.
        if self._step == self._done:
            for variable, value in self._mid_epoch:
                variable.assign(value)
        if self._step <= self._done:
            return self.model.get_metrics_result()
        # In older versions of Keras, a step that finds no data still counts as the optimizer's.
        if self._batches > 0 and has_ended(self._iterator):
            self._iterator = iter(self._distributed)
        try:
            return self._train(self._iterator)
        except _END_OF_DATA:
            self._iterator = iter(self._distributed)
            if self._batches > 0 or not self.params.get("steps"):
                raise  # This is how Keras learns that an epoch has ended sooner than it knew.
        return self._train(self._iterator)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._every and self._step >= self._saved + self._every:
            self._save(self._epoch, self._step)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._done, self._mid_epoch = 0, []
        self._save(epoch + 1, 0)

    def _save(self, epoch: int, step: int) -> None:
        self._saved = step
        self._place.assign([epoch, step])
        self._track()
        self._manager.save()

    def on_train_end(self, logs: Any = None) -> None:
        tf_private.set_first_keras_epoch(self.model, None)
        # The state file goes first: without it, what is left is no backup.
        names = [n for n in files.names_in(self._folder) if n.startswith(("checkpoint", "ckpt-"))]
        for name in sorted(names):
            path = f"{self._folder}/{name}"
            files.remove_folder(path) if tf.io.gfile.isdir(path) else files.remove(path)
