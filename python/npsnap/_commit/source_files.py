"""The files that a pipeline reads, and which parts a change to one may affect.

A file's size and time only say that it may have changed. A replay of those parts decides, so a
file that was merely copied or touched does not stop a resume.
"""

import bisect
import json
import os

from npsnap._commit.committer import Committer
from npsnap._commit.pipeline import Pipeline
from npsnap._commit.writers import ChangedSources
from npsnap._format import envelope
from npsnap._format.plan import Choices, source_range
from npsnap._fs import files

Stamps = dict[str, list[int] | None]


def _stamp_all(paths: list[str], folder: str) -> Stamps:
    whole = [files.in_folder(folder, path) for path in paths]
    stamps = files.map_io(files.stamp, whole, local=all(map(files.is_local, paths)))
    return dict(zip(paths, stamps, strict=True))


def stamp(pipeline: Pipeline) -> Stamps:
    return _stamp_all(pipeline.source_files(), pipeline.folder)


def encode(stamps: Stamps) -> bytes:
    return envelope.wrap(b"SR", json.dumps(stamps).encode())


def stored_stamps(root: str) -> Stamps:
    return dict(json.loads(envelope.read(f"{root}/tfsnap/sources", b"SR") or b"{}"))


def changes(root: str, folder: str) -> tuple[Stamps, list[str]]:
    """The stamps of the save's sources as they are now, and the files whose stamps differ."""
    stored = stored_stamps(root)
    now = _stamp_all(list(stored), folder)
    return now, [name for name in stored if stored[name] != now[name]]


def what_differs(root: str, listed: list[str]) -> str:
    """Names the sources that are new, gone or changed. It completes "Cannot resume, because"."""
    stored, (now, changed) = stored_stamps(root), changes(root, files.working_folder())
    known = set(map(os.path.abspath, stored))
    kinds = {
        "is new": [name for name in listed if stored and os.path.abspath(name) not in known],
        "is gone": [name for name in changed if not now[name]],
        "has changed": [name for name in changed if now[name]],
    }
    return ", and ".join(
        f"its source {names[0]!r} {what}" + (f" (1 of {len(names):,})" if names[1:] else "")
        for what, names in kinds.items()
        if names
    )


def parts_that_read(
    pipeline: Pipeline, choices: Choices, changed: list[str]
) -> dict[int, list[str]]:
    """For each part that may have read a changed file, those files."""
    everywhere = dict.fromkeys(range(choices.parts), changed) if changed else {}
    if not changed or not pipeline.is_cut:
        return everywhere
    starts = [source_range(choices, part)[0] for part in range(choices.parts)]
    found: dict[int, list[str]] = {}
    for name, begin, end in pipeline.positions_of(set(changed)):
        for part in range(bisect.bisect_right(starts, begin) - 1, bisect.bisect_left(starts, end)):
            found.setdefault(part, []).append(name)
    located = {name for names in found.values() for name in names}
    return found if len(located) == len(changed) else everywhere


def changed_since_start(committer: Committer, pipeline: Pipeline) -> ChangedSources:
    """For `Writers.open`."""
    root = committer.root
    stamps, changed = changes(root, pipeline.folder) if committer.commits else ({}, [])

    def accept() -> None:
        if changed:
            files.replace(f"{root}/tfsnap/sources", encode(stamps))

    return ChangedSources(parts_that_read(pipeline, committer.plan.choices, changed), accept)
