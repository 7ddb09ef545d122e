"""Compares and names the tuples and dicts of an element's spec, whatever its leaves are."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Spec = Any


def _is_namedtuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def walk(spec: Spec, where: str = "element") -> Iterator[tuple[str, Spec]]:
    """Each node of a nest, with how a user would reach it."""
    yield where, spec
    if isinstance(spec, Mapping):
        for key in sorted(spec, key=str):
            yield from walk(spec[key], f"{where}[{key!r}]")
    elif isinstance(spec, tuple | list):
        for i, item in enumerate(spec):
            yield from walk(item, f"{where}[{i}]")


def namedtuple_homes(spec: Spec) -> dict[str, list[str]]:
    classes = [type(node) for _, node in walk(spec) if _is_namedtuple(node)]
    return {c.__name__: [c.__module__, c.__qualname__] for c in classes}


def with_namedtuples(spec: Spec, homes: Mapping[str, Sequence[str]]) -> Spec:
    """Puts back the user's own classes. Only modules that are loaded are searched."""
    if isinstance(spec, dict):
        return {key: with_namedtuples(value, homes) for key, value in spec.items()}
    if not isinstance(spec, tuple):
        return spec
    items = [with_namedtuples(item, homes) for item in spec]
    if not _is_namedtuple(spec):
        return tuple(items)
    stored: Any = type(spec)
    module, name = homes.get(stored.__name__, ("", ""))
    found: Any = sys.modules.get(module)
    for attribute in name.split("."):
        found = getattr(found, "__dict__", {}).get(attribute)
    fits = isinstance(found, type) and getattr(found, "_fields", None) == stored._fields
    return (found if fits and issubclass(found, tuple) else stored)._make(items)


def difference(a: Spec, b: Spec, *, exact: bool) -> str | None:
    """Says where two specs first differ. Unless `exact`, shapes need only be compatible."""

    def outline(node: Spec) -> Any:
        if isinstance(node, Mapping):
            return f"a dict of {sorted(node, key=str)}"
        if isinstance(node, tuple | list):
            return f"a tuple of {getattr(node, '_fields', len(node))}"
        return node

    for (where, x), (_, y) in zip(walk(a), walk(b), strict=False):
        x, y = outline(x), outline(y)
        if x != y and (exact or type(x) is not type(y) or not _compatible(x, y)):
            return f"{where} is {x} in one and {y} in the other"
    return None


def _compatible(x: Any, y: Any) -> bool:
    return hasattr(x, "is_compatible_with") and bool(x.is_compatible_with(y))
