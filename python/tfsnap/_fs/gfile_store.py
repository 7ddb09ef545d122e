"""The store for any scheme that TensorFlow has a file system for. `stores.Store` has the calls."""

import contextlib
import ctypes
import io
import os
import shutil
from typing import Any

import tensorflow as tf

from npsnap._base import errors
from tfsnap._base import tf_private
from tfsnap._base.shared_code import with_our_errors
from tfsnap._native.library import op_library_path

_LONGEST_MESSAGE = 4096
_library = ctypes.CDLL(op_library_path())


def _call(function: Any, path: str, *arguments: Any) -> None:
    message = ctypes.create_string_buffer(_LONGEST_MESSAGE)
    if code := function(path.encode(), *arguments, message, ctypes.c_size_t(len(message))):
        raise errors.from_code(code, message.value.decode(errors="replace"))


def read(path: str, offset: int, size: int) -> bytes:
    """A file of `tf.io.gfile` would fetch 64 MiB from GCS for any read."""
    got, data = ctypes.c_size_t(size), ctypes.create_string_buffer(size)
    _call(_library.tfsnap_read_range, path, ctypes.c_int64(offset), ctypes.byref(got), data)
    return ctypes.string_at(data, got.value)


@with_our_errors()
def stat(path: str) -> tuple[int, int, bool]:
    found = tf.io.gfile.stat(path)
    return found.length, found.mtime_nsec, found.is_directory


@with_our_errors()
def names_in(path: str, folders_only: bool = False) -> list[str]:
    names = tf_private.names_in(path)
    return [name for name in names if not folders_only or stat(f"{path}/{name}")[2]]


def access(path: str) -> str:
    return ""


@with_our_errors()
def write(path: str, data: bytes) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(data)


@with_our_errors()
def upload(path: str, descriptor: int) -> None:
    with io.FileIO(os.dup(descriptor)) as spool, tf.io.gfile.GFile(path, "wb") as file:
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def create(path: str, data: bytes) -> bool | None:
    """Only GCS can, through kernels/host/gcs.cc."""
    try:
        _call(_library.tfsnap_create_on_gcs, path, data, ctypes.c_size_t(len(data)))
    except errors.UnimplementedError:
        return None
    except errors.AlreadyExistsError:  # So is the retry of a request that had succeeded.
        with contextlib.suppress(errors.NotFoundError):
            return read(path, 0, len(data) + 1) == data
        return False
    return True


@with_our_errors()
def copy(path: str, target: str) -> None:
    tf.io.gfile.copy(path, target, overwrite=True)


@with_our_errors()
def move(path: str, target: str) -> None:
    try:
        tf.io.gfile.rename(path, target, overwrite=True)
    except tf.errors.UnimplementedError:
        copy(path, target)
        delete(path)


@with_our_errors()
def make_folder(path: str) -> None:
    tf.io.gfile.makedirs(path)


@with_our_errors()
def delete(path: str) -> None:
    tf.io.gfile.remove(path)


@with_our_errors()
def delete_all(path: str) -> None:
    tf.io.gfile.rmtree(path)
