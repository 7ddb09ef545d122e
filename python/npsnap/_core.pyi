"""The core, as binding/ gives it to Python. A *value* is as binding/values.h has it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_Values = list[Any]
_Layout = Sequence[tuple[str, int, int]]  # As `fields.as_sent` gives it.

def usable_cores() -> int: ...
def dtype_name(number: int, /) -> str: ...
def dtype_number(name: str, /) -> int: ...
def checksum(plain: np.ndarray, /) -> int: ...
def raise_after_call(error: BaseException, /) -> None: ...
def decode_element(records: bytes, /) -> _Values: ...
def first_elements(
    path: str, compression: str, components: int, count: int, /
) -> list[_Values]: ...

class View:
    def length(self) -> int: ...
    def one(self, index: int, /) -> _Values: ...
    def many(self, indices: np.ndarray, /) -> _Values: ...
    def chunks(self) -> list[tuple[str, int]]:
        """The path of each, and its elements."""

    def compression(self) -> str: ...
    def verify(self, first: int, count: int, /) -> list[str]:
        """What is wrong with some of the chunks."""

def open_view(
    steps: Sequence[str],
    locations: Sequence[tuple[str, str, bool, bytes]],
    tables: list[np.ndarray],
    columns: Sequence[tuple[str, Sequence[int] | None, str | None, bool]],
    timeout: float | None,
    /,
) -> View: ...

class Function: ...

class HelperTeam:
    def __init__(self, command: Sequence[bytes], job: bytes, most: int, /) -> None: ...

def in_helpers(
    team: HelperTeam, arguments: int, layout: _Layout, setting: bytes, timeout: float, /
) -> Function: ...
def reshaping(letters: str, /) -> Function: ...
def hold_step(key: str, /) -> object: ...

class Program:
    """core/stream/program.h has the attributes. An input is a View or a value."""

    stages: Sequence[str]
    functions: Sequence[Function]
    places: Sequence[str]
    columns: int
    audience: str
    has_looks: bool
    least_epoch: int
    counts_after: int
    end_counts: bool
    threads: int
    is_timed: bool
    together: bool
    repeatable: bool
    def __init__(
        self, slots: Sequence[str], keys: Sequence[str], inputs: list[Any], shared: bool, /
    ) -> None: ...

class Run:
    def __init__(self, program: Program, state: str, accept: int, /) -> None: ...
    def next(self) -> _Values | None: ...
    def state(self) -> str: ...
    def times(self) -> list[int]: ...

class Source: ...

def portion_source(
    command: Sequence[bytes], job: bytes, layout: _Layout, portions: int, seed: int, most: int, /
) -> Source: ...
def memory_source(columns: tuple[tuple[np.ndarray, ...], ...], rows: int, /) -> Source: ...
def program_source(program: Program, /) -> Source: ...

class SourceIterator:
    def __init__(self, source: Source, /) -> None: ...
    def next(self) -> _Values | None: ...

class Saving:
    def __init__(self, source: Source, max_errors: int, compares_values: bool, /) -> None: ...

class Sampler:
    def __init__(self, saving: Saving, /) -> None: ...
    def start(self, begin: int, end: int, salt: int, /) -> None: ...
    def next(self) -> _Values | None: ...

class Writer:
    def __init__(
        self,
        saving: Saving,
        staging: str,
        compression: str,
        threads: int,
        job_id: int,
        tasks: Sequence[Sequence[int]],
        /,
    ) -> None: ...
    def collect(self) -> list[bytes] | None:
        """The receipts of the next second at most; None once the job has ended."""
