"""A list that the plan holds, such as the names of files."""

import dataclasses
import functools
import hashlib
from collections.abc import Hashable, Iterable

import numpy as np

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Step


def as_strings(values: Iterable[bytes]) -> np.ndarray:
    return np.array(list(values), object)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Listed(Step):
    values: np.ndarray  # A vector of int64, or of bytes.
    # Whether they are the paths of TFRecord files. A state then knows them by their content.
    are_records: bool = False

    @property
    def name(self) -> str:
        return f"a list of {len(self.values):,}"

    @property
    def record_files(self) -> list[str]:
        return [name.decode() for name in self.values] if self.are_records else []

    @functools.cached_property
    def _hash(self) -> str:
        data = b"\0".join(self.values) if self.values.dtype == object else self.values.tobytes()
        return hashlib.sha256(data).hexdigest()[:12]

    @property
    def identity(self) -> Hashable:
        return self._hash

    def _schema(self) -> Schema:
        return Column("string" if self.values.dtype == object else "int64", ())

    def length(self, *before: int) -> int:
        return len(self.values)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        values, slot = program.tensor(program.host.constant(self.values)), program.slot()
        program.stage("listed", values, slot, "files" if self.are_records else self._hash)
        return Flow(slot, [slot])
