"""Python's side of kernels/host/ctrl_c.cc, which lets Ctrl-C end a wait in a kernel."""

import ctypes
import signal
import sys
import threading
import traceback

from tfsnap._native.library import op_library_path

_library = ctypes.PyDLL(op_library_path())
_IS_INSIDE_OP = True  # The kernels raise nothing in a module with this name.
_ELSEWHERE, _IN_OP, _IN_OP_WITH_OWN_HANDLER = range(3)


@ctypes.CFUNCTYPE(ctypes.c_int)
def _main_thread() -> int:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if not frame or not frame.f_globals.get("__name__", "").startswith("tensorflow."):
        return _ELSEWHERE
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return _IN_OP if raises else _IN_OP_WITH_OWN_HANDLER


_library.tfsnap_watch_main_thread(_main_thread)


def raise_after_op(error: BaseException) -> None:
    """Has the main thread raise an error that cannot pass through the op that it is in."""
    if isinstance(error, SystemExit) and sys.excepthook is sys.__excepthook__:
        # It is raised when Python code next runs. If the op's own error meets none on its way up,
        # that is in this hook, which unlike the built-in one is written in Python.
        sys.excepthook = traceback.print_exception
    _library.tfsnap_raise_after_op(ctypes.py_object(type(error)), ctypes.py_object(error))
