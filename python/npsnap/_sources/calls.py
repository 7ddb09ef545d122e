"""Calls the function on an input or a batch, and finds out which input an error is about."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from npsnap._sources import failures
from npsnap._sources.failures import PortionError, UnfitError
from npsnap._sources.inputs import Inputs, copied

# An input's elements are held back until it is done, so that an error leaves out all of them.
# Beyond this many bytes they go out, since memory must not grow with the input.
_MOST_HELD = 16 << 20

Group = list[tuple[int, Any]]  # The inputs of one call, as `Inputs.read` gives them.
Keep = Callable[[Any], tuple[Any, int]]  # Copies an element, and says how large the copy is.


class Output(NamedTuple):
    number: int  # Of its input.
    element: Any
    size: int


class BadInput(NamedTuple):
    number: int
    error: str


def _rows(columns: Any) -> list[Any]:
    """The elements in what a function has returned for a batch.

    A tuple within that is one column, as `zip(*rows)` gives them.
    """
    if hasattr(columns, "to_pylist"):  # Arrow's.
        return list(columns.to_pylist())
    if hasattr(columns, "iloc") and hasattr(columns, "columns"):  # A DataFrame.
        columns = {key: list(columns[key]) for key in columns}
    if isinstance(columns, Mapping | tuple):
        keys = list(columns if isinstance(columns, Mapping) else range(len(columns)))
        values = (columns[key] for key in keys)
        parts = [list(value) if isinstance(value, tuple) else _rows(value) for value in values]
        if len(set(map(len, parts))) > 1:
            lengths = dict(zip(keys, map(len, parts), strict=True))
            raise UnfitError(f"The function has returned columns of unequal lengths: {lengths}.")
        rows = zip(*parts, strict=True)
        is_tuple = isinstance(columns, tuple)
        return list(rows) if is_tuple else [dict(zip(keys, row, strict=True)) for row in rows]
    if isinstance(columns, str | bytes) or not hasattr(columns, "__iter__"):
        raise UnfitError(
            "With `batch_size`, the function must return columns, which have a value for each "
            f"row. One is of type {type(columns).__name__}."
        )
    return list(columns)


@dataclasses.dataclass
class Work:
    inputs: Inputs
    function: Callable[[Any], Any] | None
    batch_size: int | None
    has_yielded = False  # Whether the function has ever returned an iterator.

    def groups(self, portion: int) -> Iterator[Group]:
        inputs = self.inputs.read(portion)
        return iter(lambda: list(itertools.islice(inputs, self.batch_size or 1)), [])

    def _elements(self, argument: Any) -> Any:
        result = self.function(argument) if self.function else argument
        if type(result) is dict or not isinstance(result, Iterator):
            return _rows(result) if self.batch_size else (result,)
        self.has_yielded = True
        return itertools.chain.from_iterable(map(_rows, result)) if self.batch_size else result

    def _bad(self, portion: int, number: int, error: Exception, note: str = "") -> BadInput:
        if failures.is_of_host(error):
            raise PortionError(self.inputs.name(portion, number), error)
        return BadInput(number, note + failures.describe(error))

    def outputs(self, portion: int, group: Group, keep: Keep) -> Iterator[Output | BadInput]:
        if self.batch_size:
            yield from self._of_batch(portion, group, keep)
            return
        ((number, raw),) = group
        held, size, sent = [], 0, 0
        try:
            for element in self._elements(self.inputs.value(raw)):
                held.append(Output(number, *keep(element)))
                if (size := size + held[-1].size) > _MOST_HELD:
                    yield from held
                    held, size, sent = [], 0, sent + len(held)
        except Exception as error:
            note = f"After {sent:,} elements, which are kept: " if sent else ""
            yield self._bad(portion, number, error, note)
        else:
            yield from held

    def _call(self, batch: Group, like: list[Any], keep: Keep) -> list[Output]:
        numbers, values = map(list, zip(*batch, strict=True))
        kept = list(map(keep, self._elements(self.inputs.as_columns(values, like))))
        if len(kept) != len(numbers):
            numbers = numbers[:1] * len(kept)
        return [Output(number, *each) for number, each in zip(numbers, kept, strict=True)]

    def _of_batch(self, portion: int, group: Group, keep: Keep) -> list[Output | BadInput]:
        """If a batch raises, each input is tried alone, and then the good ones together."""
        numbers, raws = map(list, zip(*group, strict=True))
        where = f"The batch from {self.inputs.kind(portion)}{numbers[0]}"
        try:
            values = self.inputs.values(raws)
            return [*self._call(list(zip(numbers, values, strict=True)), values, keep)]
        except Exception as error:
            if failures.is_of_host(error):
                raise PortionError(where, error) from None
        bad: dict[int, BadInput] = {}
        group = self.inputs.read_again(portion, group)
        values = []
        for number, raw in group:
            try:
                values.append((number, self.inputs.value(raw)))
            except Exception as error:
                bad[number] = self._bad(portion, number, error)
        like = [value for _, value in values]
        for number, raw in group:
            try:
                if number not in bad:  # A new copy each time, since the function may change it.
                    self._call([(number, copied(self.inputs.value(raw)))], like, keep)
            except Exception as error:
                bad[number] = self._bad(portion, number, error)
        try:
            good = [(n, self.inputs.value(raw)) for n, raw in group if n not in bad]
            return [*sorted(bad.values()), *(self._call(good, like, keep) if good else ())]
        except Exception as error:
            raise PortionError(f"{where}, though none of its inputs alone", error) from None
