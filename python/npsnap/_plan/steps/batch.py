"""`batch`, `padded_batch` and `ragged_batch`."""

import dataclasses
import math
import re
from typing import Any

from npsnap._plan import schema as schemas
from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock, Padding
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import INFINITE, Call, Step
from npsnap._plan.steps.map import Map
from npsnap._plan.view import LARGEST, View

_FEW_ROWS = 4096  # Such a batch is not worth asking for the length.


def collation(
    program: Program, flow: Flow, schema: Schema, padding: Padding | None = None
) -> list[Any]:
    """The words of core/stream/collation.h that stack or pad rows."""
    if padding is None:
        return ["stack"] * schemas.width(schema)
    words: list[Any] = []
    for column, (shape, value) in enumerate(zip(*padding, strict=True)):
        words += ["pad", shape, program.tensor(value)]
        # Each host needs the lengths of all the rows, and so has to compute them anyway.
        flow.can_share_rows &= not (-1 in shape and column in flow.computed)
    return words


def _least_bytes(leaf: Any) -> int:
    bits = re.search(r"\d+", leaf.dtype) if schemas.is_dense(leaf) and leaf.has_one_shape else None
    return math.prod(leaf.shape) * max(int(bits[0]) // 8, 1) if bits else 0


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Batch(Step):
    size: int
    drops: bool
    fixed: bool  # Whether stock fuses it with a map, after which an error costs a whole batch.

    added_levels = 1

    @classmethod
    def of(cls, before: Step, host: Host, call: Call, **fields: Any) -> "Batch":
        given = call.keywords
        is_fused = isinstance(before, Map) and before.fuses_with_batch
        fields.setdefault("fixed", is_fused and given.get("num_parallel_calls") is None)
        size, drops = host.integer(given["batch_size"], 1), host.flag(given["drop_remainder"])
        return cls(inputs=(before,), call=call, size=size, drops=drops, **fields)

    @property
    def name(self) -> str:
        return f"{super().name}({self.size})"

    def _schema(self) -> Schema:
        return schemas.batched(self.before.schema, self.size if self.drops else None)

    def length(self, *before: int) -> int:
        (rows,) = before
        return rows if rows < 0 else (rows + (0 if self.drops else self.size - 1)) // self.size

    def fuse(self, *views: View) -> View | None:
        return (
            views[0].batched(min(self.size, LARGEST), self.drops) if type(self) is Batch else None
        )

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.batching(self.size).but(
            keep_errors_in_place=self.fixed and downstream.keep_errors_in_place
        )

    def _collation(self, program: Program, flow: Flow) -> list[Any]:
        return collation(program, flow, self.before.schema)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,), size = flows, min(self.size, LARGEST)
        is_last = downstream.one_for_one and not flow.batch_levels
        row_bytes = min(sum(map(_least_bytes, schemas.leaves(self.before.schema))), LARGEST)
        rows = program.length(self.before) if size > _FEW_ROWS else 0
        sure_rows = size if rows == INFINITE else min(max(rows, 0), size)
        flow.begin_batches(self.size, self.drops)
        words = [size, self.drops, self.fixed, is_last, row_bytes, sure_rows]
        program.stage("batch", *self._collation(program, flow), *words)
        return flow


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PaddedBatch(Batch):
    padded: Schema
    padding: Padding

    @classmethod
    def of(cls, before: Step, host: Host, call: Call, **fields: Any) -> Batch:
        made = host.call(before.schema, call.method, call.keywords)
        if made.padding is None:
            raise LeftToStock
        return super().of(before, host, call, fixed=False, padded=made.schema, padding=made.padding)

    def _schema(self) -> Schema:
        return self.padded

    def with_index(self, before: Step, host: Host) -> Step | None:
        assert self.call
        is_default = (
            self.call.keywords["padded_shapes"] is self.call.keywords["padding_values"] is None
        )
        return self.of(before, host, self.call) if is_default else None

    def _collation(self, program: Program, flow: Flow) -> list[Any]:
        return collation(program, flow, self.before.schema, self.padding)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RaggedBatch(Batch):
    splits_dtype: str

    @classmethod
    def of(cls, before: Step, host: Host, call: Call, **fields: Any) -> Batch:
        splits_dtype = getattr(call.keywords["row_splits_dtype"], "name", None)
        if splits_dtype not in ("int32", "int64"):
            raise LeftToStock
        # Stock's is a map and a batch.
        return super().of(before, host, call, fixed=True, splits_dtype=splits_dtype)

    def _as_ragged(self, leaf: Any) -> Any:
        if not schemas.is_dense(leaf) or leaf.shape is None or leaf.has_one_shape:
            return leaf
        rank = max(axis for axis, size in enumerate(leaf.shape) if size is None)
        return Column(leaf.dtype, leaf.shape, "ragged", rank, self.splits_dtype)

    def _schema(self) -> Schema:
        rows = schemas.map_leaves(self._as_ragged, self.before.schema)
        return schemas.batched(rows, self.size if self.drops else None)

    def _collation(self, program: Program, flow: Flow) -> list[Any]:
        words: list[Any] = []
        for leaf in schemas.leaves(self.before.schema):
            row = self._as_ragged(leaf)
            is_int32 = self.splits_dtype == "int32"
            words += (
                ["stack"] * leaf.width if row is leaf else ["ragged", row.ragged_rank, is_int32]
            )
        return words
