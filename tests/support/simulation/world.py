"""Simulated time, and processes that can be paused and killed between any two calls."""

import contextlib
import heapq
import itertools
import random
import time

import greenlet

from npsnap._base import timing

SECOND = timing.LEASE_RENEWAL  # As TFSNAP_TIME_SCALE has shortened it.


class Killed(BaseException):
    """Unwinds a thread of a dead process, which can do nothing more on the way."""


class World:
    def __init__(self, seed):
        self.rng, self.now, self.is_calm = random.Random(seed), 0.0, False
        self.main = greenlet.getcurrent()
        self._queue, self._order = [], itertools.count()

    def after(self, seconds, action):
        heapq.heappush(self._queue, (self.now + seconds, next(self._order), action))

    def run(self, until, is_done=lambda: False):
        while self._queue and self._queue[0][0] <= until and not is_done():
            self.now, _, action = heapq.heappop(self._queue)
            action()


class Process:
    """It is also the clock of the code that runs in it."""

    def __init__(self, world):
        self.world, self.is_dead, self.paused_until = world, False, 0.0
        self.cpu_seconds, self.cpu_takes_time = 0.0, False
        self._threads = []

    def now(self):
        return self.world.now

    def start(self, function):
        def run():
            with contextlib.suppress(Killed):
                function()

        thread = greenlet.greenlet(run, self.world.main)
        self._threads.append(thread)
        self.world.after(0, lambda: self._resume(thread))
        return thread

    def _resume(self, thread):
        if self.is_dead or thread.dead:
            return
        if (left := self.paused_until - self.world.now) > 0:
            return self.world.after(left + 1e-9, lambda: self._resume(thread))
        if not self.cpu_takes_time:
            return thread.switch()
        start = time.thread_time()
        thread.switch()
        self.cpu_seconds += (used := time.thread_time() - start)
        self.paused_until = self.world.now + used

    def waker(self):
        """A function that ends this thread's next `suspend`. Only its first call counts."""
        threads = [greenlet.getcurrent()]
        return lambda: threads and self._resume(threads.pop())

    def suspend(self):
        self.check_alive()
        self.world.main.switch()

    def sleep(self, seconds):
        self.world.after(seconds, self.waker())
        self.suspend()

    def check_alive(self):
        if self.is_dead:
            raise Killed

    def every(self, seconds, action):
        state = {"stopped": False, "busy": False}

        def repeat():
            while self.sleep(seconds) or not state["stopped"]:
                state["busy"] = True
                action()
                state["busy"] = False

        def stop():
            state["stopped"] = True
            while state["busy"]:
                self.sleep(seconds)

        self.start(repeat)
        return stop

    def kill(self):
        self.is_dead = True
        self.world.after(0, self.unwind)

    def unwind(self):
        self.is_dead = True
        for thread in filter(None, self._threads):
            thread.throw(Killed)
