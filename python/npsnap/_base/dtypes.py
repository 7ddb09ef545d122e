"""Between the names of the types that a snapshot holds and NumPy's."""

import importlib
from typing import Any

import numpy as np

STRING = np.dtype(object)


def as_numpy(name: str) -> np.dtype:
    """A quantised type is the integer that it is stored as."""
    if name == "string":
        return STRING
    if not hasattr(np, name := name.removeprefix("q").replace("bool", "bool_")):
        try:
            return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
        except ImportError:
            raise ImportError(f"NumPy has no {name}. Run `pip install ml_dtypes`.") from None
    return np.dtype(getattr(np, name))


def name_of(dtype: Any) -> str:
    """`dtype` is whatever NumPy takes for one, or such a name."""
    is_ours = isinstance(dtype, str) and dtype.startswith(("string", "bfloat", "float8"))
    known = as_numpy(dtype) if is_ours else np.dtype(dtype)
    return "string" if known.kind in "OSU" else known.name


def scalar(value: Any, dtype: np.dtype) -> np.ndarray:
    """Raises ValueError for what the type cannot hold."""
    given, name = np.asarray(value), name_of(dtype)
    is_text = isinstance(given.item(), str | bytes) if given.ndim == 0 else None
    if is_text is None or is_text != (dtype == STRING) or given.item() is None:
        raise ValueError(f"{value!r} is no {name} scalar")
    if is_text:
        text = value if isinstance(value, str | bytes) else given.item()
        return np.array(text.encode() if isinstance(text, str) else text, STRING)
    with np.errstate(all="ignore"):
        held = given.astype(dtype)
    if dtype.kind in "biu" and held.item() != given.item():
        raise ValueError(f"{name} cannot hold {value!r}")
    return held
