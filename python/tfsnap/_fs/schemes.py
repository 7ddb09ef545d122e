"""Registers the file system for a path's scheme on its first use."""

import importlib
import importlib.util
import threading
from collections.abc import Callable

import tensorflow as tf

from npsnap._base import errors
from npsnap._fs import store_calls, stores
from tfsnap._base import signals
from tfsnap._fs import gfile_store
from tfsnap._native.library import op_library_path

_lock = threading.Lock()
_boto3_serves_s3 = False


def _is_registered(scheme: str) -> bool:
    return scheme in tf.io.gfile.get_registered_schemes()


def provide(scheme: str) -> bool:
    """Registers a file system for a scheme if one is installed; returns whether there is one."""
    global _boto3_serves_s3
    with _lock:
        if not _is_registered(scheme) and scheme == "s3" and importlib.util.find_spec("boto3"):
            store_calls.serve(op_library_path(), signals.raise_after_op)
            tf.experimental.register_filesystem_plugin(op_library_path())
            _boto3_serves_s3 = True
        # Its plugin fails to load into any later TensorFlow.
        fits = tf.__version__.startswith("2.17.")
        if not _is_registered(scheme) and fits and importlib.util.find_spec("tensorflow_io"):
            importlib.import_module("tensorflow_io")
        return _is_registered(scheme)


def require(path: str) -> Callable[[], stores.Store]:
    scheme = path.partition("://")[0]
    if not provide(scheme):
        raise errors.make(
            errors.UnimplementedError,
            f"Cannot reach {path}: TensorFlow has no file system for {scheme}://. For s3://, "
            "run `pip install boto3`. On TensorFlow 2.17, `pip install tensorflow-io` adds others.",
        )
    return stores.s3_store if scheme == "s3" and _boto3_serves_s3 else lambda: gfile_store


stores.find = require
