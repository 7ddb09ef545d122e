"""What a function is run on. A *portion* is a run of inputs that one helper takes at a time.

Batches end with their portion. So portions depend on the inputs alone, and never on the machine.
"""

import abc
import contextlib
import os
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle

_PORTIONS = 64  # For few inputs, which may each be costly.
_MOST_ITEMS = 256


def copied(value: Any) -> Any:
    """A copy for a function to change. It is many times faster than `copy.deepcopy`."""
    with contextlib.suppress(Exception):  # What cannot be pickled was made for this call.
        return pickle.loads(cloudpickle.dumps(value))
    return value


class Inputs(abc.ABC):
    portions: int
    count: int | None = None

    @abc.abstractmethod
    def read(self, portion: int) -> Iterator[tuple[int, Any]]:
        """A number for each input, and what `value` needs to get it."""

    @abc.abstractmethod
    def value(self, raw: Any) -> Any:
        """An error from this is the error of that one input."""

    def values(self, raws: list[Any]) -> list[Any]:
        return list(map(self.value, raws))

    def read_again(self, portion: int, group: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        """Some of what `read` has given, as it was before a function could change its `values`."""
        return group

    def as_columns(self, values: list[Any], like: list[Any]) -> Any:
        """A batch. It has the keys of all the values in `like`, with None where one is missing."""
        if all(isinstance(value, Mapping) for value in values):
            keys = dict.fromkeys(k for value in like if isinstance(value, Mapping) for k in value)
            return {key: [value.get(key) for value in values] for key in keys}
        if all(isinstance(value, tuple) for value in values):
            return tuple(map(list, zip(*values, strict=True)))
        return list(values)

    @abc.abstractmethod
    def kind(self, portion: int) -> str:
        """With an input's number after it, this names the input."""

    def name(self, portion: int, number: int) -> str:
        """A name that may take longer to find, and says more."""
        return f"{self.kind(portion)}{number}"


class Items(Inputs):
    def __init__(self, items: Any, batch_size: int):
        self._items, self._count = items, len(items)
        size = min(max(self._count // _PORTIONS, 1), _MOST_ITEMS)
        self._size = -(-size // batch_size) * batch_size
        self.count, self.portions = self._count, -(-self._count // self._size)

    def portion_of(self, number: int) -> int:
        return number // self._size

    def _numbers(self, portion: int) -> range:
        return range(self._count)[portion * self._size : (portion + 1) * self._size]

    def read(self, portion: int) -> Iterator[tuple[int, Any]]:
        numbers = self._numbers(portion)
        return zip(numbers, numbers, strict=True)

    def value(self, raw: Any) -> Any:
        return self._items[raw]

    def values(self, raws: list[Any]) -> list[Any]:
        together = getattr(self._items, "__getitems__", None)  # PyTorch's name for it.
        return list(together(raws)) if together else copied(super().values(raws))

    def kind(self, portion: int) -> str:
        return "item "

    def name(self, portion: int, number: int) -> str:
        item = self._items[number] if isinstance(self._items, list | tuple) else None
        is_path = isinstance(item, str | os.PathLike) and len(str(item)) < 300
        return f"item {number}" + (f" ({str(item)!r})" if is_path else "")
