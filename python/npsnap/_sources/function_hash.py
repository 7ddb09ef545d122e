"""A hash of a function's code, and of all the values that it captures or reads as globals.

A difference replaces a snapshot. So the hash takes in all of each value, and nothing that differs
between the runs or the ranks of one script: no line numbers, ids, or order of sets and dicts. A
pickle has all of those.
"""

import collections
import contextlib
import copyreg
import functools
import hashlib
import inspect
import os
import pathlib
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from npsnap._sources.code_hash import closure_of, is_users
from npsnap._sources.reads import follow, reads_of
from npsnap._sources.seeding import is_generator

_DEEPEST = 100  # Each level takes a few of Python's 1,000 frames.
_MOST_MAPPED = 2**30  # The bytes of a mapped file that are read. A larger one goes by its time.
_WRAPPERS = 12  # More than TensorFlow puts around a function.
_PLAIN = {type(None), bool, int, float, complex, str, range}
# The state of these packages' objects is about the process or the moment.
_OF_THE_RUN = {"absl", "logging", "multiprocessing", "os", "queue", "tempfile"}
_OF_THE_RUN |= {"npsnap", "tensorflow", "tfsnap", "threading", "tqdm"}


def _are_plain(values: Iterable[Any]) -> bool:
    return _PLAIN.issuperset(map(type, values))


def _is_users_function(value: Any) -> bool:
    return isinstance(value, types.FunctionType) and is_users(value.__code__.co_filename)


