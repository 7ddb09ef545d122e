"""`cache`, in memory."""

from npsnap._plan.builder import Downstream, Flow, Note, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.seeds import Counter
from npsnap._plan.step import Call, Step


class Cache(Step):
    name = "cache()"

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Cache":
        filename = call.keywords["filename"]
        if not isinstance(filename, str | bytes) or filename:
            raise LeftToStock("it has a file")
        if not host.is_eager:
            raise LeftToStock("it is in a tf.function")
        return cls(inputs=(before,), call=call, counter=Counter(host.key()))

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.but(
            fixed_groups=False,
            one_for_one=False,
            compute_all=downstream.compute_all or bool(downstream.deciding),
        )

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,) = flows
        for slot in program.slots[flow.first_slot :]:
            slot.pinned = slot.pinned or 0
        assert self.counter
        own = program.slot(key=self.counter.key, pinned=0)
        program.stage("cache", own, flow.first_slot)
        flow.sources, flow.shuffles = [own], []
        flow.can_share_rows = flow.all_computed = False
        program.notes[self.token] = Note(
            why="it keeps each row's values once they have been computed"
        )
        return flow
