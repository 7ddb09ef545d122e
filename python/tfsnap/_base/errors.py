"""TensorFlow's errors, made from a message alone."""

import errno
import re

import tensorflow as tf

from tfsnap._base import tf_private


def make(kind: type[tf.errors.OpError], message: str) -> tf.errors.OpError:
    return kind(None, None, message)


def from_code(code: int, message: str) -> tf.errors.OpError:
    """The error with a status code; never OutOfRange, which loops take for the end of the data."""
    if code == tf.errors.OUT_OF_RANGE:
        code = tf.errors.INVALID_ARGUMENT
    if not tf.errors.OK < code <= tf.errors.UNAUTHENTICATED:
        code = tf.errors.UNKNOWN
    return make(tf_private.error_class(code), message)


def damaged(path: str, cause: str) -> tf.errors.OpError:
    return make(
        tf.errors.DataLossError,
        f"{path} {cause}. Copy it again from a good copy, or save the snapshot anew.",
    )


def too_new(path: str, cause: str) -> tf.errors.OpError:
    return make(
        tf.errors.UnimplementedError,
        f"Cannot use {path}: {cause}, so it is from a later release. Upgrade tfsnap.",
    )


def describe(error: BaseException) -> str:
    """An error's message, without the op or the traceback that it came through."""
    if not isinstance(error, tf.errors.OpError):
        return str(error) or repr(error)
    return without_op(error.message)


def without_op(message: str) -> str:
    return re.sub(r"\{\{function_node [^}]*\}\} ?| ?\[Op:\w+\]( name: \S*)?\s*$", "", message)


def from_os(error: Exception, remedy: str) -> tf.errors.OpError:
    """The error that TensorFlow would have raised where Python's file calls raised `error`."""
    kind = {
        errno.ENOSPC: tf.errors.ResourceExhaustedError,
        errno.EDQUOT: tf.errors.ResourceExhaustedError,
        errno.EACCES: tf.errors.PermissionDeniedError,
        errno.EPERM: tf.errors.PermissionDeniedError,
        errno.EROFS: tf.errors.PermissionDeniedError,
        errno.ENOENT: tf.errors.NotFoundError,
    }.get(getattr(error, "errno", 0), tf.errors.UnknownError)
    if getattr(error, "errno", 0) == errno.EPERM:
        remedy += (
            " If the folder is a bucket under Mountpoint for S3, mount it with --allow-delete and "
            "--allow-overwrite."
        )
    return make(kind, f"{describe(error)}. {remedy}")
