"""What a plan needs from its host: the library in whose terms users write their pipelines."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from npsnap._plan.schema import Schema
from npsnap._plan.seeds import Counter, Key
from npsnap._plan.view import View


class LeftToStock(Exception):
    """Only stock can run this call, or it has to refuse it. The message ends "it is because"."""

    def __init__(self, why: str = "of its arguments"):
        super().__init__(why)


class Local:
    """Something of this process's that a plan holds. In a pickle it becomes None."""

    def __init__(self, value: Any):
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class Code(NamedTuple):
    """A function that the kernels can call, and the values that it has captured."""

    body: Any
    captured: Sequence[Any]


class BatchedForm(NamedTuple):
    """A function of many rows, as core/stream/element_function.h describes it."""

    code: Code
    valued: list[int]  # The columns whose values it takes.
    measured: list[int]  # Those whose shapes it takes.


class BatchedCode(NamedTuple):
    forms: list[BatchedForm]  # They are tried in turn.
    may_fail: bool
    by_row: dict[str, str]  # The ops that the first form runs row by row, each with any reason.


class Draw(NamedTuple):
    """A seed that a random function takes, as core/stream/element_function.h describes."""

    is_given: bool  # Whether it is for numbers to which the user has given a seed.
    salt: int
    generator: int | None = None  # Tells apart the layers or generators with equal seeds.


class Function(Protocol):
    """A user's function of one element, as it was when the step was made."""

    name: str
    schema: Schema  # Of its result.
    # Each layer or generator with a given seed in it, and how many steps had called that before.
    generators: dict[int, int]

    def note_step(self) -> None:
        """The user has made a step that calls it."""

    @property
    def sources(self) -> list[int | None]:
        """For each result, the column that it merely passes on, if any."""

    @property
    def used(self) -> list[int]:
        """The columns that a call must be given."""

    @property
    def does_work(self) -> bool:
        """Whether it does more than pass columns on."""

    @property
    def is_random(self) -> bool:
        """Whether it may draw random numbers, and so takes seeds."""

    @property
    def is_surely_random(self) -> bool:
        """Whether it is known to draw any."""

    @property
    def has_effects(self) -> bool:
        """Whether it matters how often it is called, or in which order."""

    @property
    def has_state(self) -> bool:
        """Whether a call may leave something behind for the next one."""

    @property
    def is_pure(self) -> bool:
        """Whether it gives the same results whenever it gets the same element and key."""

    @property
    def is_stateless(self) -> bool:
        """Whether it may be called side by side though the user has not asked for that."""

    @property
    def keeps_rows_apart(self) -> bool:
        """Whether, of a batch, it surely gives for some of the rows what it gives for all."""

    @property
    def code(self) -> Code:
        """It takes the columns, and then a seed for each of the draws."""

    @property
    def draws(self) -> list[Draw]: ...

    def batched(self, exact: frozenset[int], threads: int) -> BatchedCode | str:
        """Its forms for many rows, or why it has none. They round no `exact` result otherwise."""

    def columns_behind(self, results: Iterable[int]) -> frozenset[int]:
        """The columns on which some results depend."""

    def exact_inputs(self, exact_results: frozenset[int]) -> frozenset[int]:
        """The columns that must be rounded as in single rows, if some results must."""


class Padding(NamedTuple):
    """For each column, the shape to pad to, in which -1 is open, and the host's value."""

    shapes: list[list[int]]
    values: list[Any]


class StockResult(NamedTuple):
    """What stock makes of a call whose arguments only it understands."""

    schema: Schema
    function: Any  # The Function of a `map`, a `filter` or the like.
    padding: Padding | None
    original: Any  # From which the host can make the very same op again.


class Host(Protocol):
    is_eager: bool  # False while a graph is built, whose runs each make their steps anew.

    def integer(self, value: Any, least: int = ...) -> int:
        """A constant argument's value. This and `flag` raise LeftToStock for anything else."""

    def flag(self, value: Any) -> bool: ...

    def scalar(self, value: Any, dtype: str) -> Any:
        """Zero for None. Raises ValueError for what the type cannot hold."""

    def call(self, schema: Schema, method: str, keywords: dict[str, Any]) -> StockResult:
        """Raises stock's errors. A Function among the keywords stands for itself."""

    def function(self, schema: Schema, python: Any) -> Function: ...

    def on_part(
        self, function: Function, schema: Schema, outline: Any, part: int, *, alone: bool = False
    ) -> Any:
        """A callable of elements that applies a function to the part at a leaf of `outline`.

        Its result is the element with that part replaced, or with `alone` just the new part.
        """

    def identity(self, schema: Schema) -> Any:
        """A callable that gives an element back as a function gets it."""

    def flat_rows(self, schema: Schema) -> Function:
        """Of a batch with ragged or sparse columns: the same, with an entry for each row."""

    def around_windows(self, schema: Schema) -> tuple[Function, Function]:
        """One function that gives all rows one shape, and one that makes datasets of a stack."""

    def empty_batch(self, schema: Schema) -> list[Any]:
        """The columns of a batch of no rows, in which every unknown dimension is 0."""

    def count(self, view: View) -> int:
        """A view's length, for which it may have to look at the snapshots."""

    def reader(self, view: View) -> Any:
        """What keeps the view's snapshots open for as long as it lives."""

    def build_indexes(self, view: View) -> None:
        """For a view of TFRecord files, whose length is known from then on."""

    def constant(self, items: Any) -> Any:
        """The host's value for a NumPy array of int64 or of bytes."""

    def path(self, name: bytes) -> bytes:
        """A file's name in the form that means the same in every process."""

    def key(self) -> Key: ...

    def counter(self) -> Counter:
        """With one seed that the user has left open."""

    def shuffle_counter(self, seed: int | None) -> Counter:
        """With the seeds that stock's `shuffle` would take."""
