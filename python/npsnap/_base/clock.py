"""Time, as an argument, so that tests can run a save in simulated time."""

import threading
import time
from collections.abc import Callable


class Clock:
    now = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def every(self, seconds: float, action: Callable[[], None]) -> Callable[[], None]:
        """Repeats an action in the background. The result stops that, and waits for the last."""
        stopped = threading.Event()

        def repeat() -> None:
            while not stopped.wait(seconds):
                action()

        def stop() -> None:
            stopped.set()
            thread.join()

        thread = threading.Thread(target=repeat, name="tfsnap-timer", daemon=True)
        thread.start()
        return stop


CLOCK = Clock()


class Stopwatch:
    """Counts the time for which this process has been looking.

    A process that was stopped or asleep has heard nothing, which is no sign that others have died.
    So the time between two readings counts only up to `longest_step`.
    """

    def __init__(self, clock: Clock, longest_step: float):
        self._clock, self._longest_step = clock, longest_step
        self._last, self._total = clock.now(), 0.0

    def read(self) -> float:
        now = self._clock.now()
        self._total += min(now - self._last, self._longest_step)
        self._last = now
        return self._total
