"""Random pipelines, iterators and hosts follow docs/rules.md."""

import functools
import itertools
import os
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from rules_loops import KINDS, Hosts, on_each_host, share_of
from rules_model import Model, next_epoch

CASES = int(os.environ.get("TFSNAP_RULES_CASES", "40"))
ROWS = 512


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "numbers"
    tfsnap.distributed_save(Dataset.range(ROWS), path).wait(120)
    return path


@pytest.fixture(autouse=True)
def _no_global_seed_is_left():
    yield
    tf.random.set_seed(None)


@functools.cache
def _orders(path, step, length):
    """Stock's, or those of a bare `global_shuffle`, which golden files pin."""
    name, *numbers = step
    bare = Dataset.range(length) if name == "shuffle" else tfsnap.load(path).take(length)
    return getattr(bare, name)(*numbers).batch(ROWS), []


def order(path, step, length, epoch):
    shuffled, epochs = _orders(path, step, length)
    while len(epochs) <= epoch:
        epochs += ints(shuffled)
    return epochs[epoch]


def random_model(rng, path):
    steps = []
    for _ in range(rng.randint(1, 4)):
        choices = [
            ("shuffle", rng.choice([7, 100]), rng.randint(1, 3)),
            ("draw",),
            ("draw",),
            rng.choice([("filter", 5), ("skip", 3), ("take", 37), ("shard", 2, 1)]),
            rng.choice([("cache",), ("prefetch", 2)]),
        ]
        if all(name not in ("shuffle", "filter", "cache") for name, *_ in steps):
            choices += [("global_shuffle", rng.randint(1, 3))] * 2
        step = rng.choice(choices)
        if step[0] != "take" or ("cache",) not in steps:  # That one is stock's.
            steps.append(step)
    repeats, size, drops = rng.random() < 0.3, rng.choice([2, 5, 8]), rng.random() < 0.3
    return Model(60, steps, repeats, size, drops and size < 5, functools.partial(order, path))


def rows_of(model, path):
    def draw(row):
        return row | {
            "draws": tf.concat([row["draws"], tf.random.uniform([1], 0, 2**62, "int64")], 0)
        }

    dataset = tfsnap.load(path).take(model.rows)
    dataset = dataset.map(lambda n: {"n": n, "draws": tf.zeros([0], tf.int64)})
    for name, *numbers in model.steps:
        if name == "draw":
            dataset = dataset.map(draw)
        elif name == "filter":
            dataset = dataset.filter(lambda row, divisor=numbers[0]: row["n"] % divisor > 0)
        else:
            dataset = getattr(dataset, name)(*numbers)
    return dataset.repeat() if model.repeats else dataset


def with_size(batch):
    return batch | {"size": tf.fill(tf.shape(batch["n"]), tf.size(batch["n"]))}


