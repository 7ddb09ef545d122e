"""Finds the type of a CSV column from all of its cells, so that no later row is misread.

pyarrow would go by the first rows, drop the zeros of "007", and round a long number.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "\\N"]
_WHOLE = r"(0|[1-9]\d{0,14})"  # A float64 holds 15 digits.
_EXPONENT = r"([eE](-\d+|\+?0*[12]?\d{1,2}))?"  # A larger one may give infinity.
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(\.\d{3})+"
_FORMATTED = r"[-+$€£]?\d{1,3}([.,' \x{a0}\x{202f}]?\d{3})*([.,]\d+)? ?[%€]?"  # For people.
# In the order of preference.
_TYPES = (pa.int64(), pa.float64(), pa.bool_())


def _pattern(kind: pa.DataType, delimiter: str) -> str:
    if kind == pa.int64():
        return r"[+-]?(0|[1-9]\d{0,18})"
    if kind == pa.bool_():
        return "(?i:true|false)"
    # Spreadsheets write semicolons where the comma is the decimal mark.
    mark = "[.,]" if delimiter == ";" else r"\."
    fraction = rf"(0|[1-9]\d*){mark}\d*|{mark}\d+"
    return rf"[+-]?(({_WHOLE}|{fraction}){_EXPONENT}|(?i:nan|inf|infinity))"


def _match(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _values(cells: Any) -> Any:
    """Without spaces, and with a null where a number is missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(_NULLS)), None, cells)


def converted(cells: Any, kind: pa.DataType) -> Any:
    if kind == pa.string():
        return cells
    values = pc.utf8_ltrim(_values(cells), "+")
    return (pc.replace_substring(values, ",", ".") if kind == pa.float64() else values).cast(kind)


def is_number(text: str) -> bool:
    return bool(_match(pa.scalar(text), _pattern(pa.float64(), ",")).as_py())


@dataclasses.dataclass
class Column:
    """What the cells so far say."""

    possible: tuple[pa.DataType, ...] = _TYPES
    has_value: bool = False
    # The row and the text of a cell: the first that is no number, if most around it were.
    stray: tuple[int, str] | None = None
    # In a file with semicolons: the first number with a dot, whether any dot cannot be a mark for
    # thousands, and whether any number has a comma.
    dotted: tuple[int, str] | None = None
    has_point: bool = False
    has_comma: bool = False

    def add(self, cells: Any, numbers: Any, delimiter: str) -> None:
        if not self.possible:
            return
        values = _values(cells)
        count = len(values) - values.null_count
        if not count:
            return

        def first(where: Any) -> tuple[int, str] | None:
            row = pc.index(where, True).as_py()
            return None if row < 0 else (int(numbers[row]), values[row].as_py())

        fits = {kind: _match(values, _pattern(kind, delimiter)) for kind in self.possible}
        self.possible = tuple(kind for kind, fit in fits.items() if pc.all(fit).as_py())
        if pa.int64() in self.possible:
            try:
                pc.utf8_ltrim(values, "+").cast(pa.int64())
            except pa.ArrowInvalid:
                self.possible = ()
        floats = fits.get(pa.float64())
        if not self.possible and floats is not None:
            formatted = pc.and_not(_match(values, _FORMATTED), _match(values, r"\d+"))
            numeric = pc.or_(floats, formatted).true_count
            if self.has_value or 2 * numeric > count:
                self.stray = first(pc.invert(floats))
        if delimiter == ";" and pa.float64() in self.possible:
            dots = pc.match_substring(values, ".")
            self.dotted = self.dotted or first(dots)
            self.has_point |= dots.true_count > _match(values, _THOUSANDS).true_count
            self.has_comma |= pc.match_substring(values, ",").true_count > 0
        self.has_value = True


def common_type(columns: Sequence[Column]) -> pa.DataType:
    """Of the columns that have one name in several files."""
    kinds = (kind for kind in _TYPES if all(kind in column.possible for column in columns))
    return next(kinds, pa.string()) if any(c.has_value for c in columns) else pa.string()
