"""Loads the core as a Python module. `_core.pyi` describes it."""

import ctypes
import importlib.util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from npsnap._native import build, library


def _import(path: Path) -> ModuleType:
    if library.needed_tensorflow(path):
        ctypes.CDLL(str(build.tensorflow_framework()))  # It has no path to that.
    spec = importlib.util.spec_from_file_location("npsnap._core", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_INSTALLED = Path(__file__).resolve().parents[1] / "_core.so"
PATH, _module = library.load(build.MODULE, _INSTALLED, _import, ImportError)

if TYPE_CHECKING:
    from npsnap import _core as core
else:
    core = _module

__all__ = ["PATH", "core"]
