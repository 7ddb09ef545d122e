"""`npsnap.load`."""

import os
from collections.abc import Sequence
from typing import Any

from npsnap._engine import specs, views
from npsnap._fs import files
from npsnap._open import opening
from npsnap._plan.host import Local
from npsnap._plan.steps.read import Read
from npsnap._read.dataset import Dataset

Path = str | bytes | os.PathLike[str]


def load(
    path: Path | Sequence[Path],
    element_spec: Any = None,
    compression: str | None = None,
    *,
    wait: bool = False,
    timeout: float | None = None,
    columns: Sequence[str | int | tuple[str | int, ...]] | None = None,
    cache: Path | None = None,
    cache_bytes: int | None = None,
) -> Dataset:
    """Reads a snapshot from npsnap, tfsnap or stock TensorFlow.

    A snapshot that is still being written is followed, in its final order.

    >>> dataset = npsnap.load(numbers)
    >>> len(dataset), next(iter(dataset.batch(3)))
    (10, array([0, 1, 2]))

    Args:
        path: The snapshot's folder, or a list of folders to read end to end; local or on S3.
        element_spec: Dicts and tuples of `Column`, which are checked. With it, `wait=True` returns
            at once and the iterator does the waiting.
        compression: Checked if given. It is never needed.
        wait: Whether to wait for a save to begin, if there is no snapshot yet.
        timeout: The seconds that any wait may go without progress. None is no bound.
        columns: The keys or tuple positions to read, if not all. A tuple of them is a path into
            a nested element, such as `(0, "x")`; a key that only one nested part has needs none.
        cache: A local folder that keeps what is read, so that later epochs and other processes
            need not fetch it again.
        cache_bytes: The most that the folder may hold. By default, half the size of its disk.

    Raises:
        npsnap.errors.NotFoundError: There is no snapshot, and `wait` is false.
        npsnap.errors.DeadlineExceededError: `timeout` has ended a wait.
        npsnap.errors.DataLossError: A file of the snapshot is missing or damaged.
        npsnap.errors.Error: The save has failed, with that error.
    """
    roots = [*map(files.as_path, path if isinstance(path, list | tuple) else [path])]
    if not roots:
        raise ValueError("The list of snapshots is empty.")
    spec = None if element_spec is None else specs.as_schema(element_spec)
    given = opening.Arguments(spec, compression, wait, timeout, columns, cache, cache_bytes)
    view = opening.open_view(specs, roots, given)
    specs.check_readable(view.schema)
    return Dataset(Read(view=view, holder=Local(views.open_view(view))))
