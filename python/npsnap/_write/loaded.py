"""A dataset from `load`, as the source of another save."""

import dataclasses
import hashlib

from npsnap._engine.pipeline import Pipeline
from npsnap._engine.python_function import PythonFunction
from npsnap._format.snapshot import MARKS, open_snapshot
from npsnap._native.module import core
from npsnap._plan import compiler
from npsnap._plan.builder import as_words
from npsnap._plan.calling import FunctionStep
from npsnap._plan.pipeline import Use
from npsnap._plan.step import Step
from npsnap._plan.view import LARGEST, View
from npsnap._write.source_dataset import Description, SourceDataset

_ROWS_IN_A_PART, _MOST_PARTS = 4096, 1024


def fingerprint(pipeline: Pipeline) -> str:
    """Of its steps, without their functions and without the seeds that it has drawn."""
    program = pipeline.program
    inputs = [
        [as_words(name, *numbers) for name, numbers in each.numbered_steps()]
        if isinstance(each, View)
        else repr(each)
        for each in program.tensors
    ]
    slots = [(slot.pinned, slot.shared_seeds) for slot in program.slots]
    return hashlib.sha256(repr((program.stages, inputs, slots)).encode()).hexdigest()


def _pinned(step: Step) -> Step:
    if not step.counter or step.counter.pinned is not None:
        return step
    return step.but(counter=dataclasses.replace(step.counter, pinned=0))


class Loaded(SourceDataset):
    """It gives epoch 0 as hosts that share it get that, and so the same after a resume."""

    def __init__(self, given: Pipeline):
        if compiler.is_endless(given.plan, given.host):
            raise ValueError("Cannot save an endless dataset. Leave `repeat` out, or add a `take`.")
        self._pipeline = Pipeline(given.plan.changed(_pinned))
        super().__init__(given.plan.schema, length if (length := given.length()) >= 0 else None)

    def _describe(self) -> Description:
        pipeline, count = self._pipeline, self._count
        steps = [step for step in pipeline.plan.walk() if isinstance(step, FunctionStep)]
        hashes = [s.function.hash() for s in steps if isinstance(s.function, PythonFunction)]
        identities = [found and found.identity for found in map(open_snapshot, pipeline.paths)]
        can_cut = count is not None and pipeline.program.is_view and not pipeline.share
        marks = [f"{path}/{mark}" for path in pipeline.paths for mark in MARKS]
        return Description(
            (fingerprint(pipeline), identities),
            count if can_cut else None,
            min((count or 0) // _ROWS_IN_A_PART, _MOST_PARTS),
            tuple((path, 0, LARGEST) for path in [*marks, *pipeline.record_files]),
            tuple(hashes),
        )

    def _for_core(self, seed: int) -> "core.Source":
        return core.program_source(self._pipeline.for_core(Use(shared=True)))
