"""Deletes a snapshot, and nothing else that is in its folder."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from typing import Any

from npsnap._base import errors, timing
from npsnap._base.clock import Stopwatch
from npsnap._base.log import logger
from npsnap._commit.committer import Committer, SaveIsRunningError
from npsnap._format.lease import Lease, LeaseWatch
from npsnap._format.plan import Plan, read_plan
from npsnap._format.snapshot import DELETER_FILE
from npsnap._fs import files
from npsnap._fs.file_system import FILES, FileSystem

_MARKS = ("snapshot.metadata", "tfsnap/plan")  # They go last, so that a crash leaves a snapshot.
_FOLDERS = re.compile(
    r"chunks|tfsnap(/(index|log|skipped|staging(/[0-9a-f]{16})?))?"
    r"|streams(/stream_\d+(/.+)?)?|\d+(/\d+\.shard)?"  # These two are stock's.
)
_FILES = re.compile(
    r"DONE|ERROR|dataset_(spec\.pb|def\.proto)|snapshot\.metadata"
    r"|(chunks|tfsnap/index)/chunk_\d+_\d+_\d+|tfsnap/(log|skipped)/\d+"
    r"|tfsnap/(plan|sources|steps|code|metadata|manifest|pipeline|lease|staging/[0-9a-f]{16}/.+)"
    r"|streams/stream_\d+/.+|\d+/\d+\.shard/\d+\.snapshot"
)


def has_snapshot(root: str) -> bool:
    return any(files.exists(f"{root}/{mark}") for mark in _MARKS)


def _own_entries(root: str, folder: str = "") -> Iterator[tuple[str, bool]]:
    """The snapshot's files, and after them their folders. It follows no link."""
    for name in files.names_in(f"{root}/{folder}".rstrip("/")):
        entry = f"{folder}{name}"
        is_file = bool(_FILES.fullmatch(entry))
        if _FOLDERS.fullmatch(entry) and files.is_folder(f"{root}/{entry}"):
            if not os.path.islink(f"{root}/{entry}"):
                yield from _own_entries(root, f"{entry}/")
                yield entry, False
        elif is_file:
            yield entry, True


def _take_over(root: str, plan: Plan | None) -> Committer | None:
    """So that no save is deleted while it is running."""
    try:
        return Committer(root, plan, {}, new=False, even_if_finished=True) if plan else None
    except errors.DataLossError:
        return None
    except SaveIsRunningError:
        raise errors.make(
            SaveIsRunningError,
            f"Cannot overwrite {root}: another process is saving there. Stop that first.",
        ) from None


def plan_to_replace(root: str) -> Plan | None:
    with contextlib.suppress(errors.DataLossError, errors.UnimplementedError):
        return read_plan(root)
    return None


def await_deleter(root: str, fs: FileSystem = FILES) -> None:
    """Waits for as long as another caller gets on with deleting the snapshot."""
    watch, stopwatch = LeaseWatch(root, fs, DELETER_FILE), Stopwatch(fs.clock, timing.LEASE_EXPIRY)
    holder: dict[str, Any] = {}
    progressed, has_warned = 0.0, False
    while not watch.has_lapsed():
        now = stopwatch.read()
        if watch.lease:  # It is empty while it is being rewritten.
            if watch.lease.get("steps") != holder.get("steps"):
                progressed = now
            holder = watch.lease
        who = f"process {holder.get('pid')} on {holder.get('host')}"
        if now - progressed > timing.DELETE_STALLED:
            raise errors.make(
                errors.DeadlineExceededError,
                f"Cannot save to {root}: {who} is deleting the snapshot there, and has made no "
                f"progress for {now - progressed:.0f} s. Stop that process, and save again with "
                "overwrite=True.",
            )
        if now > timing.PART_STALLED and not has_warned:
            logger.warning("tfsnap is waiting for %s to delete %s.", who, root)
            has_warned = True
        fs.clock.sleep(timing.PART_CHECK)


def _overwritten(root: str) -> errors.Error:
    return errors.make(SaveIsRunningError, f"Another process has just overwritten {root}.")


@contextlib.contextmanager
def unless_replaced(root: str, plan: Plan) -> Iterator[None]:
    """Lets a block's outcome stand only if what it has read was of this plan, and whole."""

    def check() -> None:
        await_deleter(root)
        if plan_to_replace(root) != plan:
            raise _overwritten(root) from None

    try:
        yield
    except Exception:  # Half a snapshot can fail a comparison in any way, or pass it.
        check()
        raise
    check()


@contextlib.contextmanager
def _as_only_deleter(root: str) -> Iterator[Lease]:
    """Holds a lease of its own, since the snapshot may have no log in which to make a claim."""
    files.make_folder(f"{root}/tfsnap")
    while not files.create(f"{root}/{DELETER_FILE}", secrets.token_hex(16).encode()):
        watch = LeaseWatch(root, FILES, DELETER_FILE)
        if watch.await_holder():
            raise errors.make(SaveIsRunningError, f"Another process is overwriting {root}.")
        if watch.lease is not None:  # Its holder has died.
            files.remove(f"{root}/{DELETER_FILE}")
    lease = Lease(root, FILES, DELETER_FILE)
    try:
        yield lease
    finally:
        lease.release(remove=True)


def delete_snapshot(root: str, plan: Plan | None) -> None:
    """`plan` is the one that the caller has found there."""
    with _as_only_deleter(root) as lease:
        # In this order, since a new save may begin as soon as there is no snapshot.
        if not has_snapshot(root) or plan_to_replace(root) != plan:
            raise _overwritten(root)
        _delete(root, plan, lease)


def _delete(root: str, plan: Plan | None, lease: Lease) -> None:
    def remove(path: str) -> None:
        files.remove(path)
        lease.steps += 1

    committer = _take_over(root, plan)
    try:
        files.remove(f"{root}/DONE")
        entries = list(_own_entries(root))
        paths = [f"{root}/{name}" for name, is_file in entries if is_file and name not in _MARKS]
        files.map_io(remove, paths, local=files.is_local(root))
    finally:
        if committer:
            committer.lease.release(remove=True)
    for name, is_file in entries:
        if not is_file and files.is_local(root):
            with contextlib.suppress(OSError):  # It has other files.
                os.rmdir(f"{root}/{name}")
    for mark in _MARKS:
        files.remove(f"{root}/{mark}")
