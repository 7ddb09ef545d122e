"""A plan in stock's ops, for a save, the tf.data service or a graph to examine and to run.

A save's fingerprint is of this graph, so a plan must keep the one that it has.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from npsnap._plan.builder import Downstream, Flow, Program
from npsnap._plan.compiler import length_of
from npsnap._plan.fusing import fuse, never
from npsnap._plan.step import INFINITE, Step
from npsnap._plan.steps import Repeat, Shuffle
from npsnap._plan.steps.listed import Listed
from npsnap._plan.steps.merging import Choose, Merging, Sample, ZipOfStreams
from npsnap._plan.steps.mix import Mix, Schedule
from npsnap._plan.steps.pooling import Pooling
from npsnap._plan.steps.read import Read, Restack
from npsnap._plan.steps.records import Records
from npsnap._plan.steps.share import Share
from npsnap._plan.steps.window import StackedWindows
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.variant_dataset import VariantDataset, apply_op
from tfsnap._engine import views
from tfsnap._engine.host import TensorFlowHost, as_callables
from tfsnap._graph.graph import Graph
from tfsnap._native.library import ops

# Stock calls a choice among datasets endless if any of them is, though it may end with the first
# that does. A step with this predicate hides that length.
_ALWAYS = tf_private.unconverted(lambda *_: True)


def _has_no_op(step: Step) -> bool:
    if isinstance(step, Pooling):  # Its op cannot see where a pass or a mixture's phase begins.
        return any(
            isinstance(each, Repeat) or (isinstance(each, Mix) and len(each.schedule) > 1)
            for each in step.walk()
        )
    return isinstance(step, Share) or bool(step.counter and step.counter.pinned is not None)


def can_export(plan: Step) -> bool:
    """Stock has no ops for a share, a fixed epoch, or maps on the rows of shuffled batches."""
    if any(map(_has_no_op, plan.walk())):
        return False
    return not any(isinstance(step, Restack) for step in fuse(plan, never).walk())


def _on_other_input(made: tf.data.Dataset, before: tf.data.Dataset) -> tf.data.Dataset:
    """The same op, which spares its function a second trace."""
    graph = Graph.of(tf_private.variant_of(made), nested=False)
    hole = graph.top.add("Placeholder", dtype={"type": tf.variant.as_datatype_enum})
    graph.node(graph.output).input[0] = hole.name
    graph.captured[hole.name] = tf_private.variant_of(before)
    return VariantDataset(graph.build(), made.element_spec, [before, made])


def _turns(schedule: Schedule, seed: int) -> tf.data.Dataset:
    (start, quotas), *later = schedule
    with tf.device("CPU:0"):
        turns = tf.data.Dataset.from_tensor_slices(ops.tfsnap_mix_turns(quotas, seed)).repeat()
    return turns.take(later[0][0] - start).concatenate(_turns(later, seed)) if later else turns


@contextlib.contextmanager
def _seeds_of(step: Step) -> Iterator[int | None]:
    """Gives the `seed` with which stock comes to the step's seeds."""
    assert step.counter
    is_open = step.counter.is_unseeded and step.counter.global_seed is None
    first, second = (None, None) if is_open else step.counter.seeds[:2]
    with tf_private.global_seed_as(first):
        yield second


def _merged(step: Merging, inputs: list[tf.data.Dataset]) -> tf.data.Dataset:
    if isinstance(step, ZipOfStreams):
        return tf.data.Dataset.zip(tf_private.with_leaves(step.outline, inputs))
    if isinstance(step, Choose):
        return tf.data.Dataset.choose_from_datasets(inputs[:-1], inputs[-1], step.stops)
    if isinstance(step, Sample):
        with _seeds_of(step) as seed:
            return tf.data.Dataset.sample_from_datasets(
                inputs, step.weights, seed, step.stops, step.rerandomizes
            )
    assert step.call
    return tf.data.Dataset.concatenate(*inputs, **step.call.keywords)


