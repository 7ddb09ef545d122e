"""`TFRecordDataset`, as it reads in order and with no index."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from npsnap._plan.builder import Downstream, Flow, Note, Program
from npsnap._plan.host import Host
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Step
from npsnap._plan.steps.cycles import CycleStep
from npsnap._plan.steps.listed import Listed, as_strings

RECORD = Column("string", ())
# A request to a store is worth this much, though stock's buffer may be smaller.
_LEAST_REQUEST, _LARGEST_REQUEST = 4 << 20, 1 << 30


class Reading(NamedTuple):
    """How the files are read."""

    compression: str = ""
    buffer_size: int | None = None
    parallel_reads: int | None = None
    index_folder: str = ""
    cache: str = ""  # As a load key has it.


def listing_of(names: Step) -> Listed | None:
    """The list whose entries a plan gives, if it only chooses among them."""
    first, *rest = names.chain()
    methods = (
        "cache",
        "filter",
        "prefetch",
        "repeat",
        "shard",
        "shuffle",
        "skip",
        "take",
        "with_options",
    )
    only_chooses = all(step.call and step.call.method in methods for step in rest)
    return first if isinstance(first, Listed) and only_chooses else None


def as_record_files(names: Step, host: Host) -> Step:
    """The same names, with a list that knows what they name."""
    if not (listed := listing_of(names)):
        return names
    paths = listed.but(values=as_strings(map(host.path, listed.values)), are_records=True)
    return names.changed(lambda step: step if step.inputs else paths)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Records(CycleStep):
    """Its input gives the files' names. It has a call only if it stands for an `interleave`."""

    reading: Reading
    # The same files as a Read, once a later step has needed their indexes.
    indexed: list[Any] = dataclasses.field(default_factory=list)

    name = "TFRecordDataset"

    def _schema(self) -> Schema:
        return RECORD

    def look_back(self, downstream: Downstream) -> Downstream:
        return self._looking_at(frozenset([0]), downstream)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        reading = self.reading
        request = min(max(reading.buffer_size or 0, _LEAST_REQUEST), _LARGEST_REQUEST)
        key = program.host.constant(np.array([f"records{reading.cache}".encode()], object))
        words = [bool(reading.compression), request, program.tensor(key)]
        program.stage("records", *self._cycle_words(program), *words)
        program.notes[self.token] = Note(why="it reads the files in order, and needs no index")
        return self._after(flows[0])
