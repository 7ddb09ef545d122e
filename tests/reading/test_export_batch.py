"""`export_batch`."""

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, ints

PIPELINES = {
    "shuffle": lambda d: d.shuffle(5000).batch(4).prefetch(50),
    "cache": lambda d: d.cache().repeat().map(lambda x: x, 32).padded_batch(4, drop_remainder=True),
    "buckets": lambda d: d.bucket_by_sequence_length(
        tf.size, list(range(2, 90)), [4] * 89, drop_remainder=True
    ),
    "pool": lambda d: d.group_by_window(
        lambda _: tf.constant(0, tf.int64), lambda _, w: w.shuffle(3000).padded_batch(4), 3000
    ),
    "inner shuffle": lambda d: (
        Dataset.range(1).flat_map(lambda _: Dataset.range(10**9).shuffle(10**8)).batch(4)
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_one_batch_costs_about_one_batch(name):
    pulled = tf.Variable(0)

    def counted(n):
        pulled.assign_add(1)
        return tf.range(n % 90) if name != "shuffle" else n

    dataset = PIPELINES[name](Dataset.range(1, 10_000).map(counted))
    batch = tfsnap.export_batch(dataset)
    assert dataset.element_spec.is_compatible_with(batch) and len(batch) == 4
    assert int(pulled) <= 4


def test_seeds_caches_and_iterators_are_untouched(hundred, tmp_path):
    def datasets(cache):
        stock = Dataset.range(50).cache(str(tmp_path / cache)).shuffle(50, seed=1).batch(5)
        return stock, tfsnap.load(hundred).global_shuffle(1).batch(5)

    for dataset, twin in zip(datasets("a"), datasets("b"), strict=True):
        tfsnap.export_batch(dataset)
        assert not list(tmp_path.glob("a*")) or isinstance(dataset, tfsnap.Dataset)
        live = iter(dataset)
        first = next(live)
        tfsnap.export_batch(dataset)
        assert ints([first, *live, *dataset]) == ints(twin) + ints(twin)


def test_it_does_not_wait_for_a_save_to_end(tmp_path):
    with GatedSave(tmp_path / "s", stop=4, total=9) as save:
        dataset = tfsnap.load(save.path, timeout=60).global_shuffle().repeat().batch(4)
        assert ints(tfsnap.export_batch(dataset)) == [0, 1, 2, 3]


def test_an_empty_dataset_is_an_error():
    with pytest.raises(ValueError, match="empty"):
        tfsnap.export_batch(Dataset.range(3).batch(4, drop_remainder=True))
