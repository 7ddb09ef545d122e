"""Holds SIGTERM back until there is a backup."""

import signal
import threading
from collections.abc import Callable
from types import FrameType


class HeldSigterm:
    """`applies` says of a stack whether anything on it will call `release`."""

    def __init__(self, applies: Callable[[FrameType | None], bool]):
        self._applies, self.has_come = applies, False
        self._hold()

    def _hold(self) -> None:
        self._before = signal.getsignal(signal.SIGTERM)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and self._before not in (None, signal.SIG_IGN):
            signal.signal(signal.SIGTERM, self._handle)

    def _handle(self, _: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGTERM, self._before)  # So a second one does not wait.
        self.has_come = True
        if not self._applies(frame):
            self.release()

    def release(self) -> None:
        """Puts the program's own handler back, and gives it the signal if that has come."""
        if signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, self._before)
        if self.has_come:
            self.has_come = False
            signal.raise_signal(signal.SIGTERM)

    def pass_on(self) -> None:
        """The same, but it holds the next one too, if the program lives on."""
        self.release()
        self._hold()
