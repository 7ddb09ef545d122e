"""Every kind of element comes back as it went in, through our reader and through stock's."""

import collections
import os

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, ints, rows, stock_load

Pair = collections.namedtuple("Pair", "left right")
NUMBERS = (
    "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool "
    "complex64 complex128"
).split()


def nested_ragged(n):
    values = tf.RaggedTensor.from_row_lengths(tf.ones([n, 2]), [n // 2, 0, n - n // 2])
    return values.with_row_splits_dtype(tf.int32)


ELEMENTS = {
    "numbers": lambda n: {name: tf.cast(tf.fill([2], n), name) for name in NUMBERS},
    "quantized": lambda n: tf.bitcast(tf.cast(n, tf.int8), tf.qint8),
    "strings": lambda n: (tf.strings.as_string(n), tf.constant([[b"", b"\0\xff" * 200]])),
    "empty": lambda n: (n, tf.zeros([0, 3]), tf.constant([], tf.string)),
    "ragged": lambda n: tf.ragged.range([n, 0, 2]),
    "ragged strings": lambda n: tf.strings.bytes_split([tf.strings.as_string(n * n)]),
    "nested ragged": nested_ragged,
    "sparse": lambda n: tf.SparseTensor([[n % 3, 1]], [n], [3, 4]),
    "none": lambda n: {"a": None, "b": (n, None)},
    "nested": lambda n: (Pair(n, {"x": (n, n + 1)}), {"é": n}),
}


@pytest.mark.parametrize("kind", ELEMENTS)
def test_elements_round_trip_alone_and_in_batches(kind, save):
    dataset = Dataset.range(11).map(ELEMENTS[kind])
    path = save(dataset)
    loaded = tfsnap.load(path)
    assert loaded.element_spec == dataset.element_spec
    assert rows(loaded) == rows(dataset) == rows(stock_load(path))
    for change in (
        lambda d: d.batch(4),
        lambda d: d.batch(4, drop_remainder=True),
        lambda d: d.batch(2, drop_remainder=True).batch(2),
        # Stock cannot unbatch None, and in 2.17 it crashes on an empty tensor.
        lambda d: d if kind in ("none", "empty") else d.batch(4).unbatch(),
    ):
        assert change(loaded).element_spec == change(dataset).element_spec
        assert rows(change(loaded)) == rows(change(dataset))
    assert rows(tfsnap.load(save(dataset.batch(3)))) == rows(dataset.batch(3))


@pytest.mark.parametrize("compression", [None, "none", "Snappy", "GZIP", "zlib", "auto", ""])
def test_each_compression_round_trips_small_and_large_elements(compression, address, save):
    def element(n):
        size = tf.where(n % 50 == 7, 700_000, tf.cast(n, tf.int32))
        noise = tf.random.stateless_uniform([size], [n, 0], 0, 256, tf.int32)
        return tf.strings.unicode_encode(noise * tf.cast(n % 3 > 0, tf.int32), "UTF-8")

    dataset = Dataset.range(160).map(element)
    path = save(dataset, address, compression)
    assert rows(tfsnap.load(path)) == rows(dataset) == rows(stock_load(path))


def test_data_that_does_not_compress_is_stored_as_literals(save):
    dataset = Dataset.from_tensor_slices(
        np.random.default_rng(0).integers(0, 256, (64, 300_000), np.uint8)
    )
    sizes = {}
    for compression in (None, "AUTO"):
        path = save(dataset, compression=compression)
        sizes[compression] = sum(file.stat().st_size for file in chunk_files(path))
        assert np.array_equal(
            next(iter(tfsnap.load(path).batch(64))), next(iter(stock_load(path).batch(64)))
        )
    assert sizes["AUTO"] < sizes[None] * 1.001


def test_unknown_shapes_and_optionals_round_trip(save):
    signature = tf.TensorSpec(None, tf.float32)
    ranks = Dataset.from_generator(
        lambda: (np.ones([2] * n) for n in range(4)), output_signature=signature
    )
    optionals = Dataset.range(3).map(tf.experimental.Optional.from_value)
    for dataset in (ranks, optionals):
        assert rows(tfsnap.load(save(dataset))) == rows(dataset)


def test_rows_of_different_shapes_do_not_batch(save):
    loaded = tfsnap.load(save(Dataset.range(5).map(tf.range)))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"different shapes.*padded_batch"):
        list(loaded.batch(2))


def test_an_empty_dataset_round_trips(address, save):
    for dataset in (Dataset.range(0), Dataset.range(50).filter(lambda n: n < 0)):
        path = save(dataset, address)
        assert len(tfsnap.load(path)) == 0
        assert list(tfsnap.load(path).batch(2).repeat()) == list(stock_load(path)) == []


def test_a_namedtuple_comes_back_as_its_own_class(save):
    assert type(tfsnap.load(save(Dataset.range(2).map(lambda n: Pair(n, n))))[0]) is Pair


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dataset.range(4).window(2), "nested dataset"),
        (lambda: Dataset.range(4).map(lambda n: {"a": {1: n}}), r"element\['a'\].*keys"),
        (lambda: Dataset.from_tensors(tf.Variable(1).handle), "resource"),
        (lambda: [1, 2], "must be a tf.data.Dataset"),
    ],
)
def test_what_cannot_be_stored_is_refused_before_anything_is_written(make, message, tmp_path):
    with pytest.raises(TypeError, match=message):
        tfsnap.distributed_save(make(), tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("name", ["a b", "[x]*?", "données/日本", "-dash", "100%d"])
def test_any_path_works_in_any_form(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tfsnap.distributed_save(Dataset.range(5), tf.constant(name)).wait()
    relative = tfsnap.load(name)
    monkeypatch.chdir("/")
    whole = tmp_path / name
    forms = [whole, f"{whole}/", os.fsencode(whole), tf.constant(str(whole)), f"file://{whole}"]
    for dataset in [relative, *map(tfsnap.load, forms)]:
        assert ints(dataset) == list(range(5))