class Export:
    """Subclasses change how a step is exported."""

    def __init__(self, host: TensorFlowHost):
        self.host = host
        self._shuffles: dict[object, tf.data.Dataset] | None = None

    def of(self, plan: Step) -> tf.data.Dataset:
        # Under stock's steps with several inputs, the uses of one shuffle take its orders in turn.
        self._shuffles = {} if any(isinstance(step, Merging) for step in plan.walk()) else None
        return self.step(fuse(plan, never))

    def step(self, step: Step) -> tf.data.Dataset:
        if isinstance(step, Read):
            return self.read(step.view)
        made = self.after(step, [*map(self.step, step.inputs)])
        if isinstance(step, Shuffle) and self._shuffles is not None:
            return self._shuffles.setdefault(step.token, made)
        return made

    def after(self, step: Step, inputs: list[tf.data.Dataset]) -> tf.data.Dataset:
        if isinstance(step, Listed):
            return tf.data.Dataset.from_tensor_slices(self.host.constant(step.values))
        if isinstance(step, Records) and not step.call:
            return tf.data.TFRecordDataset(inputs[0], *step.reading[:3])
        if isinstance(step, StackedWindows) and step.window:
            return self.call(step, self.call(step.window, inputs[0]))
        if isinstance(step, Merging):
            return self._with_true_length(step, _merged(step, inputs))
        if isinstance(step, Mix):
            return self._mix(step, inputs)
        if isinstance(step, Pooling):
            return self._pool(step, inputs[0])
        return self.call(step, inputs[0])

    def read(self, view: View) -> tf.data.Dataset:
        """A shuffle that had no seed gets its own only in a graph, which runs what is exported.

        Otherwise the kernel derives one from the snapshots, so that a save can be resumed.
        """
        keys = [step.counter.key.text for step in view.steps if step.counter]
        steps = []
        for step in view.steps:
            seeds: tuple[int, ...] = ()
            if step.counter and step.counter.is_unseeded and not self.host.is_eager:
                seeds = step.counter.seeds
            steps.append(step._replace(numbers=(*step.numbers, *seeds)))
        return views.read(dataclasses.replace(view, steps=tuple(steps)), keys[-1] if keys else "")

    def call(self, step: Step, before: tf.data.Dataset) -> tf.data.Dataset:
        assert step.call
        method, keywords, original = step.call
        if original and tf_private.is_eager(original.value) and tf.executing_eagerly():
            return _on_other_input(original.value, before)
        stock: Callable[..., Any] = getattr(tf.data.Dataset, method)
        if not isinstance(step, Shuffle):
            return stock(before, **as_callables(keywords))
        with _seeds_of(step) as seed:
            return stock(before, **keywords | {"seed": seed})

    def _mix(self, step: Mix, inputs: list[tf.data.Dataset]) -> tf.data.Dataset:
        turns = _turns(step.schedule, step.seed or 0)
        mixed = tf.data.Dataset.choose_from_datasets(inputs, turns, stop_on_empty_dataset=True)
        return mixed if length_of(step, self.host) == INFINITE else mixed.filter(_ALWAYS)

    def _with_true_length(self, step: Step, made: tf.data.Dataset) -> tf.data.Dataset:
        is_wrong = (
            tf.get_static_value(made.cardinality()) == INFINITE
            and length_of(step, self.host) != INFINITE
        )
        return made.take_while(_ALWAYS) if is_wrong else made

    def _pool(self, step: Pooling, before: tf.data.Dataset) -> tf.data.Dataset:
        """One op runs the step's stages on its input's tensors. It takes the words of version 2."""
        program = Program(self.host, lambda _: 0)
        step.add_to(program, Downstream(), Flow(0, []))
        first, *rest = program.stages
        stages = [first.replace(" 1 ", " 1 - - ", 1), *(f"{stage} 0" for stage in rest)]
        return apply_op(
            ops.tfsnap_stages_dataset, before, specs.as_spec(step.schema), stages, program.tensors
        )
