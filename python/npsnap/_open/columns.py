"""The `columns` argument of `load`."""

from collections.abc import Iterator, Mapping
from typing import Any

from npsnap._plan.schema import Schema, width

_Path = tuple[Any, ...]  # The keys and positions that lead to a part of an element.


def _keys(spec: Schema) -> list[Any]:
    """In the order in which the parts are stored."""
    if isinstance(spec, Mapping):
        return sorted(spec)
    return list(range(len(spec))) if isinstance(spec, tuple) else []


def _find(spec: Schema, name: Any) -> Any:
    """The key or position that a name stands for, or None."""
    keys = _keys(spec)
    others = dict(zip(getattr(spec, "_fields", ()), keys, strict=False))
    if isinstance(spec, tuple):
        others |= {key - len(keys): key for key in keys}
    return name if name in keys else others.get(name)


def _paths_to(spec: Schema, name: str) -> Iterator[_Path]:
    if (key := _find(spec, name)) is not None:
        yield (key,)
    for key in _keys(spec):
        yield from ((key, *rest) for rest in _paths_to(spec[key], name))


def _outline(spec: Schema) -> list[Any]:
    def paths(part: Schema) -> list[_Path]:
        return [(key, *rest) for key in _keys(part) for rest in paths(part[key])] or [()]

    return [path[0] if len(path) == 1 else path for path in paths(spec)]


def _resolve(spec: Schema, column: Any) -> _Path:
    if isinstance(column, str) and _find(spec, column) is None:
        found = list(_paths_to(spec, column))
        if len(found) > 1:
            raise ValueError(f"The column {column!r} may be any of {found}. Give one of those.")
        column = found[0] if found else column
    path, part = [], spec
    for name in column if isinstance(column, tuple | list) and column else [column]:
        if isinstance(name, tuple | list) or (key := _find(part, name)) is None:
            raise ValueError(f"There is no column {column!r}. The snapshot has {_outline(spec)}.")
        path.append(key)
        part = part[key]
    return tuple(path)


def _take(spec: Schema, paths: list[_Path], start: int) -> tuple[Schema, list[int]]:
    if () in paths:
        return spec, list(range(start, start + width(spec)))
    starts = {}
    for key in _keys(spec):
        starts[key] = start
        start += width(spec[key])
    # Paths into one part share its place. A whole part of a tuple may be asked for twice.
    keys = [
        p[0] for i, p in enumerate(paths) if len(p) == 1 or p[0] not in (q[0] for q in paths[:i])
    ]
    parts = [(k, _take(spec[k], [p[1:] for p in paths if p[0] == k], starts[k])) for k in keys]
    if isinstance(spec, Mapping):
        taken = dict(parts)
        places = [place for key in sorted(taken) for place in taken[key][1]]
        return {key: part for key, (part, _) in taken.items()}, places
    return tuple(part for _, (part, _) in parts), [p for _, (_, places) in parts for p in places]


def select(spec: Schema, columns: Any) -> tuple[Schema, list[int]]:
    """The spec of some columns, and where their tensors are in a stored element."""
    if columns is None:
        return _take(spec, [()], 0)
    if not isinstance(spec, Mapping | tuple):
        raise ValueError("`columns` needs elements that are dicts or tuples; these are neither.")
    wanted = [columns] if isinstance(columns, str | int) else list(columns)
    selected, tensors = _take(spec, [_resolve(spec, column) for column in wanted], 0)
    if not tensors:
        raise ValueError(f"`columns` selects no tensor. The snapshot has {_outline(spec)}.")
    return selected, tensors
