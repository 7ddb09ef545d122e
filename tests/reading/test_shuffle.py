"""`global_shuffle` and `host_shard`."""

import collections
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, ints, rows

ALL = list(range(100))
LARGE = 70_001  # Rows of 4 kB, which take three windows.


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "s"
    dataset = Dataset.range(LARGE).map(lambda n: (n, tf.fill([500], n)))
    tfsnap.distributed_save(dataset, path, compression=None).wait()
    return path


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def test_each_epoch_has_every_element_once_in_a_new_order(hundred):
    def shuffled(seed=1, **options):
        return tfsnap.load(hundred).global_shuffle(seed, **options)

    dataset = shuffled()
    epochs = [ints(dataset.batch(100))[0] for _ in range(3)]
    assert all(sorted(epoch) == ALL for epoch in epochs)
    assert len({tuple(epoch) for epoch in [*epochs, ints(shuffled(2)), ALL]}) == 5
    joined = list(itertools.chain(*epochs))
    assert ints(shuffled().repeat(3)) == ints(shuffled().map(lambda n: n).repeat(3)) == joined
    assert ints(shuffled().filter(lambda _: True).repeat().take(300)) == joined
    assert ints(shuffled(reshuffle_each_iteration=False).repeat(2)) == epochs[0] * 2


def test_no_seed_draws_one_but_a_fixed_order_has_the_snapshots_own(hundred, save):
    def order(path=hundred, **options):
        return ints(tfsnap.load(path).global_shuffle(**options))

    fixed = {"reshuffle_each_iteration": False}
    assert order() != order()
    assert order(**fixed) == order(**fixed) != order(save(Dataset.range(100)), **fixed)
    try:
        runs = [(tf.random.set_seed(seed), order(), order()) for seed in (7, 7, 8)]
        assert runs[0] == runs[1] != runs[2] and runs[0][1] != runs[0][2]
    finally:
        tf.random.set_seed(None)


def test_a_small_shuffle_is_uniform(hundred):
    counts = collections.Counter(
        map(tuple, ints(tfsnap.load(hundred).take(4).global_shuffle(0).repeat(2400).batch(4)))
    )
    assert len(counts) == 24
    assert sum((n - 100) ** 2 / 100 for n in counts.values()) < 50  # Chi-squared, at p = 0.001.


def test_an_infinite_dataset_is_refused(hundred):
    with pytest.raises(ValueError, match="before `repeat`"):
        tfsnap.load(hundred).repeat().global_shuffle()


