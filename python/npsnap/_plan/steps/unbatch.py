"""`unbatch`."""

from npsnap._plan import schema as schemas
from npsnap._plan.builder import BatchSize, Downstream, Flow, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import UNKNOWN, Call, Step
from npsnap._plan.steps.map import add_flat_rows


class Unbatch(Step):
    added_levels = -1

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Unbatch":
        if any(
            isinstance(leaf, Column) and leaf.shape == () for leaf in schemas.leaves(before.schema)
        ):
            raise LeftToStock
        return cls(inputs=(before,), call=call)

    def _schema(self) -> Schema:
        return schemas.unbatched(self.before.schema)

    @property
    def rows_in_each(self) -> int | None:
        """If that is known."""
        dense = filter(schemas.is_dense, schemas.leaves(self.before.schema))
        return next(
            (leaf.shape[0] for leaf in dense if leaf.shape and leaf.shape[0] is not None), None
        )

    def length(self, *before: int) -> int:
        if before[0] < 0:
            return before[0]
        return before[0] * self.rows_in_each if self.rows_in_each else UNKNOWN

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        if self.rows_in_each is None:
            downstream = downstream.but(sizing=frozenset(range(schemas.width(self.before.schema))))
        return downstream.but(
            compute_all=True,
            fixed_groups=False,
            one_for_one=False,
            keep_errors_in_place=True,
            per_element=None,
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        add_flat_rows(program, flow, self.before.schema)
        program.stage("unbatch", not flow.is_impure)
        flow.batch_levels = max(flow.batch_levels - 1, 0)
        flow.batch, flow.computed = BatchSize(), set()
        flow.can_share_rows, flow.all_computed = False, True
        return flow
