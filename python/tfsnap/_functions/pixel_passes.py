"""Joins the crops, pads, flips, resizes and arithmetic that follow each other on a picture.

Each such op gets a `TfsnapPixels` that does it and all those before it. Only the last of these is
then needed. What the kernel cannot do fails at run time, and the rows are then done one by one.
"""

import dataclasses
import functools
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._functions import jpeg_crops
from tfsnap._functions.body import Body, Rewriting
from tfsnap._functions.jpeg_crops import Jpeg
from tfsnap._native.library import ops

_Made = Mapping[str, tf.Tensor]
_ARITHMETIC = {
    "Add": "add",
    "AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "RealDiv": "divide",
    "Maximum": "maximum",
    "Minimum": "minimum",
}
_FLIPS = ("flip_y", "flip_x")
_CROPS = ("Slice", "StridedSlice")
_LEAST_VALUES = 512  # In a smaller picture, a pass costs more than ops on the whole batch.
# Elsewhere, TensorFlow's own resize may fuse its multiplications and additions.
_RESIZES_ALIKE = platform.machine() == "x86_64"


@dataclasses.dataclass(frozen=True, eq=False)
class _Picture:
    """A source, and steps on it as ops/function_ops.cc lists them."""

    source: tf.Tensor
    measure: Callable[[], tf.Tensor]  # Adds the ops that give its height, width and channels.
    dtype: tf.DType
    steps: tuple[str, ...] = ()
    arguments: tuple[tf.Tensor, ...] = ()
    is_batch: bool = False  # Whether it has a first dimension of 1.
    jpeg: Jpeg | None = None  # Of the source, for as long as a crop could be the first step.

    @functools.cached_property
    def shape(self) -> tf.Tensor:
        return self.measure()

    def but(self, **changes: Any) -> "_Picture":
        changes.setdefault("measure", lambda: self.shape)
        return dataclasses.replace(self, **changes)

    def then(self, step: str, *arguments: Any, **changes: Any) -> "_Picture":
        return self.but(
            steps=(*self.steps, step),
            arguments=(*self.arguments, *map(tf.convert_to_tensor, arguments)),
            jpeg=self.jpeg if step in _ARITHMETIC.values() else None,
            **changes,
        )

    @property
    def is_worth_a_pass(self) -> bool:
        return len(self.steps) + (self.dtype != self.source.dtype) > 1 or "resize" in self.steps

    def as_tensor(self) -> tf.Tensor:
        pixels = ops.tfsnap_pixels(self.source, self.arguments, self.dtype, self.steps)
        pixels.set_shape([None] * 3)
        return tf.expand_dims(pixels, 0) if self.is_batch else pixels


def _constant(tensor: tf.Tensor) -> Any:
    value = tf.get_static_value(tensor)
    return None if value is None else value.tolist()


def _cropped(picture: _Picture, begin: tf.Tensor, size: tf.Tensor) -> _Picture:
    """`begin` and `size` are those of a Slice."""
    begin, size = tf.cast(begin, tf.int32), tf.cast(size, tf.int32)

    @functools.cache
    def measure() -> tf.Tensor:
        return tf.where(size[-3:] == -1, picture.shape - begin[-3:], size[-3:])

    if not picture.jpeg:
        return picture.then("crop", begin, size, measure=measure)
    pixels, corner = picture.jpeg.around(begin[-3:-1], measure()[:2])
    first = int(picture.is_batch)
    within = begin - tf.pad(corner, [[first, 1]]), tf.concat([size[:first], measure()], 0)
    return picture.but(source=pixels).then("crop", *within, measure=measure)


