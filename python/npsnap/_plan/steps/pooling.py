"""`pack_examples` and `batch_by_tokens`, which group a pool of examples by their lengths."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from npsnap._plan import schema as schemas
from npsnap._plan.builder import BatchSize, Downstream, Flow, Program
from npsnap._plan.host import Host, StockResult
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import INFINITE, UNKNOWN, Step
from npsnap._plan.steps.batch import collation

_TOO_LONG = ("error", "truncate", "drop")
_ADDED = {"segment_ids": -1, "positions": -2}  # As core/stream/stages/packed_rows.cc has them.


def _vectors(schema: Schema, method: str) -> list[int]:
    """The columns that have a length: those whose length varies, if there are any."""
    leaves = schemas.leaves(schema)
    if unfit := [leaf for leaf in leaves if not schemas.is_dense(leaf) or leaf.shape is None]:
        raise TypeError(
            f"`{method}` needs dense tensors of known rank, and one column is {unfit[0]}. Leave it "
            "out with load(..., columns=...), or give it a shape in a map."
        )
    vectors = [column for column, leaf in enumerate(leaves) if leaf.shape]
    if not vectors:
        raise TypeError(f"`{method}` needs a vector in each element, and these are {schema}.")
    return [column for column in vectors if leaves[column].shape[0] is None] or vectors


def padding_for(schema: Schema, given: Any, host: Host, place: str = "padding_values") -> Any:
    """A scalar for each leaf. A dict may leave keys out, and one value stands for a whole nest."""
    if schemas.is_dict(schema):
        values = given if isinstance(given, Mapping) else dict.fromkeys(schema, given)
        if unknown := values.keys() - schema.keys():
            raise ValueError(
                f"`{place}` has the key {unknown.pop()!r}, and the elements have {sorted(schema)}."
            )
        return type(schema)(
            (key, padding_for(part, values.get(key), host, f"{place}[{key!r}]"))
            for key, part in schema.items()
        )
    if isinstance(schema, tuple):
        parts = given if isinstance(given, tuple | list) else [given] * len(schema)
        if len(parts) != len(schema):
            raise ValueError(f"`{place}` has {len(parts)} entries, and the elements {len(schema)}.")
        return getattr(schema, "_make", tuple)(
            padding_for(part, parts[n], host, f"{place}[{n}]") for n, part in enumerate(schema)
        )
    try:
        return host.scalar(given, schema.dtype)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"`{place}` does not fit its column: {error}.") from None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Pooling(Step):
    limit: int
    too_long: str
    measured: list[int]  # The columns that give an example its length.

    method: ClassVar[str]

    def __post_init__(self) -> None:
        if self.too_long not in _TOO_LONG:
            raise ValueError(f"`too_long` must be one of {_TOO_LONG}; got {self.too_long!r}.")

    @property
    def name(self) -> str:
        return f"{self.method}({self.limit})"

    def length(self, *before: int) -> int:
        return INFINITE if before[0] == INFINITE else UNKNOWN

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def _words(self) -> list[Any]:
        """Those of core/stream/pooling_stage.h. A pool is far ahead of any loop anyway."""
        return [True, self.limit, self.too_long, self.measured]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PackExamples(Pooling):
    padding: list[Any]  # For each column, or none for zeros.

    method = "pack_examples"

    @classmethod
    def after(
        cls, before: Step, host: Host, limit: int, too_long: str, padding: Any, computed: set[int]
    ) -> Step:
        """`computed` has the columns that maps have made. A stored one's length costs less."""
        leaves = schemas.leaves(before.schema)
        vectors = _vectors(before.schema, cls.method)
        measured = min(vectors, key=lambda c: (c in computed, "int" not in leaves[c].dtype[:4]))
        if isinstance(before.schema, Column) and isinstance(padding, Mapping):
            padding = padding_for({"tokens": before.schema}, padding, host)["tokens"]
        values = (
            [] if padding is None else schemas.leaves(padding_for(before.schema, padding, host))
        )
        return cls(
            inputs=(before,), limit=limit, too_long=too_long, measured=[measured], padding=values
        )

    @property
    def batch_levels(self) -> int:
        return 0

    def _with_added(self, element: Any, added: dict[str, Any]) -> Any:
        if schemas.is_dict(element):
            return {**element, **added}
        return (*element, added) if isinstance(element, tuple) else {"tokens": element, **added}

    def _schema(self) -> Schema:
        def packed(leaf: Column) -> Column:
            assert leaf.shape is not None
            if None in leaf.shape[1:] or (leaf.dtype == "string" and not leaf.shape):
                raise TypeError(
                    f"`pack_examples` cannot give each token its part of a column that is {leaf}. "
                    "Leave that out, with load(..., columns=...) or a map."
                )
            return Column(leaf.dtype, (self.limit, *leaf.shape[1:]))

        before = self.before.schema
        if schemas.is_dict(before) and (taken := before.keys() & _ADDED.keys()):
            raise ValueError(
                f"`pack_examples` adds the column {min(taken)!r}, which the elements have already. "
                "Leave that out, or rename it in a map."
            )
        added = dict.fromkeys(_ADDED, Column("int32", (self.limit,)))
        return self._with_added(schemas.map_leaves(packed, before), added)

    @property
    def _outputs(self) -> list[int]:
        numbered = schemas.with_leaves(self.before.schema, range(schemas.width(self.before.schema)))
        return schemas.leaves(self._with_added(numbered, _ADDED))

    def look_back(self, downstream: Downstream) -> Downstream:
        deciding, exact = (
            frozenset(self._outputs[c] for c in columns if self._outputs[c] >= 0)
            for columns in (downstream.deciding, downstream.exact)
        )
        return (
            downstream.reordering()
            .batching(None)
            .but(
                deciding=deciding | {*self.measured},
                exact=exact,
                fixed_groups=downstream.fixed_groups,
            )
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        padding = [[*map(program.tensor, self.padding)]] if self.padding else []
        program.stage("pack", *self._words(), self._outputs, *padding)
        flow.computed = {c for c, of in enumerate(self._outputs) if of in flow.computed}
        flow.batch_levels, flow.batch = 0, BatchSize()
        flow.can_share_rows = flow.all_computed = False
        return flow


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TokenBatches(Pooling):
    padded: StockResult

    method = "batch_by_tokens"
    added_levels = 1

    @classmethod
    def after(
        cls, before: Step, host: Host, limit: int, too_long: str, padding: Any, computed: set[int]
    ) -> Step:
        measured = _vectors(before.schema, cls.method)
        # Truncating may make a fixed length shorter.
        opened = (
            Column(leaf.dtype, (None, *leaf.shape[1:])) if column in measured else leaf
            for column, leaf in enumerate(schemas.leaves(before.schema))
        )
        values = None if padding is None else padding_for(before.schema, padding, host)
        padded = host.call(
            schemas.with_leaves(before.schema, opened),
            "padded_batch",
            {"batch_size": 1, "padding_values": values},
        )
        return cls(
            inputs=(before,),
            limit=limit,
            too_long=too_long,
            measured=measured,
            padded=padded._replace(original=None),
        )

    def _schema(self) -> Schema:
        return self.padded.schema

    def look_back(self, downstream: Downstream) -> Downstream:
        return (
            downstream.reordering()
            .batching(None)
            .but(deciding=downstream.deciding | {*self.measured})
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        program.stage("token_batches", *self._words())
        flow.begin_batches()
        program.stage("collate", *collation(program, flow, self.before.schema, self.padded.padding))
        return flow
