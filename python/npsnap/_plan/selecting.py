"""`select`, and the filters that become one in order to have positions."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from npsnap._base.log import logger
from npsnap._plan import positions
from npsnap._plan.compiler import at_epoch
from npsnap._plan.host import Host
from npsnap._plan.indexing_files import build_indexes
from npsnap._plan.split_warning import changing_order
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import Batch, Filter, Map
from npsnap._plan.steps.subsets import Select
from npsnap._plan.view import LARGEST

_VERDICTS_AT_ONCE = 256


def _selecting(before: Step, host: Host, name: str, items: np.ndarray, length: int) -> Step:
    """`length` is what the input's must be, or -1."""
    items = np.array(items, "<i8")
    digest = int.from_bytes(hashlib.sha256(items.data).digest()[:7], "little")
    words = digest, bool(np.all(items[1:] > items[:-1])), int(items.max(initial=-1)), length
    return Select(inputs=(before,), indices=host.constant(items), words=words, shown=name)


def evaluator(host: Host, run: Callable[[Step], Iterable[Any]]) -> positions.Evaluate:
    """`run` gives the elements of a plan, as arrays."""

    def evaluate(before: Step, step: Filter) -> Step:
        if not step.evaluated:
            verdicts = Map(
                inputs=(before,), call=Call("map", {}), function=step.function, counter=step.counter
            )
            batches = Batch(
                inputs=(verdicts,),
                call=Call("batch", {}),
                size=_VERDICTS_AT_ONCE,
                drops=False,
                fixed=False,
            )
            step.evaluated.append(np.concatenate([np.zeros(0, bool), *run(at_epoch(batches, 0))]))
        (mask,) = step.evaluated
        return _selecting(before, host, step.name, np.flatnonzero(mask), len(mask))

    return evaluate


def select(plan: Step, host: Host, indices: Any) -> Step:
    """`plan` has had its filters evaluated."""
    view = positions.fused_for(plan, "`select`").view
    if isinstance(indices, slice | set | frozenset | str):
        raise TypeError(
            f"`select` takes a list of indices or a mask; got {type(indices).__name__}."
        )
    given = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(
            "`select` takes a vector of integers, or of booleans for a mask; got "
            f"{given.dtype} with the shape {list(given.shape)}."
        )
    build_indexes(plan, host)
    count = host.count(view)
    if given.dtype == bool:
        if count >= 0 and len(given) != count:
            raise ValueError(f"The mask has {len(given)} values, and the dataset {count} elements.")
        items, length = np.flatnonzero(given), len(given)
    else:
        least, most = (-count, count - 1) if count >= 0 else (0, LARGEST - 1)
        if (wrong := given[(given < least) | (given > most)]).size:
            size = f"{count} elements" if count >= 0 else "unknown or endless length"
            raise IndexError(f"Index {wrong[0]} is out of range for a dataset of {size}.")
        if given.size > 2 and given.size == count and given.min() >= 0 and given.max() <= 1:
            logger.warning(
                "tfsnap: `select` takes these zeros and ones as indices. For a mask, pass booleans."
            )
        items, length = given.astype(np.int64) + count * (given < 0), -1
    if changing_order(plan):
        logger.warning(
            "tfsnap: `select` comes after a shuffle that has a new order in each epoch, so it "
            "keeps other rows in each. Select before the shuffle."
        )
    return _selecting(plan, host, "select", items, length)
