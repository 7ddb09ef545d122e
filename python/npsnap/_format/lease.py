"""The file by which a coordinator shows that it is alive, and how far it has got."""

import contextlib
import functools
import json
import os
import socket
import threading
import time
import weakref
from typing import Any

from npsnap._base import errors, timing
from npsnap._base.clock import Stopwatch
from npsnap._fs import files
from npsnap._fs.file_system import FILES, FileSystem

# TensorFlow's GCS remembers a file's size, and calls a file of another size inconsistent.
_LEASE_BYTES = 512
_FILE = "tfsnap/lease"


@functools.cache
def _process_space() -> str:
    """Names the set of processes within which a process id means the same."""
    try:
        boot = files.read("/proc/sys/kernel/random/boot_id")
        return f"{boot!r} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def read_lease(root: str, fs: FileSystem = FILES, file: str = _FILE) -> dict[str, Any] | None:
    """The lease; {} if it is being rewritten, and None if there is none."""
    data = fs.read(f"{root}/{file}")
    try:
        return None if data is None else dict(json.loads(data))
    except (ValueError, TypeError):
        return {}


def _has_exited(lease: dict[str, Any]) -> bool:
    if not lease.get("space") or lease["space"] != _process_space():
        return False
    status = files.read(f"/proc/{int(lease['pid'])}/stat")
    return status is None or status.rpartition(b") ")[2].startswith(b"Z")


class LeaseWatch:
    """Finds out whether a snapshot's coordinator is alive.

    The clocks of two hosts may disagree, so the time in the lease cannot tell. This waits to see
    the lease change instead.
    """

    def __init__(self, root: str, fs: FileSystem = FILES, file: str = _FILE):
        self._read = functools.partial(read_lease, root, fs, file)
        self._fs = fs
        self._stopwatch = Stopwatch(fs.clock, 2 * timing.LEASE_RENEWAL)
        self._changed = 0.0
        self._has_changed = False
        self.lease = self._read()

    def has_lapsed(self) -> bool:
        """Looks again."""
        latest, now = self._read(), self._stopwatch.read()
        if latest != self.lease:
            self._has_changed |= bool(latest)
            self.lease, self._changed = latest, now
        return latest is None or _has_exited(latest) or now - self._changed >= timing.LEASE_EXPIRY

    def await_holder(self) -> dict[str, Any] | None:
        """Looks until it can tell. Returns the lease, if its coordinator is alive."""
        while not self.has_lapsed():
            if self._has_changed and self.lease:
                return self.lease
            self._fs.clock.sleep(timing.LEASE_RENEWAL / 4)
        return None


class Lease:
    """Renews itself, on a thread of its own so that a slow commit does not let it lapse."""

    def __init__(self, root: str, fs: FileSystem, file: str = _FILE):
        self.workers = 0
        self.steps = 0  # A deleter counts these, since the renewals go on while it hangs.
        self._path, self._fs = f"{root}/{file}", fs
        self._holder = {"host": socket.gethostname(), "pid": os.getpid(), "space": _process_space()}
        self._renewals, self._is_released, self._stop = 0, False, lambda: None
        self._maker = threading.get_ident()
        _leases.add(self)
        for _ in range(2):  # A file system that cannot overwrite a file is found out here.
            self._write()
        self._stop = fs.clock.every(timing.LEASE_RENEWAL, self._renew)

    def _write(self) -> None:
        self._renewals += 1
        lease = self._holder | {"time": time.time(), "count": self._renewals}
        text = json.dumps(lease | {"workers": self.workers, "steps": self.steps})
        self._fs.write(self._path, text.ljust(_LEASE_BYTES).encode(), durable=False)

    def _renew(self) -> None:
        # If the lease lapses, another save may take over. That is safe, since only one of the two
        # can create the next file of the log.
        with contextlib.suppress(OSError, errors.Error):
            if not self._is_released:
                self._write()

    def release(self, *, remove: bool) -> None:
        self._is_released = True
        self._stop()
        if remove:
            self._fs.remove(self._path)


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()


def release_this_threads(root: str) -> None:
    """Gives up a lease that this thread has taken, and that no coordinator will look after."""
    for lease in list(_leases):
        is_ours = (lease._maker, lease._path) == (threading.get_ident(), f"{root}/{_FILE}")
        if is_ours and not lease._is_released:
            lease.release(remove=True)