class Run:
    """A program on each host, with the model's count of its epochs."""

    def __init__(self, rng, model, path, draws):
        self.model, self.draws, self.epoch = model, draws, 0
        self.kind = rng.choice(KINDS)
        self.is_shared = self.kind == "shares"
        self.has_looks = self.kind not in ("iter", "numpy")
        hosts, seeds_differ = rng.randint(1, 3), self.is_shared and rng.random() < 0.5
        self.rows = on_each_host(
            lambda: rows_of(model, path), hosts if self.is_shared else 1, seeds_differ=seeds_differ
        )
        self.kept = self.batched() if rng.random() < 0.5 else None
        self.log = [f"{self.kind} on {len(self.rows)}, whose seeds differ: {seeds_differ}"]

    def batched(self):
        size, drops = self.model.batch_size, self.model.drops
        return [rows.batch(size, drops).map(with_size) for rows in self.rows]

    def iterate(self, at_epoch=None):
        datasets = self.kept or self.batched()
        return Hosts([d if at_epoch is None else d.at_epoch(at_epoch) for d in datasets], self.kind)

    def compare(self, hosts, expected, count):
        """Takes up to `count` steps. Gives the model's batches, and whether the loop has ended."""
        ours, models = (list(itertools.islice(steps, count)) for steps in (hosts, expected))
        assert len(ours) == len(models), f"Steps: {self.model.steps} {self.log}"
        for step, batch in zip(ours, models, strict=True):
            pairs = list(zip(step["n"].tolist(), step["draws"].tolist(), strict=True))
            if self.kind in ("shares", "distribute"):  # Shares are not slices.
                pairs, batch = sorted(pairs), sorted(batch)
            where = f"{self.model.steps} repeats={self.model.repeats} {self.log}"
            assert [n for n, _ in pairs] == [row.number for row in batch], f"Rows: {where}"
            assert set(step["size"]) == {len(batch)}, f"The map's batch: {where}"
            if len({row.number for row in batch}) < len(batch):
                continue  # It has a row from two epochs, and which is which does not show.
            for (_, values), row in zip(pairs, batch, strict=True):
                for name, value in zip(row.draws, values, strict=True):
                    assert self.draws.setdefault(name, value) == value, f"Draws: {where}"
                    assert self.draws.setdefault(value, name) == name, f"Draws: {where}"
        return models, len(models) < count

    def count(self, epoch, received, has_ended):
        is_only_batch = received and len(list(itertools.islice(self.model.batches(epoch), 2))) == 1
        has_ended |= bool(is_only_batch)
        self.epoch = next_epoch(epoch, received, has_looks=self.has_looks, has_ended=has_ended)

    def loop(self, count):
        self.log.append(f"{count} steps")
        self.count(self.epoch, *self.compare(self.iterate(), self.model.batches(self.epoch), count))

    @property
    def knows_next_epoch(self):
        """Stock's shuffle counts the passes that plain iteration has read ahead."""
        is_buffered = any(name == "shuffle" for name, *_ in self.model.steps)
        return self.has_looks or not (self.model.repeats and is_buffered)


@pytest.mark.parametrize("seed", range(CASES))
def test_a_pipeline_gives_what_the_model_of_the_rules_gives(seed, path, tmp_path):
    rng, draws = random.Random(seed), {}
    model = random_model(rng, path)
    run = Run(rng, model, path, draws)
    for _ in range(rng.randint(1, 3) if run.knows_next_epoch else 0):
        if run.is_shared and rng.random() < 0.5:
            run.log.append("the chief looks")
            share = share_of((run.kept or run.batched())[0], 0, len(run.rows))
            assert len(list(share.take(1))) == 1
        run.loop(rng.choice([1, 3, 40, 40]))
    if rng.random() < 0.3:
        epoch = rng.randint(0, 4)
        run.log.append(f"at_epoch({epoch})")
        run.compare(run.iterate(epoch), model.batches(epoch), 40)

    before, expected, taken = run.iterate(), model.batches(run.epoch), rng.randint(0, 20)
    taken = min(taken, len(list(itertools.islice(model.batches(run.epoch), 20))))
    received, _ = run.compare(before, expected, taken)
    resumed = Run(rng, model, path, draws)
    resumed.log = [*run.log, f"restored after {taken} as", *resumed.log]
    after = resumed.iterate()
    after.restore_from(before, rng.choice([None, tmp_path]))
    rest, has_ended = resumed.compare(after, expected, 40)
    resumed.count(run.epoch, received + rest, has_ended)
    if run.knows_next_epoch and resumed.knows_next_epoch:
        resumed.loop(40)


def uniform():
    return tf.random.uniform([])


def behind_a_coin():
    coin = uniform()
    return [coin, tf.cond(coin < 0.5, uniform, lambda: 1 - uniform())]


def in_nested_loops():
    return tf.map_fn(lambda row: tf.map_fn(lambda _: uniform(), row), tf.zeros([2, 2]))


def generators(seeds=(123456, 654321)):
    pair = [tf.random.Generator.from_seed(seed) for seed in seeds]
    return lambda: [pair[0].uniform([]), pair[1].uniform([]), pair[0].uniform([])]


def keras_draws():
    generator = keras.random.SeedGenerator()
    return lambda: [keras.random.uniform([], seed=generator) for _ in range(2)]


def sampled():
    sample, _, _ = tf.random.uniform_candidate_sampler([[0]], 1, 1, False, 10**6)
    return sample / 10**6


