"""What the compiler's steps tell each other, and the program that they write together."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from npsnap._plan.host import Code, Host
from npsnap._plan.seeds import Counter, Key, derive_seed
from npsnap._plan.view import LARGEST


@dataclasses.dataclass(frozen=True)
class Downstream:
    """What the steps after a step do with its elements. The defaults are for no steps."""

    deciding: frozenset[int] = frozenset()  # The columns by which they choose or group elements.
    sizing: frozenset[int] = frozenset()  # Those whose lengths decide how many elements come.
    exact: frozenset[int] = frozenset()  # Those whose floats they compare, floor or the like.
    ignore_errors: bool = False
    # Whether they compute every element while choosing, and so on every host.
    compute_all: bool = False
    # Whether an error or an effect comes as in stock if it comes when they ask for the element.
    keep_errors_in_place: bool = True
    # Whether they ask for elements in the same groups in every run, which keeps rounding alike.
    fixed_groups: bool = False
    one_for_one: bool = True  # Whether they give one element for each that they take.
    divide: bool = False  # Whether they divide batches into shares.
    need_final_order: bool = False  # Whether other readers take the elements that they leave.
    is_view: bool = False  # Whether a view does all the choosing, for them and for this step.
    need_late_maps: bool = False  # Whether no map may run before its element is asked for.
    prefetch: float = 0  # How many of the loop's elements stock would compute early.
    per_element: int | None = 1  # How many elements here make one of those, if that is known.

    def but(self, **changes: Any) -> "Downstream":
        return dataclasses.replace(self, **changes)

    def without_first_column(self) -> "Downstream":
        """With a step in front that adds a first column."""
        deciding, sizing, exact = (
            frozenset(c - 1 for c in columns if c)
            for columns in (self.deciding, self.sizing, self.exact)
        )
        return self.but(deciding=deciding, sizing=sizing, exact=exact)

    def reordering(self) -> "Downstream":
        """With a step in front that drops elements, or gives them at another time."""
        return self.but(keep_errors_in_place=False, one_for_one=False)

    def batching(self, size: int | None) -> "Downstream":
        """With a step in front that makes batches."""
        return self.but(
            sizing=frozenset(),
            compute_all=self.compute_all or self.ignore_errors,
            fixed_groups=True,
            one_for_one=False,
            per_element=size and self.per_element and size * self.per_element,
        )


class BatchSize(NamedTuple):
    rows: int = 0  # 0 if it is not known.
    drops_remainder: bool = False


@dataclasses.dataclass
class Flow:
    """What is known of the elements after the steps so far. Each step brings it up to date."""

    first_slot: int  # The steps so far have this slot and all later ones.
    sources: list[int]  # The slots that count the passes which the elements' keys have.
    shuffles: list[int] = dataclasses.field(default_factory=list)  # The last of stock's shuffles.
    batch_levels: int = 0
    batch: BatchSize = dataclasses.field(default_factory=BatchSize)  # Of the last level.
    can_share_rows: bool = False  # Whether a host can compute its rows without the others.
    computed: set[int] = dataclasses.field(default_factory=set)  # The columns that maps made.
    all_computed: bool = False  # Whether an element has its values by the time it is chosen.
    is_impure: bool = False  # Whether it matters when a function so far is called.

    @classmethod
    def merging(cls, flows: Sequence["Flow"]) -> "Flow":
        """After a step that takes from several inputs."""
        return cls(
            flows[0].first_slot,
            [slot for flow in flows for slot in flow.sources],
            [slot for flow in flows for slot in flow.shuffles],
            min(flow.batch_levels for flow in flows),
            computed={column for flow in flows for column in flow.computed},
            is_impure=any(flow.is_impure for flow in flows),
        )

    def begin_batches(self, size: int = 0, drops: bool = False) -> None:
        self.batch_levels += 1
        self.batch, self.can_share_rows, self.all_computed = BatchSize(size, drops), True, False


@dataclasses.dataclass
class Slot:
    """As core/stream/passes.h describes it."""

    key: Key | None = None
    use: str = "-"
    pinned: int | None = None
    per_epoch: int = 1
    follows: list[int] = dataclasses.field(default_factory=list)
    sources: list[int] = dataclasses.field(default_factory=list)
    seeds: list[int] = dataclasses.field(default_factory=list)
    shared_seeds: list[int] = dataclasses.field(default_factory=list)


class Note(NamedTuple):
    """The end of a line of `explain`."""

    how: str = "in the reader"
    why: str = ""
    by_row: Mapping[str, str] = {}  # As `BatchedCode` has it.


def as_words(*values: Any) -> str:
    """A list is written as its length and its entries."""

    def words(value: Any) -> str:
        if isinstance(value, list):
            return as_words(len(value), *value)
        return str(int(value) if isinstance(value, int) else value)

    return " ".join(map(words, values))


@dataclasses.dataclass
class Program:
    """The attributes with no comment are those of core/stream/program.h."""

    host: Host
    length: Callable[[Any], int]  # Of a step, for the steps to use.
    has_draws: bool = False  # Whether any function is random.
    is_view: bool = False  # Whether a view does all the choosing.

    stages: list[str] = dataclasses.field(default_factory=list)
    slots: list[Slot] = dataclasses.field(default_factory=list)
    tensors: list[Any] = dataclasses.field(default_factory=list)  # Views, and the host's values.
    functions: list[Any] = dataclasses.field(default_factory=list)
    places: list[str] = dataclasses.field(default_factory=list)
    labels: list[str] = dataclasses.field(default_factory=list)
    ahead: int | None = None
    block: int | None = None
    threads: int = 0
    in_order: bool = False
    together: bool = True
    repeatable: bool = True

    batch: BatchSize = dataclasses.field(default_factory=BatchSize)  # As the last Flow has it.
    notes: dict[object, Note] = dataclasses.field(default_factory=dict)  # By each step's token.
    tokens: list[object] = dataclasses.field(default_factory=list)  # Of each stage's step.
    with_state: list[str] = dataclasses.field(default_factory=list)  # The names of such functions.
    draws_choose: bool = False  # Whether random numbers decide which elements come.
    # The maps that work row by row, each with whether it runs before rows are shared out.
    costly: list[tuple[str, bool]] = dataclasses.field(default_factory=list)
    mixing: list[str] = dataclasses.field(default_factory=list)  # The maps that need whole batches.
    # Those that every host runs in full.
    repeated: list[str] = dataclasses.field(default_factory=list)
    uses: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    positions: dict[Key, int] = dataclasses.field(default_factory=dict)
    # The shuffles that come several times and give their orders in turn, with how often.
    turns: dict[Key, int] = dataclasses.field(default_factory=dict)

    def stage(self, *words: Any) -> None:
        self.stages.append(as_words(*words))

    def tensor(self, value: Any) -> int:
        self.tensors.append(value)
        return len(self.tensors) - 1

    def function(self, code: Code, place: str = "") -> list[Any]:
        self.places.append(place)
        self.functions.append(code.body)
        return [len(self.functions) - 1, [*map(self.tensor, code.captured)]]

    def count_use(self, thing: Any) -> int:
        """How often the plan has had it before."""
        self.uses[thing] += 1
        return self.uses[thing] - 1

    def slot(self, counter: Counter | None = None, kind: int = 0, **fields: Any) -> int:
        """`kind` says among which steps it has its position."""
        slot = Slot(**fields)
        if counter:
            use = self.count_use(counter.key)
            slot.key, slot.use, slot.pinned = counter.key, str(use), counter.pinned
            position = self.count_use(("position", kind)) if counter.is_unseeded else 0
            if counter.keeps_order:
                position = self.positions.setdefault(counter.key, position)
            slot.seeds = counter.own_seeds(0 if counter.key in self.turns else use)
            slot.shared_seeds = [
                derive_seed(kind, position, n) if seed is None else seed
                for n, seed in enumerate(counter.shared_seeds)
            ]
        self.slots.append(slot)
        return len(self.slots) - 1

    def counting_slots(self, flow: Flow) -> list[int]:
        return [n for n in range(flow.first_slot, len(self.slots)) if self.slots[n].key]

    def repeat_slots(self, numbers: Any, times: int) -> None:
        for slot in (self.slots[n] for n in numbers):
            slot.per_epoch = min(slot.per_epoch * max(times, 1), LARGEST)

    def slot_words(self) -> tuple[list[str], list[str]]:
        """The slots, and the keys that they refer to."""
        keys = list(dict.fromkeys(slot.key.text for slot in self.slots if slot.key))
        return [
            as_words(
                keys.index(s.key.text) if s.key else -1,
                s.use,
                -1 if s.pinned is None else s.pinned,
                *(s.per_epoch, s.follows, s.sources, s.seeds, s.shared_seeds),
            )
            for s in self.slots
        ], keys


# The kinds of step that take a seed from their position.
GLOBAL_SHUFFLE, SHUFFLE, FUNCTION, SAMPLE = KINDS = range(4)
