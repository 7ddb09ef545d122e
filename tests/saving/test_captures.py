"""What a step fixes when it is called, what it keeps alive, and how far it runs ahead."""

import gc
import pickle
import time
import weakref

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints


@pytest.fixture
def rows(hundred):
    return tfsnap.load(hundred)


def test_a_step_fixes_its_arguments_at_the_call(rows):
    indices, settings, padding = np.array([7, 3, 5, 1]), {"add": 100}, np.array(-1)
    mapped = rows.select(indices).map(lambda n: [n + settings["add"]])
    dataset = mapped.map(lambda n: n[None]).padded_batch(2, [2], padding)
    indices[:], settings["add"], padding[...] = 0, 900, 9
    expected = [[[107, -1], [103, -1]], [[105, -1], [101, -1]]]
    assert ints(dataset) == ints(pickle.loads(pickle.dumps(dataset))) == expected
    assert ints(dataset.host_shard(0, 2)) == [batch[:1] for batch in expected]


def test_a_map_does_not_keep_its_modules_other_globals_alive(rows):
    module = {"tf": tf}
    exec("def double(n):\n    return n * 2", module)
    models, datasets = [], []
    for _ in range(3):
        module["model"] = tf.Module()
        models.append(weakref.ref(module["model"]))
        datasets.append(rows.map(module["double"]).batch(4))
        next(iter(datasets[-1]))
    gc.collect()
    assert [model() is None for model in models] == [True, True, False]


@pytest.mark.parametrize(
    "steps",
    [
        lambda d, f: d.map(f).batch(2).prefetch(1),
        lambda d, f: d.batch(2).map(f).prefetch(1),
        lambda d, f: d.shuffle(1).map(f).batch(2).prefetch(1),
        lambda d, f: d.map(f).filter(lambda n: n >= 0).batch(2).prefetch(1),
    ],
)
@pytest.mark.parametrize("begin", [iter, tfsnap.ResumableIterator])
def test_a_change_of_a_variable_comes_no_later_than_in_stock(rows, steps, begin):
    def stale_batches(dataset, begin):
        level = tf.Variable(0, dtype=tf.int64)
        iterator = begin(steps(dataset.repeat(), lambda n: n * 0 + level))
        for _ in range(200):
            next(iterator)
        time.sleep(0.1)  # Lets it run ahead as far as it will.
        level.assign(1)
        return sum(not next(iterator).numpy().all() for _ in range(50))

    assert stale_batches(rows, begin) <= max(stale_batches(Dataset.range(100), iter), 1)
