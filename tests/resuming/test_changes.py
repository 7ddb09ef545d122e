"""A schedule of weights, and going on after a mix or a list of snapshots has changed."""

import collections
import itertools
import json

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Snapshot k has the 20 numbers from 100 k on."""
    folder = tmp_path_factory.mktemp("changes")
    for k in range(4):
        tfsnap.distributed_save(Dataset.range(100 * k, 100 * k + 20), folder / str(k)).wait()
    return [folder / str(k) for k in range(4)]


def take(iterator, steps=None):
    return [int(n) for batch in itertools.islice(iterator, steps) for n in np.ravel(batch)]


def moved(old, dataset, strict=False):
    new = tfsnap.ResumableIterator(dataset)
    new.set_state(json.loads(json.dumps(old.get_state())), strict)
    return new


def counts(numbers):
    return collections.Counter(n // 100 for n in numbers)


def always(n):
    return n >= 0


@pytest.mark.parametrize("each", [lambda d: d, lambda d: d.filter(always)])
def test_a_schedule_changes_the_weights_at_its_keys(each, paths, save):
    def build(schedule):
        sources = [each(tfsnap.load(path).repeat()) for path in paths[:2]]
        return tfsnap.mix(sources, schedule).take(200)

    mixed = ints(build({0: [9, 1], 50: [0, 1], 60: [1, 1]}))
    assert [counts(mixed[a:b])[1] for a, b in ((0, 50), (50, 60), (60, 200))] == [5, 10, 70]
    assert [n for n in mixed if n < 100] == [n % 20 for n in range(115)]
    assert ints(tfsnap.load(save(build({"60": [1, 1], 0: [9, 1], 5e1: [0, 1]})))) == mixed
    with pytest.raises(ValueError, match="example 0"):
        build({5: [1, 1]})


def test_a_scheduled_mix_ends_with_its_first_finite_source(paths):
    mixed = tfsnap.mix([tfsnap.load(path) for path in paths[:2]], {0: [1, 0], 15: [1, 3]})
    assert len(mixed) == len(ints(mixed)) and 20 in counts(ints(mixed)).values()


def mixture(paths, weights):
    sources = [tfsnap.load(paths[k]).global_shuffle(k).repeat() for k in weights]
    return tfsnap.mix(sources, [*weights.values()])


def assert_each_source_goes_on(numbers, paths):
    for k in counts(numbers):
        own = [n for n in numbers if n // 100 == k]
        assert own == ints(tfsnap.load(paths[k]).global_shuffle(k).repeat().take(len(own)))


@pytest.mark.parametrize("after", [lambda d: d, lambda d: d.map(tf.identity)])
def test_sources_are_added_to_a_mix_and_taken_from_it(after, paths):
    iterator = tfsnap.ResumableIterator(after(mixture(paths, {0: 1, 1: 1})).batch(5))
    seen = take(iterator, 3)
    for weights in ({2: 2, 0: 1, 1: 1}, {1: 1, 2: 3}):
        dataset = after(mixture(paths, weights)).batch(5)
        with pytest.raises(tf.errors.FailedPreconditionError):
            moved(iterator, dataset, strict=True)
        iterator = moved(moved(iterator, dataset), dataset, strict=True)
        seen += take(iterator, 8)
        assert counts(seen[-40:]) == {k: 10 * weight for k, weight in weights.items()}
    assert_each_source_goes_on(seen, paths)
    other_seed = [tfsnap.load(paths[k]).global_shuffle(1).repeat() for k in (1, 2)]
    with pytest.raises(tf.errors.FailedPreconditionError, match="would start again"):
        moved(iterator, after(tfsnap.mix(other_seed, [1, 3])).batch(5))


def test_a_mix_before_a_buffer_changes_at_one_place_on_all_hosts(paths):
    def build(weights):
        return mixture(paths, weights).filter(always).batch(6)

    old = [tfsnap.ResumableIterator(build({0: 1, 1: 1}).host_shard(i, 2)) for i in range(2)]
    seen = [n for _ in range(300) for host in old for n in take(host, 1)]
    for weights in ({0: 1, 1: 1, 2: 8}, {0: 0, 1: 1, 2: 1}):
        dataset = build(weights)
        new = [moved(host, dataset.host_shard(i, 2)) for i, host in enumerate(old)]
        seen += [n for _ in range(10) for host in new for n in take(host, 1)]
        old = [moved(new[0], dataset.host_shard(i, 2), strict=True) for i in range(2)]
        seen += [n for _ in range(100) for host in old for n in take(host, 1)]
        share = 300 / sum(weights.values())
        assert +counts(seen[-300:]) == {k: share * w for k, w in weights.items() if w}
    assert_each_source_goes_on(seen, paths)
    with pytest.raises(tf.errors.FailedPreconditionError, match="weight 0"):
        moved(old[0], build({1: 1, 2: 1}))


ENDLESS = {
    "view": lambda d: d.global_shuffle(1).repeat().batch(4),
    "unseeded split": lambda d: d.split([0.5, 0.5])[0].global_shuffle().repeat().skip(0).batch(2),
    "mapped": lambda d: d.global_shuffle(1).repeat().map(tf.identity).batch(4),
    "mixed": lambda d: tfsnap.mix([d.global_shuffle(1).repeat()], [1]).batch(4),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_longer_list_is_taken_in_at_the_next_epoch(name, paths):
    def build(count):
        return ENDLESS[name](tfsnap.load(paths[:count]))

    def rows(count):
        return sorted(take(build(count), 5 * count))

    iterator = tfsnap.ResumableIterator(build(2))
    take(iterator, 13)
    with pytest.raises(tf.errors.FailedPreconditionError, match="strict=False"):
        moved(iterator, build(3), strict=True)
    longer = moved(iterator, build(3))
    assert take(longer, 3) == take(iterator, 3)
    longer = moved(longer, build(3), strict=True)
    assert take(longer, 4) == take(iterator, 4)
    begun, longest = take(longer, 1), moved(longer, build(4))
    assert sorted(begun + take(longest, 14)) == rows(3)
    assert sorted(take(longest, 20)) == sorted(take(longest, 20)) == rows(4)


@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.global_shuffle(1).batch(7),
        lambda d: d.filter(always).shuffle(9, 1).batch(7),
    ],
)
def test_a_loop_over_epochs_takes_a_longer_list_in(build, paths):
    old, dataset = (
        tfsnap.ResumableIterator(build(tfsnap.load(paths[:2]))),
        build(tfsnap.load(paths)),
    )
    take(old, 2)
    new = moved(old, dataset)
    assert take(new, 1) == take(old, 1)
    assert take(moved(new, dataset, strict=True)) == take(old) != []
    assert len(take(tfsnap.ResumableIterator(dataset))) == 80
    assert len(take(moved(old, dataset))) == 80  # That state is from the end of its epoch.


def test_a_stream_takes_a_longer_list_in_after_what_its_buffers_have(paths):
    def build(count):
        return tfsnap.load(paths[:count]).global_shuffle(1).repeat().shuffle(30, 1).batch(10)

    old = tfsnap.ResumableIterator(build(1))
    seen, new = take(old, 5), moved(old, build(2))
    seen += take(new, 3)
    seen += take(moved(new, build(2), strict=True), 100)
    times = collections.Counter(seen)
    assert all(23 <= times[n] <= 31 and 19 <= times[100 + n] <= 27 for n in range(20))


def test_a_change_to_a_list_that_cannot_be_followed_is_refused(paths):
    def joined(*numbers):
        return tfsnap.load([paths[k] for k in numbers]).concatenate(tfsnap.load(paths[3]))

    with pytest.raises(tf.errors.FailedPreconditionError, match=r"change under.*concatenate"):
        moved(tfsnap.ResumableIterator(joined(0, 1)), joined(1, 2))
    old = tfsnap.ResumableIterator(tfsnap.load(paths[:2]).batch(4).repeat())
    for other in (paths[1:], paths[:1]):
        with pytest.raises(tf.errors.FailedPreconditionError):
            moved(old, tfsnap.load(other).batch(4).repeat())
    with pytest.raises(tf.errors.FailedPreconditionError, match="the place of its `repeat`"):
        moved(old, tfsnap.load(paths).batch(4).repeat())
