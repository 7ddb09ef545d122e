"""Checks of the values that users pass."""

import functools
import math
import operator
from typing import Any


@functools.singledispatch
def plain(value: Any) -> Any:
    """tfsnap has this give a tensor's value, or None if that is not known."""
    return value


def constant_integer(value: Any, least: int = -(2**63)) -> int | None:
    """An integer argument's value, or None if it is for stock to handle, or to refuse."""
    try:
        number = operator.index(plain(value))
    except TypeError:
        return None
    return number if least <= number < 2**63 else None


def integer(name: str, value: Any, least: int, most: int) -> int:
    number = constant_integer(value, least)
    if number is None or number > most or isinstance(value, bool):
        raise ValueError(f"`{name}` must be an integer from {least} to {most}; got {value!r}.")
    return number


def seed(value: Any) -> int | None:
    return None if value is None else integer("seed", value, -(2**63), 2**63 - 1)


def seconds(timeout: Any) -> float | None:
    """Checks a `timeout` argument."""
    if timeout is None:
        return None
    if isinstance(timeout, str | bool) or not float(timeout) >= 0:
        raise ValueError(f"`timeout` must be None or seconds, 0 or more; got {timeout!r}.")
    return None if math.isinf(timeout) else float(timeout)
