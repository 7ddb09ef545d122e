"""Looks into a snapshot of any layout, for `tfsnap inspect` and `tfsnap verify`."""

import contextlib
import functools
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from npsnap._base import errors
from npsnap._base.progress_bar import ProgressBar, size_text
from npsnap._cli.text import printable
from npsnap._engine import specs, views
from npsnap._engine.pipeline import Pipeline
from npsnap._format import envelope
from npsnap._format.commit_log import LogReader, read_log
from npsnap._format.committed_parts import CommittedParts
from npsnap._format.lease import LeaseWatch
from npsnap._format.metadata import read_metadata
from npsnap._format.plan import Commit, Plan
from npsnap._format.skipped import read_skipped
from npsnap._format.snapshot import (
    SPEC_FILE,
    Snapshot,
    open_snapshot,
    read_error,
)
from npsnap._fs import files
from npsnap._fs.file_system import FILES
from npsnap._native.module import core
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column
from npsnap._plan.seeds import new_key
from npsnap._plan.steps.read import Read
from npsnap._plan.view import Location, SnapshotList, Stored, View

_CHUNKS_AT_ONCE = 4
_HEAD_WAITS_S = 10


def _open(root: str) -> Snapshot:
    snapshot = open_snapshot(root)
    if snapshot is None:
        raise errors.make(errors.NotFoundError, f"There is no snapshot at {root}. Check the path.")
    if snapshot.encoded_spec is None:
        raise errors.damaged(f"{root}/{SPEC_FILE}", "is missing")
    return snapshot


def _snapshot_list(snapshot: Snapshot, columns: tuple[int, ...]) -> SnapshotList:
    location = Location(snapshot.root, new_key(), False, b"")
    return SnapshotList((location,), (Stored(schemas.width(specs.decode(snapshot)), columns),))


def first_elements(root: str, count: int) -> Iterator[Any]:
    """A part that only TensorFlow can read is None."""
    snapshot, columns, at = _open(root), list[int](), 0

    def readable(leaf: Any) -> Any:
        nonlocal at
        at += leaf.width
        if not specs.is_readable(leaf):
            return specs.Unreadable("None", 0)
        columns.extend(range(at - leaf.width, at))
        return leaf

    schema = schemas.map_leaves(readable, specs.decode(snapshot))
    if not columns:
        raise ValueError(f"Only TensorFlow can read the elements of {root}. Use tfsnap.load.")
    view = View.of(_snapshot_list(snapshot, tuple(columns)), schema, _HEAD_WAITS_S)
    return Pipeline(Read(view=view.then("slice", 0, 1, count))).elements()


def _reader(snapshot: Snapshot) -> "core.View":
    """It reads no column."""
    number = Column("int64", ())
    return views.open_view(View.of(_snapshot_list(snapshot, ()), (number, number)).then("index"))


def _read_commits(plan: Plan, path: str, kind: bytes) -> list[Commit]:
    if (data := FILES.read_expected(path)) is None:
        raise errors.damaged(path, "is missing")
    return plan.decode_commits(data, kind, path)


def _commits(root: str, plan: Plan, finished: bool) -> list[Commit]:
    return (
        _read_commits(plan, f"{root}/tfsnap/manifest", b"MF") if finished else read_log(root, plan)
    )


def _size(path: str) -> int:
    return (files.stamp(path) or [0])[0]


