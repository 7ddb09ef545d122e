"""`split`, `select` and `zip`, and filters that get positions."""

import collections
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, chunk_files, ints, wait_until


def odd(n):
    return n % 2 == 1


def halve(n):
    return n // 2


@pytest.mark.parametrize(
    "fractions", [[0.9, 0.1], [0.3, 0.7], [0.8, 0.1, 0.1], [1 / 3] * 3, [0, 1], [0.4137, 0, 0.5863]]
)
def test_a_split_is_a_partition_in_order_that_more_snapshots_leave_alone(fractions, hundred):
    few, many = (tfsnap.load([hundred] * n).with_index() for n in (3, 30))

    def indices(side):
        return [int(i) for where, _ in side.batch(999) for i in where["index"]]

    sides = [indices(side) for side in many.split(fractions, seed=5)]
    assert sorted(itertools.chain(*sides)) == [*range(3000)]
    for side, small, fraction in zip(sides, few.split(fractions, 5), fractions, strict=True):
        assert side == sorted(side) and abs(len(side) - 3000 * fraction) <= 2
        assert indices(small) == [i for i in side if i < 300]
        assert len(small) == len(indices(small))


def test_each_row_has_the_same_chance_even_in_periodic_data(save):
    rows = tfsnap.load(save(Dataset.range(50_000)))
    (picked,) = rows.split([0.3, 0.7])[0].batch(50_000).as_numpy_iterator()
    assert all(1380 < count < 1620 for count in collections.Counter(picked % 10).values())
    assert picked[:50].tolist() != ints(rows.split([0.3, 0.7], seed=1)[0].take(50))


@pytest.mark.parametrize(
    "before",
    [
        lambda d: d.global_shuffle(1),
        lambda d: d.shuffle(30).map(tf.identity).cache(),
        lambda d: d.global_shuffle(1).repeat(2).prefetch(1),
        lambda d: d.global_shuffle(1).filter(lambda n: n >= 0),
    ],
)
def test_a_split_after_a_shuffle_has_the_same_sides_in_every_epoch(before, hundred):
    expected = tfsnap.load(hundred).split([0.8, 0.2])
    for side, plain in zip(before(tfsnap.load(hundred)).split([0.8, 0.2]), expected, strict=True):
        first, second = ints(side), ints(side)
        assert set(first) == set(second) == set(ints(plain)) and first != sorted(first)


def test_select_takes_indices_or_a_mask(hundred):
    rows = tfsnap.load(hundred)
    for given in ([5, 5, -1, 0], np.array([7, 3], np.uint8), tf.constant([2]), range(9, 0, -3), []):
        expected = [int(i) % 100 for i in given]
        assert ints(rows.select(given)) == expected and len(rows.select(given)) == len(expected)
    masked = rows.select(np.arange(100) % 7 == 0)
    assert ints(masked) == [*range(0, 100, 7)] == sorted(ints(masked.global_shuffle(1)))
    assert masked[-1] == 98 and ints(masked.map(halve).select([1, 0]).batch(2)) == [[3, 0]]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda d: d.select([100]), IndexError, "100 is out of range"),
        (lambda d: d.select([True] * 99), ValueError, "mask has 99"),
        (lambda d: d.select([0.5]), TypeError, "integers"),
        (lambda d: d.shuffle(3).select([1]), TypeError, "before `shuffle`"),
        (lambda d: d.split([90, 10]), ValueError, "add up to 1"),
        (lambda d: d.split(0.9), TypeError, "must be a list"),
        (lambda d: d.global_shuffle(1).take(9).split([0.5, 0.5]), ValueError, "every epoch"),
        (lambda d: d.unique().split([1]), TypeError, "after `unique`"),
        (lambda d: d.global_shuffle(1).filter(odd).select([0]), TypeError, "Filter before"),
        (lambda d: d.filter(lambda _: tf.random.uniform([]) < 1)[0], ValueError, "random"),
    ],
)
def test_what_cannot_work_is_refused(call, error, text, hundred):
    with pytest.raises(error, match=text):
        call(tfsnap.load(hundred))


def test_a_filter_is_evaluated_once_for_the_steps_that_need_positions(hundred, monkeypatch):
    kept = tfsnap.load(hundred).filter(odd)
    assert kept.cardinality() == tf.data.UNKNOWN_CARDINALITY and kept[3] == 7
    monkeypatch.setattr("npsnap._plan.selecting.Batch", type("Unusable", (), {}))
    assert sorted(ints(kept.global_shuffle(1))) == ints(kept) and len(kept.global_shuffle(1)) == 50
    assert [*map(len, kept.split([0.8, 0.2]))] == [40, 10] and ints(kept.select([-1])) == [99]
    limit = tf.Variable(5, dtype=tf.int64)
    with pytest.raises(ValueError, match="variable"):
        tfsnap.load(hundred).filter(lambda n: n < limit).global_shuffle(1)


def test_subsets_follow_a_save_and_a_wrong_mask_fails_at_its_end(tmp_path):
    with GatedSave(tmp_path / "s", stop=30, total=60) as save:
        wait_until(lambda: save.job.progress().elements == 30)
        rows = tfsnap.load(save.path, timeout=60)
        early, wrong = ints(rows.split([0.5, 0.5])[1].take(14)), rows.select([True] * 59)
        assert ints(rows.select([3, 29, 45]).take(2)) == [3, 29]
        save.finish()
        assert early == ints(rows.split([0.5, 0.5])[1])[:14]
        with pytest.raises(tf.errors.InvalidArgumentError, match="mask of length 59"):
            list(wrong)


