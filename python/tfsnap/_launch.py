"""Tells whether the package is being imported only to run its command line, or a helper."""

import os
import sys

HELPER = "TFSNAP_HELPER"  # Set in the environment of a helper process.


def is_command_line() -> bool:
    if sys.argv[:1] == ["-m"]:  # As it is while `python -m` looks for its module.
        return sys.orig_argv[-len(sys.argv)] in ("tfsnap", "-mtfsnap")
    main = sys.modules.get("__main__")
    return os.path.basename(getattr(main, "__file__", None) or "") == "tfsnap"


def is_helper() -> bool:
    return HELPER in os.environ and "tensorflow" not in sys.modules
