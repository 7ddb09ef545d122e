"""An iterator's state as plain data. core/format/iterator_state.h has the text form."""

import operator
from collections.abc import Mapping
from typing import Any

State = dict[str, Any]

_STRINGS = "view identity lists members earlier files passes draws hosts bookmark".split()
_LISTS = ("starts", "taken", "changes")
_NUMBERS = "version snapshots epoch examples elements part ended at last origin".split()


def from_text(text: str) -> State:
    state: State = {}
    for field in text.rstrip(";").split(";")[1:]:
        key, _, value = field.partition("=")
        if key in _LISTS:
            state[key] = [int(n) for n in value.split(",") if n]
        else:
            state[key] = value if key in _STRINGS else int(value)
    return state


def _number(key: str, value: Any) -> str:
    # Other frameworks' checkpoints give numbers back as arrays, and some JSON as floats.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return str(operator.index(value))
    except TypeError:
        raise ValueError(f"{key!r} in the state must be a whole number: {value!r}.") from None


def as_text(state: Any) -> str:
    if not isinstance(state, Mapping):
        raise TypeError(f"The state must be the dict from get_state; got {type(state).__name__}.")
    fields = []
    for key in sorted(state.keys() & {*_STRINGS, *_LISTS, *_NUMBERS}):
        value = state[key]
        if key in _LISTS:
            value = ",".join(_number(key, n) for n in value)
        elif key in _NUMBERS:
            value = _number(key, value)
        elif not isinstance(value, str) or ";" in value:
            raise ValueError(f"{key!r} in the state must be the string from get_state: {value!r}.")
        fields.append(f"{key}={value}")
    return ";".join(["tfsnap-state", *fields])
