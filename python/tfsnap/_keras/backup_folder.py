"""The folder of a backup. docs/format.md describes its file."""

import concurrent.futures
import pickle
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._base import errors
from npsnap._format import envelope
from npsnap._fs import files

Backup = dict[str, Any]

_NAME, _KIND = "backup", b"KB"
# One for all folders, so that a `fit` that has raised cannot overtake the next one with a write.
_writer = concurrent.futures.ThreadPoolExecutor(1, "tfsnap-backup")


def encode(backup: Backup) -> bytes:
    try:
        return pickle.dumps(backup, protocol=5)
    except Exception as error:
        raise TypeError(
            f"A callback's state cannot be pickled: {errors.describe(error)}. Have `state_dict` "
            "return numbers, arrays, lists and dicts."
        ) from error


class BackupFolder:
    def __init__(self, path: str):
        self.path, self._file = path, f"{path}/{_NAME}"
        self._writing = _writer.submit(files.make_folder, path)
        self.wait()
        self._remove(f".{_NAME}.")  # What a kill has left of a write.

    def write(self, encoded: bytes) -> None:
        """Returns at once. The file before stays until this one is whole and on the disk."""
        self.wait()
        self._writing = _writer.submit(
            lambda: files.replace(self._file, envelope.wrap(_KIND, encoded))
        )

    def wait(self) -> None:
        self._writing.result()

    def read(self) -> Backup | None:
        try:
            encoded = envelope.read(self._file, _KIND)
        except tf.errors.DataLossError:
            raise errors.make(
                errors.DataLossError,
                f"{self._file} is damaged. Copy it again, or delete it to train from the start.",
            ) from None
        try:
            return None if encoded is None else pickle.loads(encoded)
        except (ImportError, AttributeError) as error:
            raise errors.make(
                errors.FailedPreconditionError,
                f"{self._file} needs code that this program lacks: {errors.describe(error)}. "
                "Restore it with the NumPy and the callbacks that wrote it, or newer ones, or "
                "delete it to train from the start.",
            ) from error

    def checkpoint(self) -> str:
        """The prefix of a backup in the first release's form, a `tf.train.Checkpoint`, or ""."""
        if files.read(f"{self.path}/checkpoint") is None:
            return ""
        if prefix := tf.train.latest_checkpoint(self.path):
            return str(prefix)
        raise errors.make(
            errors.FailedPreconditionError,
            f"{self.path}/checkpoint could not be read. Try again, or delete the backup to train "
            "from the start.",
        )

    def _remove(self, prefix: str) -> None:
        for name in files.names_in(self.path):
            if name.startswith(prefix):
                path = f"{self.path}/{name}"
                files.remove_folder(path) if files.is_folder(path) else files.remove(path)

    def clear(self) -> None:
        """In an order in which what is left is always the newest backup, or none."""
        self.wait()
        self._remove("checkpoint")
        self._remove("ckpt-")
        files.remove(self._file)


def from_checkpoint(prefix: str, variables: Sequence[Any]) -> Backup:
    """Sets the variables, too. Raises AssertionError or ValueError if they do not fit."""
    place = tf.Variable([0, 0], dtype=tf.int64)
    checkpoint = tf.train.Checkpoint(place=place, variables=[each.value for each in variables])
    checkpoint.restore(prefix).expect_partial().assert_existing_objects_matched()
    reader = tf.train.load_checkpoint(prefix)
    description, (number, steps, ended) = (
        reader.get_tensor(f"iterator/.ATTRIBUTES/{name}") for name in ("description", "position")
    )
    epoch, step = place.numpy().tolist()
    is_over = ended and not step
    return {
        "epoch": epoch,
        "step": step,
        "stopped": False,
        "data": (description.decode(), int(number + is_over), 0 if is_over else int(steps)),
        "variables": [[each.numpy()] for each in variables],
        "callbacks": {},
    }
