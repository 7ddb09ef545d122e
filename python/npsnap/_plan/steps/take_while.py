"""`take_while`."""

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.steps.filter import PredicateStep


class TakeWhile(PredicateStep):
    method = "take_while"

    def look_back(self, downstream: Downstream) -> Downstream:
        return super().look_back(downstream).but(need_final_order=True)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        program.stage("take_while", *self.choice(program, downstream, flows[0]))
        return flows[0]
