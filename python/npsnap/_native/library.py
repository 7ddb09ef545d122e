"""Finds a library that fits the installed TensorFlow, and builds one if need be."""

import contextlib
import fcntl
import hashlib
import json
import os
import platform
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from npsnap._native import build

_T = TypeVar("_T")
_HERE = Path(__file__).resolve().parent


def needed_tensorflow(library: Path) -> str | None:
    """None for a library that has no need of TensorFlow."""
    try:
        return json.loads(build.record_path(library).read_text())["tensorflow"]
    except (FileNotFoundError, ValueError):
        return "unknown"


def _installed_tensorflow() -> str | None:
    return build.tensorflow_build(build.tensorflow_framework())


def _fits(library: Path) -> bool:
    """A library for another TensorFlow can crash the process as it loads, so this comes first."""
    needed = needed_tensorflow(library)
    return library.exists() and (needed is None or needed == _installed_tensorflow())


def _has_turn(lock: IO[str]) -> bool:
    """Waits for any other process that builds. False if the mount has no locks."""
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("tfsnap: waiting for another process, which is building it.", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError:
        return False
    return True


def _build_once(kind: str, root: Path, library: Path) -> None:
    folder = library.parent
    with (folder / "lock").open("w") as lock:
        print(
            f"tfsnap: building {library.name} in {folder}. This happens once, and "
            "takes a few minutes. If it is interrupted, the next import goes on with it.",
            file=sys.stderr,
        )
        if not _has_turn(lock):
            with tempfile.TemporaryDirectory(dir=folder) as objects:
                build.build(kind, root, library, Path(objects))
        elif not _fits(library):
            build.build(kind, root, library, folder / "objects", locks=[lock.fileno()])
            shutil.rmtree(folder / "objects", ignore_errors=True)


def _rebuilt(kind: str, name: str) -> Path:
    # A wheel has the sources inside the package; a checkout has them at its top.
    root = _HERE / "sources" if (_HERE / "sources").exists() else _HERE.parents[2]
    # Hosts and environments of several kinds may share a cache.
    host = [os.uname().machine, platform.libc_ver(), _installed_tensorflow()]
    if kind == build.MODULE:
        import numpy as np

        host += [sysconfig.get_config_var("SOABI"), np.__version__.split(".")[0]]
    digest = hashlib.sha256(repr(host).encode())
    for path in build.source_files(root):
        digest.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tfsnap")
    library = cache / f"{kind}-{digest.hexdigest()[:16]}" / name
    if _fits(library):
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        _build_once(kind, root, library)
    except OSError as error:
        raise build.BuildError(
            f"tfsnap must be compiled for this environment, and cannot write to {cache}: "
            f"{error.strerror}. Set XDG_CACHE_HOME to a folder that it can write to."
        ) from error
    return library


def load(
    kind: str, installed: Path, loader: Callable[[Path], _T], refusal: type[Exception]
) -> tuple[Path, _T]:
    """Loads the installed library, or else one from the cache. `loader` raises `refusal`."""
    if _fits(installed):
        # A wheel from another system may need symbols that this one lacks.
        with contextlib.suppress(refusal):
            return installed, loader(installed)
    library = _rebuilt(kind, installed.name)
    try:
        return library, loader(library)
    except refusal as error:
        raise build.BuildError(
            f"{library} does not load. Delete its folder, and import the package again to have "
            "it rebuilt."
        ) from error
