"""For every pipeline, the snapshot equals list(dataset)."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, costly_identity, ints, parts_of, rows

AUTOTUNE = tf.data.AUTOTUNE
R = Dataset.range


def costly_filter():
    """Unlike a map, it cannot be moved behind a later step."""
    return R(90).filter(lambda n: costly_identity(n) != 7)


def costly(*values):
    return tf.nest.map_structure(costly_identity, values)


def pairs(n):
    return R(n, n + 2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for i in range(9):
        numbers = [str(100 * i + n) for n in range(3 + 2 * i)]
        (folder / f"{i}.txt").write_text("\n".join(numbers))
        (folder / f"{i}.bin").write_text("".join(n.zfill(4) for n in numbers))
        with tf.io.TFRecordWriter(str(folder / f"{i}.rec")) as writer:
            for n in numbers:
                writer.write(n)
    return lambda kind: sorted(map(str, folder.glob(f"*.{kind}")))


def parse(text):
    return costly_identity(tf.strings.to_number(text, tf.int64))


def lookup():
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.arange(9), np.arange(9) * 7), -1
    )
    return R(20).map(table.lookup)


def keras_layers():
    words = keras.layers.TextVectorization(vocabulary=["1", "2", "3"], output_sequence_length=2)
    scale = keras.layers.Normalization(axis=None)
    scale.adapt(np.arange(5.0))
    return R(20).map(
        lambda n: (words(tf.strings.as_string(n % 5)), scale(tf.cast([n], tf.float32)))
    )


def counter():
    count = tf.Variable(0)
    return R(40).map(lambda _: count.assign_add(1))


def reads_a_variable():
    scale = tf.Variable(3, dtype=tf.int64)
    return R(40).map(lambda n: n * scale)


def options(**values):
    result = tf.data.Options()
    for name, value in values.items():
        setattr(result, name, value)
    return result


def checked(n):
    return tf.debugging.check_numerics(1 / tf.cast(n % 7, tf.float32), "zero")


def examples():
    def example(n):
        feature = {"n": {"int64_list": {"value": [n]}}}
        return tf.train.Example(features={"feature": feature}).SerializeToString()

    parser = tf.data.experimental.parse_example_dataset({"n": tf.io.FixedLenFeature([], tf.int64)})
    return Dataset.from_tensor_slices([example(n) for n in range(30)]).batch(2).apply(parser)


Lines, Records = tf.data.TextLineDataset, tf.data.TFRecordDataset

PARALLEL = {
    "map, slices": lambda f: R(400).map(costly).skip(30).shard(2, 1).take(150),
    "map, shuffle": lambda f: R(90).map(costly).shuffle(30, seed=1).take(80),
    "map": lambda f: R(5, 200, 3).map(costly, AUTOTUNE).prefetch(AUTOTUNE),
    "slices": lambda f: Dataset.from_tensor_slices(
        {"a": np.ones((40, 9000)), "b": tf.ragged.range(range(40))}
    ).map(dict),
    "filter": lambda f: R(99).filter(lambda n: n % 3 > 0).map(costly),
    "flat_map": lambda f: R(30).flat_map(lambda n: R(n).repeat(2).shuffle(5, seed=1)),
    "batch": lambda f: R(1030).map(costly).batch(8, drop_remainder=True).batch(3).unbatch(),
    "padded_batch": lambda f: R(50).map(tf.range).padded_batch(4),
    "ragged_batch": lambda f: R(50).map(tf.range).ragged_batch(4),
    "parallel batch": lambda f: R(50).map(costly).batch(4, num_parallel_calls=2),
    "ignore_errors": lambda f: R(50).map(checked).ignore_errors(),
    "shuffle": lambda f: R(90).shuffle(20, seed=1).map(costly),
    "take": lambda f: R(900).shuffle(50, seed=1).take(80).map(costly),
    "skip": lambda f: R(90).skip(30).map(costly),
    "shard": lambda f: R(90).shard(4, 1).map(costly),
    "enumerate": lambda f: R(7, 90).enumerate(3).map(costly),
    "zip": lambda f: Dataset.zip(R(50), R(9).repeat()).map(costly),
    "concatenate": lambda f: R(20).concatenate(R(9)).map(costly),
    "repeat": lambda f: R(9).shuffle(9, seed=2).repeat(2).interleave(pairs, 3).map(costly),
    "filter, batch, map": lambda f: R(90).filter(lambda n: n % 4 > 0).batch(7).map(tf.math.cumsum),
    "counter": lambda f: Dataset.counter().take(30).map(costly),
    "random": lambda f: Dataset.random(4).take(30).map(lambda n: costly(n % 99)),
    "sample": lambda f: Dataset.sample_from_datasets([R(20), R(50, 60)], seed=1).map(costly),
    "choose": lambda f: Dataset.choose_from_datasets([R(20), R(50, 70)], R(2).repeat(9)).map(
        costly
    ),
    "cache": lambda f: R(40).map(costly).cache().with_options(options(deterministic=True)),
    "assert_cardinality": lambda f: (
        R(20).flat_map(pairs).apply(tf.data.experimental.assert_cardinality(40))
    ),
    "lookup": lambda f: lookup(),
    "keras": lambda f: keras_layers(),
    "variable": lambda f: reads_a_variable(),
    "parse_example": lambda f: examples(),
    "records": lambda f: Records(f("rec")).map(parse).filter(lambda n: n % 5 > 0),
    "parallel records": lambda f: Records(f("rec"), num_parallel_reads=3).map(parse),
    "lines": lambda f: Lines(f("txt")),
    "one file": lambda f: Lines(f("txt")[-1]).skip(1).map(parse).batch(2),
    "few files": lambda f: Lines(f("txt")[-2:]).map(parse),
    "csv": lambda f: tf.data.experimental.CsvDataset(f("txt"), [tf.int64], header=True),
    "fixed length": lambda f: tf.data.FixedLengthRecordDataset(f("bin"), 4).map(parse),
    "whole files": lambda f: Dataset.list_files(f("txt"), seed=1).map(tf.io.read_file),
    "fixed interleave": lambda f: (
        Dataset.list_files(f("txt"), False).interleave(Lines, 3, 2).map(parse)
    ),
}

ANY_ORDER = {
    "list_files": lambda f: Dataset.list_files(f("txt")).interleave(
        Lines, 4, num_parallel_calls=AUTOTUNE
    ),
    "default cycle": lambda f: Dataset.from_tensor_slices(f("rec")).interleave(Records),
    "sloppy": lambda f: Dataset.from_tensor_slices(f("rec")).interleave(Records, 2, 1, 2, False),
    "sloppy option": lambda f: (
        R(20).interleave(pairs, 2, 1, 2).with_options(options(deterministic=False))
    ),
    "unseeded": lambda f: R(90).shuffle(90).map(costly),
    "inner shuffle": lambda f: R(20).flat_map(lambda n: R(10 * n, 10 * n + 10).shuffle(10)),
}

ONE_PART = {
    "take": lambda f: costly_filter().take(30),
    "skip": lambda f: costly_filter().skip(30),
    "shard": lambda f: costly_filter().shard(4, 0),
    "shuffle": lambda f: costly_filter().shuffle(30, seed=1).take(80),
    "repeat": lambda f: R(9).map(costly).shuffle(9, seed=1).cache().repeat(3),
    "enumerate": lambda f: costly_filter().enumerate(),
    "filter, batch": lambda f: R(90).map(costly).filter(lambda n: n % 4 > 0).batch(7),
    "errors, batch": lambda f: R(50).map(checked).ignore_errors().batch(3),
    "batch, errors": lambda f: R(50).map(checked).batch(3).ignore_errors(),
    "scan": lambda f: R(40).scan(np.int64(0), lambda s, n: (s + n, s + n)),
    "window": lambda f: R(40).map(costly).window(3, 2).flat_map(lambda w: w.batch(3)),
    "unique": lambda f: R(90).map(lambda n: n * n % 11).unique(),
    "take_while": lambda f: R(90).take_while(lambda n: n % 40 < 30),
    "rebatch": lambda f: R(40).batch(8).rebatch([3, 4]),
    "sparse_batch": lambda f: R(9).map(tf.range).sparse_batch(2, [9]),
    "group_by_window": lambda f: R(40).group_by_window(lambda n: n % 3, lambda _, w: w.batch(4), 4),
    "buckets": lambda f: R(1, 30).map(tf.range).bucket_by_sequence_length(tf.size, [9], [3, 2]),
    "resample": lambda f: (
        R(60)
        .rejection_resample(lambda n: tf.cast(n % 3 > 0, tf.int32), [0.5, 0.5], [0.3, 0.7], seed=1)
        .take(20)
    ),
    "from_tensors": lambda f: Dataset.from_tensors([1, 2]),
    "from_list": lambda f: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
    "counter variable": lambda f: counter(),
    "generator": lambda f: Dataset.from_generator(
        lambda: range(30), output_signature=tf.TensorSpec([], tf.int32)
    ),
    "py_function": lambda f: R(30).map(lambda n: tf.py_function(lambda x: x * 2, [n], tf.int64)),
    "captured dataset": lambda f: (lambda inner: R(4).flat_map(lambda _: inner))(
        R(9).shuffle(9, seed=1)
    ),
    "unknown op": lambda f: R(40).apply(tf.data.experimental.map_and_batch(costly, 3)),
}


@pytest.mark.parametrize("name", PARALLEL)
def test_common_pipelines_are_right_and_parallel(name, files, address, save, caplog):
    path = save(PARALLEL[name](files), address)
    assert rows(tfsnap.load(path)) == rows(PARALLEL[name](files))
    assert parts_of(path) >= 8
    assert "one part" not in caplog.text


@pytest.mark.parametrize("name", ANY_ORDER)
def test_an_open_order_keeps_the_same_elements(name, files, address, save):
    path = save(ANY_ORDER[name](files), address)
    assert sorted(rows(tfsnap.load(path))) == sorted(rows(ANY_ORDER[name](files)))
    assert parts_of(path) >= 8


@pytest.mark.parametrize("name", ONE_PART)
def test_any_other_pipeline_is_right_as_one_part(name, files, address, save, caplog):
    path = save(ONE_PART[name](files), address)
    assert rows(tfsnap.load(path)) == rows(ONE_PART[name](files))
    assert name == "from_tensors" or "one part" in caplog.text


def halves(dataset):
    return dataset.take(10).concatenate(dataset.skip(10))


def test_a_dataset_that_is_used_twice_stays_one_dataset(address, save, hundred):
    def saved(dataset):
        return ints(tfsnap.load(save(dataset, address)))

    fixed = R(20).shuffle(20, reshuffle_each_iteration=False)
    assert sorted(saved(halves(fixed).map(costly_identity))) == list(range(20))
    assert all(a == -b for a, b in saved(Dataset.zip(fixed, fixed.map(tf.negative))))
    drawn = R(5).map(lambda _: tf.random.uniform([], 0, 10**9, tf.int32)).cache()
    twice = saved(drawn.concatenate(drawn))
    assert twice[:5] == twice[5:]
    for make in (lambda: R(20).shuffle(20, seed=3), lambda: tfsnap.load(hundred).global_shuffle(3)):
        assert saved(halves(make()).map(costly)) == ints(halves(make()).map(costly))


def test_the_warning_names_the_op_and_the_remedy(files, save, caplog):
    save(ONE_PART["filter, batch"](files))
    assert "BatchDatasetV2 is in the way" in caplog.text
    assert "batch after `load`" in caplog.text


@pytest.mark.parametrize("seed", [None, 5])
def test_random_values_never_repeat(seed, address, save):
    @tf.function
    def draw():
        return tf.random.uniform([], 0, 2**62, tf.int64, seed=seed)

    def dataset():
        twice = R(40).map(lambda _: (draw(), draw()) if seed is None else (draw(),), AUTOTUNE)
        return twice.flat_map(
            lambda *a: R(3).map(lambda _: (a, tf.random.uniform([], 0, 2**62, tf.int64)))
        )

    path = save(dataset(), address)
    saved = [(ints(outer), int(inner)) for outer, inner in tfsnap.load(path)]
    assert len({n for outer, inner in saved for n in [*outer, inner]}) == 120 + 40 * len(
        saved[0][0]
    )
    assert parts_of(path) >= 8


def test_seeded_random_values_are_the_same_on_threads_and_on_a_cluster(cluster, save):
    dataset = R(200).map(lambda _: tf.random.normal([], seed=1), AUTOTUNE)
    assert rows(tfsnap.load(save(dataset))) == rows(tfsnap.load(save(dataset, cluster.address)))


def test_a_file_cache_is_used_if_it_is_there_and_is_not_made(address, save, tmp_path):
    cache = str(tmp_path / "cache")
    assert ints(tfsnap.load(save(R(30).cache(cache), address))) == list(range(30))
    assert not list(tmp_path.glob("cache*"))
    list(R(5).cache(cache))
    assert ints(tfsnap.load(save(R(30).cache(cache), address))) == list(range(5))


def test_stock_snapshots_are_sources(address, save, tmp_path):
    R(40).save(str(tmp_path / "stock"))
    for source in (Dataset.load(str(tmp_path / "stock")), R(40).snapshot(str(tmp_path / "cached"))):
        assert ints(tfsnap.load(save(source.map(costly_identity), address))) == list(range(40))


def test_a_large_source_reaches_the_workers(cluster, save):
    data = np.random.default_rng(0).normal(size=(500, 1000))
    loaded = tfsnap.load(save(Dataset.from_tensor_slices(data), cluster.address))
    assert np.array_equal(next(iter(loaded.batch(500))), data)


@pytest.mark.parametrize(
    "make", [lambda: R(3).repeat(), lambda: Dataset.counter().filter(lambda n: n > 0)]
)
def test_an_infinite_dataset_is_refused(make, tmp_path):
    with pytest.raises(ValueError, match="infinite"):
        tfsnap.distributed_save(make(), tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_a_wrong_cardinality_fails_as_it_does_in_stock(save):
    with pytest.raises(tf.errors.FailedPreconditionError, match="cardinality is 41"):
        save(R(20).flat_map(pairs).apply(tf.data.experimental.assert_cardinality(41)))
    with pytest.raises(tf.errors.FailedPreconditionError, match="99"):
        save(R(100).apply(tf.data.experimental.assert_cardinality(99)).batch(8))


STEPS = [
    lambda d, k: d.map(lambda n: n * 3 % 1009 + k),
    lambda d, k: d.map(costly_identity, k),
    lambda d, k: d.filter(lambda n: n % (k + 1) > 0),
    lambda d, k: d.flat_map(lambda n: R(n, n + n % 3)),
    lambda d, k: d.interleave(pairs, k),
    lambda d, k: d.batch(k, drop_remainder=k % 2 == 0).map(tf.reduce_sum),
    lambda d, k: d.batch(k).unbatch(),
    lambda d, k: d.take(20 * k),
    lambda d, k: d.skip(k),
    lambda d, k: d.shard(k, k // 2),
    lambda d, k: d.repeat(2),
    lambda d, k: d.shuffle(3 * k, seed=k),
    lambda d, k: d.enumerate().map(lambda i, n: i + n),
    lambda d, k: d.concatenate(R(k)),
    lambda d, k: d.prefetch(k),
    lambda d, k: d.cache(),
]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.long
def test_random_pipelines_equal_their_first_pass(seed, address, save):
    def build():
        rng = random.Random(seed)
        dataset = R(rng.randrange(150))
        for _ in range(rng.randint(1, 6)):
            dataset = rng.choice(STEPS)(dataset, rng.randint(1, 5))
        return dataset

    assert ints(tfsnap.load(save(build(), address))) == ints(build())
