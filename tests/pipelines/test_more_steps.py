"""Windows, inner datasets, and the steps that take several datasets. Stock is the oracle."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import npsnap
import stored_stock_steps
import tfsnap
from common import (
    ROOT,
    Dataset,
    check_restores_at_every_step,
    check_resumes_on_other_hosts,
    ints,
    parts_of,
    rows,
)

AUTOTUNE = tf.data.AUTOTUNE


def stacked(dataset, size, **options):
    return dataset.window(size, **options).flat_map(lambda w: w.batch(size))


def counting(n):
    return Dataset.range(10 * n, 10 * n + n % 4)


def pairs(dataset):
    return dataset.map(lambda n: (n, {"half": n / 2}))


# Each takes `range(100)`, and the class that has the static methods.
PIPELINES = {
    "windows": lambda d, _: stacked(d.take(30), 5, shift=1, drop_remainder=True),
    "windows apart": lambda d, _: stacked(d, 3, shift=4, stride=2, drop_remainder=True),
    "windows shuffled": lambda d, _: (
        stacked(d.take(40), 4, shift=1, drop_remainder=True)
        .shuffle(9, 1)
        .map(lambda w: (w[:-1], w[-1]))
    ),
    "windows of a map": lambda d, _: (
        pairs(d).window(3, 4).flat_map(lambda a, b: Dataset.zip((a, b)).batch(3, True))
    ),
    "short windows": lambda d, _: stacked(d.filter(lambda n: n % 7 > 0), 6, shift=4).map(
        tf.reduce_sum
    ),
    "windows as datasets": lambda d, _: (
        d.take(40)
        .map(lambda n: tf.range(n % 3))
        .window(3, 2)
        .flat_map(lambda w: w.map(tf.size).skip(1))
    ),
    "windows reduced": lambda d, _: d.window(4).map(lambda w: w.reduce(np.int64(0), tf.add)),
    "flat_map": lambda d, _: d.take(20).flat_map(counting),
    "slices": lambda d, _: d.batch(7).shuffle(4, 2).take(5).flat_map(Dataset.from_tensor_slices),
    "interleave": lambda d, _: d.take(24).shuffle(5, 1).interleave(counting, 3, 2).shuffle(6, 2),
    "in parallel": lambda d, _: d.take(24).interleave(counting, 4, None, AUTOTUNE).repeat(2),
    "no cycle length": lambda d, _: d.take(24).interleave(counting),
    "no cycle length, tuned": lambda d, _: d.take(24).interleave(
        counting, num_parallel_calls=AUTOTUNE
    ),
    "nested": lambda d, _: d.take(8).flat_map(counting).interleave(counting, 2),
    "concatenate": lambda d, _: d.take(9).concatenate(d.skip(80).shuffle(5, 1).map(tf.negative)),
    "itself again": lambda d, _: (s := d.take(12).shuffle(6, 1)).concatenate(s),
    "rebatch": lambda d, _: d.take(90).batch(7).rebatch(4).map(tf.reduce_sum),
    "rebatch in turns": lambda d, _: d.batch(8, True).rebatch([2, 5], True).map(tf.reduce_sum),
    "take_while": lambda d, _: d.shuffle(4, 1).take_while(lambda n: n < 30).repeat(2),
    "sample": lambda d, kind: kind.sample_from_datasets([d.take(9), d.skip(75)], [0.3, 0.7], 1),
    "sample anew": lambda d, kind: kind.sample_from_datasets(
        [d.take(3).repeat(), d.take(0), d.skip(80)], [1.0, 0.0, 1.0], 2, True, True
    ),
    "choose": lambda d, kind: kind.choose_from_datasets(
        [d.take(5), d.skip(70)], Dataset.range(2).shuffle(2, 1).repeat(), False
    ),
    "zip": lambda d, kind: kind.zip({"a": d.shuffle(9, 1), "b": d.filter(lambda n: n % 3 == 0)}),
    "zip with itself": lambda d, kind: kind.zip((s := d.take(25).shuffle(9, 1)), s),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_step_gives_stocks_elements_in_each_epoch(name, hundred, save):
    ours = PIPELINES[name](tfsnap.load(hundred), tfsnap.Dataset)
    stock = PIPELINES[name](Dataset.range(100), Dataset)
    assert isinstance(ours, tfsnap.Dataset), ours.explain()
    assert ours.element_spec == stock.element_spec
    first = rows(stock)
    assert rows(ours) == first and rows(ours) == rows(stock)
    assert ours.cardinality() in (len(first), tf.data.UNKNOWN_CARDINALITY)
    assert ours.cardinality() == stock.cardinality() or stock.cardinality() < 0
    if "cycle" not in name:  # A save chooses that order itself.
        again = PIPELINES[name](tfsnap.load(hundred), tfsnap.Dataset)
        assert rows(tfsnap.load(save(again))) == first


@pytest.mark.parametrize("name", PIPELINES)
def test_a_step_resumes_on_any_number_of_hosts(name, hundred, tmp_path):
    def make():
        return PIPELINES[name](tfsnap.load(hundred), tfsnap.Dataset)

    check_resumes_on_other_hosts(make, batch=4)
    check_restores_at_every_step(lambda: tfsnap.ResumableIterator(make().batch(11)), tmp_path)


def test_npsnap_has_the_steps_that_need_no_tensorflow(hundred):
    for name in ("itself again", "sample", "sample anew", "zip", "zip with itself"):
        ours = PIPELINES[name](npsnap.load(hundred), npsnap.Dataset)
        assert rows(ours) == rows(PIPELINES[name](Dataset.range(100), Dataset))
    numbers, stock = npsnap.load(hundred), Dataset.range(100)
    assert ints(numbers.batch(7).rebatch([2, 3])) == ints(stock.batch(7).rebatch([2, 3]))
    assert ints(numbers.take_while(lambda n: n < 5)) == [0, 1, 2, 3, 4]
    assert ints(numbers.window(7, 5, 2)) == ints(stacked(stock, 7, shift=5, stride=2))


def test_windows_of_any_shape_have_a_length_and_a_global_shuffle(hundred):
    rng = random.Random(0)
    for _ in range(12):
        size, options = (
            rng.randint(1, 12),
            {"shift": rng.randint(1, 9), "stride": rng.randint(1, 3)},
        )
        options["drop_remainder"] = rng.random() < 0.7
        before = rng.choice(
            [lambda d: d, lambda d: d.skip(9).shard(2, 1), lambda d: d.map(tf.square)]
        )
        ours = stacked(before(tfsnap.load(hundred)), size, **options)
        expected = ints(stacked(before(Dataset.range(100)), size, **options))
        assert ints(ours) == expected and len(ours) == len(expected)
        assert sorted(ints(ours.global_shuffle(1))) == expected
    windows = stacked(tfsnap.load(hundred), 49, shift=1, drop_remainder=True)
    assert ints([windows[3]]) == [[*range(3, 52)]] and "few integers" in windows.batch(2).explain()


def test_each_window_has_draws_of_its_own(hundred):
    windows = stacked(tfsnap.load(hundred), 4, shift=1, drop_remainder=True)
    for dataset in (
        windows,
        windows.shuffle(9),
        windows.global_shuffle(),
        windows.flat_map(lambda w: counting(w[0])),
    ):
        noisy = dataset.map(lambda _: tf.random.uniform([], 0, 2**62, tf.int64)).batch(8).unbatch()
        draws = ints(noisy) + ints(noisy)
        assert len(set(draws)) == len(draws) > 100


def test_a_shared_cycle_length_is_fixed_and_a_state_keeps_its_own(hundred, monkeypatch):
    def make(cores):
        monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
        return tfsnap.load(hundred).interleave(counting).batch(5)

    expected = ints(Dataset.range(100).interleave(counting, 16).batch(5))
    assert ints(make(3).host_shard(0, 1)) == ints(make(7).host_shard(0, 1)) == expected
    first, second = iter(make(3)), iter(make(7))
    next(first)
    second.set_state(first.get_state())
    assert ints(second) == ints(Dataset.range(100).interleave(counting, 3).batch(5))[1:]


def test_samples_have_the_weights_and_new_draws_when_shared(hundred):
    numbers = tfsnap.load(hundred)
    sides = [numbers.take(1).repeat(), numbers.skip(99).repeat()]
    share = (
        tfsnap.Dataset.sample_from_datasets(sides, [0.2, 0.8]).batch(4000).take(2).host_shard(0, 1)
    )
    first, second = np.array(ints(share)), np.array(ints(share))
    assert abs((first == 0).mean() - 0.2) < 0.02 and (first != second).any()


def test_an_error_in_an_inner_dataset_costs_what_it_does_in_stock(hundred):
    def checked(n):
        return tf.debugging.check_numerics(1 / tf.cast(n % 7, tf.float32), "") * tf.cast(
            n, tf.float32
        )

    def inner(n):
        return Dataset.range(n, n + tf.cast(checked(n + 1) * 0, tf.int64) + 3).map(checked)

    ours, stock = (
        d.take(30).interleave(inner, 3).ignore_errors()
        for d in (tfsnap.load(hundred), Dataset.range(100))
    )
    assert isinstance(ours, tfsnap.Dataset) and rows(ours) == rows(stock)


@pytest.mark.parametrize(
    "step, why",
    [
        (lambda d: d.flat_map(lambda n: counting(n).shuffle(3)), "shuffled or random"),
        (lambda d: d.concatenate(Dataset.range(3)), "not from tfsnap"),
        (lambda d: d.unique(), "no such step"),
    ],
)
def test_around_a_step_of_stocks_a_random_map_does_not_fail_a_checkpoint(
    step, why, hundred, tmp_path
):
    def noisy(n):
        return n + tf.random.uniform([], 0, 1, tf.int64)

    dataset = step(tfsnap.load(hundred).map(noisy)).map(noisy)
    assert why in dataset.explain()
    for begin in (iter, tfsnap.ResumableIterator):
        first, second = begin(dataset), begin(dataset)
        assert len(list(itertools.islice(first, 9))) == 9
        tf.train.Checkpoint(data=second).read(
            tf.train.Checkpoint(data=first).write(str(tmp_path / "c"))
        )
        assert sorted(ints(second)) == sorted(ints(first))


def test_distribute_takes_batches_that_inner_datasets_have_made(hundred):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    batches = (
        tfsnap.load(hundred).take(3).flat_map(lambda n: Dataset.range(4 * n, 4 * n + 4).batch(4))
    )
    steps = [ints(step.values) for step in tfsnap.distribute(strategy, batches)]
    assert steps == np.arange(12).reshape(3, 2, 2).tolist()


def test_an_interleave_with_no_cycle_length_is_saved_in_parallel(hundred, save):
    path = save(tfsnap.load(hundred).interleave(counting))
    assert parts_of(path) > 1 and sorted(ints(tfsnap.load(path))) == ints(
        Dataset.range(100).flat_map(counting)
    )


@pytest.mark.parametrize("kind, name", stored_stock_steps.CASES)
def test_a_checkpoint_from_when_the_step_was_stocks_goes_on(kind, name, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/golden/v2/stock_steps")
    iterator, key = stored_stock_steps.begin(kind, name), f"{kind} {name}"
    status = tf.train.Checkpoint(**{key: iterator}).read("checkpoint")
    status.expect_partial().assert_existing_objects_matched()
    assert ints(iterator) == json.loads(Path("notes.json").read_text())[key]


def test_two_uses_of_a_global_shuffle_take_turns_at_its_epochs(hundred):
    shuffled, alike = (tfsnap.load(hundred).global_shuffle(1) for _ in range(2))
    assert ints(shuffled.concatenate(shuffled)) == ints(alike.repeat(2))
