"""`tfsnap.load`."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from npsnap._fs import files
from npsnap._open import opening
from npsnap._plan.host import Local
from npsnap._plan.schema import Column
from npsnap._plan.steps.read import Read
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._engine import views
from tfsnap._fs import schemes
from tfsnap._read.dataset import Dataset


def _as_roots(path: Any) -> list[str | tf.Tensor]:
    if tf.is_tensor(path) and path.shape.rank == 1:
        path = tf.unstack(path)
    paths = list(path) if isinstance(path, list | tuple) else [path]
    if not paths:
        raise ValueError("The list of snapshots is empty.")
    return [
        p if tf.is_tensor(p) and tf.get_static_value(p) is None else files.as_path(p) for p in paths
    ]


def _chunk_datasets(view: View) -> tf.data.Dataset:
    number = Column("int64", ())
    chunks = View.of(view.steps[0].data.without_columns(), (number, number), view.timeout)

    def read(_: tf.Tensor, chunk: tf.Tensor) -> tf.data.Dataset:
        return views.read(view.then("chunk", chunk).then("final"))

    return views.read(chunks.then("chunks").then("index").then("final")).map(read)


@tf_private.unconverted
def load(
    path: Any,
    element_spec: Spec = None,
    compression: str | None = None,
    reader_func: Callable[[tf.data.Dataset], tf.data.Dataset] | None = None,
    wait: bool = False,
    *,
    timeout: float | None = None,
    columns: Sequence[str | int | tuple[str | int, ...]] | None = None,
    cache: Any = None,
    cache_bytes: int | None = None,
) -> Dataset:
    """Reads a snapshot from tfsnap, stock `distributed_save` or `Dataset.save`.

    A snapshot that is still being written is followed, in its final order.

    >>> dataset = tfsnap.load(numbers)
    >>> len(dataset), [int(x) for x in dataset.take(3)]
    (10, [0, 1, 2])

    Args:
        path: The snapshot's folder, or a list of folders to read end to end.
        element_spec: The elements' structure. It is needed only if `path` is a symbolic tensor.
            With it, `wait=True` returns at once and the iterator does the waiting.
        compression: Checked if given. It is never needed.
        reader_func: Takes a dataset with a dataset for each chunk, and returns the dataset to
            read. That result is a plain `tf.data.Dataset`.
        wait: Whether to wait for a save to begin, if there is no snapshot yet.
        timeout: The seconds that any wait may go without progress. None is no bound.
        columns: The keys or tuple positions to read, if not all. A tuple of them is a path into
            a nested element, such as `(0, "x")`; a key that only one nested part has needs none.
        cache: A local folder that keeps what is read, so that later epochs and other processes
            need not fetch it again.
        cache_bytes: The most that the folder may hold. By default, half the size of its disk.

    Raises:
        tf.errors.NotFoundError: There is no snapshot, and `wait` is false.
        tf.errors.DeadlineExceededError: `timeout` has ended a wait.
        tf.errors.DataLossError: A file of the snapshot is missing or damaged.
        tf.errors.OpError: The save has failed, with that error.
    """
    roots = _as_roots(path)
    if not all(isinstance(root, str) for root in roots):
        if element_spec is None:
            raise ValueError("The path is a symbolic tensor, so `element_spec` must be given.")
        schemes.provide("s3")
    # A graph that calls `load` is traced once, and reads what is there each time that it runs.
    view = opening.open_view(
        specs,
        roots,
        opening.Arguments(element_spec, compression, wait, timeout, columns, cache, cache_bytes),
        is_for_now=tf.executing_eagerly(),
    )
    if reader_func is not None:
        return reader_func(_chunk_datasets(view))
    reader = views.read(view)
    return Dataset(Read(view=view, holder=Local(reader)), reader)


Dataset.load = staticmethod(load)
