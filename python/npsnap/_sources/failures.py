"""Says whose fault an exception is, and describes it for another process."""

import errno
import os
import socket
import ssl
import traceback
from collections.abc import Iterator

INVALID_ARGUMENT, UNAVAILABLE = 3, 14  # As `errors` has them.

_OF_HOST = (MemoryError, ImportError, ConnectionError, TimeoutError, socket.gaierror, ssl.SSLError)
# The same, from libraries that may not be installed.
_OF_HOST_NAMES = {
    "ConnectionError",
    "ConnectTimeout",
    "DeadlineExceededError",
    "IncompleteRead",
    "NoCredentialsError",
    "OutOfMemoryError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "TransportError",
    "UnavailableError",
}
_ERRNOS_OF_DATA = {None, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL}
_PACKAGE = os.path.dirname(__file__)


class UnfitError(Exception):
    """An input or an element is wrong. The message says all, so it needs no traceback."""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _http_status(error: BaseException) -> object:
    """As urllib, requests, httpx and boto3 give it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(response, "status_code", None) or getattr(error, "status", None)


def _folder_has_files(path: object) -> bool:
    """One that is empty or gone may be a mount that this host has lost."""
    if not isinstance(path, str | bytes | os.PathLike):
        return True
    try:
        with os.scandir(os.path.dirname(os.path.abspath(path))) as entries:
            return any(entries)
    except OSError:
        return False


def _is_hosts(error: BaseException) -> bool:
    if isinstance(error, _OF_HOST) or _OF_HOST_NAMES & {c.__name__ for c in type(error).__mro__}:
        return True
    if isinstance(status := _http_status(error), int):
        return status in (401, 403, 408, 429) or status >= 500
    if isinstance(error, FileNotFoundError):
        return not _folder_has_files(error.filename)
    return isinstance(error, OSError) and error.errno not in _ERRNOS_OF_DATA


def is_of_host(error: BaseException) -> bool:
    """Whether it comes from this machine or the network, so that the input may well be good."""
    return any(map(_is_hosts, _chain(error)))


def describe(error: BaseException) -> str:
    """The first line says what has gone wrong, and the traceback follows."""
    if isinstance(error, UnfitError):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    first_line = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"{first_line}\n{''.join(report.format()).rstrip()}"


class PortionError(Exception):
    """Ends a portion. `max_errors` never passes over it."""

    def __init__(self, where: str, error: BaseException):
        super().__init__(f"{where}: {describe(error)}")
        self.code = UNAVAILABLE if is_of_host(error) else INVALID_ARGUMENT
