"""The file operations that a save needs, on a local disk or in a store."""

import contextlib
import errno
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from npsnap._base import arguments, errors
from npsnap._base.log import logger
from npsnap._fs import stores

_T = TypeVar("_T")
_R = TypeVar("_R")

# How mounted buckets and the like say that they lack a call.
_UNSUPPORTED = {errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV, errno.EINVAL, errno.EMLINK}
_NO_SUCH_FILE = (
    errors.NotFoundError,
    errors.InvalidArgumentError,
    errors.UnimplementedError,
)
_THREADS = 32
_FIRST_READ, _LARGEST_READ = 64 << 10, 64 << 20


def is_local(path: str) -> bool:
    return "://" not in path


def as_path(path: Any) -> str:
    """A path as the user gave it, in the form that means the same in every process."""
    path = arguments.plain(path)
    path = path.item() if getattr(path, "shape", None) == () else path
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"A path must be a string, a pathlib.Path or a string scalar: {path!r}.")
    text = os.fsdecode(path).removeprefix("file://")
    if not text or "\0" in text:
        raise ValueError(f"{text!r} is no path. Name a folder.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"A path must be in UTF-8; rename {text!r}.") from None
    if is_local(text):
        return str(Path(os.path.expanduser(text)).absolute())
    if is_local(text := text.rstrip("/")):
        raise ValueError(f"{path!r} names no bucket. Write it as scheme://bucket/folder.")
    stores.find(text)
    return text


def working_folder() -> str:
    """Where relative paths start, or "" if that folder has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def in_folder(folder: str, path: str) -> str:
    return os.path.join(folder, path) if is_local(path) else path


def exists(path: str) -> bool:
    return os.access(path, os.F_OK) if is_local(path) else _stat_in_store(path) is not None


def _stat_in_store(path: str) -> tuple[int, int, bool] | None:
    try:
        return stores.of(path).stat(path)
    except errors.NotFoundError:
        return None


def is_folder(path: str) -> bool:
    """A store that fails to tell raises."""
    if is_local(path):
        return os.path.isdir(path)
    found = _stat_in_store(path)
    return bool(found and found[2])


def has_file(path: str) -> bool:
    """Like `exists`, but spares an object store the listing that looks for a folder."""
    if is_local(path):
        return exists(path)
    try:
        stores.of(path).read(path, 0, 1)
    except errors.NotFoundError:
        return False
    return True


def read(path: str) -> bytes | None:
    """A file's bytes, or None if it is not there."""
    try:
        if is_local(path):
            with open(path, "rb", buffering=0) as file:
                return file.read()
        # Asking for a size would cost a request, and for a missing object a listing.
        data, wanted = b"", _FIRST_READ
        while len(more := stores.of(path).read(path, len(data), wanted)) == wanted:
            data, wanted = data + more, min(16 * wanted, _LARGEST_READ)
        return data + more
    except (FileNotFoundError, NotADirectoryError, errors.NotFoundError):
        return None


def names_in(folder: str) -> list[str]:
    try:
        if is_local(folder):
            return os.listdir(folder)
        return [name for each in stores.of(folder).names_in(folder) if (name := each.rstrip("/"))]
    except (FileNotFoundError, errors.NotFoundError):
        return []


def stamp(path: str) -> list[int] | None:
    """A file's size and time, or None if it is no file. A store that fails to tell raises."""
    try:
        if is_local(path):
            local = os.stat(path)
            return [local.st_size, local.st_mtime_ns]
        return list(stores.of(path).stat(path)[:2])
    except (OSError, ValueError, *_NO_SUCH_FILE):
        return None


def make_folder(path: str) -> None:
    if is_local(path):
        os.makedirs(path, exist_ok=True)
    else:
        stores.of(path).make_folder(path)


def sync(path: str) -> None:
    """Makes a local file, or the names in a local folder, durable."""
    if not is_local(path):
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def write(path: str, data: bytes | memoryview, *, durable: bool = True) -> None:
    if not is_local(path):
        return stores.of(path).write(path, bytes(data))
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        error.filename = path
        raise
    if durable:
        sync(path)


def _temporary(path: str) -> str:
    folder, name = os.path.split(path)
    return f"{folder}/.{name}.{secrets.token_hex(4)}.tmp"


def replace(path: str, data: bytes) -> None:
    """Writes a file so that it appears whole, where the file system can do that."""
    if not is_local(path):
        return write(path, data)
    temporary = _temporary(path)
    try:
        write(temporary, data)
        move(temporary, path)
    finally:
        remove(temporary)


def create(path: str, data: bytes) -> bool:
    """Writes a file only if there is none; returns whether this call made it.

    `data` must be unique to the caller. Without hard links or conditional writes, reading it
    back is the only test, and two callers at the same instant may both pass.
    """
    if is_local(path):
        temporary = _temporary(path)
        try:
            write(temporary, data)
            os.link(temporary, path)
        except FileExistsError:
            # NFS reports this too when it has sent a link again that had succeeded.
            return read(path) == data
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        else:
            sync(os.path.dirname(path))
            return True
        finally:
            remove(temporary)
    elif (has_made_it := stores.of(path).create(path, data)) is not None:
        return has_made_it
    if exists(path):
        return False
    write(path, data)
    return read(path) == data


def move(source: str, target: str) -> None:
    """Moves a file, not necessarily atomically."""
    if not is_local(source):
        return stores.of(source).move(source, target)
    try:
        return os.replace(source, target)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    shutil.copyfile(source, target)
    sync(target)
    remove(source)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, errors.NotFoundError):
        os.remove(path) if is_local(path) else stores.of(path).delete(path)


def remove_folder(path: str) -> None:
    """Removes all that it can; a worker that has not heard of the end may still be writing."""
    for tries_left in (2, 1, 0):
        try:
            return shutil.rmtree(path) if is_local(path) else stores.of(path).delete_all(path)
        except (FileNotFoundError, errors.NotFoundError):
            if not exists(path):
                return
        except (OSError, errors.Error) as error:
            if not tries_left:
                logger.warning("tfsnap cannot delete %s: %s", path, errors.describe(error))


def map_io(function: Callable[[_T], _R], items: Sequence[_T], *, local: bool) -> list[_R]:
    """`map`, on threads if the files are remote.

    The threads are plain ones because executors refuse work once the interpreter has begun
    to exit, and a save goes on through that.
    """
    if local or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    raised: list[Exception] = []

    def work(first: int) -> None:
        try:
            for i in range(first, len(items), _THREADS):
                results[i] = function(items[i])
        except Exception as error:
            raised.append(error)

    threads = [
        threading.Thread(target=work, args=(first,), daemon=True)
        for first in range(min(len(items), _THREADS))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if raised:
        raise raised[0]
    return results