def _slice(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    if _changes_channels(op) or any(each.dtype != tf.int32 for each in op.inputs[1:]):
        return None
    return _cropped(picture, *(made[each.name] for each in op.inputs[1:]))


def _changes_channels(op: tf.Operation) -> bool:
    before, after = op.inputs[0].shape[-1], op.outputs[0].shape[-1]
    return None not in (before, after) and before != after


def _strided_slice(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    strides, rank = _constant(op.inputs[3]), 3 + picture.is_batch
    masks = [op.get_attr(f"{name}_mask") for name in ("ellipsis", "new_axis", "shrink_axis")]
    if any(masks) or not strides or op.inputs[1].dtype != tf.int32:
        return None
    open_begins, open_ends = (
        [axis >= len(strides) or bool(op.get_attr(mask) >> axis & 1) for axis in range(rank)]
        for mask in ("begin_mask", "end_mask")
    )
    whole = np.logical_and(open_begins, open_ends)
    backwards = [axis for axis, stride in enumerate(strides) if stride != 1]
    if not (whole[-1] and whole[: rank - 3].all()):
        return None
    if backwards:
        are_flips = whole.all() and all(strides[axis] == -1 for axis in backwards)
        return _flipped(picture, backwards, True) if are_flips else None
    sizes = tf.pad(picture.shape, [[rank - 3, 0]], constant_values=1)

    def bound(given: tf.Tensor, are_open: list[bool], otherwise: Any) -> tf.Tensor:
        given = tf.pad(made[given.name], [[0, rank - len(strides)]])
        within = tf.minimum(tf.maximum(tf.where(given < 0, given + sizes, given), 0), sizes)
        return tf.where(are_open, otherwise, within)

    begin, end = bound(op.inputs[1], open_begins, 0), bound(op.inputs[2], open_ends, sizes)
    return _cropped(picture, begin, tf.maximum(end - begin, 0))


def _pad(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    step = op.get_attr("mode").decode().lower() if op.type == "MirrorPad" else "zeros"
    has_computed = {"resize", *_ARITHMETIC.values()} & set(picture.steps)
    if _changes_channels(op) or (step == "zeros" and has_computed):
        return None
    paddings = made[op.inputs[1].name]

    def measure() -> tf.Tensor:
        return picture.shape + tf.cast(tf.reduce_sum(paddings[-3:], 1), tf.int32)

    return picture.then(step, paddings, measure=measure)


def _flipped(picture: _Picture, axes: Sequence[int] | None, condition: Any) -> _Picture | None:
    own = [axis % (3 + picture.is_batch) - picture.is_batch for axis in axes or ()]
    if not own or not set(own) <= {0, 1} or len(set(own)) < len(own):
        return None
    return functools.reduce(lambda so_far, a: so_far.then(_FLIPS[a], condition), own, picture)


def _flip_in(op: tf.Operation) -> tf.Operation | None:
    """The ReverseV2, if the op chooses between a tensor and that flip of it."""
    if op.type != "SelectV2":
        return None
    condition, *sides = op.inputs
    is_one = condition.shape.is_fully_defined() and condition.shape.num_elements() == 1
    for flip, other in (sides, sides[::-1]) if is_one and condition.shape.rank <= 3 else ():
        if flip.op.type == "ReverseV2" and flip.op.inputs[0] is other:
            return flip.op
    return None


def _reverse(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    flip = _flip_in(op)
    if op.type == "ReverseV2" or not flip:
        return _flipped(picture, _constant(op.inputs[1]), True)
    condition = made[op.inputs[0].name]
    flips = condition if op.inputs[1].op is flip else tf.logical_not(condition)
    return _flipped(picture, _constant(flip.inputs[1]), flips)


def _resize(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    is_usual = op.get_attr("half_pixel_centers") and not op.get_attr("align_corners")
    if not (is_usual and _RESIZES_ALIKE) or "resize" in picture.steps:
        return None
    size = made[op.inputs[1].name]
    return picture.then(
        "resize", size, dtype=tf.float32, measure=lambda: tf.concat([size, picture.shape[2:]], 0)
    )


def _cast(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    return picture.but(dtype=tf.float32) if op.outputs[0].dtype == tf.float32 else None


def _arithmetic(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    image, operand = op.inputs if _picture_input(op) is op.inputs[0] else op.inputs[::-1]
    shape = operand.shape
    if picture.dtype != tf.float32 or not shape.is_fully_defined() or shape.rank > image.shape.rank:
        return None
    size = shape.num_elements()
    if size != 1 and (shape[-1] != size or image.shape[-1] not in (None, size)):
        return None
    return picture.then(_ARITHMETIC[op.type], made[operand.name])


def _expand_dims(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    fits = not picture.is_batch and _constant(op.inputs[1]) in (0, [0])
    return picture.but(is_batch=True) if fits else None


def _squeeze(picture: _Picture, op: tf.Operation, made: _Made) -> _Picture | None:
    fits = picture.is_batch and op.get_attr("squeeze_dims") == [0]
    return picture.but(is_batch=False) if fits else None


_STEPS: dict[str, Callable[[_Picture, tf.Operation, _Made], _Picture | None]] = {
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Pad": _pad,
    "MirrorPad": _pad,
    "ReverseV2": _reverse,
    "SelectV2": _reverse,
    "ResizeBilinear": _resize,
    "Cast": _cast,
    "ExpandDims": _expand_dims,
    "Squeeze": _squeeze,
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
}


def _may_be_picture(tensor: tf.Tensor) -> bool:
    shape = tensor.shape
    has_rank = shape.rank == 3 or (shape.rank == 4 and shape[0] == 1)
    is_small = shape.is_fully_defined() and shape.num_elements() < _LEAST_VALUES
    return has_rank and not is_small and tensor.dtype in (tf.uint8, tf.float32)


def _picture_input(op: tf.Operation) -> tf.Tensor | None:
    if op.type == "SelectV2":
        inputs = [flip.inputs[0]] if (flip := _flip_in(op)) else []
    else:
        commutes = _ARITHMETIC.get(op.type) in ("add", "multiply", "maximum", "minimum")
        inputs = op.inputs[: 1 + commutes] if op.type in _STEPS else []
    return next(filter(_may_be_picture, inputs), None)


class _Joining(Rewriting):
    def __init__(self, body: Body):
        super().__init__()
        self._body = body
        self._pictures: dict[
            str, _Picture
        ] = {}  # For the tensors that a later step may go on from.

    def _only_user(self, tensor: tf.Tensor) -> tf.Operation | None:
        """Its shape is computed apart, and a flip that is chosen from is part of that choice."""
        users = [op for op in self._body.users(tensor) if op.type != "Shape"]
        flips = [flip for flip in map(_flip_in, users) if flip]
        users = [op for op in users if op not in flips or len(self._body.users(op.outputs[0])) > 1]
        return users[0] if len(users) == 1 and not self._body.returns(tensor) else None

    def _is_cropped_first(self, tensor: tf.Tensor) -> bool:
        while (user := self._only_user(tensor)) and _picture_input(user) is tensor:
            if user.type not in ("Cast", "ExpandDims", *_ARITHMETIC):
                return user.type in _CROPS
            tensor = user.outputs[0]
        return False

    def _step(self, op: tf.Operation, made: _Made) -> _Picture | None:
        if (tensor := _picture_input(op)) is None:
            return None
        so_far = self._pictures.get(tensor.name)
        if so_far and (picture := _STEPS[op.type](so_far, op, made)):
            return picture
        is_batch = tensor.shape.rank == 4
        source = tf.squeeze(made[tensor.name], [0]) if is_batch else made[tensor.name]
        anew = _Picture(source, lambda: tf.shape(source), source.dtype, is_batch=is_batch)
        return _STEPS[op.type](anew, op, made)

    def replace(self, op: tf.Operation, made: _Made) -> Sequence[tf.Tensor]:
        if op.type == "Shape" and (known := self._pictures.get(op.inputs[0].name)):
            shape = (
                tf.pad(known.shape, [[1, 0]], constant_values=1) if known.is_batch else known.shape
            )
            return [tf.cast(shape, op.outputs[0].dtype)]
        results, picture = super().replace(op, made), self._step(op, made)
        if jpeg_crops.can_decode_in_part(op) and self._is_cropped_first(op.outputs[0]):
            jpeg = Jpeg(op, made[op.inputs[0].name])
            picture = _Picture(results[0], lambda: jpeg.shape, tf.uint8, jpeg=jpeg)
        elif picture and (
            picture.is_worth_a_pass or picture.source.op.name.startswith(jpeg_crops.SCOPE)
        ):
            results = [picture.as_tensor()]
        if picture and self._only_user(op.outputs[0]):
            self._pictures[op.outputs[0].name] = picture
        return results


def with_pixel_passes(body: Body) -> Body:
    has_pictures = any(_picture_input(op) is not None for op in body.ops)
    return _Joining(body).rewrite(body) if has_pictures else body
