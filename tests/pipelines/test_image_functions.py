"""Maps on pictures give stock's pixels, bit for bit."""

import io
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfsnap
from common import Dataset
from function_checks import assert_same, how, outcomes, row_by_row

unconverted = tf.autograph.experimental.do_not_convert
KINDS = [
    *({"subsampling": each} for each in ("4:4:4", "4:2:2", "4:2:0")),
    {"subsampling": "4:2:0", "restart_marker_blocks": 3},
    {"progressive": True},
    {"mode": "L"},
    {"mode": "CMYK"},
    {"format": "png"},
    {"format": "png", "mode": "L"},
    {"format": "png", "mode": "RGBA"},
]


def encoded(rng, size, format="jpeg", mode="RGB", **options):
    with io.BytesIO() as file:
        pixels = rng.integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).convert(mode).save(file, format, **options)
        return file.getvalue()


def saved(factory, columns):
    path, rows = factory.mktemp("images") / "rows", Dataset.from_tensor_slices(columns)
    tfsnap.distributed_save(rows, path).wait(120)
    return tfsnap.load(path), rows


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Of each kind and of odd sizes, each with a rectangle within it."""
    rng, made = np.random.default_rng(0), []
    for number in range(600):
        size = rng.integers(1, rng.choice([6, 40, 90]), 2)
        begin = rng.integers(size)
        box = [*begin, *rng.integers(1, size - begin + 1)]
        made.append((encoded(rng, size, **KINDS[number % len(KINDS)]), box))
    contents, boxes = zip(*made, strict=True)
    return saved(tmp_path_factory, (list(contents), np.int32(boxes)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    rng = np.random.default_rng(0)
    return saved(
        tmp_path_factory,
        (rng.integers(0, 256, (12, 21, 17, 3), np.uint8), rng.integers(0, 5, (12, 4), np.int32)),
    )


def crop(image, box):
    return tf.slice(image, [box[0], box[1], 0], [box[2], box[3], -1])


DECODERS = {
    "three channels": lambda file: tf.io.decode_jpeg(file, 3),
    "grey": lambda file: tf.io.decode_jpeg(file, 1, dct_method="INTEGER_ACCURATE"),
    "its own channels": tf.io.decode_jpeg,
    "any format": lambda file: tf.io.decode_image(file, 3, expand_animations=False),
}


@pytest.mark.parametrize("name", DECODERS)
def test_decoding_only_the_crop_gives_the_same_pixels(name, files):
    def function(file, box):
        image = tf.ensure_shape(DECODERS[name](file), [None] * 3)
        return crop(image, box), tf.shape(image)

    ours, stock = (each.map(function).padded_batch(50) for each in files)
    assert_same(ours, stock)
    if name != "grey":  # Stock makes no grey of CMYK.
        assert "decoding only the crop" in how(ours)


def test_a_damaged_file_fails_where_it_does_in_stock(tmp_path_factory):
    rng, chance, damaged = np.random.default_rng(0), random.Random(0), [b""]
    for number in range(240):
        file = encoded(rng, (64, 48), **KINDS[number % 5])
        at = chance.randrange(len(file))
        put = chance.choice(
            [b"", b"\0", b"\xff\xd9", b"\xff\xc0", b"\xff\xd3", chance.randbytes(9)]
        )
        damaged.append(file[:at] + put + file[at + chance.choice([len(put), 50, len(file)]) :])

    def function(file):
        return tf.image.resize(tf.io.decode_jpeg(file, 3)[9:30, 11:33], [8, 8])

    ours, stock = (each.map(function).batch(1) for each in saved(tmp_path_factory, damaged))
    assert "decoding only the crop" in ours.explain()
    assert_same(ours, stock)
    assert 50 < outcomes(ours).count(None) < 200


def random_steps(seed):
    """Some ops on a picture, in any order. `box` has four small numbers."""
    chance = random.Random(seed)
    number, pick = chance.randint, chance.choice

    def floats(image):
        return tf.cast(image, tf.float32)

    def operand(box):
        return pick([3.7, [0.1, 20, -3], tf.constant([[[2.0, 3, 4]]]), floats(box[0]) + 0.3])

    def clipped(image):
        return tf.clip_by_value(floats(image), 30.0, 200.0)

    def flipped_by_row(image, box):
        axis = number(0, 1)
        return tf.cond(box[0] % 2 > 0, lambda: image, lambda: tf.reverse(image, [axis]))

    steps = [
        lambda image, box: tf.slice(image, [box[0] % 2, box[1] % 2, 0], [-1, -1, -1]),
        lambda image, box: image[box[0] % 3 :, -30 - box[1] : number(9, 40)],
        lambda image, box: pick([image[::-1], image[:, ::-1], image[:, :, ::-1], image[::2]]),
        lambda image, box: tf.pad(image, [[box[0] % 5, 2], [3, box[1] % 5], [0, 0]]),
        lambda image, box: tf.pad(image, [[2, 0], [1, 2], [0, 0]], pick(["REFLECT", "SYMMETRIC"])),
        lambda image, box: tf.image.resize_with_crop_or_pad(image, number(9, 30), number(9, 30)),
        lambda image, box: tf.image.central_crop(image, 0.8),
        lambda image, box: pick([tf.image.flip_left_right, tf.image.flip_up_down])(image),
        flipped_by_row,
        *[lambda image, box: tf.image.resize(image, [number(9, 50), number(9, 50)])] * 3,
        lambda image, box: tf.image.resize(image, [13, 20], pick(["nearest", "bicubic"])),
        lambda image, box: tf.image.resize_with_pad(image, 25, 20),
        lambda image, box: tf.image.convert_image_dtype(image, tf.float32),
        *[
            lambda image, box: pick([tf.add, tf.subtract, tf.multiply, tf.divide, tf.maximum])(
                *chance.sample([floats(image), tf.convert_to_tensor(operand(box))], 2)
            )
        ]
        * 3,
        lambda image, box: clipped(image),
    ]

    @unconverted
    def function(image, box):
        chance.seed(seed)
        images = [tf.io.decode_jpeg(image, 3) if image.dtype == tf.string else image]
        for step in chance.choices(steps, k=number(2, 6)):
            images.append(step(images[-1], box))
        return images[-1], *chance.sample(images, number(0, 1))

    return function


@pytest.mark.parametrize("source", ["files", "pictures"])
def test_any_steps_on_a_picture_give_stocks_bits(source, request):
    whole = passes = 0
    for seed in range(14):
        ours, stock = (
            each.take(40).map(random_steps(seed)).padded_batch(4)
            for each in request.getfixturevalue(source)
        )
        assert_same(ours, stock)
        text = ours.explain(batches=10) if None not in outcomes(ours) else "redo"
        passes += "one pass" in text
        whole += "redo" not in text
    assert passes >= 5 and whole >= 6, (passes, whole)


def imagenet(file, _):
    image = tf.io.decode_jpeg(file, 3)
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.shape(image), tf.zeros([0, 0, 4]), use_image_if_no_bounding_boxes=True
    )
    image = tf.image.resize(tf.slice(image, begin, size), [23, 31])
    return (tf.image.random_flip_left_right(image) - [120.0, 110, 100]) / [58.0, 57, 56]


def cifar(image, _):
    image = tf.image.random_crop(tf.image.resize_with_crop_or_pad(image, 29, 25), [21, 17, 3])
    return tf.cast(tf.image.random_flip_left_right(image), tf.float32) / 255 - [0.4, 0.5, 0.6]


def colours(image, _):
    image = tf.image.random_contrast(tf.image.convert_image_dtype(image, tf.float32), 0.5, 1.5)
    return tf.image.rot90(
        tf.image.random_brightness(image, 0.2), tf.random.uniform([], 0, 2, "int32") * 2
    )


def keras_layers():
    layers = keras.layers
    stack = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.Rescaling(1 / 255)]

    def function(image, _):
        for layer in stack:
            image = layer(image)
        return image

    return function


@pytest.mark.parametrize(
    ("source", "make"),
    [
        ("files", lambda: imagenet),
        ("pictures", lambda: cifar),
        ("pictures", lambda: colours),
        ("pictures", keras_layers),
    ],
    ids=["imagenet", "cifar", "colours", "keras"],
)
def test_a_rows_draws_do_not_depend_on_batching(source, make, request, monkeypatch):
    rows, function = request.getfixturevalue(source)[0].take(100), make()
    batched, single = rows.map(function), row_by_row(rows, function, monkeypatch)
    assert "one pass over the pixels" in how(batched.batch(7))
    assert "a test says so" in single.explain()
    shared = (each.batch(7).host_shard(0, 1) for each in (batched, single))  # So with equal seeds.
    assert_same(*shared)
    epochs = np.concatenate([*batched.batch(7), *batched.batch(7)])
    assert len({each.tobytes() for each in epochs}) > 0.55 * len(epochs)
