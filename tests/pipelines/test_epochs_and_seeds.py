"""Rules 1 to 5 of docs/rules.md, in the programs that people write."""

import itertools
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from rules_loops import KINDS, Hosts, on_each_host
from stored_runs import Recorder


@pytest.fixture
def rows(hundred):
    yield tfsnap.load(hundred)
    tf.random.set_seed(None)


def flat(batches):
    return [value for batch in ints(batches) for value in batch]


def noise(_):
    return tf.random.uniform([], 0, 2**62, tf.int64)


def test_a_draw_behind_a_coin_is_not_the_coin(rows):
    def brightened(_):
        image = tf.fill([1, 1, 1], 0.5)
        changed = lambda: tf.image.random_brightness(image, 0.2)  # noqa: E731
        return tf.cond(tf.random.uniform([]) < 0.5, changed, lambda: image)[0, 0, 0]

    tf.random.set_seed(1)
    values = np.array(flat(tfsnap.ResumableIterator(rows.repeat(20).map(brightened).batch(100))))
    assert 400 < (values > 0.5).sum() < 600 and 400 < (values < 0.5).sum() < 600


def test_each_turn_of_nested_loops_draws_anew(rows):
    def grid(_):
        return tf.map_fn(lambda row: tf.map_fn(noise, row), tf.zeros([8, 8], tf.int64))

    assert len(np.unique(list(tfsnap.ResumableIterator(rows.take(3).map(grid))))) == 3 * 64


def test_under_a_global_seed_epochs_draw_anew_and_runs_repeat(rows):
    def run():
        tf.random.set_seed(1)
        dataset = rows.map(noise).batch(100)
        return flat(dataset) + flat(dataset)

    first = run()
    assert len(set(first)) == 200 and run() == first


def test_with_no_seed_two_runs_differ(rows):
    for build in (rows.global_shuffle, lambda: rows.shuffle(100), lambda: rows.map(noise)):
        assert ints(build()) != ints(build())


@pytest.mark.parametrize("seeds, alike", [((123456, 654321), False), ((123456, 123456), True)])
def test_a_seed_of_any_size_counts(rows, seeds, alike):
    first, second = (tf.random.Generator.from_seed(seed) for seed in seeds)
    layers = [keras.layers.RandomBrightness(0.2, seed=seed) for seed in seeds]
    image = tf.fill([1, 1, 1], 99.0)
    pairs = rows.map(
        lambda _: ((first.normal([]), second.normal([])), (*(f(image) for f in layers),))
    )
    for a, b in next(iter(pairs.batch(100))):
        assert np.array_equal(a, b) == alike


