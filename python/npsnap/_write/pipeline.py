"""A source as a save has planned it, and the threads that write it."""

import dataclasses
import functools
import itertools
import math
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npsnap._commit import source_files
from npsnap._commit.committer import Committer
from npsnap._commit.pipeline import Element, PartSample
from npsnap._commit.writer_threads import Receipts, WriterThreads
from npsnap._commit.writers import ChangedSources
from npsnap._format.plan import Commit, Plan, source_range
from npsnap._fs import files
from npsnap._native.module import core
from npsnap._write.source_dataset import Description

_SAMPLE_S = 0.5  # For a part, after its first element.
_OTHER_DRAWS = 1 << 32  # A salt that no save uses.


def _as_arrays(value: Any) -> list[np.ndarray]:
    """All that is in one of the core's values, or in a list of them."""
    holds_variants = isinstance(value, np.ndarray) and any(type(v) is tuple for v in value.flat[:1])
    if isinstance(value, list | tuple) or holds_variants:
        parts = value.flat if holds_variants else value
        return [array for part in parts for array in _as_arrays(part)]
    return [np.asarray(value, object if isinstance(value, bytes) else None)]


def _first_elements(sampler: "core.Sampler", most: int) -> PartSample:
    elements: list[Element] = []
    deadline = math.inf
    while len(elements) < most and time.monotonic() < deadline:
        if (values := sampler.next()) is None:
            return PartSample(elements, is_whole=True)
        deadline = min(deadline, time.monotonic() + _SAMPLE_S)
        elements.append(_as_arrays(values))
    return PartSample(elements, is_whole=False)


@dataclasses.dataclass(frozen=True)
class SourcePipeline:
    """Implements `Pipeline`."""

    source: "core.Source"
    description: Description
    folder: str = dataclasses.field(default_factory=files.working_folder)
    max_errors: int = 0
    compares_values: bool = False
    calls_python_here = False

    @property
    def is_cut(self) -> bool:
        return self.description.inputs is not None

    @property
    def has_python(self) -> bool:
        return bool(self.description.code)

    @property
    def has_helpers(self) -> bool:
        return self.description.has_helpers

    @functools.cached_property
    def saving(self) -> "core.Saving":
        return core.Saving(self.source, self.max_errors, self.compares_values)

    def but(self, **changes: Any) -> "SourcePipeline":
        return dataclasses.replace(self, **changes)

    def code(self) -> list[str]:
        return list(self.description.code)

    def source_files(self) -> list[str]:
        return [name for name, _, _ in self.description.files]

    def positions_of(self, files: set[str]) -> Iterator[tuple[str, int, int]]:
        return (place for place in self.description.files if place[0] in files)

    def reads_from(self, root: str) -> bool:
        def real(path: str) -> str:
            return os.path.realpath(path) if files.is_local(path) else path

        marks = (name for name in self.source_files() if name.endswith("/tfsnap/plan"))
        return f"{real(root)}/tfsnap/plan" in map(real, marks)

    def stored(self, root: str, plan: Plan, chunk: Commit, count: int) -> list[Element]:
        path = f"{root}/chunks/{chunk.name}"
        return [
            *map(_as_arrays, core.first_elements(path, plan.compression, plan.components, count))
        ]

    def sample(self, root: str, plan: Plan, parts: list[int], most: int) -> Iterator[PartSample]:
        sampler = core.Sampler(self.saving)
        for salt, part in itertools.product((0, _OTHER_DRAWS), parts):
            sampler.start(*source_range(plan.choices, part), salt)
            yield _first_elements(sampler, most)


class LocalWriters(WriterThreads):
    """Implements `Writers`, on this process's threads."""

    address: str | None = None
    can_repeat = True

    def __init__(self, pipeline: SourcePipeline):
        super().__init__()
        self._pipeline, self.max_errors = pipeline, pipeline.max_errors

    def open(self, committer: Committer) -> ChangedSources:
        self._staging, self._compression = committer.staging, committer.plan.compression
        return source_files.changed_since_start(committer, self._pipeline)

    def start(self, tasks: Sequence[Sequence[int]]) -> int:
        cores = core.usable_cores()
        threads = min(self._pipeline.description.threads or cores, cores)

        def receipts(job_id: int) -> Receipts:
            writer = core.Writer(
                self._pipeline.saving, self._staging, self._compression, threads, job_id, tasks
            )
            try:
                while (encoded := writer.collect()) is not None:
                    yield encoded
            finally:
                del writer  # Which stops it.

        return self._start(receipts)

    def check_dispatcher(self) -> None:
        """There is none."""
