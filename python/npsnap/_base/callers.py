"""Finds out who is calling, where other libraries leave no other way to tell."""

import sys
from collections.abc import Iterator
from types import FrameType


def instruction_of_caller() -> tuple[int, int]:
    """The instruction that has called the calling method.

    `list(x)` calls both `x.__iter__` and `x.__len__`, and so does that from one instruction.
    """
    frame = sys._getframe(1).f_back
    return (id(frame.f_code), frame.f_lasti) if frame else (0, 0)


def calls_from(*modules: str) -> Iterator[FrameType]:
    """This thread's running calls whose modules' names end in one of those, the latest first."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").endswith(modules):
            yield frame
        frame = frame.f_back