def test_a_large_shuffle_is_a_permutation_that_mixes_sorted_labels(large):
    order = np.concatenate(
        [n for n, _ in tfsnap.load(large).global_shuffle(5).batch(256).as_numpy_iterator()]
    )
    assert np.array_equal(np.sort(order), np.arange(LARGE))
    labels = order[: LARGE // 256 * 256].reshape(-1, 256) * 10 // LARGE
    counts = np.stack([(labels == label).sum(axis=1) for label in range(10)])
    assert counts.var() < 1.3 * 256 * 0.1 * 0.9  # That is the variance under a uniform order.
    # A seed gives this order in every release.
    assert order[[0, 1, 2, 30_000, -1]].tolist() == [50496, 60493, 36731, 13296, 24525]


def test_shuffles_compose_with_slices_and_batches(large):
    numbers = tfsnap.load(large, columns=[0])
    held_out = numbers.global_shuffle(1, reshuffle_each_iteration=False).take(300)
    again = held_out.global_shuffle(2)
    assert rows(again) != rows(held_out) and sorted(rows(again)) == sorted(rows(held_out))
    batches = [n for (n,) in numbers.batch(1000).global_shuffle(1).as_numpy_iterator()]
    assert np.array_equal(np.concatenate(sorted(batches, key=min)), np.arange(LARGE))


@pytest.mark.parametrize(
    ("hosts", "size", "most"), [(1, 256, 1.25), (3, 192, 1.3), (4, 256, 1.3), (4, 100, 1.5)]
)
def test_the_hosts_together_read_little_more_than_the_snapshot(hosts, size, most, large):
    stored = sum(file.stat().st_size for file in (large / "chunks").iterdir())
    batches, before = tfsnap.load(large).global_shuffle(5).batch(size), bytes_read()
    seen = [
        n for host in range(hosts) for n, _ in batches.host_shard(host, hosts).as_numpy_iterator()
    ]
    assert bytes_read() - before < most * stored
    assert np.array_equal(np.sort(np.concatenate(seen)), np.arange(LARGE))


def test_the_first_batch_reads_at_most_a_window(large):
    before = bytes_read()
    next(iter(tfsnap.load(large).global_shuffle(5).batch(256)))
    assert bytes_read() - before < 128 << 20


PIPELINES = {
    "plain": lambda d: d.batch(12),
    "shuffled": lambda d: d.global_shuffle(1).batch(12, drop_remainder=True).repeat(2),
    "map before": lambda d: (
        d.global_shuffle(1).map(lambda n: n * 2, 2).prefetch(3).repeat(2).batch(12)
    ),
    "map after": lambda d: (
        d.map(lambda n: (n, n)).batch(12).map(lambda a, b: a + b).prefetch(1).skip(1)
    ),
}


@pytest.mark.parametrize("hosts", [1, 3, 14])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_global_batch_is_the_same_on_any_number_of_hosts(name, hosts, hundred):
    expected = ints(PIPELINES[name](tfsnap.load(hundred)))
    dataset = PIPELINES[name](tfsnap.load(hundred))
    shares = [dataset.host_shard(host, hosts) for host in range(hosts)]
    assert {len(share) for share in shares} == {len(expected)}
    for step, batch in zip(zip(*map(ints, shares), strict=True), expected, strict=True):
        assert sorted(itertools.chain(*step)) == sorted(batch)
        assert max(map(len, step)) - min(map(len, step)) <= 1


def test_256_hosts_share_a_batch(hundred):
    batches = tfsnap.load(hundred).global_shuffle(1).repeat(3).batch(300)
    shares = [ints(batches.host_shard(host, 256))[0] for host in range(256)]
    assert sorted(itertools.chain(*shares)) == sorted(ALL * 3)


@pytest.mark.parametrize("mapped", [False, True])
def test_an_idle_host_gets_an_empty_batch_of_the_right_structure(mapped, save):
    def element(n):
        return {
            "dense": tf.fill([2], n),
            "text": "a",
            "ragged": tf.ragged.range([n]),
            "sparse": tf.SparseTensor([[0]], [n], [3]),
            "none": None,
        }

    dataset = (
        tfsnap.load(save(Dataset.range(1))).map(element)
        if mapped
        else tfsnap.load(save(Dataset.range(1).map(element)))
    )
    (batch,) = dataset.batch(4).host_shard(1, 2)
    assert batch["dense"].shape == (0, 2) and batch["text"].shape == (0,) and batch["none"] is None
    assert batch["ragged"].to_list() == [] and batch["sparse"].dense_shape[0] == 0


def test_only_the_end_of_an_epoch_advances_a_hosts_epoch(hundred):
    share = tfsnap.load(hundred).global_shuffle(1).batch(50).host_shard(0, 2).prefetch(8)
    first = ints(next(iter(share)))
    assert ints(share)[0] == first
    iterator = iter(share)
    second = [ints(next(iterator)) for _ in range(len(share))]
    assert len({tuple(first), tuple(second[0]), tuple(ints(share)[0])}) == 3


def test_a_map_keeps_the_values_that_it_was_traced_with(hundred):
    dataset = tfsnap.load(hundred).take(2)
    for amount in (1, 10):
        dataset = dataset.map(lambda n: n + amount)  # noqa: B023
    assert ints(dataset.batch(2).host_shard(0, 1)) == [[11, 12]]


def test_a_map_is_not_traced_again(hundred):
    settings = {"factor": 1}
    dataset = tfsnap.load(hundred).take(2).map(lambda n: n * settings["factor"]).batch(2)
    dataset = dataset.map(lambda n: n + settings["factor"])
    settings["factor"] = 100
    assert ints(dataset.as_numpy_iterator()) == ints(dataset.host_shard(0, 1)) == [[1, 2]]


@pytest.mark.parametrize("bad", [0, 1, 3])
def test_an_error_in_a_map_costs_its_own_batch_alone(bad, hundred):
    def checked(n):
        tf.debugging.assert_none_equal(n, np.int64(bad))
        return n

    share = tfsnap.load(hundred).take(10).map(checked).batch(4).host_shard(0, 1)
    assert ints(share.ignore_errors()) == [[4, 5, 6, 7], [8, 9]]


def test_hosts_follow_a_save(tmp_path):
    with GatedSave(tmp_path / "s", stop=6, total=9) as save:
        iterator = iter(tfsnap.load(save.path).batch(4).host_shard(1, 2))
        assert ints(next(iterator)) == [2, 3]
        save.finish()
        assert ints(iterator) == [[6, 7], []]


def test_wrong_sharding_is_refused(hundred):
    dataset = tfsnap.load(hundred)
    for wrong, message in (
        (lambda: dataset.host_shard(0, 2), "Batch the dataset"),
        (lambda: dataset.batch(4).host_shard(2, 2), "index"),
        (lambda: dataset.batch(4).host_shard(0, 2).host_shard(0, 2), "twice"),
    ):
        with pytest.raises(ValueError, match=message):
            wrong()