# Each makes a function that draws numbers which are uniform between 0 and 1.
SITES = {
    "plain": lambda: lambda: [uniform(), uniform()],
    "coin": lambda: behind_a_coin,
    "loops": lambda: in_nested_loops,
    "generators": generators,
    "keras": keras_draws,
    "function": lambda: lambda once=tf.function(uniform): [once(), once()],  # noqa: B008
    "sampler": lambda: sampled,
}
SHUFFLES = {
    "global": lambda rows: rows.global_shuffle(),
    "seeded": lambda rows: rows.global_shuffle(1),
    "buffer": lambda rows: rows.shuffle(ROWS),
    "seeded buffer": lambda rows: rows.shuffle(ROWS, seed=1),
    "cached": lambda rows: rows.cache().global_shuffle(1),
    "zip": lambda rows: tfsnap.Dataset.zip(rows.global_shuffle(), rows.global_shuffle()),
}


def augmented(path, shuffle, sites):
    def add(draw, name):
        return lambda row: row | {name: tf.reshape(tf.cast(draw(), tf.float32), [-1])}

    dataset = SHUFFLES[shuffle](tfsnap.load(path))
    dataset = dataset.map(lambda *sides: dict(zip(["n", "partner"], sides, strict=False)))
    for site, make in sites.items():
        dataset = dataset.map(add(make(), site))
    return dataset


def assert_uncorrelated(columns, what):
    """Of 512 independent pairs, a correlation of 0.3 is nearly seven standard deviations."""
    names, values = list(columns), np.array(list(columns.values()))
    correlations = np.abs(np.corrcoef(values) - np.eye(len(names)))
    a, b = np.unravel_index(correlations.argmax(), correlations.shape)
    assert correlations[a, b] < 0.3, f"Correlated: {names[a]} and {names[b]}; {what}"


@pytest.mark.parametrize("seed", range(CASES // 2))
def test_each_epoch_has_each_row_once_with_a_new_order_and_new_draws(seed, path):
    rng = random.Random(seed)
    kind, shuffle = rng.choice(KINDS), rng.choice([*SHUFFLES])
    sites = dict(rng.sample([*SITES.items()], 2))
    loop, is_seeded = rng.choice(["whole", "batch inside", "break", "repeat"]), rng.random() < 0.5
    what = f"{kind}, {shuffle}, {loop}, global seed: {is_seeded}"
    hosts = rng.randint(2, 3) if kind == "shares" else 1
    rows = on_each_host(lambda: augmented(path, shuffle, sites), hosts, seeds_differ=is_seeded)
    rows = [each.repeat() for each in rows] if loop == "repeat" else rows
    batches, orders, by_row, by_place = [each.batch(64) for each in rows], {}, {}, {}
    for epoch in range(4):
        if loop == "batch inside":
            batches = [each.batch(64) for each in rows]
        if loop != "repeat" or epoch % 2 == 0:  # Two epochs for each `fit`.
            if kind == "shares" and rng.random() < 0.5:
                what += ", the chief looks"
                assert len(list(share_of(batches[0], 0, hosts).take(1))) == 1
            iterator = Hosts(batches, kind)
        steps = list(itertools.islice(iterator, ROWS // 64 + (loop in ("whole", "batch inside"))))
        seen = {key: np.concatenate([step[key] for step in steps]) for key in steps[0]}
        for key in seen.keys() & {"n", "partner"}:
            assert sorted(seen[key]) == list(range(ROWS)), f"Not each row once: {what}"
            orders[f"{key} in epoch {epoch}"] = np.argsort(seen[key])
        for site in sites:
            for n, column in enumerate(seen[site].T):
                assert abs(column.mean() - 0.5) < 0.09, f"Not uniform: {site}; {what}"
                by_place[f"{site} {n} in epoch {epoch}"] = column
                by_row[f"{site} {n} in epoch {epoch}"] = column[np.argsort(seen["n"])]
    if "generators" in sites:
        sites["generators"] = lambda: generators((234567, 765432))
        rows = on_each_host(lambda: augmented(path, shuffle, sites), hosts, seeds_differ=is_seeded)
        (seen,) = Hosts([each.batch(ROWS) for each in rows], kind)
        by_row["generators with other seeds"] = seen["generators"][np.argsort(seen["n"]), 0]
    assert_uncorrelated(orders, what)
    for draws in (by_row, by_place):
        later = {f"{name}, one on": np.roll(column, 1) for name, column in draws.items()}
        assert_uncorrelated(draws | later, what)
