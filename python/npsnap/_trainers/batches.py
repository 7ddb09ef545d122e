"""A batch as PyTorch's tensors, and the filler that stands for a share with no rows."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from npsnap._base.arrays import Ragged, Sparse


def _map_parts(change: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: change(part) for key, part in batch.items()}
    return getattr(batch, "_make", type(batch))(map(change, batch))


def _is_nest(value: Any) -> bool:
    return isinstance(value, Mapping | tuple | list)


def _is_sparse(value: Any) -> bool:
    return getattr(value, "_fields", None) == Sparse._fields


def as_tensors(batch: Any, *, pins: bool) -> Any:
    """Strings stay NumPy's arrays of bytes. Nothing is copied but to pin it."""
    if _is_nest(batch):
        return _map_parts(functools.partial(as_tensors, pins=pins), batch)
    if isinstance(batch, np.ndarray) and batch.dtype.kind not in "OSUMm":
        if batch.dtype.name == "bfloat16":
            batch = torch.from_numpy(batch.view(np.int16)).view(torch.bfloat16)
        else:
            batch = torch.from_numpy(np.require(batch, requirements=["C", "W"]))
    is_on_host = isinstance(batch, torch.Tensor) and batch.device.type == "cpu"
    return batch.pin_memory() if pins and is_on_host else batch


def _sizes(batch: Any) -> Iterator[int]:
    if isinstance(batch, Ragged):
        yield len(batch.row_splits) - 1
    elif _is_sparse(batch):
        yield int(batch.dense_shape[0])
    elif _is_nest(batch):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _sizes(part)
    elif np.ndim(batch):
        yield len(batch)


def count_rows(batch: Any) -> int:
    """Of a batch of arrays."""
    return next(_sizes(batch), 0)


def first_row(batch: Any) -> Any:
    """As a batch of one."""
    if isinstance(batch, Ragged):
        return Ragged.from_rows(batch.rows()[:1], batch.row_splits.dtype)
    if _is_sparse(batch):
        kept = batch.indices[:, 0] == 0
        return Sparse(batch.indices[kept], batch.values[kept], np.r_[1, batch.dense_shape[1:]])
    if _is_nest(batch):
        return _map_parts(first_row, batch)
    return batch[:1].copy() if np.ndim(batch) else batch


class _Filler:
    """The mark is a batch's class, which trainers keep when they move the batch to a device."""


@functools.cache
def _marked(kind: type) -> type:
    return type(f"Filler{kind.__name__.capitalize()}", (kind, _Filler), {})


def as_filler(batch: Any) -> Any:
    plain: Any = type(batch)
    kind: Any = _marked(plain)
    if isinstance(batch, torch.Tensor):
        return batch.as_subclass(kind)
    if isinstance(batch, np.ndarray):
        return batch.view(kind)
    if _is_nest(batch):
        return getattr(kind, "_make", kind)(batch)
    batch.__class__ = kind
    return batch


def is_filler(batch: Any) -> bool:
    """Whether a `Loader` has given this batch only because its rank had no row left.

    A filler has one row of the dataset, so a model can run on it. Multiply its loss by 0, and
    leave it out of any metric.

    >>> from npsnap.torch import Loader, is_filler
    >>> [is_filler(batch) for batch in Loader(npsnap.load(numbers).batch(6))]
    [False, False]
    """
    return isinstance(batch, _Filler)
