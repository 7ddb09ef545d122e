"""What a dataset says about its snapshots."""

from typing import Any

from npsnap._base import errors
from npsnap._format.metadata import read_metadata
from npsnap._format.snapshot import is_replaced, open_snapshot, snapshot_not_found
from npsnap._plan.pipeline import BasePipeline
from npsnap._plan.step import INFINITE, UNKNOWN
from npsnap._plan.steps.read import Read

_MOST_SHOWN = 3


def _check_not_replaced(pipeline: BasePipeline) -> None:
    reads = (step for step in pipeline.plan.walk() if isinstance(step, Read))
    for place in (place for read in reads for place in read.view.locations):
        loaded = place.load_key.partition(" ")[0].partition("@")[2]
        if loaded and is_replaced(place.path, loaded):
            raise errors.make(
                errors.FailedPreconditionError,
                f"The snapshot at {place.path} was deleted or replaced after this dataset was "
                "loaded. Load it again.",
            )


def metadata(pipeline: BasePipeline) -> Any:
    found = {path: read_metadata(path) for path in pipeline.paths}
    _check_not_replaced(pipeline)  # Afterwards, so that it covers what has just been read.
    for path, value in found.items():
        if value is None and open_snapshot(path) is None:
            raise snapshot_not_found(path)
    first = next(iter(found), "")
    if other := next((path for path in found if found[path] != found[first]), None):
        raise ValueError(
            f"{first} and {other} have different metadata. Load each by itself to get its own."
        )
    return found.get(first)


def as_text(package: str, pipeline: BasePipeline, count: int, spec: Any) -> str:
    paths = pipeline.paths + pipeline.record_files
    shown = ", ".join(map(repr, paths[:_MOST_SHOWN]))
    shown += f" and {len(paths) - _MOST_SHOWN} more" if len(paths) > _MOST_SHOWN else ""
    length = {UNKNOWN: "unknown", INFINITE: "infinite"}.get(count, count)
    return f"<{package}.Dataset {shown}, length={length}, element_spec={spec}>"
