"""`bucket_by_sequence_length`."""

import dataclasses

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.calling import ChoosingStep, counter_for
from npsnap._plan.host import Host, LeftToStock, Padding
from npsnap._plan.schema import Schema
from npsnap._plan.step import INFINITE, UNKNOWN, Call, Step
from npsnap._plan.steps.batch import collation


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Buckets(ChoosingStep):
    batches: Schema
    boundaries: list[int]
    sizes: list[int]
    drops: bool
    padding: Padding | None
    to_boundary: bool

    added_levels = 1

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Buckets":
        given, padding = call.keywords, None
        made = host.call(before.schema, call.method, given)
        length = host.function(before.schema, given["element_length_func"])
        boundaries, sizes = (
            [host.integer(n, 1) for n in given[name]]
            for name in ("bucket_boundaries", "bucket_batch_sizes")
        )
        if not given["no_padding"]:
            rows = {name: given[name] for name in ("padded_shapes", "padding_values")}
            padding = host.call(before.schema, "padded_batch", {"batch_size": 1, **rows}).padding
        is_integer = getattr(length.schema, "dtype", "") in ("int32", "int64")
        if (
            boundaries != sorted(boundaries)
            or not is_integer
            or not (padding or given["no_padding"])
        ):
            raise LeftToStock
        return cls(
            inputs=(before,),
            call=Call(call.method, given | {"element_length_func": length}, made.original),
            counter=counter_for(length, host),
            function=length,
            batches=made.schema,
            boundaries=boundaries,
            sizes=sizes,
            drops=host.flag(given["drop_remainder"]),
            padding=padding,
            to_boundary=bool(padding and given["pad_to_bucket_boundary"]),
        )

    def _schema(self) -> Schema:
        return self.batches

    def length(self, *before: int) -> int:
        return INFINITE if before[0] == INFINITE else UNKNOWN

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        return super().look_back(downstream.batching(None))

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        words = self.choice(program, downstream.batching(None), flow)
        program.stage("buckets", *words, self.boundaries, self.sizes, self.drops, self.to_boundary)
        flow.begin_batches()
        program.stage("collate", *collation(program, flow, self.before.schema, self.padding))
        return flow
