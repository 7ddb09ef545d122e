"""`load`: its arguments, and the places where its result must work as a dataset."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, ints, rows

SCALAR = tf.TensorSpec([], tf.int64)
ALL = list(range(100))


def test_the_result_is_a_dataset_that_knows_its_length(hundred):
    dataset = tfsnap.Dataset.load(hundred)
    assert isinstance(dataset, tf.data.Dataset) and isinstance(dataset, tfsnap.Dataset)
    assert tfsnap.Dataset.load is tfsnap.load
    assert len(dataset) == 100


def test_a_missing_snapshot_is_not_found(tmp_path):
    for path in (tmp_path / "nothing", tmp_path):
        with pytest.raises(tf.errors.NotFoundError, match=f"{path}.*wait=True"):
            tfsnap.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"element_spec": tf.TensorSpec([], tf.int32)}, "does not fit"),
        ({"element_spec": {"a": SCALAR}}, "does not fit"),
        ({"compression": "GZIP"}, "has the compression SNAPPY"),
        ({"compression": "zstd"}, "Unknown compression"),
        ({"timeout": -1}, "timeout"),
        ({"columns": ["a"]}, "dicts or tuples"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, message, hundred):
    with pytest.raises(ValueError, match=message):
        tfsnap.load(hundred, **arguments)


def test_reader_func_gets_a_dataset_for_each_chunk(hundred):
    def interleaved(chunks):
        return chunks.interleave(lambda chunk: chunk, cycle_length=3)

    assert ints(tfsnap.load(hundred, reader_func=interleaved)) == ints(
        Dataset.load(str(hundred), reader_func=interleaved)
    )
    sizes = tfsnap.load(hundred, reader_func=lambda chunks: chunks.map(lambda c: c.cardinality()))
    assert ints(sizes) == [int(file.name.split("_")[3]) for file in chunk_files(hundred)]


def test_it_works_in_a_function_with_a_constant_or_a_symbolic_path(hundred):
    @tf.function
    def total(path):
        spec = None if isinstance(path, str) else SCALAR
        result = tf.constant(0, tf.int64)
        for batch in tfsnap.load(path, spec).global_shuffle(1).batch(7):
            result += tf.reduce_sum(batch)
        return result

    assert total(str(hundred)) == total(tf.constant(str(hundred))) == sum(ALL)
    with pytest.raises(tf.errors.NotFoundError, match="no snapshot"):
        total(tf.constant(f"{hundred}-not"))


def test_it_works_in_a_session(hundred):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dataset = tfsnap.load(hundred).batch(60)
        one_shot = tf.compat.v1.data.make_one_shot_iterator(dataset).get_next()
        iterator = tf.compat.v1.data.make_initializable_iterator(dataset.map(lambda x: x + 1))
        session.run(iterator.initializer)
        assert session.run(one_shot).tolist() == ALL[:60]
        assert session.run(iterator.get_next()).tolist() == ALL[1:61]


def test_keras_fits_it_as_it_fits_the_original(save):
    x = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    original = Dataset.from_tensor_slices((x, x.sum(axis=1)))
    losses = []
    for dataset in (original, tfsnap.load(save(original))):
        model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile("sgd", "mse")
        losses.append(model.fit(dataset.batch(8), epochs=2, verbose=0).history["loss"])
    assert losses[0] == losses[1]


def test_it_is_the_source_of_another_save(hundred, address, save):
    source = tfsnap.load(hundred).global_shuffle(3)
    expected = ints(source.map(lambda n: n * 2))
    assert ints(tfsnap.load(save(source.map(lambda n: n * 2), address))) == expected


@pytest.mark.parametrize("batched", [False, True])
def test_the_service_shards_it_dynamically(batched, hundred, cluster):
    dataset = tfsnap.load(hundred).global_shuffle(1)
    dataset = dataset.batch(7).unbatch() if batched else dataset
    dynamic = tf.data.experimental.service.ShardingPolicy.DYNAMIC
    served = dataset.apply(tf.data.experimental.service.distribute(dynamic, cluster.address))
    assert sorted(ints(served)) == ALL


def test_stocks_strategies_take_it(hundred):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    steps = strategy.experimental_distribute_dataset(tfsnap.load(hundred).batch(8))
    assert [n for step in steps for part in step.values for n in ints(part)] == ALL


def test_columns_selects_keys_and_positions(save):
    dicts = Dataset.range(9).map(
        lambda n: {"a": n, "b": (n + 1, tf.range(n)), "c": tf.cast(n, tf.float32)}
    )
    assert rows(tfsnap.load(save(dicts), columns=["c", "b"])) == rows(
        dicts.map(lambda d: {"b": d["b"], "c": d["c"]})
    )
    tuples = Dataset.range(9).map(lambda n: (n, tf.range(n), -n))
    path = save(tuples)
    assert rows(tfsnap.load(path, columns=[-1, 0]).batch(4)) == rows(
        tuples.map(lambda a, _, c: (c, a)).batch(4)
    )
    with pytest.raises(ValueError, match=r"no column 3.*\[0, 1, 2\]"):
        tfsnap.load(path, columns=[3])
