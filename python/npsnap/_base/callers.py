"""Tells a user's own `len` from the one that `list` calls in order to reserve memory."""

import sys


def instruction_of_caller() -> tuple[int, int]:
    """The instruction that has called the calling method.

    `list(x)` calls both `x.__iter__` and `x.__len__`, and so does that from one instruction.
    """
    frame = sys._getframe(1).f_back
    return (id(frame.f_code), frame.f_lasti) if frame else (0, 0)
