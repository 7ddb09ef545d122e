"""Finds in a function's bytecode which of the values around it the function reads.

A function that reads `args.length` does not depend on `args.rank`, which differs between hosts.
"""

import dis
import inspect
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_LOADS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_MISSING = object()


class Access(NamedTuple):
    """An attribute, or an index that is a constant."""

    is_attribute: bool
    key: Any


class Read(NamedTuple):
    is_global: bool
    name: str
    path: tuple[Access, ...]


def _path(steps: Sequence[dis.Instruction], at: int) -> Iterator[Access]:
    while at + 1 < len(steps):
        step, following = steps[at], steps[at + 1]
        is_indexed = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield Access(True, step.argval)
            at += 1
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and is_indexed:
            yield Access(False, step.argval)
            at += 2
        else:
            return


def reads_of(code: types.CodeType) -> Iterator[Read]:
    """Each use of a variable, in the code and in the functions that it defines."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        is_local = "LOAD_FAST" in step.opname or ("LOAD" in step.opname and "DEREF" in step.opname)
        if is_local or step.opname in _LOADS_GLOBAL:
            # One instruction may load two variables.
            *others, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            yield from (Read(False, name, ()) for name in others)
            yield Read(not is_local, last, tuple(_path(steps, at + 1)))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from reads_of(constant)


def _attribute(value: Any, name: str) -> Any:
    found = inspect.getattr_static(value, name, _MISSING)
    if not hasattr(type(found), "__get__"):
        return found
    is_plain_function = isinstance(found, types.FunctionType)
    if isinstance(value, type):
        return found if is_plain_function else _MISSING
    if inspect.getattr_static(type(value), name, _MISSING) is not found:  # It is the value's own.
        return found
    return types.MethodType(found, value) if is_plain_function else _MISSING


def follow(value: Any, path: Sequence[Access]) -> Any:
    """The part of `value` that a path leads to, as far as that takes none of the user's code."""
    for is_attribute, key in path:
        if is_attribute:
            part = _attribute(value, key)
        elif type(value) is dict and isinstance(key, str | int):
            part = value.get(key, _MISSING)
        else:
            break
        if part is _MISSING:
            break
        value = part
    return value
