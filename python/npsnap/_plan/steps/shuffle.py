"""`shuffle`, which goes through a buffer as stock's does, and `global_shuffle`."""

import dataclasses
from collections.abc import Hashable

from npsnap._plan.builder import SHUFFLE, Downstream, Flow, Note, Program
from npsnap._plan.host import Host, LeftToStock
from npsnap._plan.seeds import Counter
from npsnap._plan.step import UNKNOWN, Call, Step
from npsnap._plan.view import LARGEST, View


def _counter(host: Host, seed: int | None, reshuffles: bool) -> Counter:
    return dataclasses.replace(host.shuffle_counter(seed), keeps_order=not reshuffles)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Shuffle(Step):
    size: int
    seed: int | None
    reshuffles: bool

    @classmethod
    def of(cls, before: Step, host: Host, call: Call) -> "Shuffle":
        given = call.keywords
        size = host.integer(given["buffer_size"], UNKNOWN)
        if size in (-1, 0):
            raise LeftToStock
        # Each run of a graph makes a new shuffle, and only stock's op knows when that is.
        if not host.is_eager:
            raise LeftToStock("it is in a tf.function")
        seed = None if given["seed"] is None else host.integer(given["seed"])
        reshuffles = given["reshuffle_each_iteration"] is None or bool(
            given["reshuffle_each_iteration"]
        )
        return cls(
            inputs=(before,),
            call=call,
            counter=_counter(host, seed, reshuffles),
            size=LARGEST if size == UNKNOWN else min(size, LARGEST),
            seed=seed,
            reshuffles=reshuffles,
        )

    @property
    def name(self) -> str:
        return f"shuffle({'all' if self.size == LARGEST else self.size})"

    def again(self, before: Step, host: Host) -> Step:
        return self.moved(before).but(
            counter=_counter(host, self.seed, self.reshuffles), token=object()
        )

    def look_back(self, downstream: Downstream) -> Downstream:
        return downstream.reordering()

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        (flow,), slot = flows, program.slot(self.counter, SHUFFLE)
        assert self.counter
        turns = program.turns.get(self.counter.key)
        in_turn = [program.slots[slot].use, turns] if turns else []
        program.stage("shuffle", slot, self.size, self.reshuffles, self._label, *in_turn)
        flow.shuffles = [slot]
        program.notes[self.token] = Note(
            why="it shuffles the numbers of the rows, in stock's order"
        )
        return flow

    @property
    def _label(self) -> int | str:
        return "none" if self.seed is None else self.seed


class ShuffleOfAll(Shuffle):
    """A `global_shuffle` of elements that have no positions. A given seed is all that counts."""

    name = "global_shuffle"

    @classmethod
    def after(cls, before: Step, host: Host, seed: int | None, reshuffles: bool) -> "ShuffleOfAll":
        counter = _counter(host, seed, reshuffles)
        if seed is not None:
            counter = dataclasses.replace(
                counter, seeds=tuple(each or 0 for each in counter.shared_seeds)
            )
        call = Call(
            "shuffle",
            {"buffer_size": UNKNOWN, "seed": seed, "reshuffle_each_iteration": reshuffles},
        )
        return cls(
            inputs=(before,),
            call=call,
            counter=counter,
            size=LARGEST,
            seed=seed,
            reshuffles=reshuffles,
        )

    def again(self, before: Step, host: Host) -> Step:
        return self.after(before, host, self.seed, self.reshuffles)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class GlobalShuffle(Step):
    seed: int | None
    reshuffles: bool

    name = "global_shuffle"
    needs_view = True

    @classmethod
    def after(cls, before: Step, host: Host, seed: int | None, reshuffles: bool) -> "GlobalShuffle":
        counter = host.counter() if seed is None else Counter(host.key())
        if not reshuffles and counter.global_seed is None:
            # Its snapshots give it a seed, so pieces that are cut from it stay apart in every run.
            counter = Counter(counter.key)
        counter = dataclasses.replace(counter, keeps_order=not reshuffles)
        return cls(inputs=(before,), counter=counter, seed=seed, reshuffles=reshuffles)

    def again(self, before: Step, host: Host) -> Step:
        return self.after(before, host, self.seed, self.reshuffles)

    @property
    def identity(self) -> Hashable:
        return self.name, self.seed

    def fuse(self, *views: View) -> View:
        seed = () if self.seed is None else (self.seed,)
        return views[0].then("shuffle", self.reshuffles, *seed, counter=self.counter)
