"""What Keras's loaders make is saved in parallel, and read as `list(dataset)`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, costly_identity, parts_of, rows


def images(folder, **options):
    rng = np.random.default_rng(0)
    for n in range(24):
        (folder / f"class{n % 2}").mkdir(exist_ok=True, parents=True)
        pixels = rng.integers(0, 256, (9, 7 + n, 3), np.uint8)
        tf.io.write_file(str(folder / f"class{n % 2}/{n}.png"), tf.io.encode_png(pixels))
    return keras.utils.image_dataset_from_directory(folder, image_size=(6, 6), seed=1, **options)


def series(_, targets=True, **options):
    data = np.arange(600, dtype=np.float32).reshape(200, 3)
    return keras.utils.timeseries_dataset_from_array(
        data, data[5:, 0] if targets else None, 5, seed=1, **options
    )


def zipped(_):
    scale = tf.constant([2, 3], tf.int64)
    left = Dataset.range(40).map(costly_identity).shuffle(7, 1).map(lambda n: (n * scale, n))
    return Dataset.zip(left, Dataset.range(99).skip(3).map(tf.as_string)).take(33)


LOADERS = {
    "images": lambda folder: images(folder, batch_size=4),
    "one-hot images": lambda folder: images(folder, label_mode="categorical", batch_size=None),
    "series": lambda folder: series(folder, batch_size=8),
    "shuffled series": lambda folder: series(folder, shuffle=True, batch_size=8, sampling_rate=2),
    "series without targets": lambda folder: series(folder, False, shuffle=True, batch_size=None),
    "any maps before a zip": zipped,
}


@pytest.mark.parametrize("name", LOADERS)
def test_it_is_saved_in_parts_and_resumed(name, save, tmp_path):
    def make():
        return LOADERS[name](tmp_path / "images")

    path, expected = save(make()), rows(make())
    assert parts_of(path) > 1 and rows(tfsnap.load(path)) == expected
    if "images" not in name:  # Those files are written anew.
        tfsnap.distributed_save(make(), tmp_path / "resumed").cancel()
        tfsnap.distributed_save(make(), tmp_path / "resumed", resume=True).wait(120)
        assert rows(tfsnap.load(tmp_path / "resumed")) == expected


@pytest.mark.parametrize(
    "sides",
    [
        lambda s: (s.map(costly_identity), s.map(tf.negative)),
        lambda s: (s.map(costly_identity), s.filter(lambda n: n >= 0)),
        lambda s: (s.map(costly_identity).skip(1),) * 2,
    ],
)
def test_a_shuffle_on_both_sides_of_a_zip_gives_each_its_own_order(sides, save):
    def make():
        return Dataset.zip(sides(Dataset.range(20).shuffle(20, seed=1)))

    assert rows(tfsnap.load(save(make()))) == rows(make())
