"""`ignore_errors`."""

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.step import UNKNOWN, Step
from npsnap._plan.steps.map import MapTiming


class IgnoreErrors(Step):
    def length(self, *before: int) -> int:
        return UNKNOWN

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering().but(ignore_errors=True, fixed_groups=False)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        assert self.call
        # Maps that can fail have run by now. What is left is reading, whose errors a host must
        # not skip, and making batches.
        computes = not flow.all_computed and bool(flow.batch_levels or not downstream.divide)
        program.stage(
            "map", not flow.is_impure, MapTiming.DECIDING if computes else MapTiming.LATE, False
        )
        program.stage("ignore_errors", bool(self.call.keywords["log_warning"]))
        flow.can_share_rows &= not computes
        return flow
