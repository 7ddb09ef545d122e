"""What a forked child can do with TensorFlow, whose threads it does not inherit."""

import ctypes
import os
import warnings
import weakref

from tfsnap._base import tf_private

_threads_are_gone = False
_with_threads: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def keep_in_child(owner: object) -> None:
    """A forked child never frees this object, since that would wait for its threads."""
    _with_threads[id(owner)] = owner


def check_can_run(what: str) -> None:
    if _threads_are_gone:
        raise RuntimeError(
            f"`{what}` cannot run in a process that was forked after TensorFlow had run an op, "
            "because TensorFlow's threads stay in the parent. Start the process with "
            'multiprocessing.get_context("spawn"), or fork before the first op.'
        )


def warn_if_forked() -> None:
    """For a pipeline with functions, which may wait for TensorFlow's threads."""
    if _threads_are_gone:
        warnings.warn(
            "This process was forked after TensorFlow had run an op, so it lacks TensorFlow's "
            "threads, and a `map` or a `filter` may hang. Start it with multiprocessing's "
            '"spawn"; a DataLoader takes multiprocessing_context="spawn".',
            stacklevel=3,
        )


def _after_fork() -> None:
    global _threads_are_gone
    _threads_are_gone = tf_private.has_started_threads()
    for owner in list(_with_threads.values()):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


os.register_at_fork(after_in_child=_after_fork)