@pytest.mark.parametrize("ragged", [False, True])
def test_pack_after_a_subset_equals_pack_of_a_copy(ragged, save):
    rng = random.Random(0)
    lists = [[n] * rng.choice([0, 1, 3, 9, 30]) for n in range(300)]
    source = Dataset.from_tensor_slices(tf.ragged.constant(lists))
    rows = tfsnap.load(save(source if ragged else source.map(tf.identity)))
    for subset in (
        rows.split([0.7, 0.3])[0],
        rows.skip(7).shard(3, 1),
        rows.select([250, 3, 4, 5, 250, 17]),
        rows.filter(lambda row: tf.size(row) < 9),
    ):
        ours, copy = (d.pack(8).with_index() for d in (subset, tfsnap.load(save(subset))))
        assert len(ours) == len(copy) > 0
        np.testing.assert_equal(*([*d.batch(5).as_numpy_iterator()] for d in (ours, copy)))
        np.testing.assert_equal(*(tf.nest.map_structure(np.array, d[-1]) for d in (ours, copy)))


def test_pack_after_a_subset_reads_lengths_that_the_index_lacks(save):
    rows = tfsnap.load(save(Dataset.range(50).map(lambda n: tf.fill([3], n)))).skip(47).pack(4)
    assert [row["tokens"].numpy().tolist() for row in rows][1:] == [[48, 48, 49, 49], [49, 0, 0, 0]]


def test_a_zip_gives_what_stocks_does(hundred, save):
    words = save(Dataset.range(100).map(lambda n: {"w": tf.as_string(n), "v": tf.range(n % 3)}))

    def zips(join):
        a, b = tfsnap.load(hundred), tfsnap.load(words)
        return [
            join(a, b).filter(lambda n, _: odd(n)).shuffle(9, 1).padded_batch(7),
            join({"x": a.map(halve), "y": (b.map(lambda r: r["w"]), a)}).skip(3).batch(8),
            join(datasets=(a.split([0.5, 0.5])[0], b.skip(50))).repeat(2),
            join((a, Dataset.range(100))).batch(9),
            join(a.filter(odd), a.batch(2)),
        ]

    for ours, stock in zip(zips(tfsnap.Dataset.zip), zips(Dataset.zip), strict=True):
        assert ours.element_spec == stock.element_spec
        np.testing.assert_equal([*ours.as_numpy_iterator()], [*stock.as_numpy_iterator()])
    both = tfsnap.Dataset.zip(tfsnap.load(hundred), tfsnap.load(words))
    assert len(both) == 100 and both[7][1]["w"] == b"7"
    for where, (n, row) in both.global_shuffle(1).with_index():
        assert where["index"] == n == int(row["w"].numpy())


def test_large_rows_stay_together_in_a_shuffled_zip_of_subsets(save):
    large = save(Dataset.range(5000).map(lambda n: tf.fill([4096], n)), compression=None)
    both = tfsnap.Dataset.zip(tfsnap.load(large), tfsnap.load(save(Dataset.range(5000))))
    train = both.split([0.9, 0.1])[0]
    batches = [*train.global_shuffle(1).batch(500).as_numpy_iterator()]
    assert all((rows[:, -1] == numbers).all() for rows, numbers in batches)
    expected = ints(train.map(lambda _, n: n).batch(4500))[0]
    assert sorted(np.concatenate([numbers for _, numbers in batches])) == expected


def test_a_filter_on_one_side_of_a_zip_does_not_read_the_other(hundred, save):
    large = save(Dataset.range(100))
    both = tfsnap.Dataset.zip(tfsnap.load(large), tfsnap.load(hundred))
    for file in chunk_files(large):
        file.write_bytes(bytes(file.stat().st_size))
    assert ints(both.filter(lambda _, n: n < 0)) == []
    assert len(both.filter(lambda _, n: odd(n)).global_shuffle(1)) == 50
    with pytest.raises(tf.errors.DataLossError):
        list(both)


def test_a_zip_notices_rows_that_do_not_belong_together(hundred, tmp_path, save, caplog):
    def skipping(bad):
        texts = Dataset.from_tensor_slices(["x" if n == bad else "1" for n in range(9)])
        path = tmp_path / f"without{bad}"
        tfsnap.distributed_save(texts.map(tf.strings.to_number), path, max_errors=1).wait()
        return tfsnap.load(path)

    three, five = skipping(3), skipping(5)
    derived = tfsnap.load(save(three.map(tf.negative)))
    for sides in ((three, five), (three.repeat(), five.repeat()), (derived, three, five)):
        with pytest.raises(ValueError, match="left out different inputs"):
            tfsnap.Dataset.zip(sides)
    assert len(tfsnap.Dataset.zip(tfsnap.Dataset.zip(three, derived), three)) == 8
    assert "shorter" not in caplog.text and len(tfsnap.Dataset.zip(three, derived.take(3))) == 3
    assert len(tfsnap.Dataset.zip(tfsnap.load(hundred), tfsnap.load(hundred).skip(1))) == 99
    assert "ends with the shorter" in caplog.text
