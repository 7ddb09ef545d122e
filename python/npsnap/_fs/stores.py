"""Finds the store that has the files with a scheme, such as s3://."""

import atexit
import importlib.util
import sys
from collections.abc import Callable
from typing import Protocol

from npsnap._base import errors


class Store(Protocol):
    """What is missing raises NotFoundError. A module with these functions is one."""

    def read(self, path: str, offset: int, size: int, /) -> bytes:
        """Fewer bytes only at the file's end."""

    def stat(self, path: str, /) -> tuple[int, int, bool]:
        """The size, the time in nanoseconds, and whether it is a folder."""

    def names_in(self, path: str, folders_only: bool = ..., /) -> list[str]: ...

    def access(self, path: str, /) -> str:
        """How the core can read from a bucket by itself, or nothing."""

    def write(self, path: str, data: bytes, /) -> None: ...

    def upload(self, path: str, descriptor: int, /) -> None:
        """Writes all of a local file."""

    def create(self, path: str, data: bytes, /) -> bool | None:
        """Writes a file only if there is none, and says whether it has. None if it cannot tell."""

    def copy(self, path: str, target: str, /) -> None: ...

    def move(self, path: str, target: str, /) -> None: ...

    def make_folder(self, path: str, /) -> None: ...

    def delete(self, path: str, /) -> None: ...

    def delete_all(self, path: str, /) -> None: ...


def s3_store() -> Store:
    from npsnap._fs import s3  # It needs boto3.

    return s3


def _own(path: str) -> Callable[[], Store]:
    if path.startswith("s3://") and importlib.util.find_spec("boto3"):
        return s3_store
    remedy = "For s3://, run `pip install boto3`. For gs://, mount the bucket, or import tfsnap"
    raise errors.make(
        errors.UnimplementedError,
        f"Cannot reach {path}: npsnap has no store for its scheme. {remedy}, which needs "
        "TensorFlow.",
    )


# Raises if a path has no store. A store's libraries are imported only when the result is called.
# tfsnap puts its own here, which knows TensorFlow's file systems too.
find: Callable[[str], Callable[[], Store]] = _own
_found: dict[tuple[object, str], Store] = {}
# Each returns once no call of the core's is in Python.
closers: list[Callable[[], None]] = []


def of(path: str) -> Store:
    key = find, path.partition("://")[0]
    if key not in _found:
        _found[key] = find(path)()
    return _found[key]


def close() -> None:
    if s3 := sys.modules.get("npsnap._fs.s3"):
        s3.closing.set()
    for closer in closers:
        closer()


# Registered before the hook that waits for saves, so it runs after that one.
atexit.register(close)
