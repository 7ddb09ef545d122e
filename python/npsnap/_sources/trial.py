"""Runs the function on its first inputs, to find the structure of its elements."""

import contextlib
import copy
import itertools
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from npsnap._sources import fields
from npsnap._sources.calls import BadInput, Group, Output, Work
from npsnap._sources.failures import PortionError, UnfitError
from npsnap._sources.fields import Layout, NoValueError
from npsnap._sources.records import Records
from npsnap._sources.seeding import Seeder

# These are counts and not times, since the same script must always find the same structure.
_CALLS, _CALLS_WITHOUT_FUNCTION, _MOST_CALLS = 8, 512, 20_000
_ELEMENTS_OF_A_CALL = 64
_MOST_ELEMENTS = 2048
_MOST_ERRORS = 32
_QUICK_S = 0.5


class Trial(NamedTuple):
    layout: Layout
    is_repeatable: bool  # Whether the first input has given the same when it came again.


class _EnoughError(BaseException):
    """Stops a function that yields, and is not taken for its error."""


def _groups(work: Work) -> Iterator[tuple[int, Group]]:
    portions = range(work.inputs.portions)
    groups = ((portion, group) for portion in portions for group in work.groups(portion))
    return itertools.islice(groups, _MOST_CALLS // (work.batch_size or 1) + 1)


def _run(work: Work, seeder: Seeder, portion: int, group: Group) -> list[Output | BadInput]:
    found: list[Output | BadInput] = []

    def keep(element: Any) -> tuple[Any, int]:
        found.append(Output(group[0][0], element, 0))
        with contextlib.suppress(Exception):
            found[-1] = Output(group[0][0], copy.deepcopy(element), 0)
        if len(found) >= _ELEMENTS_OF_A_CALL:
            raise _EnoughError
        return found[-1][1], 0

    seeder.seed(0, portion, group[0][0])
    try:
        return list(work.outputs(portion, copy.deepcopy(group), keep))
    except _EnoughError:
        return found


def _are_alike(first: Any, second: Any) -> bool:
    def text(value: Any) -> str:
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))  # Without the addresses of objects.

    return text(first) == text(second)


def _check_columns(inputs: Records) -> None:
    keys: set[str] = set()
    raws = itertools.chain.from_iterable(map(inputs.read, range(inputs.portions)))
    for _, raw in itertools.islice(raws, _MOST_CALLS):
        with contextlib.suppress(UnfitError, TypeError):
            keys.update(inputs.value(raw))
        if keys.issuperset(inputs.columns or ()):
            return
    if missing := [column for column in inputs.columns or () if column not in keys]:
        raise UnfitError(f"none of the first records has the column {missing[0]!r}")


def run_trial(work: Work, seeder: Seeder) -> Trial:
    """Raises UnfitError if there is no telling, and PortionError if the function only raises."""
    inputs, function = work.inputs, work.function
    if isinstance(inputs, Records) and not function:
        # A file with no rows may have no types.
        first = next(
            (file for file in inputs.files if file.size and file.rows != 0), inputs.files[0]
        )
        if first.is_table:
            from npsnap._sources.formats import tensors  # It needs pyarrow.

            return Trial(Layout(tensors.structure_of(inputs.table(first).schema), True), True)
        _check_columns(inputs)
    elements: list[Any] = []
    errors: list[PortionError] = []
    is_repeatable, enough = None, 1 if work.batch_size else _CALLS
    enough = enough if function else _CALLS_WITHOUT_FUNCTION

    def result() -> Trial:
        one_each = not work.batch_size and not work.has_yielded
        return Trial(Layout(fields.infer(elements), one_each), is_repeatable is not False)

    for calls, (portion, group) in enumerate(_groups(work), 1):
        start, outputs = time.monotonic(), []
        # A small batch is quicker, and usually says as much.
        few = group[:_ELEMENTS_OF_A_CALL]
        if calls == 1 and len(few) < len(group):
            with contextlib.suppress(PortionError):
                outputs = _run(work, seeder, portion, few)
        if any(isinstance(output, Output) for output in outputs):
            group = few
        else:
            outputs = _run(work, seeder, portion, group)
        if is_repeatable is None and outputs and time.monotonic() - start < _QUICK_S:
            is_repeatable = _are_alike(outputs, _run(work, seeder, portion, group))
        for output in outputs:
            if isinstance(output, Output):
                elements.append(output.element)
            elif len(errors) < _MOST_ERRORS:
                errors.append(
                    PortionError(inputs.name(portion, output.number), UnfitError(output.error))
                )
        if len(elements) >= _MOST_ELEMENTS or (len(errors) >= _MOST_ERRORS and not elements):
            break
        if elements and calls >= enough:
            with contextlib.suppress(NoValueError):
                return result()
            enough = 2 * calls
    if not elements:
        raise errors[0] if errors else UnfitError("the first inputs give no element")
    return result()
