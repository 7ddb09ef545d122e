"""Brings a state of version 1 or 2 to today's, or finds the pipeline that can go on from it."""

import contextlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from npsnap._plan import state as states
from npsnap._plan.pipeline import RestorePolicy
from tfsnap._base import tf_private
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations.old_plans import Layout, layouts_of

Convert = Callable[[Pipeline, str, RestorePolicy], str]  # Restores a state, and takes it again.


def as_text(state: Any) -> str:
    """A state as plain data, of any version."""
    if not isinstance(state, Mapping) or "next_epoch" not in state:
        return states.as_text(state)
    # Only a checkpoint has the rows of a half-read batch, in its buffers.
    return f"{states.as_text(state)};row=0;consumed=1"


def resume(
    pipeline: Pipeline, text: str, accept: RestorePolicy, convert: Convert, refusal: Exception
) -> None:
    """For a state that the pipeline has refused. That may be one of today from an old layout.

    Where the old layout has today's stages, only the restore needs it.
    """
    errors, fields = [], dict(field.partition("=")[::2] for field in text.split(";"))
    for old in layouts_of(pipeline, has_bookmark=bool(fields.get("bookmark"))):
        try:
            converted = convert(old, text, accept)
        except tf.errors.FailedPreconditionError as error:
            errors.append(error)
            continue
        with contextlib.suppress(tf.errors.FailedPreconditionError):
            if old.layout != Layout.OLD_KEYS:
                convert(pipeline, converted, accept)
        return
    if "needs a migration" not in str(refusal):
        raise refusal
    if errors:
        raise errors[0]
    raise tf.errors.FailedPreconditionError(
        None,
        None,
        "The iterator's state is from a dataset with other steps. Build the dataset as it was, or "
        "start afresh.",
    )


def _saved_steps(serialized: tf.Tensor) -> list[Any]:
    """Each step's part of `SerializeIterator`'s result. Its `metadata` has its name and keys."""
    steps = []
    for step in tf.unstack(serialized):
        encoded = tf.io.serialize_tensor(step).numpy()
        content = tf_private.TensorProto.FromString(encoded).tensor_content
        after_length = next(i for i, byte in enumerate(content) if byte < 0x80) + 1
        steps.append(tf_private.VariantTensorDataProto.FromString(content[after_length:]))
    return steps


def _values(step: Any) -> list[Any]:
    """One for each of its keys."""
    element = tf_private.CompressedElement.FromString(step.tensors[0].variant_val[0].metadata)
    dtypes = [each.dtype for each in element.component_metadata]
    compressed = tf.io.parse_tensor(step.tensors[0].SerializeToString(), tf.variant)
    values = tf.raw_ops.UncompressElement(
        compressed=compressed, output_types=dtypes, output_shapes=[None] * len(dtypes)
    )
    return [value.numpy() for value in values]


def whole_state_in(serialized: tf.Tensor) -> str | None:
    """The state in a checkpoint of stock's, unless stock's steps hold rows that it has passed."""
    steps, names = _saved_steps(serialized), (b"::TfsnapStream@@state", b"::TfsnapRead@@state")
    ours = [step for step in steps if step.metadata.endswith(names)]
    if len(ours) != 1:
        return None
    text = _values(ours[0])[0].decode()
    if ";consumed=1;" in text or all(s.metadata.endswith((*names, b"@@left")) for s in steps):
        return text.replace(";", ";row=0;consumed=1;", 1)  # The first value of a field holds.
    return None


def shuffled_passes_in(serialized: tf.Tensor) -> int:
    """The most passes that one of stock's shuffles had begun. Each has drawn two seeds."""
    passes = 0
    for step in _saved_steps(serialized):
        if b"epoch_num_random_samples" in (keys := step.metadata.split(b"@@")[1:]):
            drawn = _values(step)[keys.index(b"epoch_num_random_samples")]
            passes = max(passes, int(drawn) // 2)
    return passes


def of_distributed(description: str, epoch: int, steps: int, ended: bool) -> str | None:
    """The state in a checkpoint of `distribute`, if that seeks. "" is the start of `epoch`."""
    if description.startswith("tfsnap-state"):
        return description
    head, _, bookmark = description.partition("\n")
    saved = json.loads(head)
    state = saved.get("state") or saved.get("stream")
    if state is None:
        return None
    if "stream" in saved and not bookmark:
        return ""
    text = as_text(state | {"epoch": epoch, "bookmark": bookmark, "ended": int(ended)})
    return f"{text};steps={steps}"
