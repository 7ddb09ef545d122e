"""Whether the interpreter is exiting because the program has failed.

Python tells an exit hook of an uncaught exception, but not of the status given to `sys.exit`. So
that function and `exit` are wrapped, to put a witness on the SystemExit that they raise.
"""

import _sitebuiltins
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

_has_failed = False


class _UncaughtWatch:
    """Dies with its exception. If no Python code is running then, nothing has caught that."""

    def __del__(self) -> None:
        global _has_failed
        _has_failed |= sys._getframe().f_back is None and _is_main_thread()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _witnessed(leave: Callable[..., Any]) -> Any:
    @functools.wraps(leave)
    def witnessed(*arguments: Any, **keywords: Any) -> Any:
        try:
            return leave(*arguments, **keywords)
        except SystemExit as leaving:
            if leaving.code not in (None, 0):
                vars(leaving)["_tfsnap_witness"] = _UncaughtWatch()
            raise

    return witnessed


sys.exit = _witnessed(sys.exit)
_sitebuiltins.Quitter.__call__ = _witnessed(_sitebuiltins.Quitter.__call__)  # type: ignore[method-assign]


def ends_normally() -> bool:
    return not _has_failed and (hasattr(sys, "ps1") or not hasattr(sys, "last_value"))
