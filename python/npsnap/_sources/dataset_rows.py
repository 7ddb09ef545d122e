"""The rows of a dataset from `load`, as the inputs of a function."""

from collections.abc import Iterator
from typing import Any

from npsnap._sources.inputs import Items


class DatasetRows(Items):
    """Reads each portion in order, since an index would cost a store one request for each row."""

    def _plain(self, row: Any) -> Any:
        """The row as the function gets it."""
        return row

    def _rows(self, numbers: range) -> Iterator[tuple[int, Any]]:
        rows = self._items.at_epoch(0).skip(numbers.start).take(len(numbers))
        return zip(numbers, map(self._plain, rows), strict=True)

    def read(self, portion: int) -> Iterator[tuple[int, Any]]:
        return self._rows(self._numbers(portion))

    def read_again(self, portion: int, group: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        return list(self._rows(range(group[0][0], group[-1][0] + 1)))

    def value(self, raw: Any) -> Any:
        return raw

    def values(self, raws: list[Any]) -> list[Any]:
        return raws

    def kind(self, portion: int) -> str:
        return "row "

    def name(self, portion: int, number: int) -> str:
        return f"row {number}"
