"""What each kind of iterator puts into a checkpoint. Each can restore what the others have put."""

from typing import Any

import tensorflow as tf

from npsnap._base import errors
from tfsnap._base import tf_private
from tfsnap._read.serialize import unwrap_state

Tensors = dict[str, tf.Tensor]

# Stock's state goes under these names: from `iter`, and from `as_numpy_iterator`.
PLAIN, NUMPY = "ITERATOR_STATE", "_STATE"
RESUMABLE = "state"  # As `serialize_iterator` gives it.
DISTRIBUTED = ("version", "description", "position")
DISTRIBUTED_VERSION = 3


def refusal(why: str) -> tf.errors.OpError:
    return errors.make(errors.FailedPreconditionError, f"Cannot restore the iterator: {why}.")


@tf_private.unconverted
class CheckpointedIterator(tf_private.Checkpointed):
    def restore_serialized(self, serialized: tf.Tensor) -> None:
        """From stock's state of an iterator."""
        raise NotImplementedError

    def restore_described(self, description: str, epoch: int, steps: int, ended: bool) -> None:
        """From a checkpoint of `distribute`."""
        raise NotImplementedError

    def tensors_like(self, names: list[str]) -> Tensors:
        with tf.device("CPU:0"):
            if names in ([PLAIN], [NUMPY]):
                return {names[0]: tf.raw_ops.OptionalNone()}
            if names == [RESUMABLE]:
                return {RESUMABLE: tf.constant("")}
            if sorted(names) == sorted(DISTRIBUTED):
                number = tf.constant(0, tf.int64)
                return dict(zip(DISTRIBUTED, (number, tf.constant(""), number), strict=True))
        raise refusal(f"in its place the checkpoint has {names}, which no iterator saves")

    def restore_tensors(self, tensors: Tensors) -> Any:
        if not tf.executing_eagerly():
            again = tf_private.unconverted(
                lambda *values: self.restore_tensors(dict(zip(tensors, values, strict=True)))
            )
            with tf.device("CPU:0"):
                return tf.py_function(again, list(tensors.values()), [])
        if len(tensors) == 1:
            ((name, value),) = tensors.items()
            return self.restore_serialized(unwrap_state(value) if name == RESUMABLE else value)
        version, description, position = (tensors[name] for name in DISTRIBUTED)
        if not 1 <= version <= DISTRIBUTED_VERSION:
            raise errors.make(
                errors.UnimplementedError,
                f"The distributed iterator's checkpoint has version {int(version)}, and this "
                f"release reads up to version {DISTRIBUTED_VERSION}. Upgrade tfsnap.",
            )
        epoch, steps, ended = map(int, position)
        return self.restore_described(description.numpy().decode(), epoch, steps, bool(ended))