def inspect(root: str) -> dict[str, Any]:
    snapshot = _open(root)
    finished, error = snapshot.is_finished(), read_error(root)
    state = "finished" if finished else "failed" if error else "unfinished"
    compression = snapshot.compression
    if snapshot.plan:
        commits = [c for c in _commits(root, snapshot.plan, finished) if c.elements]
        counts, sizes = [c.elements for c in commits], [c.stored_bytes for c in commits]
        if state == "unfinished":
            state = "running" if LeaseWatch(root).await_holder() else "interrupted"
    else:
        reader = _reader(snapshot)
        chunks = reader.chunks()
        counts, sizes = [count for _, count in chunks], [_size(path) for path, _ in chunks]
        compression = reader.compression() if chunks else compression
    return {
        "path": root,
        "format": snapshot.layout,
        "state": state,
        "spec": str(specs.decode(snapshot)),
        "elements": sum(counts),
        "chunks": len(counts),
        "bytes": sum(sizes),
        "compression": (compression or "none").lower(),
        "error": error.message if error and not finished else None,
        "metadata": read_metadata(root),
        "skipped": [each._asdict() for each in read_skipped(root)],
    }


def as_text(facts: dict[str, Any]) -> str:
    shown = facts | {"elements": f"{facts['elements']:,}", "bytes": size_text(facts["bytes"])}
    if facts["metadata"] is not None:
        shown["metadata"] = json.dumps(facts["metadata"], ensure_ascii=False)
    skipped = ["  {input}: {error}".format(**each) for each in facts["skipped"]]
    shown["skipped"] = "\n".join([f"{len(skipped):,}", *skipped]) if skipped else None
    lines = [
        f"{key.replace('bytes', 'size') + ':':13}{value}"
        for key, value in shown.items()
        if value is not None
    ]
    return printable("\n".join(lines))


def watch(root: str) -> None:
    """Shows a save's progress until it ends, or its coordinator dies."""
    snapshot = _open(root)
    committed = snapshot.plan and CommittedParts(snapshot.plan)
    log = snapshot.plan and LogReader(root, snapshot.plan)
    with contextlib.closing(ProgressBar()) as bar:
        while True:
            running = not snapshot.is_finished() and not read_error(root)
            if log and committed:
                lease = LeaseWatch(root).await_holder() if running else None
                running = lease is not None
                for commit in log.read_on():
                    committed.add(commit)
                now = committed.progress()
                bar.update(
                    now.fraction,
                    now.elements,
                    now.bytes,
                    f"{(lease or {}).get('workers', 0)} workers",
                )
            else:
                facts = inspect(root)
                bar.update(None, facts["elements"], facts["bytes"])
                time.sleep(running)
            if not running:
                return


def verify(root: str, *, progress: bool) -> list[str]:
    """What is wrong with a snapshot, a file at a time."""
    problems: list[str] = []

    def attempt(check: Callable[[], Any]) -> Any:
        try:
            return check()
        except errors.DataLossError as error:
            problems.append(errors.describe(error))
            return None

    snapshot = attempt(lambda: _open(root))
    if snapshot is None:
        return problems
    if not snapshot.is_finished():
        error = read_error(root)
        problems.append(error.message if error else f"{root} is not finished. Resume its save.")
    if plan := snapshot.plan:
        attempt(lambda: envelope.read(f"{root}/tfsnap/sources", b"SR"))
        attempt(lambda: envelope.read(f"{root}/tfsnap/steps", b"ST"))
        attempt(lambda: envelope.read(f"{root}/tfsnap/code", b"CD"))
        attempt(lambda: read_metadata(root))
        attempt(lambda: read_skipped(root))
        for name in files.names_in(f"{root}/tfsnap/log") if snapshot.is_finished() else ():
            if name.isdecimal():
                attempt(functools.partial(_read_commits, plan, f"{root}/tfsnap/log/{name}", b"LG"))
    reader = attempt(lambda: _reader(snapshot))
    chunks = (reader and attempt(reader.chunks)) or []
    bar, elements, size = ProgressBar(), 0, 0
    for first in range(0, len(chunks), _CHUNKS_AT_ONCE):
        problems += reader.verify(first, _CHUNKS_AT_ONCE)
        done = chunks[first : first + _CHUNKS_AT_ONCE]
        elements += sum(count for _, count in done)
        size += sum(_size(path) for path, _ in done)
        if progress:
            bar.update((first + len(done)) / len(chunks), elements, size)
    bar.close()
    return problems
