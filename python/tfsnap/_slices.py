"""`tfsnap.append_slices` and `tfsnap.merge_appended_slices`."""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._native.library import ops


def _filename(filename: Any) -> Any:
    # It stays relative, as for RestoreV2 and in a SavedModel.
    return (
        os.fsencode(os.path.expanduser(filename))
        if isinstance(filename, str | os.PathLike)
        else filename
    )


@tf_private.unconverted
def append_slices(
    filename: Any,
    tensor_names: Any,
    shapes_and_slices: Any,
    data: Sequence[Any],
    name: str | None = None,
) -> tf.Operation | None:
    """Like `SaveSlices`, but adds to the file. It is safe from many threads and processes.

    >>> file = folder / "table.ckpt"
    >>> tfsnap.append_slices(file, ["w"], ["4 0,2"], [tf.constant([1.0, 2.0])])
    >>> tfsnap.append_slices(file, ["w"], ["4 2,2"], [tf.constant([3.0, 4.0])])
    >>> tfsnap.merge_appended_slices(file)
    >>> tf.raw_ops.RestoreV2(
    ...     prefix=str(file), tensor_names=["w"], shape_and_slices=[""], dtypes=[tf.float32]
    ... )[0].numpy()
    array([1., 2., 3., 4.], dtype=float32)

    Args:
        filename: A local file, which the first append makes.
        tensor_names: A name for each tensor in `data`.
        shapes_and_slices: For each, "" if it is a whole tensor, or else the whole one's shape
            and the slice: "4 5 0,2:-" is the first two rows of a 4 by 5 tensor.
        data: A list of tensors.
        name: A name for the operation.

    Returns:
        In a graph, the operation.

    Raises:
        tf.errors.InvalidArgumentError: A slice is malformed, or conflicts with another.
        tf.errors.FailedPreconditionError: The file is merged already, or is of another kind.
        tf.errors.DataLossError: The file is damaged.
    """
    if not isinstance(data, list | tuple):
        raise TypeError(f"`data` must be a list of tensors; got {type(data).__name__}.")
    return ops.append_slices(_filename(filename), tensor_names, shapes_and_slices, data, name=name)


@tf_private.unconverted
def merge_appended_slices(filename: Any, name: str | None = None) -> tf.Operation | None:
    """Turns a file of appended slices into a V1 checkpoint of the same name, if it is not one.

    >>> tfsnap.append_slices(folder / "merged.ckpt", ["step"], [""], [7])
    >>> tfsnap.merge_appended_slices(folder / "merged.ckpt")
    >>> int(tf.train.load_variable(str(folder / "merged.ckpt"), "step"))
    7

    Returns:
        In a graph, the operation.

    Raises:
        tf.errors.NotFoundError: There is no such file.
        tf.errors.DataLossError: The file is damaged; it is left as it is.
    """
    return ops.merge_appended_slices(_filename(filename), name=name)
