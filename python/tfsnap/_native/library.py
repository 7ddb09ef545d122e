"""Loads the op library that fits the installed TensorFlow."""

from pathlib import Path

import tensorflow as tf

from npsnap._native import build, library

_PATH, ops = library.load(
    build.OPS,
    Path(__file__).resolve().parents[1] / "_tfsnap_ops.so",
    lambda path: tf.load_op_library(str(path)),
    tf.errors.NotFoundError,
)


def op_library_path() -> str:
    """The file to give `tf.load_op_library` in a process that does not import tfsnap.

    >>> tfsnap.op_library_path().endswith(".so")
    True
    """
    return str(_PATH)