def test_a_resumed_run_repeats_an_unseeded_crop_and_a_sampler(rows):
    def build():
        crop, image = keras.layers.RandomCrop(1, 1), tf.reshape(tf.range(900.0), [30, 30, 1])

        def draw(_):
            sample, _, _ = tf.random.log_uniform_candidate_sampler([[0]], 1, 3, True, 1000)
            return tf.concat([tf.cast(crop(image)[0, 0], tf.int64), sample], 0)

        return tfsnap.ResumableIterator(rows.map(draw).batch(10))

    before, after = build(), build()
    next(before)
    after.set_state(before.get_state())
    rest = flat(before)
    assert flat(after) == rest and all(len(set(column)) > 20 for column in zip(*rest, strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("one_step", [False, True])
def test_the_sides_of_a_zip_are_shuffled_apart(rows, kind, one_step):
    left = rows.global_shuffle()
    pairs = tfsnap.Dataset.zip({"a": left, "b": left if one_step else rows.global_shuffle()})
    (step,) = Hosts([pairs.batch(100)], kind)
    assert (step["a"] == step["b"]).sum() < 12


@pytest.mark.parametrize(
    "shuffle",
    [
        lambda rows: rows.global_shuffle(),
        lambda rows: rows.shuffle(100),
        lambda rows: rows.shuffle(100, seed=1),
        lambda rows: rows.cache().global_shuffle(1),
        lambda rows: rows.filter(lambda _: tf.random.uniform([]) < 2).shuffle(100),
        lambda rows: tfsnap.mix([rows.take(50).shuffle(9), rows.skip(50)], [1, 1]),
    ],
)
def test_hosts_agree_whatever_each_has_seeded_or_drawn(rows, shuffle):
    hosts = on_each_host(lambda: shuffle(rows).batch(10), 2, seeds_differ=True)
    for _ in range(2):
        seen = [n for host, batches in enumerate(hosts) for n in flat(batches.host_shard(host, 2))]
        assert sorted(seen) == list(range(100))


def test_a_shared_shuffle_says_once_that_it_ignores_the_global_seed(rows, caplog):
    tf.random.set_seed(1)
    with caplog.at_level(logging.WARNING):
        rows.shuffle(9, seed=1).batch(4).host_shard(0, 2)
        assert "seed=" not in caplog.text
        batches = rows.shuffle(9).batch(4)
        batches.host_shard(0, 2), batches.host_shard(1, 2)
    assert caplog.text.count("pass `seed=`") == 1


@pytest.mark.parametrize("look", [lambda share: list(share.take(1)), lambda s: next(iter(s))])
def test_the_chiefs_look_leaves_it_in_the_epoch_of_the_others(rows, look):
    chief, other = (rows.shuffle(100, seed=1).batch(10).host_shard(n, 2) for n in range(2))
    for _ in range(2):
        look(chief)
        assert sorted(flat(chief) + flat(other)) == list(range(100))


def test_many_looks_get_a_warning(rows, capfd):
    share = rows.global_shuffle(1).batch(10).host_shard(0, 2)
    for looks in range(1, 7):
        next(iter(share))
        assert ("iterators in a row" in capfd.readouterr().err) == (looks == 6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shuffle", ["global_shuffle", "shuffle"])
def test_a_loop_that_batches_and_breaks_in_each_epoch_gets_new_orders(rows, kind, shuffle):
    shuffled = getattr(rows.map(lambda n: {"n": n}), shuffle)(100)
    orders = {
        str([sorted(step["n"]) for step in itertools.islice(Hosts([shuffled.batch(10)], kind), 2)])
        for _ in range(3)
    }
    assert len(orders) == 3


@pytest.mark.parametrize("has_backups", [False, True])
def test_a_second_fit_over_a_repeat_has_none_of_the_firsts_orders(rows, tmp_path, has_backups):
    dataset = rows.take(8).global_shuffle(1).repeat().batch(4).map(lambda n: {"n": n})
    model = Recorder()
    model.compile("sgd", run_eagerly=True)
    for _ in range(2):
        backups = [tfsnap.keras.BackupAndRestore(tmp_path / "backup", dataset)] * has_backups
        data = backups[0].dataset if backups else dataset
        model.fit(data, epochs=2, steps_per_epoch=2, callbacks=backups, verbose=0, shuffle=False)
    epochs = model.log.numpy()[: int(model.count.numpy())].reshape(4, 8).tolist()
    assert all(sorted(epoch) == list(range(8)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 4


def test_a_repeat_that_is_cut_short_goes_on_with_new_orders(rows):
    passes = ints(rows.global_shuffle(1).repeat().take(200).repeat(3).batch(100))
    assert len(set(map(tuple, passes))) == 6


@pytest.mark.parametrize("kind", KINDS)
def test_at_epoch_fixes_the_order_and_the_draws_and_moves_no_count(rows, kind):
    def epoch_of(dataset):
        steps = Hosts([dataset.batch(100).map(lambda n, x: {"n": n, "x": x})], kind)
        return [sorted(zip(step["x"].tolist(), step["n"].tolist(), strict=True)) for step in steps]

    dataset = rows.global_shuffle(1).take(30).map(lambda n: (n, noise(n)))
    fixed = [epoch_of(dataset.at_epoch(n)) for n in (1, 1, 0)]
    assert fixed[0] == fixed[1] != fixed[2]
    assert [epoch_of(dataset), epoch_of(dataset)] == [fixed[2], fixed[1]]


@pytest.mark.parametrize("epoch", [-1, 0.5, "1", None])
def test_at_epoch_refuses_what_is_no_epoch(rows, epoch):
    with pytest.raises((TypeError, ValueError), match="epoch"):
        rows.at_epoch(epoch)


@pytest.mark.parametrize(
    "keep", [lambda d: d.global_shuffle(1, False), lambda d: d.shuffle(50).cache()]
)
def test_a_fixed_order_stays(rows, keep):
    dataset = keep(rows)
    assert ints(dataset) == ints(dataset) == ints(dataset.at_epoch(3)) != ints(Dataset.range(100))


@pytest.mark.parametrize(
    "before",
    [lambda d: d, lambda d: d.global_shuffle(1), lambda d: d.shuffle(9), lambda d: d.cache()],
)
def test_a_map_sees_the_global_batch_and_after_host_shard_the_share(rows, before, caplog):
    def size(batch):
        return tf.fill(tf.shape(batch), tf.size(batch))

    batches = before(rows).batch(8)
    assert ints(batches.host_shard(0, 2).map(size).take(1)) == [[4] * 4]
    assert ints(batches.map(lambda n: n * 2).host_shard(0, 2).map(size).take(1)) == [[4] * 4]
    assert not caplog.text
    assert ints(batches.map(size).host_shard(0, 2).take(1)) == [[8] * 4]
    assert "after `host_shard`" in caplog.text


@pytest.mark.parametrize("seed, global_seed", [(1, 5), (None, 5), (None, None)])
@pytest.mark.parametrize("shared_first", [False, True])
def test_the_pieces_of_a_fixed_shuffle_never_overlap(save, seed, global_seed, shared_first):
    rows = tfsnap.load(save(Dataset.range(40)))
    tf.random.set_seed(global_seed)
    shuffled = rows.shuffle(40, seed, reshuffle_each_iteration=False)
    tf.random.set_seed(None)
    train, validation = shuffled.take(30).batch(6), shuffled.skip(30).batch(6)
    uses = [lambda: flat(validation), lambda: flat(train.host_shard(0, 2))]
    uses[shared_first]()
    with pytest.raises(ValueError, match=r"overlap.*`split`.*host_shard\(0, 1\)"):
        uses[not shared_first]()
    if shared_first:
        pieces = [train.host_shard(0, 2), train.host_shard(1, 2), validation.host_shard(0, 1)]
        assert sorted(n for piece in pieces for n in flat(piece)) == list(range(40))


@pytest.mark.parametrize("zipped", [tfsnap.Dataset.zip, Dataset.zip])
@pytest.mark.parametrize("batched", [False, True])
def test_one_layer_draws_anew_on_each_side_and_two_with_one_seed_draw_alike(rows, zipped, batched):
    def side(*layers):
        images = rows.map(lambda _: tf.fill([1, 1, 1], 99.0))
        mapped = images.map(lambda image: [layer(image) for layer in layers][-1])
        return mapped.batch(1) if batched else mapped

    one, same, other, used = (keras.layers.RandomBrightness(0.2, seed=s) for s in (7, 7, 7, 8))
    side(used)
    first, again, alike = next(iter(zipped(side(one), side(one), side(same)).batch(100)))
    assert np.array_equal(first, alike) and not (first.numpy() == again.numpy()).any()
    assert np.array_equal(next(iter(side(used, other).batch(100))), first)


@pytest.mark.parametrize("shuffle", [lambda d: d.global_shuffle(1), lambda d: d.shuffle(100)])
@pytest.mark.parametrize("then", [lambda d: d.split([0.5, 0.5])[0], lambda d: d.with_index()])
def test_at_epoch_holds_under_steps_that_go_before_the_shuffle(rows, shuffle, then):
    dataset = then(shuffle(rows).at_epoch(2)).batch(100).map(lambda *parts: parts[-1])
    assert ints(dataset) == ints(dataset)
