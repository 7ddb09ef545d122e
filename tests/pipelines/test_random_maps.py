"""Random numbers in a map are the same after a restore, on any number of hosts."""

import itertools
import pickle
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import check_restores_at_every_step, plain, rows


def noisy(n):
    return n, tf.random.uniform([], dtype=tf.float64)


def noisy_batch(n):
    return n, tf.random.uniform(tf.shape(n), dtype=tf.float64)


PIPELINES = {
    "in order": lambda d: d.map(noisy).batch(16),
    "global shuffle": lambda d: d.global_shuffle(1).map(noisy, 2).batch(16).prefetch(2),
    "on batches": lambda d: d.global_shuffle(1).batch(16).map(noisy_batch),
    "on whole batches": lambda d: d.take(96).global_shuffle(1).batch(16, True).map(noisy_batch),
    "repeated batches": lambda d: d.take(50).map(noisy).batch(16).repeat(2),
    "the same row often": lambda d: d.select([3] * 40).map(noisy).batch(16),
    "shuffle": lambda d: d.shuffle(30, seed=1).map(noisy).batch(16),
    "before a shuffle": lambda d: d.take(40).map(noisy).repeat(2).shuffle(30, seed=1).batch(16),
    "after a cache": lambda d: d.take(40).cache().map(noisy).repeat(2).batch(16),
    "random filter": lambda d: d.filter(lambda _: tf.random.uniform([]) < 0.7).map(noisy).batch(16),
    "deciding": lambda d: d.map(noisy).filter(lambda _, x: x < 0.7).batch(16),
    "after a stream": lambda d: d.shuffle(30, seed=1).batch(16).map(noisy_batch),
    "mix": lambda d: tfsnap.mix([d.map(noisy), d.map(noisy)], [1, 1]).take(70).batch(16),
}


def values(batches):
    return [float(x) for _, noise in batches for x in noise]


def joined(shares):
    """The rows of each global batch, in an order that is the same for any hosts."""
    return [
        sorted(
            row
            for share in step
            for row in zip(*(np.array(c).tolist() for c in share), strict=True)
        )
        for step in zip(*shares, strict=True)
    ]


@pytest.mark.parametrize("name", PIPELINES)
def test_a_restore_repeats_them_and_no_two_rows_or_epochs_agree(name, hundred, caplog):
    def make():
        return PIPELINES[name](tfsnap.load(hundred))

    for kind in (tfsnap.ResumableIterator, lambda dataset: dataset.as_numpy_iterator()):
        dataset, states, epochs = make(), [], []
        for _ in range(2):
            iterator = kind(dataset)
            epochs.append([next(iterator)])
            states.append(iterator.state_dict())
            epochs[-1] += iterator
        drawn = values(epochs[0] + epochs[1])
        assert len(set(drawn)) == len(drawn)
        for state, epoch in zip(states, epochs, strict=True):
            restored = kind(make())
            restored.load_state_dict(state)
            assert rows(restored) == rows(epoch[1:])
    assert "tfsnap" not in caplog.text


@pytest.mark.parametrize("name", PIPELINES)
def test_any_number_of_hosts_draws_the_same(name, hundred):
    def hosts(count):
        return [PIPELINES[name](tfsnap.load(hundred)).host_shard(i, count) for i in range(count)]

    (one,) = hosts(1)
    expected = [joined([one]) for _ in range(2)]
    two = hosts(2)
    assert joined(two) == expected[0]
    iterator = two[1].as_numpy_iterator()
    next(iterator)
    three = [host.as_numpy_iterator() for host in hosts(3)]
    for each in three:
        each.set_state(iterator.get_state())
    assert joined(three) == expected[1][1:]


@pytest.mark.parametrize("name", ["repeated batches", "on batches", "before a shuffle"])
def test_checkpoints_repeat_them(name, hundred, tmp_path):
    dataset = PIPELINES[name](tfsnap.load(hundred))

    def make():
        return pickle.loads(pickle.dumps(dataset))  # It has the same seeds.

    strategy = tf.distribute.get_strategy()
    check_restores_at_every_step(lambda: tfsnap.ResumableIterator(make()), tmp_path / "a")
    check_restores_at_every_step(lambda: iter(tfsnap.distribute(strategy, make())), tmp_path / "b")


