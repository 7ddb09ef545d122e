"""From the arguments of `load` to a view."""

import errno
import math
import os
import shutil
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from npsnap._base import arguments, errors, timing
from npsnap._base.clock import CLOCK, Stopwatch
from npsnap._base.log import logger
from npsnap._format.plan import compression_name
from npsnap._format.snapshot import (
    OURS,
    SPEC_FILE,
    STOCK_SAVED,
    Snapshot,
    open_snapshot,
    read_error,
    snapshot_not_found,
)
from npsnap._fs import files
from npsnap._open.columns import select
from npsnap._plan import nests
from npsnap._plan.nests import Spec
from npsnap._plan.schema import Schema, width
from npsnap._plan.seeds import new_key
from npsnap._plan.view import Location, SnapshotList, Stored, View

_LOG_EVERY_S = 60
_LONGEST_LOOK_S = 5


class Specs(Protocol):
    """The specs that a package's users see. A module with these functions is one."""

    def decode(self, snapshot: Snapshot, /) -> Spec: ...

    def encode(self, spec: Spec, /) -> bytes: ...

    def as_schema(self, spec: Spec, /) -> Schema: ...


class Arguments(NamedTuple):
    """As the user has given them."""

    element_spec: Spec = None
    compression: Any = None
    wait: Any = False
    timeout: Any = None
    columns: Any = None
    cache: Any = None
    cache_bytes: Any = None


def _await(root: str, timeout: float | None) -> Snapshot:
    stopwatch, next_log = Stopwatch(CLOCK, _LONGEST_LOOK_S), timing.FIRST_LOG
    longest_sleep = 0.2 if files.is_local(root) else 1
    while (snapshot := open_snapshot(root)) is None:
        waited = stopwatch.read()
        if timeout is not None and waited >= timeout:
            raise errors.make(
                errors.DeadlineExceededError,
                f"No save has begun at {root} within {timeout:g} s. Check the path and the "
                "save, or raise `timeout`.",
            )
        if waited >= next_log:
            logger.warning("tfsnap is waiting for a save to begin at %s.", root)
            next_log += _LOG_EVERY_S
        time.sleep(min(0.01 + waited / 8, longest_sleep))
    return snapshot


def _check(snapshot: Snapshot, stored: Spec, element_spec: Spec, compression: Any) -> None:
    root = snapshot.root
    error = None if files.has_file(f"{root}/DONE") else read_error(root)
    if error is not None:
        # Stock's `load` raises ValueError here, and its callers may be catching that.
        raise errors.from_code(error.error_code, error.message, ValueError)
    if compression and str(compression).upper() != "AUTO":
        name = compression_name(compression)
        if snapshot.compression is not None and name != snapshot.compression:
            raise ValueError(
                f"{root} has the compression {snapshot.compression or None}, not {compression}. "
                "Leave `compression` out."
            )
    if stored is None and element_spec is None:
        raise errors.make(
            errors.NotFoundError,
            f"{root}/{SPEC_FILE} is missing. Copy it again, or pass `element_spec`.",
        )
    # Stock lets the elements of a `Dataset.save` be read under another structure.
    if element_spec is not None and snapshot.layout != STOCK_SAVED:
        difference = nests.difference(stored, element_spec, exact=False)
        if difference:
            raise ValueError(
                f"The snapshot at {root} does not fit `element_spec`: {difference}. "
                "Leave it out to use the stored one."
            )


def _select_in_each(
    snapshots: Sequence[Snapshot], specs: Specs, stored: Sequence[Spec], columns: Any
) -> tuple[Schema, dict[str, Stored]]:
    """The snapshots of a list need to agree only in the columns that are read."""
    found, by_root = [], {}
    for snapshot, spec in zip(snapshots, stored, strict=True):
        schema = specs.as_schema(spec)
        try:
            selected, places = select(schema, columns)
        except ValueError as error:
            raise ValueError(f"In {snapshot.root}: {error}") if stored[1:] else error from None
        found.append(spec if columns is None else selected)
        by_root[snapshot.root] = Stored(width(schema), tuple(places))
        if difference := nests.difference(found[0], found[-1], exact=True):
            raise ValueError(
                f"{snapshots[0].root} and {snapshot.root} cannot be read as one: {difference}. "
                "Choose what they have in common with `columns`, or pass an `element_spec` that "
                "fits both."
            )
    return select(specs.as_schema(stored[0]), columns)[0], by_root


