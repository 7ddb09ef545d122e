"""The datasets that versions 1 and 2 made of a plan, with the same keys in a checkpoint."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from npsnap._plan.builder import Program
from npsnap._plan.compiler import compile_fused
from npsnap._plan.fusing import Fused, as_view, fuse, never
from npsnap._plan.pipeline import Use
from npsnap._plan.seeds import derive_seed, new_key
from npsnap._plan.step import Step
from npsnap._plan.steps import Map, Shuffle
from npsnap._plan.steps.merging import Merging
from npsnap._plan.steps.mix import Mix
from npsnap._plan.steps.read import Read, Restack
from npsnap._plan.steps.share import Share, Shares
from npsnap._plan.steps.shuffle import ShuffleOfAll
from npsnap._plan.steps.zip import Zip
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.global_seed import global_seed
from tfsnap._base.variant_dataset import VariantDataset, apply_op
from tfsnap._engine import views
from tfsnap._engine.export import Export
from tfsnap._engine.host import TensorFlowHost
from tfsnap._engine.pipeline import Pipeline
from tfsnap._functions.user_function import call_with, element_of
from tfsnap._graph.nodes import NodeDef
from tfsnap._migrations.old_keys import KEY_SPEC, OldKeying
from tfsnap._migrations.old_plans import (
    Layout,
    OldPipeline,
    layouts_of,
    was_left_to_stock,
    with_old_repeats,
    with_old_seeds,
)
from tfsnap._native.library import ops


def _is_random(step: Step) -> bool:
    return isinstance(step, Map) and step.function.is_random


def _callable_on(step: Any, spec: tf_private.Spec) -> Any:
    """A map after the batch saw a host's share, and was traced again if that had other sizes."""
    pairs = zip(tf_private.leaves(spec), tf_private.leaves(step.function.before), strict=True)
    fits = all(new == old or new.is_subtype_of(old) for new, old in pairs)
    return step.function.as_callable() if fits else step.function.python


def _map_keywords(step: Any) -> dict[str, Any]:
    keywords = {name: value for name, value in step.call.keywords.items() if name != "map_func"}
    return keywords | ({} if step.calls is None else {"deterministic": True})


