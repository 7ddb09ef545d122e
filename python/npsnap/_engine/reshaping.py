"""The functions that plans need for ragged and sparse columns. The core has them built in."""

from collections.abc import Iterable

from npsnap._native.module import core
from npsnap._plan import schema as schemas
from npsnap._plan.host import Code, Draw
from npsnap._plan.schema import Schema


class BaseFunction:
    """What all of npsnap's functions have in common. `_plan.host.Function` has the names."""

    schema: Schema
    why_not_batched: str
    has_effects = has_state = False
    is_pure = is_stateless = True

    def __init__(self, name: str, before: Schema):
        self.name, self.before = name, before
        self.generators: dict[int, int] = {}
        self.used = list(range(schemas.width(before)))

    def note_step(self) -> None:
        """There is nothing to note."""

    def batched(self, exact: frozenset[int], threads: int) -> str:
        return self.why_not_batched

    def exact_inputs(self, exact_results: frozenset[int]) -> frozenset[int]:
        return frozenset()


class Reshaping(BaseFunction):
    """`letters` are as core/standalone/reshaping.h has them."""

    is_random = is_surely_random = does_work = False
    keeps_rows_apart = True
    why_not_batched = "it only changes the form of some columns"

    def __init__(self, name: str, before: Schema, schema: Schema, letters: str):
        super().__init__(name, before)
        self.schema, self._letters = schema, letters
        self.draws: list[Draw] = []
        self.sources = [c if letter == "-" else None for c, letter in enumerate(letters)]
        self.used = [c for c, letter in enumerate(letters) if letter != "-"]

    @classmethod
    def as_dense(cls, before: Schema) -> "Reshaping":
        schema = schemas.with_dense_rows(before)
        pairs = zip(schemas.leaves(before), schemas.leaves(schema), strict=True)
        letters = "".join("-" if old == new else "d" for old, new in pairs if old.width)
        return cls("as_dense", before, schema, letters)

    @classmethod
    def flat_rows(cls, before: Schema) -> "Reshaping":
        letters = {"dense": "-", "ragged": "r", "sparse": "s"}
        kinds = (leaf.kind for leaf in schemas.leaves(before) if leaf.width)
        return cls("flat_rows", before, before, "".join(letters[kind] for kind in kinds))

    def on(self, before: Schema) -> "Reshaping":
        return self.as_dense(before)

    @property
    def code(self) -> Code:
        return Code(core.reshaping(self._letters), [])

    def columns_behind(self, results: Iterable[int]) -> frozenset[int]:
        return frozenset(results)
