"""`npsnap.SourceDataset`, which is what a save writes."""

import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

from npsnap._engine import views  # noqa: F401  It serves the core's calls to stores.
from npsnap._native.module import core
from npsnap._plan import elements
from npsnap._plan.schema import Schema
from npsnap._read.dataset import Dataset

MOST_PARTS = 1 << 16


class Description(NamedTuple):
    """What a save needs to know of a source."""

    identity: Any  # A resume needs the same.
    inputs: int | None  # How many there are, if a part can be any range of them.
    parts: int  # How many are worth having.
    # For each file that it reads: the name, the first input from it and the one after the last.
    files: tuple[tuple[str, int, int], ...] = ()
    code: tuple[str, ...] = ()  # As `Pipeline.code` has it.
    has_helpers: bool = False  # Whether its inputs are portions.
    threads: int = 0  # The most that may compute it at once, or 0 for one on each core.


class SourceDataset(abc.ABC):
    """Elements that are still to be computed. You can save them, or iterate to look at them.

    Shuffles, batches and states are for what `npsnap.load` gives of the saved snapshot.

    >>> squares = npsnap.from_sequence(range(3), lambda n: n * n)
    >>> [int(n) for n in squares], len(squares)
    ([0, 1, 4], 3)
    """

    def __init__(self, schema: Schema, count: int | None):
        self._schema, self._count = schema, count

    @property
    def element_spec(self) -> Any:
        """An element's dicts and tuples, with a `Column` in place of each array."""
        return self._schema

    def cardinality(self) -> int:
        """How many elements it has, or -2 if that is not known."""
        return -2 if self._count is None else self._count

    def __len__(self) -> int:
        if self._count is None:
            raise TypeError("The dataset's length is known only once it has been computed.")
        return self._count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        values = core.SourceIterator(self._for_core(seed=0))
        return map(elements.assembler(self._schema), iter(values.next, None))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Dataset, name):
            raise AttributeError(name)
        raise AttributeError(
            f"`{name}` needs a snapshot. Save this dataset with npsnap.save, and use `{name}` on "
            "what npsnap.load gives, which can begin during the save."
        )

    def __repr__(self) -> str:
        return f"<npsnap.SourceDataset, element_spec={self._schema}>"

    @abc.abstractmethod
    def _describe(self) -> Description: ...

    @abc.abstractmethod
    def _for_core(self, seed: int) -> "core.Source":
        """`seed` is for a function's random numbers, and 0 draws a new one."""