class _OldExport(Export):
    def __init__(self, pipeline: Pipeline, use: Use):
        super().__init__(pipeline.host)
        self._pipeline, self._use = pipeline, use
        # A restore has today's steps go on with the epoch after that of the reader's state,
        # or with `least_epoch`.
        slots = (slot for slot in pipeline.program.slots if slot.key and slot.pinned is None)
        self._counts = "".join(
            f" {s.key.text} {use.audience}/{s.use} {s.per_epoch} {use.least_epoch}"
            for s in slots
            if s.key
        )

    def of(self, plan: Step) -> tf.data.Dataset:
        return self.step(with_old_repeats(fuse(plan, never)))

    def read(self, view: View, *words: Any, **given: Any) -> tf.data.Dataset:
        counts = any(step.counter or step.name.startswith("mix") for step in view.steps)
        for name, *numbers in words:
            view = view.then(name, *numbers)
        return views.read(view, new_key() * counts + self._counts, **given)

    def step(self, step: Step) -> tf.data.Dataset:
        if not isinstance(step, Restack):
            return super().step(step)
        first, *on_rows = step.before.chain()
        assert isinstance(first, Read)
        return self.batches(Fused(first.view, tuple(on_rows)), None)

    def again(self, steps: tuple[Step, ...], dataset: tf.data.Dataset) -> tf.data.Dataset:
        for step in steps:
            if isinstance(step, Map):
                dataset = dataset.map(
                    _callable_on(step, dataset.element_spec), **_map_keywords(step)
                )
            else:
                dataset = self.call(step, dataset)
        return dataset

    def batches(self, fused: Fused, shares: Shares | None) -> tf.data.Dataset:
        """A view's batches or shares, with the steps on their rows."""
        hosts = [("hosts", *shares)] if shares else []
        plan = fused._replace(on_batches=()).as_plan()
        plan = Share(inputs=(plan,), shares=shares, dataset=plan) if shares else plan
        spec, empty = (
            specs.as_spec(plan.schema),
            self.host.empty_batch(plan.schema) if shares else [],
        )
        if not any(isinstance(step, Map) for step in fused.on_rows):
            return self.again(
                fused.on_rows, self.read(fused.view, *hosts, spec=spec, tensors=empty)
            )
        row = tf_private.unbatch_spec(specs.as_spec(fused.view.schema))
        rows = self.read(fused.view, *hosts, ("rows",), spec=(tf.TensorSpec([], tf.int64), row))
        for step in fused.on_rows:
            if isinstance(step, Map):
                function = _callable_on(step, rows.element_spec[1])
                mapped = tf_private.unconverted(
                    lambda place, row, f=function: (place, call_with(f, row))
                )
                rows = rows.map(mapped, **_map_keywords(step))
            else:
                rows = self.call(step, rows)
        count = self.read(fused.view).cardinality()
        regrouped = apply_op(ops.tfsnap_regroup_dataset, rows, spec, count, empty)
        stream = _Compiled(plan, Layout.VIEW)
        return stream.dataset(self._use, is_alone=False, export=regrouped, others=[regrouped])

    def cut(self, batches: tf.data.Dataset, share: Share) -> tf.data.Dataset:
        """One share of each batch."""
        first, _, total = share.shares

        def cut(leaf: Any, value: Any) -> Any:
            if (
                not tf_private.flat_specs(leaf)
                or getattr(leaf, "shape", tf.TensorShape(None)).rank == 0
            ):
                return value
            is_ragged = isinstance(value, tf.RaggedTensor)
            rows = value.nrows(tf.int64) if is_ragged else tf.shape(value, tf.int64)[0]
            start, end = (
                n * (rows // total) + tf.minimum(tf.cast(n, tf.int64), rows % total)
                for n in (first, first + 1)
            )
            if not isinstance(value, tf.SparseTensor):
                return value[start:end]
            inner = value.dense_shape[1:]
            return tf.sparse.slice(
                value, tf.concat([[start], 0 * inner], 0), tf.concat([[end - start], inner], 0)
            )

        spec = batches.element_spec
        mapped = batches.map(
            tf_private.unconverted(
                lambda *given: tf_private.map_leaves(cut, spec, element_of(spec, given))
            )
        )
        return VariantDataset(tf_private.variant_of(mapped), specs.as_spec(share.schema), [mapped])


class _Compiled(OldPipeline):
    """For a plan that is fused already."""

    @functools.cached_property
    def program(self) -> Program:
        return compile_fused(self.plan, self.host)[0]


class _WithKeys(OldPipeline):
    """A share whose later maps draw had a first column with a key for them."""

    def __init__(self, plan: Step, layout: Layout):
        super().__init__(plan, layout)
        self.spec = KEY_SPEC, self.spec
        self.program.stage("view_keys", False)


def _for_hosts(plan: Step, first_place: int = 0) -> Step:
    """A shuffle with no seed had one from its place, which counted the fused steps as one."""
    first, *rest = plan.chain()
    if isinstance(first, Mix):
        first = first.but(
            inputs=tuple(
                _for_hosts(each, derive_seed(first_place, n)) for n, each in enumerate(first.inputs)
            )
        )
    for place, step in enumerate(rest, first_place + 1):
        if isinstance(step, Shuffle) and step.counter:
            known = global_seed()
            seed = derive_seed(place) if step.seed is None else step.seed
            seeds = tf_private.NO_GLOBAL_SEED if known is None else known, seed % (2**31 - 1)
            step = step.but(
                counter=dataclasses.replace(step.counter, seeds=seeds, shared_seeds=seeds)
            )
        first = step.but(inputs=(first,))
    return first


def _of_share(pipeline: Pipeline, use: Use, export: _OldExport) -> tf.data.Dataset:
    steps = with_old_seeds(pipeline.plan).chain()
    at = next(n for n, step in enumerate(steps) if isinstance(step, Share))
    share, after = steps[at], tuple(steps[at + 1 :])
    assert isinstance(share, Share)
    if (fused := as_view(share.before)) and len(fused.view.batches) == 1:
        read = with_old_repeats(Read(view=fused.view))
        assert isinstance(read, Read)
        batches = export.batches(fused._replace(view=read.view), share.shares)
        dataset = export.again(fused.on_batches + after, batches)
        if any(map(_is_random, fused.rest + after)):
            whole = OldPipeline(pipeline.plan, Layout.VIEW)
            dataset = whole.dataset(use, is_alone=False, export=dataset, others=[dataset])
        return dataset
    stock = export.cut(export.step(_for_hosts(with_old_repeats(fuse(share.before, never)))), share)
    old = layouts_of(Pipeline(pipeline.plan.chain()[at]), has_bookmark=True)[0]
    if not any(map(_is_random, after)):
        return export.again(after, old.dataset(use, is_alone=False, export=stock))
    key = tf.zeros([2], tf.int64)
    stock = stock.map(tf_private.unconverted(lambda *given: (key, element_of(share.schema, given))))
    keyed, keying = (
        _WithKeys(old.plan, old.layout).dataset(use, is_alone=False, export=stock),
        OldKeying(),
    )
    for step in after:
        if not isinstance(step, Map):
            keyed = export.call(step, keyed)
            continue
        call = keying.function(step).as_callable() if _is_random(step) else None
        plain = _callable_on(step, keyed.element_spec[1])
        mapped = tf_private.unconverted(
            lambda k, x, call=call, plain=plain: (k, call(k, x) if call else call_with(plain, x))
        )
        keyed = keyed.map(mapped, **_map_keywords(step))
    return keyed.map(tf_private.unconverted(lambda _, element: element))


def _with_stocks_zip(plan: Step, export: _OldExport) -> tf.data.Dataset:
    """In version 1, `zip` and all the steps after it were stock's."""
    first, *rest = plan.chain()
    if not isinstance(first, Zip):
        return export.of(plan)
    sides = [_with_stocks_zip(with_old_seeds(side), export) for side in first.sides]
    dataset = tf.data.Dataset.zip(tf_private.with_leaves(first.outline, sides))
    of_sides = sum(len(fused.rest) for fused in map(as_view, first.sides) if fused)
    return functools.reduce(
        lambda so_far, step: export.call(step, so_far), rest[of_sides:], dataset
    )


def _could_run(plan: Step) -> bool:
    """Whether only stock's own methods come after the first step that was left to it."""
    if not was_left_to_stock(plan):
        return True
    is_stocks = (plan.call and not isinstance(plan, ShuffleOfAll)) or isinstance(plan, Merging)
    return bool(is_stocks) and all(map(_could_run, plan.inputs))


def _under_stocks_steps(plan: Step, use: Use, form: int) -> tf.data.Dataset:
    """`form` chooses among the old forms of the datasets that those steps took."""
    if not was_left_to_stock(plan):
        return old_forms(Pipeline(plan), use)[form]
    inputs = [_under_stocks_steps(each, use, form) for each in plan.inputs]
    return Export(TensorFlowHost()).after(plan, inputs)


def old_forms(pipeline: Pipeline, use: Use) -> list[tf.data.Dataset]:
    """The first is what version 2 has replayed, and the last what version 1 has."""
    if any(step.counter and step.counter.pinned is not None for step in pipeline.plan.walk()):
        return []
    if was_left_to_stock(pipeline.plan):
        return (
            [_under_stocks_steps(pipeline.plan, use, n) for n in (0, -1)]
            if _could_run(pipeline.plan)
            else []
        )
    plan, export = with_old_seeds(pipeline.plan), _OldExport(pipeline, use)
    if pipeline.share:
        dataset = _of_share(pipeline, use, export)
        return [apply_op(ops.tfsnap_epoch_end_dataset, dataset, pipeline.spec, "")]
    forms, (first, *rest) = [export.of(plan)], fuse(plan, never).chain()
    is_a_stream = not (isinstance(first, Read) and all(step.one_for_one for step in rest))
    if is_a_stream and not any(isinstance(step, Restack) for step in fuse(plan, never).walk()):
        forms.insert(
            0,
            OldPipeline(pipeline.plan, Layout.STREAM).dataset(use, is_alone=False, export=forms[0]),
        )
    first, *rest = plan.chain()
    if isinstance(first, Zip) and all(step.call for step in rest):
        forms.append(_with_stocks_zip(plan, export))
    return forms


def replayed_form(version: int) -> Any:
    """For `Graph.of`: which of a plan's forms a version has replayed."""

    def form(plan: NodeDef) -> int | None:
        forms, exported = plan.attr["forms"].i, plan.attr["exported"].b
        if plan.op == "TfsnapOldPlanDataset" or forms == exported:
            return 0 if exported else None
        return forms - 1 if version == 1 else int(exported)

    return form
