"""A position in a view as plain data. kernels/format/view_state.h has the text form."""

import operator
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfsnap import _serialize, _tf_private
from tfsnap._recipe import Recipe
from tfsnap._view import Start

State = dict[str, Any]

_STRINGS = ("view", "hosts", "identity")
_LISTS = ("starts", "taken")
_NUMBERS = "version snapshots epoch next_epoch examples share row consumed origin at".split()


def build(recipe: Recipe, *, steady: bool, start: Start | None = None) -> tf.data.Dataset:
    """The pipeline, with checkpoints that count what is consumed and hold no buffer."""
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    if recipe.bare:
        options.autotune.enabled = False  # As in `Dataset.__iter__`.
    built = recipe.build(steady=steady, start=start).with_options(options)
    return _tf_private.VariantDataset(_tf_private.variant_of(built), built.element_spec, [built])


def get(iterator: Any) -> State:
    """The position of an iterator over what `build` has made."""
    return within(_serialize.stock_state(iterator, "IGNORE"))


def within(stock_state: tf.Tensor) -> State:
    text = _tf_private.saved_string(stock_state, b"::TfsnapRead@@state")
    if text is None:
        raise ValueError("This iterator's checkpoint has no position in a tfsnap view.")
    state: State = {}
    for field in text.decode().rstrip(";").split(";")[1:]:
        key, _, value = field.partition("=")
        if key in _LISTS:
            state[key] = [int(n) for n in value.split(",") if n]
        else:
            state[key] = value if key in _STRINGS else int(value)
    return state


def as_start(state: Any, strict: bool = True) -> Start:
    if not isinstance(state, Mapping):
        raise TypeError(f"The state must be the dict from get_state; got {type(state).__name__}.")

    def number(key: str, value: Any) -> str:
        # Other frameworks' checkpoints give numbers back as arrays, and some JSON as floats.
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        try:
            return str(operator.index(value))
        except TypeError:
            raise ValueError(f"{key!r} in the state must be a whole number: {value!r}.") from None

    fields = []
    for key in sorted(state.keys() & {*_STRINGS, *_LISTS, *_NUMBERS}):
        value = state[key]
        if key in _LISTS:
            value = ",".join(number(key, n) for n in value)
        elif key in _NUMBERS:
            value = number(key, value)
        elif not isinstance(value, str) or ";" in value:
            raise ValueError(f"{key!r} in the state must be the string from get_state: {value!r}.")
        fields.append(f"{key}={value}")
    return Start(";".join(["tfsnap-state", *fields]), bool(strict))


def restart(resource: tf.Tensor, dataset: tf.data.Dataset) -> None:
    """Points an iterator's resource at a dataset, also for functions that have captured it."""
    with tf.device("CPU:0"):
        tf.raw_ops.MakeIterator(dataset=_tf_private.variant_of(dataset), iterator=resource)


class NumpyIterator(tf.data.NumpyIterator):
    """Stock's iterator of read-only arrays, which are not copied, with a plain-data position."""

    def __init__(self, recipe: Recipe, owner: tf.data.Dataset):
        self._recipe = recipe
        self._datasets = owner, build(recipe, steady=False)
        super().__init__(self._datasets[1])

    def get_state(self) -> State:
        """As `ResumableIterator.get_state`."""
        return get(self)

    def set_state(self, state: State, strict: bool = True) -> None:
        """As `ResumableIterator.set_state`."""
        dataset = build(self._recipe, steady=False, start=as_start(state, strict))
        restart(_tf_private.iterator_resource(self), dataset)
        self._datasets = self._datasets[0], dataset
