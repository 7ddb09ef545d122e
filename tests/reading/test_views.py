"""Fused steps, and random access."""

import random

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, ints, plain, rows

STEPS = [
    lambda d, rng: d.skip(rng.choice([0, 1, 3, 17, 500, -1])) if rng.random() < 0.7 else d,
    lambda d, rng: d.take(rng.choice([0, 2, 9, 61, 500, -1, -1])),
    lambda d, rng: d.shard(n := rng.randint(1, 4), rng.randrange(n)),
    lambda d, rng: d.repeat(rng.choice([0, 1, 2, 2, 3, None])),
    lambda d, rng: d.batch(rng.choice([1, 2, 5, 7, 128]), rng.random() < 0.5),
]


def outcome(dataset):
    found = []
    try:
        for _, element in zip(range(120), dataset, strict=False):
            found.append(plain(element))
    except tf.errors.InvalidArgumentError as error:
        assert "different shapes" in error.message
        found.append("uneven")
    return found


@pytest.mark.parametrize("seed", range(100))
def test_fused_steps_in_any_order_equal_stocks(seed, hundred):
    def build(dataset):
        rng = random.Random(seed)
        for _ in range(rng.randint(1, 5)):
            if rng.random() < 0.1:
                dataset = dataset.map(lambda x: x + 1)
            step = rng.choice(STEPS)
            dataset = step(dataset, rng)
        return dataset

    ours, stock = build(tfsnap.load(hundred)), build(Dataset.range(100))
    assert ours.element_spec == stock.element_spec
    if stock.cardinality() == tf.data.INFINITE_CARDINALITY and ours.cardinality() == 0:
        return  # Stock never finishes skipping all of an endless dataset.
    expected = outcome(stock)
    assert outcome(ours) == expected
    if len(expected) < 120 and "uneven" not in expected:
        assert len(ours) == len(expected)
    if isinstance(ours, tfsnap.Dataset) and "uneven" not in expected:
        assert ints(ours.as_numpy_iterator().__next__() for _ in expected[:1]) == [
            e[2] for e in expected[:1]
        ]


def test_what_is_passed_over_is_never_read(save):
    path = save(Dataset.range(3200), compression=None)
    for chunk in chunk_files(path)[1:-1]:
        chunk.unlink()
    dataset = tfsnap.load(path)
    assert ints(dataset.batch(10).skip(319)) == [list(range(3190, 3200))]
    assert ints(dataset.shard(3199, 0)) == ints(dataset[[0, -1]]) == [0, 3199]
    assert ints(dataset.repeat().skip(10**15).take(2)) == [0, 1]
    assert ints(Dataset.skip(dataset, 3198)) == [3198, 3199]


def test_arguments_that_are_not_constants_go_to_stock(hundred):
    @tf.function
    def first(size):
        return next(iter(tfsnap.load(hundred).skip(size).batch(size)))

    assert ints(first(tf.constant(3, tf.int64))) == [3, 4, 5]
    for wrong in (lambda d: d.batch(0), lambda d: d.shard(2, 2)):
        with pytest.raises(tf.errors.InvalidArgumentError):
            wrong(tfsnap.load(hundred))


def test_indexing_equals_iterating(save):
    original = Dataset.range(500).map(
        lambda n: {"n": n, "x": tf.fill([300], n), "r": tf.ragged.range([n % 4])}
    )
    dataset, expected = tfsnap.load(save(original, compression="gzip")), rows(original)
    picks = [499, 0, 250, 250, -2]
    assert rows(dataset[i] for i in picks) == [expected[i] for i in picks]
    stacked = next(
        iter(
            Dataset.from_tensor_slices(picks)
            .flat_map(lambda i: original.skip(tf.cast(i % 500, tf.int64)).take(1))
            .batch(5)
        )
    )
    for index in (picks, np.array(picks, np.int32), tf.constant(picks)):
        assert plain(dataset[index]) == plain(stacked)
    lookup = tf.function(
        lambda i: dataset[i]["n"], input_signature=[tf.TensorSpec([None], tf.int32)]
    )
    assert ints(lookup([3, 1])) == [3, 1]
    view = dataset.global_shuffle(1).batch(7).skip(2)
    assert plain(view[3]) == rows(view.take(4))[3]


def test_a_wrong_index_is_explained(hundred):
    dataset = tfsnap.load(hundred)
    for index in (100, -101, [0, 100]):
        with pytest.raises(IndexError, match="100 elements"):
            dataset[index]
    for index in (slice(3), 1.5, [[1]], True, np.array([True, False])):
        with pytest.raises(TypeError):
            dataset[index]
    with pytest.raises(TypeError, match="before `map`"):
        dataset.map(lambda n: n)[0]


def test_with_index_gives_the_stored_index_and_the_epoch(hundred):
    dataset = tfsnap.load(hundred).skip(10).global_shuffle(1).repeat(2).batch(20).with_index()
    batches = list(dataset.as_numpy_iterator())
    assert all(np.array_equal(where["index"], values) for where, values in batches)
    assert np.concatenate([where["epoch"] for where, _ in batches]).tolist() == [0] * 90 + [1] * 90


def test_no_indices_give_an_empty_batch(save):
    rows = Dataset.range(9).map(
        lambda n: {"x": tf.fill([3], n), "r": tf.ragged.range([n]), "s": "a"}
    )
    dataset = tfsnap.load(save(rows))
    lookup = tf.function(lambda i: dataset[i], input_signature=[tf.TensorSpec([None], tf.int64)])
    for batch in (dataset[[]], dataset[np.arange(0)], dataset[tf.range(0)], lookup([])):
        assert (batch["x"].shape, batch["s"].shape, batch["r"].to_list()) == ((0, 3), (0,), [])
    assert plain(lookup([4, 2])) == plain(dataset[[4, 2]])
    assert tfsnap.load(save(Dataset.range(0)))[[]].shape == (0,)
