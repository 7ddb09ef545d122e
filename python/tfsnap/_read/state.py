"""A position in a view as plain data. kernels/format/view_state.h has the text form."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.serialize import stock_state
from tfsnap._read.view import StartState

State = dict[str, Any]

_STRINGS = ("view", "hosts", "identity", "lists", "bookmark")
_LISTS = ("starts", "taken", "changes")
_NUMBERS = (
    "version snapshots epoch next_epoch examples share row consumed origin at ended steps".split()
)


def build_checkpointable(
    pipeline: ReadPipeline, *, advance_epoch_at_end: bool, start: StartState | None = None
) -> tf.data.Dataset:
    """The pipeline, with checkpoints that count what is consumed and hold no buffer."""
    if not (pipeline.as_view or pipeline.shares):
        # The stream is the last step, so no buffer comes after it. It counts epochs as stock does.
        return pipeline.build(start=start)
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    if pipeline.fully_fused or not (pipeline.as_view or pipeline.on_shares):
        options.autotune.enabled = False  # As in `Dataset.__iter__`.
    if pipeline.fully_fused:  # Looking for rewrites takes longer than a restore.
        options.experimental_optimization.apply_default_optimizations = False
    built = pipeline.build(advance_epoch_at_end=advance_epoch_at_end, start=start).with_options(
        options
    )
    return VariantDataset(tf_private.variant_of(built), built.element_spec, [built])


def first_dataset(
    pipeline: ReadPipeline, owner: tf.data.Dataset, *, advance_epoch_at_end: bool
) -> tf.data.Dataset:
    """The same, from the beginning. A stream is that already, and TensorFlow has prepared it."""
    if pipeline.as_view or pipeline.shares:
        return build_checkpointable(pipeline, advance_epoch_at_end=advance_epoch_at_end)
    return pipeline.keyed_stream if pipeline.is_keyed else owner


def state_of(iterator: Any, pipeline: ReadPipeline, *, ended: bool = False) -> State:
    """The position of an iterator over what `build_checkpointable` has made of a pipeline."""
    serialized = stock_state(iterator, "IGNORE")
    if not pipeline.as_view and not is_a_streams(serialized):
        raise ValueError(
            "This iterator goes on from a checkpoint that holds rows in stock's buffers, so it has "
            "no state as plain data. Save it with tf.train.Checkpoint or serialize_iterator."
        )
    # A prefetch hides from the reader whether the consumer has come to the end.
    return parse_state(serialized) | ({"ended": 1} if ended else {})


def is_a_streams(serialized: tf.Tensor) -> bool:
    return any(_saved_strings(serialized, (b"::TfsnapStream@@state",)))


def parse_state(serialized: tf.Tensor) -> State:
    texts = _saved_strings(serialized, (b"::TfsnapStream@@state", b"::TfsnapRead@@state"))
    text = next(texts, None)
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


def _saved_strings(iterator_state: tf.Tensor, ending: tuple[bytes, ...]) -> Iterator[bytes]:
    """From `SerializeIterator`'s result, the only value of each step whose keys end so."""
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
            yield bytes(values[0].numpy())
