"""`host_shard`, and the shares of `distribute`."""

import dataclasses
from typing import Any, NamedTuple

from npsnap._plan import schema as schemas
from npsnap._plan.builder import BatchSize, Downstream, Flow, Note, Program
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Step
from npsnap._plan.steps.map import add_flat_rows


class Shares(NamedTuple):
    """Each batch is divided into `total` shares, and `taken` of them are read, from `first` on."""

    first: int
    taken: int
    total: int

    def size_of(self, rows: int | None) -> int | None:
        """The rows in each of these shares of a batch, if that is always the same."""
        if rows is None:
            return None
        taken = range(self.first, self.first + self.taken)
        sizes = {rows // self.total + (share < rows % self.total) for share in taken}
        return sizes.pop() if len(sizes) == 1 else None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Share(Step):
    """Later positional steps go before it, since they choose the same batches on every host."""

    shares: Shares
    dataset: Step  # The plan that was shared, without those.
    first_position: int = 0  # From which its steps count their positions.

    name = "host_shard"

    def _schema(self) -> Schema:
        def of_share(leaf: Any) -> Any:
            if not leaf.width or (isinstance(leaf, Column) and not leaf.shape):
                return leaf
            rows = leaf.shape[0] if isinstance(leaf, Column) and leaf.shape else None
            return leaf.unbatched().batched(self.shares.size_of(rows))

        return (
            schemas.map_leaves(of_share, self.before.schema)
            if self.shares.total > 1
            else self.before.schema
        )

    def length(self, *before: int) -> int:
        return before[0] * self.shares.taken if before[0] > 0 else before[0]

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.but(
            divide=True,
            need_final_order=self.shares.total > 1,
            need_late_maps=downstream.is_view,
            prefetch=downstream.prefetch / self.shares.taken,
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,), (_, taken, total) = flows, self.shares
        by_rows = flow.can_share_rows
        why = "each host computes its own rows" if by_rows else "each host computes whole batches"
        program.notes[self.token] = Note(why=why)
        if taken < total:
            program.repeated = [
                name for name, is_early in program.costly if is_early or not by_rows
            ]
            program.repeated += program.mixing
        if total > 1:
            if not by_rows:
                add_flat_rows(program, flow, self.before.schema)
            empty = [*map(program.tensor, program.host.empty_batch(self.schema))]
            rows = (leaf for leaf in schemas.leaves(self.schema) if schemas.is_dense(leaf))
            fits = all(leaf.shape and None not in leaf.shape[1:] for leaf in rows)
            program.stage("share", *self.shares, by_rows, empty, fits)
        flow.batch, program.together = BatchSize(), False
        return flow