@pytest.mark.parametrize("order", [lambda d: d, lambda d: d.shuffle(9, seed=1)])
def test_a_map_after_host_shard_draws_for_its_host(order, hundred):
    def host(index):
        share = order(tfsnap.load(hundred)).batch(20).host_shard(index, 2)
        return share.map(lambda n: n + 1).prefetch(1).map(noisy).as_numpy_iterator()

    first, restored = host(0), host(0)
    next(first)
    restored.set_state(first.get_state())
    assert rows(first) == rows(restored)
    assert len({float(x) for index in (0, 1) for _, x in host(index)}) == 10


@tf.function
def inner():
    return tf.random.uniform([])


def in_a_loop():
    drawn = tf.TensorArray(tf.float32, 3)
    for i in tf.range(3):
        drawn = drawn.write(i, inner())
    return drawn.stack()


IMAGE = tf.reshape(tf.range(48.0), [4, 4, 3]) / 48
layers = keras.layers
DRAWS = {
    "normal": lambda: lambda: tf.random.normal([2], 5, 2),
    "truncated": lambda: lambda: tf.random.truncated_normal([2]),
    "integers": lambda: lambda: tf.random.uniform([2], 3, 90, tf.int32),
    "gamma": lambda: lambda: tf.random.gamma([2], [1.0, 9.0]),
    "poisson": lambda: lambda: tf.random.poisson([2], [20.0, 90.0]),
    "categorical": lambda: lambda: tf.random.categorical([[0.0, 1.0, 2.0]], 9),
    "shuffle": lambda: lambda: tf.random.shuffle(tf.range(9)),
    "box": lambda: (
        lambda: tf.image.sample_distorted_bounding_box(
            [90, 90, 3], tf.zeros([1, 0, 4]), use_image_if_no_bounding_boxes=True
        )[1]
    ),
    "flip": lambda: lambda: tf.image.random_flip_left_right(IMAGE),
    "crop": lambda: lambda: tf.image.random_crop(IMAGE, [2, 2, 3]),
    "branch": lambda: lambda: tf.cond(inner() < 0.5, inner, lambda: tf.random.normal([]) + 3),
    "compiled": lambda: tf.function(lambda: tf.random.normal([2]), jit_compile=True),
    "loop": lambda: in_a_loop,
    "generator": lambda: (lambda g: lambda: g.normal([2]))(tf.random.Generator.from_seed(1)),
    "RandomFlip": lambda: (lambda f: lambda: f(IMAGE))(layers.RandomFlip()),
    "RandomCrop": lambda: (lambda f: lambda: f(IMAGE))(layers.RandomCrop(2, 2)),
    "Sequential": lambda: (lambda f: lambda: f(IMAGE[None], training=True))(
        keras.Sequential([layers.RandomRotation(0.3, seed=1), layers.RandomBrightness(0.2, (0, 1))])
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_kind_of_draw_repeats_and_has_stocks_distribution(name, hundred, caplog):
    def make():
        draw = DRAWS[name]()
        return tfsnap.load(hundred).repeat(6).map(lambda _: draw())

    dataset = make()
    draw = DRAWS[name]()
    stock = np.array(list(tf.data.Dataset.range(600).map(lambda _: draw())), float)
    iterator = tfsnap.ResumableIterator(dataset)
    state = iterator.get_state()
    ours = np.array(list(iterator), float)
    restored = tfsnap.ResumableIterator(make())
    restored.set_state(state | {"examples": 590})
    np.testing.assert_array_equal(list(restored), ours[590:])
    spread = stock.std(0) + 1e-6
    assert ours.std(0).max() > 0
    assert np.all(abs(ours.mean(0) - stock.mean(0)) < 0.4 * spread)
    assert np.all(abs(ours.std(0) - stock.std(0)) < 0.4 * spread)
    assert "tfsnap" not in caplog.text


def test_calls_and_turns_of_a_loop_draw_apart(hundred):
    dataset = tfsnap.load(hundred).map(lambda _: tf.concat([in_a_loop(), [inner(), inner()]], 0))
    assert all(len(set(row)) == 5 for row in dataset.take(9).as_numpy_iterator())


@pytest.mark.parametrize("seed", [42, 20240101])
@pytest.mark.parametrize("batched", [False, True])
def test_equal_seeds_draw_alike_and_others_do_not(seed, batched, hundred):
    flips = [layers.RandomFlip(seed=s) for s in (seed, seed, seed + 1, None, None)]

    def augment(image):
        by_ops = [
            tf.image.random_flip_left_right(image, s) for s in (seed, seed, seed + 1, None, None)
        ]
        return tuple(flip(image) for flip in flips), tuple(by_ops)

    images = tfsnap.load(hundred).map(lambda _: IMAGE)
    dataset = images.batch(100).map(augment) if batched else images.map(augment).batch(100)
    for results in next(dataset.host_shard(1, 2).as_numpy_iterator()):
        alike = [(a == b).all() for a, b in itertools.combinations(results, 2)]
        assert alike == [True] + [False] * 9


def test_a_layer_on_shares_flips_as_on_the_whole_batch(hundred):
    def shares(count):
        for index in range(count):
            flip = layers.RandomFlip()
            pairs = tfsnap.load(hundred).global_shuffle(1).map(lambda n: (n, IMAGE)).batch(33)
            yield pairs.map(lambda n, x, f=flip: (n, f(x)[:, 0, 0, 0])).host_shard(index, count)

    assert joined(shares(3)) == joined(shares(1))


def test_shares_divide_what_a_loop_over_the_global_batch_has_drawn(hundred):
    def draw(n):
        return n, tf.map_fn(lambda _: inner(), n, fn_output_signature=tf.float32)

    def shares(count):
        return [tfsnap.load(hundred).batch(25).map(draw).host_shard(i, count) for i in range(count)]

    assert joined(shares(3)) == joined(shares(1))


def test_hosts_agree_on_a_layer_with_no_seed_whichever_seed_keras_picks(hundred, monkeypatch):
    def flipped(picked, seed=None):
        monkeypatch.setattr(random, "randint", lambda *_: picked)
        flip = keras.layers.RandomFlip("horizontal", seed=seed)
        images = tfsnap.load(hundred).map(lambda n: flip(tf.reshape([n, -n], [1, 2, 1])))
        return rows(images.batch(100).host_shard(0, 2))

    assert flipped(10**8) == flipped(7) == flipped(8) != flipped(8, seed=8)


def test_one_generator_in_two_maps_draws_apart(hundred):
    source = tf.random.Generator.from_seed(1)
    pairs = (
        tfsnap.load(hundred).map(lambda _: source.normal([])).map(lambda x: (x, source.normal([])))
    )
    assert all(a != b for a, b in pairs.as_numpy_iterator())


def test_a_cache_keeps_the_draws_of_the_first_epoch_under_any_iterator(hundred):
    noise = tfsnap.load(hundred).map(lambda _: tf.random.uniform([]))
    dataset = noise.cache().shuffle(9, 1)
    epochs = [dataset, dataset.as_numpy_iterator(), tfsnap.ResumableIterator(dataset)]
    assert all(sorted(epoch) == sorted(noise.at_epoch(0)) for epoch in epochs)


def test_another_batch_size_gives_each_row_the_same(hundred):
    dataset = tfsnap.load(hundred).global_shuffle(1).map(noisy).at_epoch(0)
    assert values(dataset.batch(7)) == values(dataset.batch(16))


def test_a_saved_model_repeats_them(hundred, tmp_path, caplog):
    module = tf.Module()
    module.data = tfsnap.ResumableIterator(PIPELINES["global shuffle"](tfsnap.load(hundred)))
    module.step = tf.function(lambda: next(module.data), input_signature=[])
    module.step()
    tf.saved_model.save(module, str(tmp_path))
    assert plain(tf.saved_model.load(str(tmp_path)).step()) == plain(module.step())
    assert "AutoGraph" not in caplog.text


def test_what_python_draws_is_never_passed_over(hundred, caplog):
    dataset = tfsnap.load(hundred).map(
        lambda n: tf.numpy_function(np.random.permutation, [n], tf.int64)
    )
    dataset.as_numpy_iterator().get_state()
    assert "a restored run may differ" in caplog.text


def test_a_replay_says_that_it_does_not_repeat_them(tmp_path, caplog):
    dataset = tf.data.Dataset.range(9).map(noisy).batch(2)
    iterator = iter(tfsnap.distribute(tf.distribute.get_strategy(), dataset))
    next(iterator)
    checkpoint = tf.train.Checkpoint(data=iterator)
    checkpoint.restore(checkpoint.save(tmp_path / "ckpt"))
    assert "draws random numbers" in caplog.text
