"""Turns steps into the stages of a stream. kernels/stream/stage.h says what those are."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfsnap._base import specs, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset, apply_op
from tfsnap._graph.element_function import ElementFunction
from tfsnap._native.library import ops
from tfsnap._read.steps.step import Later, Step
from tfsnap._read.view import Shares, StartState, View, new_key

KEY_SPEC = tf.TensorSpec([None], tf.int64)  # Of the key by which a map draws random numbers.


class SharedKey:
    """The key of a step's state in the kernels, which lives at least as long as this."""

    def __init__(self) -> None:
        self.text = new_key()
        with tf.init_scope(), tf.device("CPU:0"):
            self._holder = ops.tfsnap_hold_step(self.text)


class Note(NamedTuple):
    """A line of `explain`."""

    step: str
    how: str = "in the reader"
    why: str = ""


def _as_words(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_words, [len(value), *value]))
    return str(int(value) if isinstance(value, int) else value)


def _with_random_keys(dataset: tf.data.Dataset) -> tf.data.Dataset:
    def with_key(*element: Any) -> Any:
        return tf.random.uniform([2], 0, 2**62, tf.int64), element

    return dataset.map(tf_private.unconverted(with_key))


@dataclasses.dataclass
class StreamBuilder:
    """Each step first tells it what concerns the whole pipeline, and then adds its stages."""

    epoch_key: str = ""
    shares: Shares | None = None
    epoch: int | None = None  # The one epoch that it is for, under `distribute`.
    view_has_the_order: bool = False  # Whether it only maps the rows of a view's batches.
    is_keyed: bool = False  # Whether it has a KeyedMap.

    # Of the whole pipeline.
    asked_to_look_ahead: bool = False
    needs_final_order: bool = False

    # Of the steps so far.
    batch_levels: int = 0
    batch_size: int = 0  # Of the last level, if it is known; negative with drop_remainder.
    can_share_rows: bool = False  # Whether a host can compute its rows without the others.
    computed: set[int] = dataclasses.field(default_factory=set)  # The columns that maps made.
    all_computed: bool = False  # Whether an element has its values by the time it is chosen.
    counts_passes: bool = False  # Whether other iterators see how many passes have begun.
    has_impure: bool = False
    has_state: bool = False  # In a function.
    in_order: bool = False
    repeatable: bool = True  # Whether the same elements are chosen each time.
    random_choice: str = ""  # A step whose random numbers choose elements.
    # The maps with no batched form, each with whether it runs before rows are shared out.
    costly: list[tuple[str, bool]] = dataclasses.field(default_factory=list)

    stages: list[str] = dataclasses.field(default_factory=list)
    notes: list[Note] = dataclasses.field(default_factory=list)
    _tensors: list[tf.Tensor] = dataclasses.field(default_factory=list)
    _functions: list[Any] = dataclasses.field(default_factory=list)
    _keys: list[str] = dataclasses.field(default_factory=list)

    @property
    def has_batches(self) -> bool:
        return self.batch_levels > 0

    def look_back(self, steps: Sequence[Step], later: Later) -> list[Later]:
        """What is later for each step."""
        found = []
        for step in reversed(steps):
            found.append(later)
            later = step.look_back(later, self)
        return found[::-1]

    def add(self, steps: Sequence[Step], later: Later) -> None:
        for step, after in zip(steps, self.look_back(steps, later), strict=True):
            step.add_to(self, after)

    def stage(self, *words: Any) -> None:
        """A list among the words is written as its length and its entries."""
        self.stages.append(" ".join(map(_as_words, words)))

    def note(self, step: str, how: str = "in the reader", why: str = "") -> None:
        self.notes.append(Note(step, how, why))

    def note_choice(self, function: ElementFunction, step: str) -> None:
        """Notes a function whose results decide which elements come."""
        self.repeatable &= function.is_pure
        if function.is_random:
            self.random_choice = step

    def tensor(self, tensor: tf.Tensor) -> int:
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def function(self, traced: Any) -> list[Any]:
        self._functions.append(traced)
        return [len(self._functions) - 1, [*map(self.tensor, traced.captured_inputs)]]

    def keep(self, key: str) -> str:
        """Has the dataset keep the state under a key alive."""
        self._keys.append(key)
        return key

    def examining(self, later: Later, name: str) -> list[Any]:
        """The words of kernels/stream/examining_stage.h."""
        return [self.asked_to_look_ahead or not self.has_impure, later.cache or "-", name]

    def passes_per_epoch(self, later: Later) -> int:
        """The word of kernels/stream/pass_counter.h."""
        if later.cache:
            return 0
        return later.passes if self.shares else -1

    def read(self, view: View, later: Later) -> None:
        if self.needs_final_order or (self.shares and self.shares.total > 1):
            view = view.then("final")
        passes = self.passes_per_epoch(later)
        if self.epoch is not None:
            passes = int(not later.cache)
        self.stage("items", self.tensor(tf_private.variant_of(view.read())), passes)
        size, drop_remainder = view.batches[-1] if view.batches else (0, False)
        self.batch_levels, self.batch_size = len(view.batches), -size if drop_remainder else size
        self.computed, self.all_computed, self.can_share_rows = set(), False, False
        self.counts_passes = passes < 0 and bool(view.epoch_key)

    def begin_batches(self, size: int) -> None:
        self.batch_levels += 1
        self.batch_size, self.can_share_rows, self.all_computed = size, True, False

    def build_on(self, before: tf.data.Dataset, spec: Spec) -> tf.data.Dataset:
        """Stages that call no function, as a step on top of any dataset."""
        return apply_op(ops.tfsnap_stages_dataset, before, spec, self.stages, self._tensors)

    def build(
        self,
        stock: tf.data.Dataset,
        spec: Spec,
        *,
        start: StartState | None = None,
        advance_epoch_at_end: bool = False,
        history: str = "",
        gives_keys: bool = False,
    ) -> tf.data.Dataset:
        """The stream's dataset. `stock` is the same pipeline in stock's ops."""
        divides = self.shares is not None and not self.view_has_the_order
        text, strict = start or StartState()
        with tf.device("CPU:0"):
            empty = specs.flat_empty_batch(spec) if divides else []
            if gives_keys:
                stock, spec = _with_random_keys(stock), (KEY_SPEC, spec)
            variant = ops.tfsnap_stream_dataset(
                tf_private.variant_of(stock),
                self.stages,
                tf.constant(self._keys, tf.string),
                self.epoch_key,
                history,
                text,
                self._tensors + empty,
                functions=self._functions,
                hosts=list(self.shares or ()) if divides else [],
                shares_rows=divides and self.can_share_rows,
                batch_size=0 if self.shares else self.batch_size,
                steady=advance_epoch_at_end,
                strict=strict,
                # Without a prefetch, a program may rely on when its function runs.
                looks_ahead=self.asked_to_look_ahead or not self.has_impure,
                in_order=self.in_order,
                repeatable=self.repeatable,
                keyed=self.is_keyed and not self.has_state,
                gives_keys=gives_keys,
                **specs.output_attrs(spec),
            )
        return VariantDataset(variant, spec, [stock])
