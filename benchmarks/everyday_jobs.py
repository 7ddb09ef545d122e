"""The functions of TensorFlow's own guides, and data for them."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import workloads
from workloads import Columns

MEAN, STD = [123.68, 116.78, 103.94], [58.39, 57.12, 57.38]


def photos(count: int = 2048) -> Columns:
    """JPEGs of 500 by 375 pixels, with detail at several scales."""
    rng, files = np.random.default_rng(0), []
    for _ in range(128):
        layers = (rng.integers(0, 80, (3 * n, 4 * n, 3), np.uint8) for n in (2, 12, 60))
        pixels = sum(np.asarray(Image.fromarray(each).resize((500, 375))) for each in layers)
        with io.BytesIO() as file:
            Image.fromarray(pixels).save(file, "jpeg", quality=92)
            files.append(file.getvalue())
    return {"jpeg": (files * count)[:count], "label": rng.integers(0, 1000, count)}


def thumbnails() -> Columns:
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (50_000, 32, 32, 3), np.uint8)
    return {"image": pixels, "label": rng.integers(0, 10, len(pixels))}


def _words() -> list[str]:
    rng = np.random.default_rng(0)
    made = (rng.integers(97, 123, rng.integers(2, 9), np.uint8) for _ in range(20_000))
    return list(dict.fromkeys(each.tobytes().decode() for each in made))


def sentences() -> Columns:
    """Of 5 to 40 words, some of which are far commoner than others."""
    rng, words = np.random.default_rng(0), np.array(_words())
    drawn = (words[rng.zipf(1.2, rng.integers(5, 41)) % len(words)] for _ in range(50_000))
    texts = [f"{' '.join(each).capitalize()}.".encode() for each in drawn]
    return {"text": texts, "label": rng.integers(0, 2, len(texts))}


def examples() -> Columns:
    rng = np.random.default_rng(0)

    def example() -> bytes:
        features = {
            "dense": {"float_list": {"value": rng.random(13)}},
            "city": {"bytes_list": {"value": [b"city %d" % rng.integers(1000)]}},
            "history": {"int64_list": {"value": rng.integers(0, 10**6, rng.integers(0, 20))}},
            "label": {"int64_list": {"value": [rng.integers(2)]}},
        }
        return bytes(tf.train.Example(features={"feature": features}).SerializeToString())

    return {"record": [example() for _ in range(5_000)] * 20}


def clips() -> Columns:
    rng = np.random.default_rng(0)
    return {"wave": rng.standard_normal((2_000, 16_000), np.float32), "label": np.arange(2_000)}


def imagenet(row: Columns) -> Any:
    image = tf.io.decode_jpeg(row["jpeg"], 3)
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.shape(image),
        tf.zeros([0, 0, 4]),
        area_range=[0.08, 1.0],
        use_image_if_no_bounding_boxes=True,
    )
    image = tf.image.resize(tf.slice(image, begin, size), [224, 224])
    return (tf.image.random_flip_left_right(image) - MEAN) / STD, row["label"]


def resized(row: Columns) -> Any:
    return tf.image.resize(tf.io.decode_jpeg(row["jpeg"], 3), [224, 224]) / 255, row["label"]


def cifar(row: Columns) -> Any:
    image = tf.image.resize_with_crop_or_pad(row["image"], 40, 40)
    image = tf.image.random_flip_left_right(tf.image.random_crop(image, [32, 32, 3]))
    return (tf.cast(image, tf.float32) - MEAN) / STD, row["label"]


def vectorizing() -> Callable[[Columns], Any]:
    layer = keras.layers.TextVectorization(vocabulary=_words()[:10_000])
    return lambda row: (layer(row["text"]), row["label"])


def parsed(record: tf.Tensor) -> Any:
    features = {
        "dense": tf.io.FixedLenFeature([13], tf.float32),
        "city": tf.io.FixedLenFeature([], tf.string),
        "history": tf.io.VarLenFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    row = tf.io.parse_single_example(record, features)
    city = tf.strings.to_hash_bucket_fast(row["city"], 1000)
    return row | {"dense": tf.math.log1p(row["dense"]), "city": city}


def spectrogram(row: Columns) -> Any:
    return tf.math.log(tf.abs(tf.signal.stft(row["wave"], 255, 128)) + 1e-6), row["label"]


def features(row: Columns) -> Any:
    return row | {"dense": tf.math.log1p(row["dense"]), "sparse": row["sparse"] % 1000}


class Job(NamedTuple):
    data: Callable[[], Columns]
    function: Callable[[], Callable[..., Any]]
    batch: int
    pads: bool = False

    def on(self, rows: tf.data.Dataset) -> tf.data.Dataset:
        mapped = rows.shuffle(1000).map(self.function(), tf.data.AUTOTUNE)
        batches = mapped.padded_batch(self.batch) if self.pads else mapped.batch(self.batch)
        return batches.prefetch(tf.data.AUTOTUNE)


def table() -> Columns:
    return workloads.rows().columns


JOBS = {
    "imagenet": Job(photos, lambda: imagenet, 64),
    "resized": Job(photos, lambda: resized, 64),
    "cifar": Job(thumbnails, lambda: cifar, 128),
    "text": Job(sentences, vectorizing, 128, pads=True),
    "examples": Job(examples, lambda: parsed, 256),
    "spectrogram": Job(clips, lambda: spectrogram, 32),
    "table": Job(table, lambda: features, 256),
}
