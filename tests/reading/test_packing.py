"""`pack_examples` and `batch_by_tokens`."""

import collections
import json
import re

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, strategy_of


def examples(lengths, ragged=False):
    """Each token is its example's number, plus one."""
    ids = np.arange(len(lengths), dtype=np.int32)
    tokens = tf.RaggedTensor.from_row_lengths(np.repeat(ids + 1, lengths), lengths)
    rows = Dataset.from_tensor_slices({"tokens": tokens, "mask": tokens % 2 == 0, "id": ids})
    return rows if ragged else rows.map(lambda row: row)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Enough for several pools at the length of 64."""
    lengths = np.random.default_rng(0).lognormal(np.log(8), 1, 24_000).clip(1, 64).astype(int)
    path = tmp_path_factory.mktemp("corpus") / "s"
    tfsnap.distributed_save(examples(lengths), path).wait()
    return path, lengths


def segments(row):
    """The id and the length of each example in a packed row, which is checked."""
    counts = np.bincount(row["segment_ids"])[1:]
    ids, used = row["id"][np.cumsum(counts) - 1], counts.sum()
    expected = {
        "segment_ids": np.repeat(np.arange(len(counts)) + 1, counts),
        "positions": np.concatenate([*map(np.arange, counts)]),
        "id": np.repeat(ids, counts),
        "tokens": np.repeat(ids + 1, counts),
        "mask": np.repeat(ids % 2 == 1, counts),
    }
    assert all(
        (row[key][:used] == expected[key]).all() and not row[key][used:].any() for key in row
    )
    return [*zip(ids.tolist(), counts.tolist(), strict=True)]


def test_rows_are_full_and_have_each_example_whole_and_once(save):
    lengths = np.random.default_rng(1).lognormal(np.log(150), 1, 9000).clip(1, 2048).astype(int)
    packed = tfsnap.load(save(examples(lengths))).global_shuffle(1).pack_examples(2048)
    first, second = ([*map(segments, packed.as_numpy_iterator())] for _ in range(2))
    for rows in (first, second):
        assert sorted(each for row in rows for each in row) == [*enumerate(lengths)]
        assert lengths.sum() / (2048 * len(rows)) >= 0.99
    assert len({frozenset(row) for row in first if len(row) > 1} & {*map(frozenset, second)}) < 5


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(("too_long", "kept"), [("truncate", {2: 8}), ("drop", {})])
def test_an_example_that_is_too_long(too_long, kept, ragged, save):
    rows = tfsnap.load(save(examples([3, 0, 20, 8], ragged)))
    packed = rows.pack_examples(8, too_long).as_numpy_iterator()
    assert dict(each for row in packed for each in segments(row)) == {0: 3, 3: 8} | kept
    batches = rows.batch_by_tokens(8, too_long).as_numpy_iterator()
    found = {i: n for b in batches for i, n in zip(b["id"], (b["tokens"] > 0).sum(1), strict=True)}
    assert found == {0: 3, 1: 0, 3: 8} | kept
    for refusing in (rows.pack_examples(8), rows.batch_by_tokens(8)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"has 20 tokens.*too_long="):
            list(refusing)


def test_the_structure_of_a_packed_row(save):
    rows = tfsnap.load(save(examples([2, 1])))
    pairs = rows.map(lambda r: (tf.as_string(r["tokens"]), tf.one_hot(r["tokens"], 3)))
    ((words, hot, added),) = pairs.pack_examples(4).as_numpy_iterator()
    assert words.tolist() == [b"1", b"1", b"2", b""] and hot.argmax(1).tolist() == [1, 1, 2, 0]
    assert added["positions"].tolist() == [0, 1, 0, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="one length"):
        list(rows.map(lambda r: r | {"other": tf.zeros([5])}).pack_examples(8))
    with pytest.raises(ValueError, match="'positions'"):
        rows.map(lambda r: r | {"positions": r["tokens"]}).pack_examples(8)
    with pytest.raises(TypeError, match="needs a vector"):
        rows.map(lambda r: r["id"]).batch_by_tokens(8)
    with pytest.raises(ValueError, match="too_long"):
        rows.pack_examples(8, "cut")


def test_token_batches_keep_the_budget_pad_little_and_mix_their_lengths(save):
    lengths = np.random.default_rng(2).lognormal(np.log(150), 1, 12_000).clip(1, 2048).astype(int)
    rows = tfsnap.load(save(examples(lengths))).global_shuffle(1)
    batches = [*rows.batch_by_tokens(8192).as_numpy_iterator()]
    assert all((b["tokens"] > 0).sum(1).tolist() == lengths[b["id"]].tolist() for b in batches)
    assert sorted(np.concatenate([b["id"] for b in batches])) == [*range(12_000)]
    sizes, widths = zip(*((b["tokens"].size, b["tokens"].shape[1]) for b in batches), strict=True)
    assert max(sizes) <= 8192 and lengths.sum() / sum(sizes) >= 0.95
    assert abs(np.corrcoef(widths[:200], range(200))[0, 1]) < 0.3


BUILDS = {
    "packed": lambda d: d.global_shuffle(1).repeat().pack_examples(64).batch(96),
    "tokens": lambda d: d.global_shuffle(1).repeat().batch_by_tokens(512),
}


@pytest.mark.parametrize("name", BUILDS)
def test_a_small_state_resumes_across_pools_on_other_hosts(name, corpus):
    def hosts(count):
        dataset = BUILDS[name](tfsnap.load(corpus[0]))
        return [dataset.host_shard(i, count).as_numpy_iterator() for i in range(count)]

    def step(iterators):
        shares = [next(iterator)["tokens"] for iterator in iterators]
        return sorted(np.concatenate(shares).tolist())  # Which needs one width.

    whole, skip = hosts(1), 17 if name == "packed" else 140
    for count in (3, 8, 1, 3):
        for _ in range(skip):
            next(whole[0])
        state, resumed = json.dumps(whole[0].get_state()), hosts(count)
        assert len(state) < 4000
        for iterator in resumed:
            iterator.set_state(json.loads(state))
        assert [step(resumed) for _ in range(9)] == [step(whole) for _ in range(9)]


@pytest.mark.parametrize("name", BUILDS)
def test_distribute_resumes_on_other_replicas(name, corpus, tmp_path):
    def start(replicas):
        strategy = strategy_of(replicas)
        iterator = iter(tfsnap.distribute(strategy, BUILDS[name](tfsnap.load(corpus[0]))))

        def step():
            shares = strategy.experimental_local_results(next(iterator))
            return sorted(np.concatenate([share["tokens"] for share in shares]).tolist())

        return tf.train.Checkpoint(data=iterator), step

    (first, step), (second, resumed) = start(2), start(1)
    for _ in range(30):
        step()
    second.read(first.write(str(tmp_path / "c"))).assert_consumed()
    assert [resumed() for _ in range(3)] == [step() for _ in range(3)]


@pytest.mark.parametrize("pool", [lambda d: d.pack_examples(64), lambda d: d.batch_by_tokens(99)])
def test_a_pooled_dataset_is_the_same_when_saved_or_in_a_function(pool, corpus, save):
    def build():
        return pool(tfsnap.load(corpus[0]).take(3000))

    expected = [*build().as_numpy_iterator()]
    np.testing.assert_equal([*tfsnap.load(save(build())).as_numpy_iterator()], expected)
    assert tf.function(lambda: build().reduce(0, lambda n, _: n + 1))() == len(expected)
    assert tfsnap.export_batch(build())["tokens"].shape.rank == expected[0]["tokens"].ndim


def test_a_host_gets_the_rows_of_few_lanes(corpus):
    """So it reads little that belongs to others; the benchmark counts the bytes."""
    shuffled = tfsnap.load(corpus[0]).global_shuffle(1, reshuffle_each_iteration=False)
    (order,) = shuffled.map(lambda row: row["id"]).batch(24_000).as_numpy_iterator()
    lanes = np.argsort(order) % 64
    share = shuffled.pack_examples(64).batch(32).host_shard(1, 4)
    ids = np.concatenate([b["id"][b["segment_ids"] > 0] for b in share.as_numpy_iterator()])
    assert 16 <= len(collections.Counter(lanes[ids])) <= 24


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    lengths = np.random.default_rng(3).lognormal(np.log(150), 1, 1000).clip(1, 2048).astype(int)
    path = tmp_path_factory.mktemp("thousand") / "s"
    tfsnap.distributed_save(examples(lengths), path).wait()
    return tfsnap.load(path), lengths


def ids_in(packed, rows):
    return [[n for n, _ in segments(row)] for row in packed.take(rows).as_numpy_iterator()]


REPEATS = {
    "global": lambda d: d.global_shuffle(1).repeat(),
    "buffer": lambda d: d.shuffle(1000, seed=1).repeat(),
    "filtered": lambda d: d.filter(lambda row: row["id"] >= 0).cache().repeat(),
    "mixed": lambda d: tfsnap.mix(
        [side.global_shuffle(1).repeat() for side in (d.take(500), d.skip(500))], [1, 1]
    ),
}


@pytest.mark.parametrize("name", REPEATS)
def test_epochs_are_packed_apart(name, thousand):
    rows, lengths = thousand
    each = -(-lengths.sum() // 4096)
    packed = ids_in(REPEATS[name](rows).pack_examples(4096), 40 * each)  # Past the first pool.
    assert all(len(set(row)) == len(row) for row in packed)
    assert len({n for row in packed[:each] for n in row}) >= 980
    counts = np.bincount([n for row in packed for n in row])
    assert counts.max() - counts.min() <= 2
    assert lengths @ counts / (4096 * len(packed)) >= 0.98

    batches = REPEATS[name](rows).batch_by_tokens(8192).take(80).as_numpy_iterator()
    assert len(set(np.concatenate([batch["id"] for batch in batches])[:1000])) >= 980


@pytest.mark.parametrize("mapped", [False, True])
def test_a_small_source_cuts_no_pool_short_and_comes_once_in_a_row(mapped, thousand):
    rows, lengths = thousand
    small = rows.take(20).map(lambda row: row) if mapped else rows.take(20)
    mixed = tfsnap.mix([small.repeat(), rows.skip(20).global_shuffle(1).repeat()], [1, 4])
    packed = ids_in(mixed.pack_examples(4096), 500)
    assert all(len(set(row)) == len(row) for row in packed)
    assert sum(lengths[row].sum() for row in packed) / (4096 * 500) >= 0.98


@pytest.mark.parametrize("mapped", [False, True])
def test_packing_keeps_a_mixtures_schedule(mapped, corpus):
    rows = tfsnap.load(corpus[0])
    sides = [side.global_shuffle(1).repeat() for side in (rows.take(12_000), rows.skip(12_000))]
    sides = [side.map(lambda row: row) for side in sides] if mapped else sides
    mixed = tfsnap.mix(sides, {0: [9, 1], 500: [1, 1]})
    packed = np.concatenate(ids_in(mixed.pack_examples(64), 600))
    batches = np.concatenate([batch["id"] for batch in mixed.batch_by_tokens(512).take(99)])
    for ids in (packed, batches):
        assert (ids[:500] < 12_000).sum() == 450 and 0.45 < (ids[500:] < 12_000).mean() < 0.55


def test_a_save_of_repeated_examples_has_the_rows_that_iterating_gives(thousand, save):
    packed = thousand[0].take(300).repeat(3).pack_examples(4096)
    np.testing.assert_equal(
        [*tfsnap.load(save(packed)).as_numpy_iterator()], [*packed.as_numpy_iterator()]
    )


def test_padding_values(save):
    rows = tfsnap.load(save(examples([2, 1])))
    given = {"tokens": -100, "mask": True}
    for packed in (p := rows.pack_examples(5, padding_values=given), tfsnap.load(save(p))):
        (row,) = packed.as_numpy_iterator()
        assert row["tokens"].tolist() == [1, 1, 2, -100, -100] and row["mask"][3:].all()
        assert not row["id"][3:].any() and not row["segment_ids"][3:].any()
    (batch,) = rows.batch_by_tokens(9, padding_values=given).as_numpy_iterator()
    assert batch["tokens"].tolist() == [[1, 1], [2, -100]] and batch["mask"][1, 1]

    pairs = rows.map(lambda r: (tf.as_string(r["tokens"]), tf.one_hot(r["tokens"], 2)))
    ((words, hot, _),) = pairs.pack_examples(4, padding_values=("-", 0.5)).as_numpy_iterator()
    assert words[3] == b"-" and hot[3].tolist() == [0.5, 0.5]
    bare = rows.map(lambda row: row["tokens"])
    for value in (7, np.int64(7), tf.constant(7), {"tokens": 7}):
        assert next(iter(bare.pack_examples(4, padding_values=value)))["tokens"][3] == 7


@pytest.mark.parametrize("method", ["pack_examples", "batch_by_tokens"])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": 1}, "has the key 'labels'"),
        ({"tokens": 2**40}, "'tokens'.*cannot hold"),
        ({"tokens": 2**70}, "does not fit"),
        ({"tokens": 0.5}, "cannot hold"),
        ({"tokens": "0"}, "no int32 scalar"),
        ({"tokens": [1, 2]}, "no int32 scalar"),
        (-100, "'mask'.*cannot hold"),
    ],
)
def test_a_padding_value_that_does_not_fit_is_named(method, given, message, thousand):
    with pytest.raises(ValueError, match=message):
        getattr(thousand[0], method)(4096, padding_values=given)


@pytest.mark.parametrize("method", ["pack_examples", "batch_by_tokens"])
@pytest.mark.parametrize(
    ("too_long", "lost"),
    [("drop", "dropped 2 .* 29 tokens"), ("truncate", "truncated 2 .* 13 tok")],
)
def test_what_is_too_long_is_logged_once_an_epoch(method, too_long, lost, save, capfd):
    rows = tfsnap.load(save(examples([3, 20, 8, 9])))
    list(getattr(rows.repeat(3), method)(8, too_long))
    assert len(re.findall(lost, capfd.readouterr().err)) == 3
    list(getattr(rows, method)(20, too_long))
    assert "left out" not in capfd.readouterr().err


@pytest.mark.parametrize("weights", [[9, 1], [99, 1], {0: [1, 0], 20_000: [1, 1]}])
def test_a_side_source_leaves_the_main_ones_epochs_apart(weights, thousand):
    rows = thousand[0]
    side = rows.map(lambda row: row | {"id": row["id"] + 1000})
    mixed = tfsnap.mix([each.global_shuffle(1).repeat() for each in (rows, side)], weights)
    packed = mixed.pack_examples(4096).take(150).as_numpy_iterator()
    ids = [n for row in packed for n in row["id"][(row["positions"] == 0) * row["segment_ids"] > 0]]
    assert len(set([n for n in ids if n < 1000][:1000])) == 1000


def test_a_ramp_of_short_phases_fills_its_rows(corpus):
    sides = [tfsnap.load(corpus[0]).global_shuffle(seed).repeat() for seed in (1, 2)]
    mixed = tfsnap.mix(sides, {50 * n: [100 - n, n + 1] for n in range(100)})
    rows = next(mixed.pack_examples(1024).batch(60).as_numpy_iterator())
    assert (rows["segment_ids"] > 0).mean() > 0.95


def test_a_mixture_of_large_sources_logs_what_is_too_long(corpus, capfd):
    rows = tfsnap.load(corpus[0])
    mixed = tfsnap.mix([rows.take(9000).repeat(), rows.repeat()], [1, 1])
    assert sum(1 for _ in mixed.pack_examples(16, "drop").batch(1000).take(20)) == 20
    assert "in this epoch `pack_examples` has dropped" in capfd.readouterr().err