def cache_words(cache: Any, size: Any) -> str:
    """Checks the two arguments, and gives what a load key has for them."""
    if cache is None:
        if size is not None:
            raise ValueError("`cache_bytes` needs `cache`, the folder to keep the data in.")
        return ""
    folder = None if isinstance(cache, bool) else files.as_path(cache)
    if not folder or not files.is_local(folder):
        raise ValueError(f"`cache` must be a folder on a local disk; got {cache}.")
    if isinstance(size, float) and math.isfinite(size):  # Such as 100e9, or 0.7 * free.
        size = int(size)
    if size is not None:
        size = arguments.integer("cache_bytes", size, 0, 2**62)
    try:
        os.makedirs(folder, exist_ok=True)
        os.close(os.open(f"{folder}/tfsnap-usage", os.O_RDWR | os.O_CREAT, 0o666))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # Reading goes on without it.
            raise ValueError(
                f"Cannot use {folder} as `cache`: {error.strerror}. Choose a folder to which this "
                "process can write."
            ) from error
        return f" {size or 0} {folder}"
    return f" {shutil.disk_usage(folder).total // 2 if size is None else size} {folder}"


def open_view(specs: Specs, roots: list[Any], given: Arguments, *, is_for_now: bool = True) -> View:
    """A root that is not text is known only later.

    With `is_for_now`, the view refuses a snapshot that has replaced the one that is there.
    """
    timeout = arguments.seconds(given.timeout)
    cache = cache_words(given.cache, given.cache_bytes)
    known = [root for root in roots if isinstance(root, str)]
    found = files.map_io(open_snapshot, known, local=all(map(files.is_local, known)))
    if given.wait and given.element_spec is None and found[0] is None:
        found[0] = _await(known[0], timeout)
    snapshots, stored = [], []
    for root, snapshot in zip(known, found, strict=True):
        if snapshot:
            snapshots.append(snapshot)
            stored.append(specs.decode(snapshot))
            _check(snapshot, stored[-1], given.element_spec, given.compression)
        elif not given.wait:
            raise snapshot_not_found(root)
    if given.element_spec is None:
        spec = stored[0]
        selected, by_root = _select_in_each(snapshots, specs, stored, given.columns)
        usual = by_root[snapshots[0].root]
    else:
        spec, by_root = given.element_spec, {}
        selected, columns = select(specs.as_schema(spec), given.columns)
        usual = Stored(width(specs.as_schema(spec)), tuple(columns))

    for snapshot in snapshots if cache else ():
        if snapshot.layout != OURS:
            logger.warning(
                "tfsnap: %s is not cached, since stock has written it with no index to check a "
                "copy by. Save it again with tfsnap.distributed_save.",
                snapshot.root,
            )
    marks = {each.root: f"@{each.identity}" if is_for_now else "" for each in snapshots}
    unchecked = b"" if len(snapshots) == len(roots) else specs.encode(spec)
    key = new_key()

    def location(root: Any) -> Location:
        mark = marks.get(root) if isinstance(root, str) else None
        expected = unchecked if mark is None else b""
        return Location(root, key + (mark or "") + cache, bool(given.wait), expected)

    each = tuple(by_root.get(root, usual) if isinstance(root, str) else usual for root in roots)
    snapshot_list = SnapshotList(
        tuple(map(location, roots)), each if len({*each}) > 1 else each[:1]
    )
    return View.of(snapshot_list, selected, timeout)
