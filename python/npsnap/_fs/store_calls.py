"""Answers the calls of core/s3/store_calls.h."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from npsnap._base import errors
from npsnap._fs import stores

_IS_INSIDE_OP = True  # The kernels raise nothing in a module with this name.


class _Request(ctypes.Structure):
    _fields_ = (
        ("method", ctypes.c_char_p),
        ("path", ctypes.c_char_p),
        ("target", ctypes.c_char_p),
        ("numbers", ctypes.c_int64 * 3),
        ("buffer", ctypes.c_void_p),
    )


def _answer(request: _Request) -> str:
    method, path = request.method.decode(), request.path.decode()
    store = stores.of(path)
    if method == "read":
        data = store.read(path, *request.numbers[:2])
        ctypes.memmove(request.buffer, data, len(data))
        request.numbers[0] = len(data)
    elif method == "access":
        return store.access(path)
    elif method == "stat":
        request.numbers[:] = store.stat(path)
    elif method == "list":
        return "/".join(store.names_in(path, bool(request.numbers[0])))
    elif method == "upload":
        store.upload(path, request.numbers[0])
    elif method == "copy":
        store.copy(path, request.target.decode())
    elif method == "delete":
        store.delete(path)
    else:
        store.delete_all(path)
    return ""


def serve(library_path: str, raise_later: Callable[[BaseException], None]) -> None:
    """Answers a library's calls until the interpreter exits.

    `raise_later` has the main thread raise an error once it has left that library.
    """
    library = ctypes.CDLL(library_path)

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(_Request))
    def handle(request: Any) -> None:
        try:
            code, text = 0, _answer(request.contents)
        except errors.Error as error:
            code, text = error.error_code, error.message
        except BaseException as raised:  # ctypes would print and drop any that got out.
            path = request.contents.path.decode(errors="replace")
            code = errors.CancelledError.error_code
            text = f"The call to {path} was ended by {raised!r}."
            # On the main thread it comes from a signal's handler, and is meant for the program.
            if threading.current_thread() is threading.main_thread():
                raise_later(raised)
        library.tfsnap_store_reply(request, int(code), text.encode(errors="replace"))

    def close(_: object = handle) -> None:  # Its argument keeps the handler alive.
        library.tfsnap_set_store_handler(None)

    library.tfsnap_set_store_handler(handle)
    stores.closers.append(close)
