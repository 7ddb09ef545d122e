"""Caches, and datasets in functions and in tensors, in a save and under `distribute`."""

import os

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, costly_identity, ints, parts_of

R, AUTOTUNE = Dataset.range, tf.data.AUTOTUNE


def flattened(datasets):
    return datasets.flat_map(lambda d: d)


def test_caches_in_different_files_are_different_datasets(address, save, tmp_path):
    def dataset(folder):
        folder.mkdir()
        return R(3).cache(f"{folder}/a").concatenate(R(10, 13).cache(f"{folder}/b"))

    expected = [0, 1, 2, 10, 11, 12]
    assert ints(tfsnap.load(save(dataset(tmp_path / "saved"), address))) == expected
    batches = dataset(tmp_path / "distributed").batch(6)
    assert ints(tfsnap.distribute(tf.distribute.get_strategy(), batches)) == [expected]
    assert ints(tfsnap.export_batch(dataset(tmp_path / "exported").batch(6))) == expected


def shuffles(n=40):
    return [R(n).shuffle(n, 0), R(100, 100 + n).shuffle(n, 1)]


NESTED = {
    "elements": lambda: flattened(Dataset.from_tensor_slices(shuffles())),
    "one dataset as two elements": lambda: flattened(
        Dataset.from_tensor_slices(shuffles()[:1] * 2)
    ),
    "a repeated element": lambda: flattened(Dataset.from_tensors(shuffles()[0]).repeat(9)).take(99),
    "two levels": lambda: flattened(
        flattened(Dataset.from_tensors(Dataset.from_tensor_slices(shuffles())))
    ),
    "captured": lambda: (lambda inner: R(9).flat_map(lambda _: inner.take(7)))(shuffles()[0]),
    "captured and an input": lambda: (lambda d: d.take(5).flat_map(lambda _: d))(shuffles()[0]),
    "captured with no state": lambda: (lambda inner: R(9).flat_map(lambda _: inner))(R(7)),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_datasets_are_saved_in_parallel_and_left_as_they_were(name, address, save):
    dataset, expected = NESTED[name]().map(costly_identity), ints(NESTED[name]())
    path = save(dataset, address)
    assert ints(tfsnap.load(path)) == expected == ints(dataset)
    assert parts_of(path) >= 8


def test_unseeded_nested_shuffles_give_each_row_once(address, save):
    held = Dataset.from_tensor_slices([R(40).shuffle(40), R(40, 80).shuffle(40)])
    assert sorted(ints(tfsnap.load(save(flattened(held).map(costly_identity), address)))) == [
        *range(80)
    ]


def test_a_captured_cache_is_read_again_and_not_computed_again(save):
    drawn = R(5).map(lambda _: tf.random.uniform([], 0, 10**9, tf.int64)).cache()
    saved = ints(tfsnap.load(save(R(2).flat_map(lambda _: drawn))))
    assert saved[:5] == saved[5:]


def test_what_cannot_be_examined_is_saved_as_one_part(save, caplog):
    def dataset():
        hidden = tf.experimental.Optional.from_value(R(20).shuffle(20, seed=1))
        return R(9).flat_map(lambda _: hidden.get_value()).map(costly_identity)

    path = save(dataset())
    assert ints(tfsnap.load(path)) == ints(dataset()) and parts_of(path) == 1
    assert "cannot be examined" in caplog.text


def hundreds(k):
    return R(k * 100, k * 100 + 100)


def coin(_):
    return tf.random.uniform([]) < 0.5


REPLAYED = {
    "inner shuffle": lambda: R(4).interleave(lambda k: hundreds(k).shuffle(100), cycle_length=2),
    "in parallel": lambda: R(4).interleave(lambda k: hundreds(k).shuffle(100), 3, 1, AUTOTUNE),
    "two levels": lambda: R(4).interleave(
        lambda k: (
            hundreds(k).batch(10).flat_map(lambda b: Dataset.from_tensor_slices(b).shuffle(9))
        ),
        4,
        1,
        4,
    ),
    "elements": lambda: flattened(
        Dataset.from_tensor_slices([hundreds(k).shuffle(100) for k in range(4)])
    ),
    "captured": lambda: (lambda d: R(4).interleave(lambda _: d, 2, 1, 2))(hundreds(0).shuffle(100)),
    "random filter": lambda: R(800).filter(coin),
    "random map, filter": lambda: (
        R(800).map(lambda n: (n, coin(n)), 4).filter(lambda _, c: c).map(lambda n, _: n)
    ),
    "any order": lambda: R(400).map(costly_identity, 8, deterministic=False),
}


def distributed(dataset):
    return tfsnap.distribute(tf.distribute.get_strategy(), dataset.batch(10))


@pytest.mark.parametrize("name", REPLAYED)
def test_a_replay_gives_the_rows_that_were_left(name, tmp_path):
    first, second = iter(distributed(REPLAYED[name]())), iter(distributed(REPLAYED[name]()))
    for _ in range(15):
        next(first)
    saved = tf.train.Checkpoint(it=first).write(str(tmp_path / "c"))
    rest = ints(first)
    for iterator in (second, first):
        tf.train.Checkpoint(it=iterator).read(saved)
        assert ints(iterator) == rest != []


def test_inner_shuffles_differ_between_calls_and_between_epochs():
    dataset = distributed(R(2).flat_map(lambda _: R(10).shuffle(10)))
    assert len({tuple(batch) for _ in range(2) for batch in ints(dataset)}) == 4


def test_a_replay_that_may_differ_warns(tmp_path, caplog):
    rows = Dataset.from_generator(lambda: range(40), output_signature=tf.TensorSpec([], tf.int64))
    checkpoint = tf.train.Checkpoint(it=iter(distributed(rows)))
    next(checkpoint.it)
    checkpoint.read(checkpoint.write(str(tmp_path / "c")))
    assert "exact only if" in caplog.text and "from_generator" in caplog.text


@pytest.mark.parametrize("calls", [None, 2, AUTOTUNE])
@pytest.mark.parametrize("inner", [False, True])
def test_a_default_cycle_length_is_stocks_and_outlasts_a_change_of_cores(
    calls, inner, tmp_path, monkeypatch
):
    def dataset():
        def interleaved(_=None):
            return R(12).interleave(lambda k: R(10 * k, 10 * k + 10), num_parallel_calls=calls)

        return R(1).flat_map(interleaved) if inner else interleaved()

    first = iter(distributed(dataset()))
    before = ints([next(first)])
    saved = tf.train.Checkpoint(it=first).write(str(tmp_path / "c"))
    rest = ints(first)
    assert before + rest == ints(dataset().batch(10))
    other_cores = range(12 if len(os.sched_getaffinity(0)) < 4 else 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: other_cores)
    second = iter(distributed(dataset()))
    tf.train.Checkpoint(it=second).read(saved)
    assert ints(second) == rest


def filled_by_the_user():
    cached = Dataset.range(400).shuffle(400).cache()
    list(cached)
    return cached


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.range(400).batch(400).map(tf.random.shuffle).unbatch(),
        lambda: (
            Dataset.from_tensors(tf.range(400))
            .map(tf.random.shuffle)
            .flat_map(Dataset.from_tensor_slices)
        ),
        filled_by_the_user,
    ],
)
def test_an_order_that_a_map_or_an_earlier_pass_has_drawn_is_restored(build, tmp_path):
    first, second = (
        iter(tfsnap.distribute(tf.distribute.get_strategy(), build().batch(10))) for _ in range(2)
    )
    before = [next(first) for _ in range(15)]
    saved = tf.train.Checkpoint(it=first).write(str(tmp_path / "c"))
    tf.train.Checkpoint(it=second).read(saved).assert_consumed()
    seen = [n for batch in ints([*before, *second]) for n in batch]
    assert sorted(seen) == list(range(400)) != seen
