"""The first step of a mixture of pipelines that no view can hold."""

import copy
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._graph.seeds import derive_seed
from tfsnap._native.library import ops
from tfsnap._read.steps.step import Later, Step, for_hosts
from tfsnap._read.steps.user_function import UserFunction
from tfsnap._read.stream import StreamBuilder
from tfsnap._read.view import View

Schedule = list[tuple[int, list[int]]]  # The first position of each phase, and its quotas.


def mix_words(schedule: Schedule) -> tuple[str, list[int]]:
    """The name of the kernels' step, and its numbers after the seed."""
    if len(schedule) == 1:
        return "mix", schedule[0][1]
    return "mixes", [len(schedule[0][1]), *(n for at, quotas in schedule for n in (at, *quotas))]


def _turns(schedule: Schedule, seed: int) -> tf.data.Dataset:
    (start, quotas), *later = schedule
    with tf.device("CPU:0"):
        turns = tf.data.Dataset.from_tensor_slices(ops.tfsnap_mix_turns(quotas, seed)).repeat()
    return turns.take(later[0][0] - start).concatenate(_turns(later, seed)) if later else turns


class Mix(Step):
    name = "mix"

    def __init__(self, sources: Sequence[Sequence[Step]], schedule: Schedule, seed: int):
        self._sources, self._schedule, self._seed = sources, schedule, seed
        turns = _turns(schedule, seed)
        self.stock = tf.data.Dataset.choose_from_datasets(
            [steps[-1].stock for steps in sources], turns, stop_on_empty_dataset=True
        )
        # Stock calls it endless if any source is, though it ends with the first one that does.
        lengths = (tf.get_static_value(steps[-1].stock.cardinality()) for steps in sources)
        if any(length != tf.data.INFINITE_CARDINALITY for length in lengths):
            self.stock = self.stock.filter(tf_private.unconverted(lambda *_: True))
        self.streams = all(step.streams for steps in sources for step in steps)

    def again(self, before: tf.data.Dataset) -> "Mix":
        return self

    def for_hosts(self, before: tf.data.Dataset, place: int) -> "Mix":
        sources = [for_hosts(steps, derive_seed(place, i)) for i, steps in enumerate(self._sources)]
        return Mix(sources, self._schedule, self._seed)

    def views(self) -> list[View]:
        return [view for steps in self._sources for view in steps[0].views()]

    def functions(self) -> list[UserFunction]:
        return [each for steps in self._sources for step in steps for each in step.functions()]

    def with_sources(self, change: Callable[[Step], Step]) -> "Mix":
        changed = copy.copy(self)
        changed._sources = [[*map(change, steps)] for steps in self._sources]
        return changed

    def look_back(self, later: Later, builder: StreamBuilder) -> Later:
        for steps in self._sources:
            builder.look_back(steps, later.reordering())
        return later

    def add_to(self, builder: StreamBuilder, later: Later) -> None:
        computed: set[int] = set()
        counts_passes = False
        for steps in self._sources:
            builder.add(steps, later.reordering())
            computed |= builder.computed
            counts_passes |= builder.counts_passes
        name, numbers = mix_words(self._schedule)
        builder.stage(name, self._seed, numbers)
        builder.computed, builder.counts_passes = computed, counts_passes
        builder.can_share_rows, builder.all_computed, builder.batch_size = False, False, 0
        builder.note(self.name)
