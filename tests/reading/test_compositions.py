"""Random compositions of the steps that stock lacks, against a model in plain Python.

The model holds a list of example numbers. Where an order is the product's choice, as a shuffle's
is, the model checks what must hold of it and then adopts it.
"""

import collections
import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset

COUNT = 90
LENGTHS = [n * 7 % 11 + 1 for n in range(COUNT)]


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compositions")
    numbers = Dataset.range(COUNT)
    tfsnap.distributed_save(numbers.map(lambda n: tf.fill([n * 7 % 11 + 1], n + 1)), folder / "t")
    tfsnap.distributed_save(numbers, folder / "n").wait()
    assert len(list(tfsnap.load(folder / "t"))) == COUNT
    return lambda: tfsnap.Dataset.zip({key: tfsnap.load(folder / key) for key in "tn"})


def numbers_of(dataset):
    return [int(row["n"]) for row in dataset.as_numpy_iterator()]


def narrow(rng, dataset, model):
    match rng.randrange(5):
        case 0:
            sides = dataset.split([0.7, 0.3], rng.randrange(9))
            first, second = map(numbers_of, sides)
            assert sorted(first + second) == sorted(model)
            assert abs(len(first) - 0.7 * len(model)) < 2
            return sides[0], first
        case 1:
            picks = rng.choices(range(len(model)), k=len(model) - 1)
            return dataset.select(picks), [model[i] for i in picks]
        case 2:
            return dataset.filter(lambda row: row["n"] % 5 > 0), [n for n in model if n % 5]
        case 3:
            return dataset.skip(2), model[2:]
    shuffled = dataset.global_shuffle(rng.randrange(9), reshuffle_each_iteration=False)
    assert sorted(numbers_of(shuffled)) == sorted(model)
    return shuffled, numbers_of(shuffled)


def source(rng, joined):
    dataset, model = joined(), [*range(COUNT)]
    for _ in range(rng.randint(1, 3)):
        dataset, model = narrow(rng, dataset, model)
    assert numbers_of(dataset) == model
    return dataset, model


def examples_in(batch):
    """Each row of a batch as its examples' numbers, each of which must be whole."""
    found = []
    for i, tokens in enumerate(batch["t"]):
        ids = batch["segment_ids"][i] if "segment_ids" in batch else (tokens > 0).astype(int)
        parts = [tokens[ids == segment] for segment in range(1, ids.max() + 1)]
        assert all(part.tolist() == [part[0]] * LENGTHS[part[0] - 1] for part in parts)
        found.append([int(part[0]) - 1 for part in parts])
    return found


@pytest.mark.parametrize("seed", range(3))
def test_a_random_composition_restores_at_every_step_on_any_hosts(seed, joined):
    rng = random.Random(seed)
    dataset, model = source(rng, joined)
    if seed % 2:
        other, others = source(rng, joined)
        dataset = tfsnap.mix([dataset.repeat(), other.repeat()], {0: [1, 0], 8: [1, 1]}).take(60)
        model = (model * 60)[:34] + (others * 60)[:26]
    dataset = rng.choice([lambda d: d, lambda d: d.shuffle(9, seed=1)])(dataset)
    batches = [
        lambda d: d.pack_examples(16).batch(7),
        lambda d: d.batch_by_tokens(120),
        lambda d: d.padded_batch(19),
    ][seed % 3](dataset)

    iterator, states, expected = batches.host_shard(0, 1).as_numpy_iterator(), [], []
    states.append(iterator.get_state())
    for batch in iterator:
        expected.append(sorted(examples_in(batch)))
        states.append(iterator.get_state())
    seen = collections.Counter(n for batch in expected for row in batch for n in row)
    assert seen == collections.Counter(model)
    for count in (1, 3, 8):
        hosts = [batches.host_shard(i, count).as_numpy_iterator() for i in range(count)]
        for step, state in enumerate(states):
            for host in hosts:
                host.set_state(state)
            steps = [*itertools.islice(zip(*hosts, strict=True), 2)]
            got = [
                sorted(row for share in shares for row in examples_in(share)) for shares in steps
            ]
            assert got == expected[step : step + 2]
            assert all(len({np.shape(share["t"])[1] for share in shares}) == 1 for shares in steps)
