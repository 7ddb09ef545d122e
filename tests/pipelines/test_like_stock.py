"""What looks inside a dataset, or changes how ops run, finds ours as it finds stock's."""

import keras
import pytest
import tensorflow as tf
from tensorflow.python.data.experimental.ops.distribute import compute_batch_size
from tensorflow.python.framework import config

import tfsnap
from common import Dataset, costly_identity, ints
from keras_runs import Interrupt, Stop, fit, pairs

BATCHED = {
    "batch": lambda d: d.batch(32),
    "drop_remainder": lambda d: d.batch(32, drop_remainder=True),
    "fused before": lambda d: d.skip(1).shard(2, 0).batch(7),
    "fused after": lambda d: d.batch(32).take(3).repeat(2),
    "map before": lambda d: d.map(abs).batch(32),
    "map after": lambda d: d.batch(32).map(abs),
    "shuffle before": lambda d: d.shuffle(9, seed=1).batch(32),
    "stock after": lambda d: d.batch(32).filter(lambda _: True).cache().prefetch(1),
    "zip": lambda d: Dataset.zip(d.batch(10), d.batch(10)),
    "twice": lambda d: d.batch(5).batch(4),
    "none": lambda d: d.map(lambda n: tf.range(n * 0 + 2)),
}


@pytest.mark.parametrize("name", BATCHED)
def test_the_batch_size_is_found(name, hundred):
    ours, stock = (BATCHED[name](d) for d in (tfsnap.load(hundred), Dataset.range(100)))
    assert int(compute_batch_size(ours)) == int(compute_batch_size(stock))


@pytest.mark.parametrize(
    "name", ["batch", "drop_remainder", "fused before", "map before", "shuffle before"]
)
def test_keras_splits_rows_and_not_batches(name, hundred):
    ours, stock = (
        [ints(half) for half in keras.utils.split_dataset(BATCHED[name](d), left_size=0.8)]
        for d in (tfsnap.load(hundred), Dataset.range(100))
    )
    assert ours == stock


def test_a_strategy_divides_batches_as_it_divides_stocks(hundred):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"])
    ours, stock = (
        [ints(step.values) for step in strategy.experimental_distribute_dataset(d.batch(32))]
        for d in (tfsnap.load(hundred), Dataset.range(100))
    )
    assert ours == stock


@pytest.fixture
def determinism():
    tf.random.set_seed(1)
    tf.config.experimental.enable_op_determinism()
    yield
    config.disable_op_determinism()
    tf.random.set_seed(None)


def test_the_main_paths_run_under_op_determinism(determinism, save, address):
    source = Dataset.range(4).interleave(lambda k: Dataset.range(25 * k, 25 * k + 25).shuffle(9))
    path = save(
        source.map(lambda n: costly_identity(n) + tf.random.uniform([], 0, 1, tf.int64), 2), address
    )
    dataset = tfsnap.load(path).global_shuffle().map(abs, 2).batch(10).prefetch(2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def total(steps):
        return sum(
            int(tf.reduce_sum(x)) for s in steps for x in strategy.experimental_local_results(s)
        )

    for make in (iter, tfsnap.ResumableIterator, lambda d: d.host_shard(0, 1)):
        assert total(make(dataset)) == 4950
    for each in (dataset, source.batch(10)):
        assert total(tfsnap.distribute(strategy, each)) == 4950
    iterator = iter(tfsnap.distribute(strategy, dataset))
    assert tfsnap.run_steps(strategy, tf.reduce_sum, iterator, 2, reduce="SUM") > 0
    assert len(tfsnap.export_batch(dataset)) == 10 and len(tfsnap.load(path)[[1, 2]]) == 2


def test_the_callback_resumes_under_op_determinism(determinism, hundred, tmp_path):
    with pytest.raises(Stop):
        fit(pairs(hundred), tmp_path, 2, Interrupt(9))
    assert fit(pairs(hundred), tmp_path, 2)[0] == fit(pairs(hundred), tmp_path / "whole", 2)[0]
