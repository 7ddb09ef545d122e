"""What a dataset says about its snapshots."""

from typing import Any

import tensorflow as tf

from tfsnap._format.metadata import read_metadata
from tfsnap._format.snapshot import open_snapshot, snapshot_not_found
from tfsnap._read.pipeline import ReadPipeline

_MOST_SHOWN = 3


def paths_of(pipeline: ReadPipeline) -> list[str]:
    """Each once. A path that is a symbolic tensor is left out."""
    paths = (place.path for view in pipeline.steps[0].views() for place in view.locations)
    return list(dict.fromkeys(path for path in paths if isinstance(path, str)))


def metadata(pipeline: ReadPipeline) -> Any:
    found = {path: read_metadata(path) for path in paths_of(pipeline)}
    for path, value in found.items():
        if value is None and open_snapshot(path) is None:
            raise snapshot_not_found(path)
    first = next(iter(found), "")
    if other := next((path for path in found if found[path] != found[first]), None):
        raise ValueError(
            f"{first} and {other} have different metadata. Load each by itself to get its own."
        )
    return found.get(first)


def as_text(pipeline: ReadPipeline, dataset: tf.data.Dataset) -> str:
    paths = paths_of(pipeline)
    shown = ", ".join(map(repr, paths[:_MOST_SHOWN]))
    shown += f" and {len(paths) - _MOST_SHOWN} more" if len(paths) > _MOST_SHOWN else ""
    try:
        count = int(dataset.cardinality()) if tf.executing_eagerly() else None
    except (tf.errors.OpError, TypeError):  # A repr is wanted most when something is wrong.
        count = None
    length = {None: "unknown", -2: "unknown", -1: "infinite"}.get(count, count)
    return f"<tfsnap.Dataset {shown}, length={length}, element_spec={dataset.element_spec}>"
