"""The errors of both packages. They have the names and the codes of `tf.errors`.

Once tfsnap is imported, each that `make` gives is also an instance of TensorFlow's class.
"""

import errno
import functools
import re
from collections.abc import Callable
from typing import Any


class Error(Exception):
    """The base of the errors that come from data, files or other processes."""

    error_code = 0

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(Error):
    """The work was stopped."""

    error_code = 1


class UnknownError(Error):
    """The cause is of no other kind."""

    error_code = 2


class InvalidArgumentError(Error):
    """An input is wrong, or the user's function has raised for it."""

    error_code = 3


class DeadlineExceededError(Error):
    """A `timeout` has ended a wait."""

    error_code = 4


class NotFoundError(Error):
    """There is no such snapshot or file."""

    error_code = 5


class AlreadyExistsError(Error):
    """The path of a save is in use."""

    error_code = 6


class PermissionDeniedError(Error):
    """The system or the store has refused."""

    error_code = 7


class ResourceExhaustedError(Error):
    """The memory or the disk is full."""

    error_code = 8


class FailedPreconditionError(Error):
    """A state or a save does not fit the dataset."""

    error_code = 9


class AbortedError(Error):
    """A process has died, or another has taken the work over."""

    error_code = 10


class OutOfRangeError(Error):
    """A read has gone past the end."""

    error_code = 11


class UnimplementedError(Error):
    """This release or this installation cannot do it."""

    error_code = 12


class InternalError(Error):
    """tfsnap has a fault."""

    error_code = 13


class UnavailableError(Error):
    """A store or a service does not answer."""

    error_code = 14


class DataLossError(Error):
    """A file of the snapshot is missing or damaged."""

    error_code = 15


class UnauthenticatedError(Error):
    """The store does not accept the credentials."""

    error_code = 16


BY_CODE = {kind.error_code: kind for kind in Error.__subclasses__()}
_tensorflows: Callable[[int], type[Exception]] | None = None


def also_raise_as(class_for_code: Callable[[int], type[Exception]]) -> None:
    """Its classes take a node, an op and a message."""
    global _tensorflows
    _tensorflows = class_for_code


@functools.cache
def _class_of(bases: tuple[type, ...]) -> Any:
    kind, *also = (base for base in bases if issubclass(base, Error) or base is ValueError)

    def as_plain(error: Error) -> tuple[Any, ...]:
        return make, (kind, error.message, *also)

    return type(kind.__name__, bases, {"__module__": bases[0].__module__, "__reduce__": as_plain})


def make(kind: type[Error], message: str, *also: type[ValueError]) -> Error:
    bases: Any = (*([_tensorflows(kind.error_code)] if _tensorflows else []), kind, *also)
    if _tensorflows:
        return _class_of(bases)(None, None, message)
    return (_class_of(bases) if also else kind)(message)


def from_code(code: int, message: str, *also: type[ValueError]) -> Error:
    """The error with a status code; never OutOfRange, which loops take for the end of the data."""
    kind = BY_CODE.get(code, UnknownError)
    return make(InvalidArgumentError if kind is OutOfRangeError else kind, message, *also)


def damaged(path: str, cause: str) -> Error:
    return make(
        DataLossError,
        f"{path} {cause}. Copy it again from a good copy, or save the snapshot anew.",
    )


def too_new(path: str, cause: str) -> Error:
    return make(
        UnimplementedError,
        f"Cannot use {path}: {cause}, so it is from a later release. Upgrade tfsnap.",
    )


def describe(error: BaseException) -> str:
    """An error's message, without the op or the traceback that it came through."""
    if isinstance(message := getattr(error, "message", None), str) and hasattr(error, "error_code"):
        return without_op(message)
    return str(error) or repr(error)


def without_op(message: str) -> str:
    return re.sub(r"\{\{function_node [^}]*\}\} ?| ?\[Op:\w+\]( name: \S*)?\s*$", "", message)


def from_os(error: Exception, remedy: str) -> Error:
    """The error for one that Python's file calls have raised."""
    kind = {
        errno.ENOSPC: ResourceExhaustedError,
        errno.EDQUOT: ResourceExhaustedError,
        errno.EACCES: PermissionDeniedError,
        errno.EPERM: PermissionDeniedError,
        errno.EROFS: PermissionDeniedError,
        errno.ENOENT: NotFoundError,
    }.get(getattr(error, "errno", 0), UnknownError)
    if getattr(error, "errno", 0) == errno.EPERM:
        remedy += (
            " If the folder is a bucket under Mountpoint for S3, mount it with --allow-delete and "
            "--allow-overwrite."
        )
    return make(kind, f"{describe(error)}. {remedy}")
