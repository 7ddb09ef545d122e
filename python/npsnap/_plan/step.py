"""A plan is a tree of steps, and is named by its last. A step is plain data that never changes."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.host import Host
from npsnap._plan.schema import Schema
from npsnap._plan.seeds import Counter
from npsnap._plan.view import View

INFINITE, UNKNOWN = -1, -2  # Lengths, as tf.data has them.

_S = TypeVar("_S", bound="Step")


class Call(NamedTuple):
    """A call of stock's method that gives the same elements as a step."""

    method: str
    keywords: dict[str, Any]
    original: Any = None  # As `Made` has it, for as long as the step is where it was made.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    inputs: tuple["Step", ...] = ()
    call: Call | None = None
    counter: Counter | None = None
    token: object = dataclasses.field(default_factory=object)  # The same in all its copies.
    made_in: int = dataclasses.field(default_factory=os.getpid)  # A process.

    # Such a step leaves each element in its place, so later positional steps can go before it.
    one_for_one: ClassVar[bool] = False
    needs_view: ClassVar[bool] = False  # Whether it can run only as part of a view.
    added_levels: ClassVar[int] = 0  # Of batches.
    makes_elements: ClassVar[bool] = False  # Whether it has a schema of its own, from several rows.

    @classmethod
    def of(cls, before: "Step", host: Host, call: Call) -> "Step":
        """The step for a call of one of stock's methods. It may raise LeftToStock."""
        return cls(inputs=(before,), call=call)

    @property
    def before(self) -> "Step":
        return self.inputs[0]

    @property
    def name(self) -> str:
        """As the user would know it."""
        assert self.call
        return self.call.method

    @property
    def identity(self) -> Hashable:
        """Equal for steps that choose alike, even if they are from separate calls."""
        return self.name

    @functools.cached_property
    def schema(self) -> Schema:
        return self._schema()

    def _schema(self) -> Schema:
        return self.before.schema

    @property
    def batch_levels(self) -> int:
        return max((self.before.batch_levels if self.inputs else 0) + self.added_levels, 0)

    def length(self, *before: int) -> int:
        """How many elements it gives, if its inputs give so many. A view counts its own."""
        return before[0]

    def fuse(self, *views: View) -> View | None:
        """The view that has this step after its inputs' views, if a view can run it."""
        return None

    def look_back(self, downstream: Downstream) -> Downstream:
        """What is downstream of its inputs."""
        return downstream

    def look_back_at_each(self, downstream: Downstream) -> list[Downstream]:
        """The same, input by input."""
        return [self.look_back(downstream)] * len(self.inputs)

    def add_to(self, program: Program, downstream: Downstream, *flows: Flow) -> Flow:
        """Adds its stages to those of its inputs."""
        return flows[0]

    def again(self, before: "Step", host: Host) -> "Step":
        """The same call on other elements with the same schema, as a step of its own."""
        counter = self.counter and dataclasses.replace(self.counter, key=host.key())
        return self.moved(before).but(counter=counter, token=object())

    def with_index(self, before: "Step", host: Host) -> "Step | None":
        """The same call on elements that have their index, if it leaves their values alone."""
        return self.again(before, host)

    def but(self: _S, **changes: Any) -> _S:
        return dataclasses.replace(self, **changes)

    def moved(self: _S, before: "Step") -> _S:
        return self.but(inputs=(before,), call=self.call and self.call._replace(original=None))

    def walk(self) -> Iterator["Step"]:
        """The steps of the plan, each after its inputs."""
        for before in self.inputs:
            yield from before.walk()
        yield self

    def chain(self) -> list["Step"]:
        """The steps from the last one that does not have one input, up to this."""
        return [*self.before.chain(), self] if len(self.inputs) == 1 else [self]

    def changed(self, change: Callable[["Step"], "Step"]) -> "Step":
        """The plan with each of its steps changed."""
        return change(self.but(inputs=tuple(before.changed(change) for before in self.inputs)))
