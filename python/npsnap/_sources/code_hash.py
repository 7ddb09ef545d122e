"""A bounded walk through a function's code and closure, and the hash of what it finds.

Snapshots of earlier releases have only this hash, so it must not change. It sees only so far into
large or deep values. function_hash.py has the hash by which other snapshots are compared.
"""

import contextlib
import functools
import gc
import hashlib
import itertools
import pathlib
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from npsnap._sources.seeding import is_generator

_DEEPEST, _MOST_ITEMS, _MOST_VALUES = 12, 10_000, 200_000
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range)


def is_users(file: str | None) -> bool:
    return file is not None and not file.startswith((*_LIBRARIES, "<frozen"))


def _names(code: types.CodeType) -> list[str]:
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return [*code.co_names, *itertools.chain.from_iterable(map(_names, inner))]


def closure_of(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is empty.
            yield cell.cell_contents


def _parts_of_function(function: types.FunctionType) -> list[Any]:
    if not is_users(function.__code__.co_filename):
        return [function.__qualname__, getattr(function, "__wrapped__", None)]
    names = _names(function.__code__)
    used = [*(function.__globals__.get(name) for name in names), *closure_of(function)]
    modules = (m for m in used if isinstance(m, types.ModuleType))
    own = (vars(m) for m in modules if is_users(vars(m).get("__file__")))
    members = [module.get(name) for module in own for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, used, members]


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [len(value), *value[:_MOST_ITEMS]]
    if isinstance(value, dict):
        return [len(value), *itertools.islice(value.items(), _MOST_ITEMS)]
    if isinstance(value, set | frozenset):
        return [len(value), *sorted(map(code_hash, value if len(value) < _MOST_ITEMS else ()))]
    if isinstance(value, types.FunctionType):
        return _parts_of_function(value)
    if isinstance(value, pathlib.PurePath):
        return [str(value)]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.shape, value.dtype.str, value.flat[: 1 << 20].tobytes()]
    if isinstance(value, type):
        methods = (m for c in value.__mro__ for m in vars(c).values())
        functions = (m for m in methods if isinstance(m, types.FunctionType))
        return [value.__name__, *(f for f in functions if is_users(f.__code__.co_filename))]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    is_tensorflows = type(value).__module__.startswith(("tensorflow", "keras"))
    if not is_tensorflows and not isinstance(value, types.ModuleType) and not is_generator(value):
        with contextlib.suppress(Exception):
            return [type(value), *value.__reduce_ex__(4)[1:3]]
    return []


def _walk(root: Any) -> Iterator[Any]:
    """The plain values within a value, and `...` after each one that holds others."""
    seen: dict[int, Any] = {}

    def within(value: Any, depth: int) -> Iterator[Any]:
        if type(value) in _PLAIN:
            yield value
        elif depth < _DEEPEST and len(seen) < _MOST_VALUES:
            # Equal tuples may or may not be one object. Each is kept, so that no id comes twice.
            if id(value) in seen and not isinstance(value, tuple | frozenset):
                return
            seen[id(value)] = value
            for part in _parts(value):
                yield from within(part, depth + 1)
            yield ...

    return within(root, 0)


def code_hash(value: Any) -> str:
    digest = hashlib.sha256()
    for plain in _walk(value):
        digest.update(b";" if plain is ... else repr(plain).encode() + b",")
    return digest.hexdigest()[:32]


def strings_in(value: Any) -> list[str]:
    """The names, constants and paths of a function and its closure."""
    return list(dict.fromkeys(plain for plain in _walk(value) if isinstance(plain, str)))


def _may_hold_users_values(value: Any) -> bool:
    if isinstance(value, types.FunctionType):
        return is_users(value.__code__.co_filename)
    if issubclass(type(value), type):
        return is_users(getattr(sys.modules.get(value.__module__), "__file__", None))
    return not isinstance(value, types.ModuleType)


def users_generators() -> list[Any]:
    """The random generators that the user's imported modules hold, nearest first."""
    modules = (m for _, m in sorted(sys.modules.items()) if type(m) is types.ModuleType)
    own = (vars(m) for m in modules if is_users(vars(m).get("__file__")))
    values = [v for names in own for name, v in names.items() if not name.startswith("__")]
    seen = {id(vars(m)) for m in sys.modules.values() if type(m) is types.ModuleType}
    found = []
    for value in values:  # It grows.
        if id(value) in seen:
            continue
        seen.add(id(value))
        if is_generator(value):
            found.append(value)
        elif len(values) < _MOST_VALUES and _may_hold_users_values(value):
            values += gc.get_referents(value)[:_MOST_ITEMS]
    return found


def users_functions(wrapper: Any, depth: int = 0) -> Iterator[Any]:
    """The user's functions within what TensorFlow has made of one for `py_function`."""
    function = getattr(wrapper, "__func__", wrapper)
    inner: list[Any] = []
    if isinstance(function, types.FunctionType):
        if is_users(function.__code__.co_filename):
            yield function
        else:
            inner = list(closure_of(function))
    elif isinstance(wrapper, functools.partial):
        inner = [wrapper.func]
    elif type(wrapper).__name__ in ("EagerFunc", "_GeneratorState"):
        inner = list(vars(wrapper).values())
    for value in inner if depth < _DEEPEST else ():
        yield from users_functions(value, depth + 1)