def _is_library(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not is_users(vars(value).get("__file__"))


def _package(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def _parts_of_function(function: types.FunctionType, bound: tuple[Any, ...] = ()) -> list[Any]:
    """`bound` has the object, if the function is called as its method."""
    code = function.__code__
    if not is_users(code.co_filename):
        wrapped = getattr(function, "__wrapped__", None)
        return [function.__qualname__, wrapped or list(closure_of(function)), *bound]
    around = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            around[name] = cell.cell_contents
    if bound and code.co_argcount and "super" not in code.co_names:
        around[code.co_varnames[0]], bound = bound[0], ()
    parts = [code, function.__defaults__, function.__kwdefaults__, *bound]
    for is_global, name, path in reads_of(code):
        scope = function.__globals__ if is_global else around
        if name in scope:
            parts.append(scope[name] if _is_library(scope[name]) else follow(scope[name], path))
    return parts


def _parts_of_class(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    for base in kind.__mro__:
        is_own = base.__module__ == "__main__" or any(map(_is_users_function, vars(base).values()))
        if is_own or not _is_library(sys.modules.get(base.__module__)):
            # Python adds and caches values of its own under such names.
            yield {n: v for n, v in vars(base).items() if callable(v) or not n.startswith("__")}


def _parts_of_array(array: np.ndarray) -> list[Any]:
    if isinstance(array, np.memmap) and array.filename and array.nbytes > _MOST_MAPPED:
        return [array.shape, str(array.dtype), array.offset, os.stat(array.filename).st_mtime_ns]
    if array.dtype.hasobject:
        return [array.shape, array.tolist()]
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return [array.shape, str(array.dtype), hashlib.sha256(data.data).hexdigest()]


def _without_names(config: Any) -> Any:
    """Keras numbers its layers in the order in which a process makes them."""
    if isinstance(config, dict):
        unstable = ("name", "shared_object_id", "keras_history", "input_layers", "output_layers")
        return {key: _without_names(part) for key, part in config.items() if key not in unstable}
    return [*map(_without_names, config)] if isinstance(config, list | tuple) else config


def _parts_of_layer(layer: Any) -> list[Any]:
    vocabulary = layer.get_vocabulary() if hasattr(layer, "get_vocabulary") else ()
    config = _without_names(layer.get_config())
    return [type(layer).__name__, config, [*map(str, vocabulary)], layer.get_weights()]


def _parts_of_object(value: Any) -> list[Any]:
    package = _package(value)
    if package in ("tensorflow", "torch") and hasattr(value, "numpy"):
        # PyTorch's pickle of a tensor has its address.
        return [(value.detach().cpu() if package == "torch" else value).numpy()]
    if package == "tensorflow" and hasattr(value, "lookup") and hasattr(value, "export"):
        keys, values = (each.numpy().tolist() for each in value.export())
        return [dict(zip(keys, values, strict=True))]
    if package in ("keras", "tf_keras") and hasattr(value, "get_weights"):
        return _parts_of_layer(value)
    if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
        return [wrapped]
    if package in _OF_THE_RUN or is_generator(value):
        return []
    reduce = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [type(value), *reduced[1:3], *(list(items or ()) for items in reduced[3:5])]


def _parts(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple):
        return [repr(value)] if _are_plain(value) else [len(value), *value]
    if isinstance(value, types.FunctionType):
        return _parts_of_function(value)
    if isinstance(value, types.MethodType):
        if isinstance(value.__func__, types.FunctionType):
            return _parts_of_function(value.__func__, (value.__self__,))
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        handlers = getattr(value, "co_exceptiontable", b"")
        return [value.co_code, value.co_consts, value.co_names, handlers]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, type):
        return _parts_of_class(value)
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, pathlib.PurePath):
        return [str(value)]
    if isinstance(value, np.ndarray):
        return _parts_of_array(value)
    with contextlib.suppress(Exception):  # It cannot be pickled, as an open file cannot.
        return _parts_of_object(value)
    return []


class _Hasher:
    def __init__(self) -> None:
        # Each value is kept with its hash, so that no id comes twice.
        self._seen: dict[Any, tuple[Any, str]] = {}

    def text(self, value: Any, depth: int = 0) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        is_method = isinstance(value, types.MethodType)  # Each lookup makes a new one.
        key = (id(value.__func__), id(value.__self__)) if is_method else id(value)
        if key not in self._seen:
            if depth > _DEEPEST:
                return "deep"
            self._seen[key] = value, "itself"
            texts = [type(value).__name__, *self._texts(value, depth + 1)]
            joined = "\n".join(texts).encode(errors="backslashreplace")
            self._seen[key] = value, hashlib.sha256(joined).hexdigest()[:32]
        return self._seen[key][1]

    def _texts(self, value: Any, depth: int) -> list[str]:
        if isinstance(value, set | frozenset):
            return sorted(self.text(item, depth) for item in value)
        if isinstance(value, dict | types.MappingProxyType):
            if _are_plain(value) and _are_plain(value.values()):
                texts = sorted(map(repr, value.items()))
            else:
                items = {self.text(key, depth): item for key, item in list(value.items())}
                texts = [f"{key}: {self.text(items[key], depth)}" for key in sorted(items)]
            if type(value) in (dict, types.MappingProxyType):
                return texts
            default = value.default_factory if isinstance(value, collections.defaultdict) else None
            order = list(value) if isinstance(value, collections.OrderedDict) else None
            return [
                *texts,
                self.text([type(value), default, order, getattr(value, "__dict__", None)], depth),
            ]
        return [self.text(part, depth) for part in _parts(value)]


def _as_called(function: Any) -> Any:
    call = inspect.getattr_static(type(function), "__call__", None)
    return types.MethodType(call, function) if _is_users_function(call) else function


def function_hash(*functions: Any, data: Any = None) -> str:
    return _Hasher().text([*map(_as_called, functions), data])


def users_callables(wrapper: Any, depth: int = 0) -> Iterator[Any]:
    """What the user has given to `py_function`, within what TensorFlow has made of that."""
    function = _as_called(wrapper)
    function = getattr(function, "__func__", function)
    inner: Iterable[Any] = ()
    if _is_users_function(function):
        yield wrapper
    elif isinstance(function, types.FunctionType):
        inner = closure_of(function)
    elif isinstance(wrapper, functools.partial):
        if list(users_callables(wrapper.func, depth + 1)):
            yield wrapper
    elif type(wrapper).__name__ in ("EagerFunc", "_GeneratorState"):
        inner = vars(wrapper).values()
    for value in inner if depth < _WRAPPERS else ():
        yield from users_callables(value, depth + 1)
