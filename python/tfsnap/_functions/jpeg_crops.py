"""Decodes only the part of a JPEG that a crop keeps. Any other file is decoded whole."""

import functools

import tensorflow as tf

from tfsnap._functions.body import add_op, attrs_of, copy_op
from tfsnap._native.library import ops

SCOPE = "tfsnap_jpeg"  # Of the ops here, by which `explain` knows them.
# A part's first and last columns lack the colours beside them. In a very narrow part, libjpeg also
# scales the colours up in another way.
_MARGIN = (0, 4)


def can_decode_in_part(op: tf.Operation) -> bool:
    if op.type == "DecodeImage":
        is_still = op.get_attr("dtype") == tf.uint8 and not op.get_attr("expand_animations")
    elif op.type == "DecodeJpeg":
        is_still = op.get_attr("ratio") == 1 and op.get_attr("fancy_upscaling")
    else:
        return False
    return bool(is_still and op.get_attr("channels") in (0, 1, 3))


class Jpeg:
    """The picture of a decoding op, whose input is `contents`."""

    def __init__(self, op: tf.Operation, contents: tf.Tensor):
        self._op, self._contents = op, contents

    def _whole(self) -> tf.Tensor:
        return copy_op(self._op, [self._contents]).outputs[0]

    @functools.cached_property
    def _opened(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Whether the file is plain, its pixels if it is not, and its shape."""

        def plain() -> tuple[tf.Tensor, tf.Tensor]:
            channels = self._op.get_attr("channels") or size[2]
            return tf.zeros([0, 0, 0], tf.uint8), tf.stack([size[0], size[1], channels])

        def other() -> tuple[tf.Tensor, tf.Tensor]:
            pixels = self._whole()
            return pixels, tf.shape(pixels)

        with tf.name_scope(SCOPE):
            size = ops.tfsnap_jpeg_size(self._contents)
            is_plain = size[0] > 0
            return is_plain, *tf.cond(is_plain, plain, other)

    @property
    def shape(self) -> tf.Tensor:
        return self._opened[2]

    def around(self, begin: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Pixels that hold a rectangle, if the picture does, and their top left corner in it."""
        is_plain, whole, shape = self._opened

        def part() -> tuple[tf.Tensor, tf.Tensor]:
            corner = tf.maximum(begin - _MARGIN, 0)
            end = tf.minimum(begin + size + _MARGIN, shape[:2])
            attrs = attrs_of(self._op)
            if self._op.type == "DecodeImage":
                attrs = {"channels": attrs["channels"]}
            window = tf.concat([corner, end - corner], 0)
            return add_op("DecodeAndCropJpeg", [self._contents, window], attrs).outputs[0], corner

        with tf.name_scope(SCOPE):
            pixels, corner = tf.cond(is_plain, part, lambda: (whole, tf.zeros(2, tf.int32)))
        pixels.set_shape([None] * 3)
        return pixels, corner
