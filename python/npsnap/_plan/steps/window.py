"""`window`, alone and with the `flat_map` that makes a batch of each window."""

import dataclasses
from typing import Any, NamedTuple

from npsnap._plan import schema as schemas
from npsnap._plan.builder import BatchSize, Downstream, Flow, Note, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Call, Step
from npsnap._plan.steps.batch import collation
from npsnap._plan.steps.map import MapTiming, add_own_function
from npsnap._plan.view import View

LARGEST_WINDOW = 2**31 - 1


class WindowShape(NamedTuple):
    size: int
    shift: int
    stride: int
    drops: bool

    @classmethod
    def of(cls, given: dict[str, Any], host: Host) -> "WindowShape":
        shift = given["size"] if given["shift"] is None else given["shift"]
        numbers = [host.integer(n, 1) for n in (given["size"], shift, given["stride"])]
        if max(numbers) > LARGEST_WINDOW:
            raise LeftToStock(f"its numbers are over {LARGEST_WINDOW:,}")
        return cls(numbers[0], numbers[1], numbers[2], host.flag(given["drop_remainder"]))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _Windowing(Step):
    sliding: WindowShape
    windows: Schema

    makes_elements = True

    @property
    def name(self) -> str:
        return f"window({self.sliding.size})"

    @property
    def batch_levels(self) -> int:
        return 0  # A window is one example.

    def _schema(self) -> Schema:
        return self.windows

    def length(self, *before: int) -> int:
        (rows,), (size, shift, stride, drops) = before, self.sliding
        return (
            rows if rows < 0 else len(range(0, rows - ((size - 1) * stride if drops else 0), shift))
        )

    def with_index(self, before: Step, host: Host) -> None:
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering().but(
            sizing=frozenset(),
            compute_all=True,
            fixed_groups=False,
            need_final_order=True,
            per_element=None,
        )

    def _add_stacking(self, program: Program, flow: Flow) -> None:
        if flow.computed:  # Each row is computed once, and not for each of its windows.
            program.stage("map", not flow.is_impure, MapTiming.IN_PASSING, False)
        program.stage("window", *self.sliding, *collation(program, flow, self.before.schema))
        flow.batch_levels, flow.batch = 0, BatchSize()
        flow.can_share_rows = flow.all_computed = False


class Window(_Windowing):
    """Its elements are the host's datasets."""

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Window":
        if not host.is_eager:
            raise LeftToStock("it is in a tf.function")
        leaves = schemas.leaves(before.schema)
        if not all(isinstance(leaf, Column) and leaf.kind != "sparse" for leaf in leaves):
            raise LeftToStock("its elements have a part that is neither dense nor ragged")
        made = host.call(before.schema, call.method, call.keywords)
        sliding = WindowShape.of(call.keywords, host)
        return cls(inputs=(before,), call=call, sliding=sliding, windows=made.schema)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,), (to_one_shape, to_datasets) = (
            flows,
            program.host.around_windows(self.before.schema),
        )
        if to_one_shape.does_work:
            add_own_function(program, flow, to_one_shape)
        self._add_stacking(program, flow)
        add_own_function(program, flow, to_datasets)
        flow.computed = set(range(schemas.width(self.schema)))
        return flow


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StackedWindows(_Windowing):
    """Each element is a window's rows, stacked. Its call, if any, is the one after `window`."""

    window: Window | None = None

    def fuse(self, *views: View) -> View | None:
        (view,), leaves = views, schemas.leaves(self.before.schema)
        is_plain = all(schemas.is_dense(leaf) and leaf.has_one_shape for leaf in leaves)
        joins = view.has("index", "pack", "window", "zip", "mix", "mixes")
        if not (self.sliding.drops and is_plain) or view.batches or joins:
            return None
        return view.then("window", *self.sliding[:3], schema=self.windows)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        self._add_stacking(program, flows[0])
        program.notes[self.token] = Note(why="it stacks the rows of each window as they come")
        return flows[0]
