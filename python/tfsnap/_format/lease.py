"""The file by which a coordinator shows that it is alive, and how far it has got."""

import contextlib
import json
import os
import socket
import threading
import time
from typing import Any

import tensorflow as tf

from tfsnap._base import timing
from tfsnap._fs import files


def _process_space() -> str:
    """Names the set of processes within which a process id means the same."""
    try:
        boot = files.read("/proc/sys/kernel/random/boot_id")
        return f"{boot!r} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def read_lease(root: str) -> dict[str, Any] | None:
    """The lease; {} if it is being rewritten, and None if there is none."""
    data = files.read(f"{root}/tfsnap/lease")
    try:
        return None if data is None else dict(json.loads(data))
    except (ValueError, TypeError):
        return {}


def _has_exited(lease: dict[str, Any]) -> bool:
    if not lease.get("space") or lease["space"] != _process_space():
        return False
    status = files.read(f"/proc/{int(lease['pid'])}/stat")
    return status is None or status.rpartition(b") ")[2].startswith(b"Z")


def live_lease(root: str) -> dict[str, Any] | None:
    """The lease, if its coordinator is alive.

    The clocks of two hosts may disagree, so the time in the lease cannot tell. This waits to see
    the lease change instead.
    """
    first = read_lease(root)
    deadline = time.monotonic() + timing.LEASE_EXPIRY
    while first is not None and not _has_exited(first) and time.monotonic() < deadline:
        time.sleep(0.1)
        latest = read_lease(root)
        if latest is None or (latest and latest != first):
            return latest
    return None


class Lease:
    """Renews itself, on a thread of its own so that a slow commit does not let it lapse."""

    def __init__(self, root: str):
        self.workers = 0
        self._path = f"{root}/tfsnap/lease"
        self._holder = {"host": socket.gethostname(), "pid": os.getpid(), "space": _process_space()}
        self._released = threading.Event()
        self._renew()
        self._thread = threading.Thread(target=self._keep, name="tfsnap-lease", daemon=True)
        self._thread.start()

    def _renew(self) -> None:
        lease = self._holder | {"time": time.time(), "workers": self.workers}
        files.write(self._path, json.dumps(lease).encode(), durable=False)

    def _keep(self) -> None:
        while not self._released.wait(timing.LEASE_RENEWAL):
            # If the lease lapses, another save may take over. That is safe, since only one of the
            # two can create the next file of the log.
            with contextlib.suppress(OSError, tf.errors.OpError):
                self._renew()

    def release(self, *, remove: bool) -> None:
        self._released.set()
        self._thread.join()
        if remove:
            files.remove(self._path)
