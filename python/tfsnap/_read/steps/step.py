"""A recorded call of a dataset method, which knows each of the ways in which it can run."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._read.view import View

if TYPE_CHECKING:
    from tfsnap._read.steps.user_function import UserFunction
    from tfsnap._read.stream import StreamBuilder


@dataclasses.dataclass(frozen=True)
class Later:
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
    passes: int = 1  # How many they begin in an epoch.
    cache: str = ""  # The key of the nearest cache among them.

    def but(self, **changes: object) -> "Later":
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def without_first_column(self) -> "Later":
        """With a step in front that adds a first column."""
        deciding, sizing, exact = (
            frozenset(c - 1 for c in columns if c)
            for columns in (self.deciding, self.sizing, self.exact)
        )
        return self.but(deciding=deciding, sizing=sizing, exact=exact)

    def reordering(self) -> "Later":
        """With a step in front that drops elements, or gives them at another time."""
        return self.but(keep_errors_in_place=False, one_for_one=False)


class Step(abc.ABC):
    """A subclass's constructor takes stock's dataset before the step, and the call's arguments.

    It makes stock's own call, so that wrong arguments raise stock's errors.
    """

    name: str  # As the user would know it.
    stock: tf.data.Dataset  # Stock's dataset after the step.
    one_for_one = False  # Such a step may run after later ones that only choose by position.
    streams = True  # Whether a stream can run it, with these arguments.

    @abc.abstractmethod
    def again(self, before: tf.data.Dataset) -> "Step":
        """The same call on another dataset with the same spec."""

    def with_index(self, before: tf.data.Dataset) -> "Step | None":
        """The same call on elements that have their index, if it leaves their values alone."""
        return self.again(before)

    def for_hosts(self, before: tf.data.Dataset, place: int) -> "Step":
        """The same call, with nothing left open on which hosts could disagree."""
        return self.again(before)

    def views(self) -> list[View]:
        """Those that it reads by itself."""
        return []

    def functions(self) -> list["UserFunction"]:
        """The user's functions that it calls."""
        return []

    def with_sources(self, change: Callable[["Step"], "Step"]) -> "Step":
        """If it has pipelines of its own, the same step with each of their steps changed."""
        return self

    def fuse(self, view: View) -> View | None:
        """The view with this step at its end, if a view can run it."""
        return None

    def look_back(self, later: Later, builder: "StreamBuilder") -> Later:
        """What is later for the step before this one."""
        return later

    @abc.abstractmethod
    def add_to(self, builder: "StreamBuilder", later: Later) -> None:
        """Adds its stages to a stream, and its line to the explanation."""


def every_column(dataset: tf.data.Dataset) -> frozenset[int]:
    return frozenset(range(len(tf_private.flat_specs(dataset.element_spec))))


def for_hosts(steps: Sequence[Step], first_place: int = 0) -> tuple[Step, ...]:
    """The same steps, with state of their own, and in an order on which all hosts agree."""
    made: list[Step] = []
    for place, step in enumerate(steps, first_place):
        made.append(step.for_hosts(made[-1].stock if made else step.stock, place))
    return tuple(made)
