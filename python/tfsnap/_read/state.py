"""A position in a view as plain data. kernels/format/view_state.h has the text form."""

import operator
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.serialize import stock_state
from tfsnap._read.view import StartState

State = dict[str, Any]

_STRINGS = ("view", "hosts", "identity")
_LISTS = ("starts", "taken")
_NUMBERS = "version snapshots epoch next_epoch examples share row consumed origin at".split()


def build_checkpointable(
    pipeline: ReadPipeline, *, advance_epoch_at_end: bool, start: StartState | None = None
) -> tf.data.Dataset:
    """The pipeline, with checkpoints that count what is consumed and hold no buffer."""
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    if pipeline.fully_fused:
        options.autotune.enabled = False  # As in `Dataset.__iter__`.
    built = pipeline.build(advance_epoch_at_end=advance_epoch_at_end, start=start).with_options(
        options
    )
    return VariantDataset(tf_private.variant_of(built), built.element_spec, [built])


def state_of(iterator: Any) -> State:
    """The position of an iterator over what `build_checkpointable` has made."""
    return parse_state(stock_state(iterator, "IGNORE"))


def parse_state(serialized: tf.Tensor) -> State:
    text = _saved_string(serialized, b"::TfsnapRead@@state")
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


def as_start_state(state: Any, strict: bool = True) -> StartState:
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
    return StartState(";".join(["tfsnap-state", *fields]), bool(strict))


def restart_iterator(resource: tf.Tensor, dataset: tf.data.Dataset) -> None:
    """Points an iterator's resource at a dataset, also for functions that have captured it."""
    with tf.device("CPU:0"):
        tf.raw_ops.MakeIterator(dataset=tf_private.variant_of(dataset), iterator=resource)


class NumpyIterator(tf.data.NumpyIterator):
    """Stock's iterator of read-only arrays, which are not copied, with a plain-data position."""

    def __init__(self, pipeline: ReadPipeline, owner: tf.data.Dataset):
        self._pipeline = pipeline
        self._datasets = owner, build_checkpointable(pipeline, advance_epoch_at_end=False)
        super().__init__(self._datasets[1])

    def get_state(self) -> State:
        """As `ResumableIterator.get_state`."""
        return state_of(self)

    def set_state(self, state: State, strict: bool = True) -> None:
        """As `ResumableIterator.set_state`."""
        dataset = build_checkpointable(
            self._pipeline, advance_epoch_at_end=False, start=as_start_state(state, strict)
        )
        restart_iterator(tf_private.iterator_resource(self), dataset)
        self._datasets = self._datasets[0], dataset


def _saved_string(iterator_state: tf.Tensor, ending: bytes) -> bytes | None:
    """From `SerializeIterator`'s result, the only value of the step whose keys have that ending."""
    for step in tf.unstack(iterator_state):
        content = tf_private.TensorProto.FromString(
            tf.io.serialize_tensor(step).numpy()
        ).tensor_content
        after_length = next(i for i, byte in enumerate(content) if byte < 0x80) + 1
        data = tf_private.VariantTensorDataProto.FromString(content[after_length:])
        if data.metadata.endswith(ending):
            compressed = tf.io.parse_tensor(data.tensors[0].SerializeToString(), tf.variant)
            values = tf.raw_ops.UncompressElement(
                compressed=compressed, output_types=[tf.string], output_shapes=[[]]
            )
            return bytes(values[0].numpy())
    return None
