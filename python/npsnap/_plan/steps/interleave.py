"""`interleave` and `flat_map`."""

import dataclasses
from typing import NamedTuple

from npsnap._plan import schema as schemas
from npsnap._plan.builder import Downstream, Flow, Note, Program
from npsnap._plan.calling import FunctionStep
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Schema
from npsnap._plan.step import Call, Step
from npsnap._plan.steps.cycles import Cycle, CycleStep
from npsnap._plan.steps.records import Reading, Records, as_record_files
from npsnap._plan.steps.unbatch import Unbatch
from npsnap._plan.steps.window import StackedWindows, Window


class InnerSpec(NamedTuple):
    """What the host sees of the dataset that a function makes of an element."""

    obstacle: str = ""  # Why it may give other elements when it is made again.
    slices: bool = False  # Whether it has the element's rows, as they are.
    # If it has the datasets of a window in batches, side by side: their size and drop_remainder.
    batches: tuple[int, bool] | None = None
    records: str | None = None  # If it has the records of the named file: their compression.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Interleave(CycleStep, FunctionStep):
    elements: Schema

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> Step:
        """The usual idioms become steps that need no call for each element."""
        if not host.is_eager:
            raise LeftToStock("it is in a tf.function")
        made, cycle = (
            host.call(before.schema, call.method, call.keywords),
            Cycle.of(call.keywords, host),
        )
        inner: InnerSpec = made.function.inner
        if inner.obstacle:
            raise LeftToStock(inner.obstacle)
        call = Call(call.method, call.keywords | {"map_func": made.function}, made.original)
        is_in_order = cycle.length == 1
        if is_in_order and inner.slices and schemas.unbatched(before.schema) == made.schema:
            return Unbatch(inputs=(before,), call=call)
        if is_in_order and inner.batches and isinstance(before, Window):
            (size, drops), sliding = inner.batches, before.sliding
            if size == sliding.size or (size > sliding.size and not drops):
                return StackedWindows(
                    inputs=before.inputs,
                    call=call,
                    window=before,
                    sliding=sliding._replace(drops=sliding.drops or drops),
                    windows=made.schema,
                )
        if inner.records is not None:
            return Records(
                inputs=(as_record_files(before, host),),
                call=call,
                counter=cycle.counter(host),
                cycle=cycle._replace(threads=cycle.threads or -1),
                reading=Reading(inner.records),
            )
        return cls(
            inputs=(before,),
            call=call,
            counter=cycle.counter(host),
            cycle=cycle,
            function=made.function,
            elements=made.schema,
        )

    @property
    def name(self) -> str:
        return f"{super().name}({self.function.name})"

    def _schema(self) -> Schema:
        return self.elements

    def again(self, before: Step, host: Host) -> Step:
        return Step.again(self, before, host)

    def look_back(self, downstream: Downstream) -> Downstream:
        return self._looking_at(self.function.columns_behind([0]), downstream)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        function = self.but(counter=None).words(program, flows[0], "its results are datasets")
        program.stage(
            "interleave", *self._cycle_words(program), schemas.width(self.schema), *function
        )
        program.notes[self.token] = Note(why="stock runs the inner datasets, on every host")
        return self._after(flows[0])
