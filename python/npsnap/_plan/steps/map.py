"""`map`."""

import dataclasses
import enum

from npsnap._plan import schema as schemas
from npsnap._plan.builder import BatchSize, Downstream, Flow, Program
from npsnap._plan.calling import FunctionStep, counter_for
from npsnap._plan.host import BatchedCode, Function, Host, LeftToStock
from npsnap._plan.schema import Schema
from npsnap._plan.step import Call, Step


class MapTiming(enum.IntEnum):
    """When a stream runs a map; core/stream/stages/map.cc has more."""

    LATE = 0
    IN_PASSING = 1
    DECIDING = 2


def _is_cheap(batched: BatchedCode | str) -> bool:
    return not isinstance(batched, str) and not batched.by_row


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Map(FunctionStep):
    one_for_one = True

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Map":
        given = call.keywords.get("num_parallel_calls")
        try:
            calls = None if given is None else max(host.integer(given), 0)
        except LeftToStock:
            calls = 0
        made = host.call(before.schema, "map", call.keywords)
        return cls(
            inputs=(before,),
            call=Call("map", call.keywords | {"map_func": made.function}, made.original),
            counter=counter_for(made.function, host),
            function=made.function,
            calls=calls,
        )

    def _asks_for(self, keyword: str) -> bool:
        return bool(self.call and self.call.keywords.get(keyword))

    @property
    def name(self) -> str:
        return f"map({self.function.name})"

    def _schema(self) -> Schema:
        return self.function.schema

    def with_index(self, before: Step, host: Host) -> None:
        return None

    @property
    def threads(self) -> int:
        if self.calls is None:
            return int(not self.function.is_stateless or self._asks_for("synchronous"))
        return self.calls

    @property
    def fuses_with_batch(self) -> bool:
        """Whether stock would run this and a `batch` after it as one op."""
        return self.calls is not None or self.threads == 0

    @property
    def _computed(self) -> frozenset[int]:
        return frozenset(r for r, source in enumerate(self.function.sources) if source is None)

    def schedule(self, downstream: Downstream) -> tuple[BatchedCode | str, MapTiming]:
        batched = self.batched(
            downstream.deciding | downstream.exact if downstream.fixed_groups else self._computed
        )
        when = self._when(downstream, batched)
        return batched if when == MapTiming.LATE else self.batched(self._computed), when

    def _when(self, downstream: Downstream, batched: BatchedCode | str) -> MapTiming:
        function = self.function
        cannot_fail = not isinstance(batched, str) and not batched.may_fail and function.is_pure
        if downstream.need_late_maps or cannot_fail:
            return MapTiming.LATE
        decides = not downstream.deciding.isdisjoint(self._computed)
        if downstream.ignore_errors or (decides and not function.is_pure):
            return MapTiming.DECIDING
        if decides and not _is_cheap(batched):
            return MapTiming.IN_PASSING  # So that it runs once, and not again for the output.
        return (
            MapTiming.LATE
            if downstream.keep_errors_in_place or downstream.divide
            else MapTiming.IN_PASSING
        )

    def look_back(self, downstream: Downstream) -> Downstream:
        behind = self.function.columns_behind
        here = downstream.but(
            deciding=behind(downstream.deciding),
            sizing=behind(downstream.sizing),
            exact=self.function.exact_inputs(downstream.exact),
        )
        if self.schedule(downstream)[1] == MapTiming.LATE:
            return here
        return here.but(compute_all=True, fixed_groups=False)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,), function, (batched, when) = flows, self.function, self.schedule(downstream)
        is_late, decides = (
            when == MapTiming.LATE,
            not downstream.deciding.isdisjoint(self._computed),
        )
        self.limit_lead(
            program,
            flow,
            downstream,
            while_choosing=not is_late or decides or downstream.compute_all,
        )
        words = self.words(program, flow, batched)
        program.stage("map", not flow.is_impure, when, True, *words)
        if decides or not downstream.sizing.isdisjoint(self._computed):
            self.note_choice(program)
        program.draws_choose |= when == MapTiming.DECIDING and function.is_surely_random
        if self._asks_for("use_unbounded_threadpool"):
            program.threads = max(program.threads, self.threads)
        if not _is_cheap(batched) and not flow.batch_levels and function.does_work:
            program.costly.append((self.name, not is_late or downstream.compute_all))
        if is_late and function.has_effects:
            # Rows that are computed together are done again one by one if one of them fails.
            program.in_order, program.together = program.in_order or self.threads == 1, False
        if downstream.divide and flow.batch_levels and not function.keeps_rows_apart:
            program.mixing.append(self.name)
            flow.can_share_rows = False
        flow.can_share_rows &= is_late or not flow.batch_levels
        flow.all_computed, flow.batch = not is_late, BatchSize()
        flow.computed = {
            r for r, c in enumerate(function.sources) if c is None or c in flow.computed
        }
        return flow


def add_own_function(program: Program, flow: Flow, function: Function) -> None:
    """Adds a map with a function that only changes the form of the columns."""
    sources = [-1 if source is None else source for source in function.sources]
    words = [-1, [], 1, *program.function(function.code), function.used, sources, 0]
    program.stage("map", not flow.is_impure, MapTiming.LATE, True, *words)


def add_flat_rows(program: Program, flow: Flow, schema: Schema) -> None:
    """Makes each column of a batch a tensor whose first dimension is the rows."""
    if not all(schemas.is_dense(leaf) or not leaf.width for leaf in schemas.leaves(schema)):
        add_own_function(program, flow, program.host.flat_rows(schema))
