"""A plan with its program, from which every iterator gets its dataset."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from npsnap._plan.explain import TimedRun
from npsnap._plan.pipeline import BasePipeline, Use
from npsnap._plan.seeds import new_key
from npsnap._plan.step import UNKNOWN, Step
from npsnap._plan.steps import WithOptions
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._engine.host import TensorFlowHost
from tfsnap._native.library import ops


def _encoded(given: tf.data.Options, is_alone: bool) -> bytes:
    """`is_alone` says that an iterator runs only the plan's op, so there is nothing to tune."""
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # It reads ahead by itself.
    options = options.merge(given)
    if is_alone:
        options.autotune.enabled = False  # Stock's tuner can take seconds to stop.
        options.experimental_optimization.apply_default_optimizations = False
        options.experimental_optimization.inject_prefetch = False
    return tf_private.encode_options(options)


_NO_OPTIONS = tf_private.options_from([])
_NONE_GIVEN = [_encoded(_NO_OPTIONS, is_alone) for is_alone in (False, True)]


class Pipeline(BasePipeline):
    host: TensorFlowHost
    op = "tfsnap_plan"

    def __init__(self, plan: Step):
        super().__init__(plan, TensorFlowHost())
        self.spec = specs.as_spec(plan.schema)

    def with_plan(self, plan: Step) -> "Pipeline":
        return Pipeline(plan)

    @functools.cached_property
    def options(self) -> tf.data.Options:
        calls = [step.call for step in self.plan.walk() if isinstance(step, WithOptions)]
        return (
            tf_private.options_from(call.keywords["options"] for call in calls if call)
            if calls
            else _NO_OPTIONS
        )

    @property
    def unsaved_state(self) -> str:
        """Says what a state lacks, if anything."""
        names = " and ".join(self.program.with_state)
        return names and (
            f"the function {names} is stateful: it runs Python or changes a variable. What it "
            "keeps from call to call is not in the iterator's state, so a restored run may differ."
        )

    def timed_run(self, use: Use) -> TimedRun:
        key = new_key()
        with tf.device("CPU:0"):
            elements = iter(self.dataset(use.but(loop=key)))

        def report() -> list[tuple[int, str]]:
            with tf.device("CPU:0"):
                nanoseconds, setbacks = (each.numpy() for each in ops.tfsnap_step_times(key))
            texts = (each.decode(errors="replace") for each in setbacks)
            return list(zip(nanoseconds, texts, strict=True))

        return TimedRun(elements, report)

    def dataset(
        self,
        use: Use,
        *,
        is_alone: bool = True,
        export: tf.data.Dataset | None = None,
        others: Sequence[tf.data.Dataset] = (),
    ) -> tf.data.Dataset:
        """`others` are the forms that take over from a checkpoint which does not fit."""
        self.check_pieces(use)
        program, forms = self.program, [*([] if export is None else [export]), *others]
        counts_after, end_counts = self.counting(use)
        needs_length = use.reports_back or not (is_alone or export is not None)
        slots, keys = program.slot_words()
        views = (
            self.host.reader(each) if isinstance(each, View) else each for each in program.tensors
        )
        name = (
            self.op if self.op == Pipeline.op and tf.executing_eagerly() else f"{self.op}_dataset"
        )
        with tf.device("CPU:0"):
            variant = getattr(ops, name)(
                tf.constant(program.stages),
                tf.constant(slots),
                tf.constant(keys, tf.string),
                *(use.audience, use.least_epoch, use.loop, use.start),
                self.length() if needs_length else UNKNOWN,
                _NONE_GIVEN[is_alone]
                if self.options is _NO_OPTIONS
                else _encoded(self.options, is_alone),
                [
                    tf_private.variant_of(each) if isinstance(each, tf.data.Dataset) else each
                    for each in (*forms, *views)
                ],
                functions=program.functions,
                places=program.places,
                labels=program.labels,
                is_timed=use.is_timed,
                forms=len(forms),
                exported=export is not None,
                shared=use.shared,
                has_looks=bool(use.audience),
                counts_after=counts_after,
                end_counts=end_counts,
                reports_back=use.reports_back,
                ahead=-1 if program.ahead is None else program.ahead,
                block=program.block or 0,
                threads=program.threads,
                in_order=program.in_order,
                together=program.together,
                repeatable=program.repeatable,
                unsaved=self.unsaved_state,
                batch_size=program.batch.rows,
                drop_remainder=program.batch.drops_remainder,
                start_policy=use.accept,
                strict=use.strict,
                **specs.output_attrs(self.spec),
            )
        dataset = VariantDataset(variant, self.spec, options=self.options)
        # Functions and tables live only as long as their Python objects.
        dataset.holds = self, forms
        return dataset
