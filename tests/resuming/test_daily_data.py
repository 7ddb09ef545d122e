"""A list of snapshots whose first ones go while new ones come, and whose columns grow."""

import collections
import itertools
import json
import shutil

import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import Dataset, in_parts, ints

SIZES = [40, 25, 60, 30, 20]
ROWS = [[*range(100 * day, 100 * day + size)] for day, size in enumerate(SIZES)]
ORDERS = {
    "in order": lambda d: d,
    "global": lambda d: d.global_shuffle(1),
    "buffer": lambda d: d.shuffle(20, seed=1),
    "both": lambda d: d.global_shuffle(1).map(tf.identity).shuffle(9, seed=2),
}


@pytest.fixture
def days(save):
    return [
        save(in_parts(size).map(lambda n, day=day: n + 100 * day)) for day, size in enumerate(SIZES)
    ]


def flat(batches):
    return [n for batch in ints(batches) for n in batch]


def without(rows, *seen):
    return sorted(set(itertools.chain(*rows)) - set(itertools.chain(*seen)))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("steps", [0, 3, 15])
def test_the_epoch_ends_without_the_day_that_has_gone_and_the_next_takes_the_new(
    order, steps, days
):
    def make(first):
        return ORDERS[order](tfsnap.load(days[first : first + 3])).batch(4)

    first = tfsnap.ResumableIterator(make(0))
    seen, state = flat(itertools.islice(first, steps)), json.loads(json.dumps(first.get_state()))
    shutil.rmtree(days[0])
    dataset = make(1)
    second = tfsnap.ResumableIterator(dataset)
    with pytest.raises(tf.errors.FailedPreconditionError, match="strict=False"):
        second.set_state(state)
    second.set_state(state, strict=False)
    more, state = flat(itertools.islice(second, 2)), second.get_state()
    rest = flat(second)
    if steps:
        assert sorted(more + rest) == without(ROWS[1:3], seen)
    assert sorted(flat(tfsnap.ResumableIterator(dataset))) == without(ROWS[1:4])

    third = tfsnap.ResumableIterator(make(1))  # After another crash, on the same day.
    third.set_state(state)
    assert flat(third) == rest
    shutil.rmtree(days[1])  # And a day later.
    fourth = tfsnap.ResumableIterator(make(2))
    fourth.set_state(state, strict=False)
    assert sorted(flat(fourth)) == sorted(n for n in rest if n >= 200)


@pytest.mark.parametrize("order", ["global", "buffer"])
def test_under_repeat_a_checkpoint_and_distribute_do_the_same(order, days, tmp_path):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def begin(first):
        dataset = ORDERS[order](tfsnap.load(days[first : first + 3])).repeat().batch(4)
        return iter(tfsnap.distribute(strategy, dataset, strict=False))

    def take(iterator, steps):
        return [n for step in itertools.islice(iterator, steps) for n in flat(step.values)]

    first = begin(0)
    seen, saved = take(first, 9), tf.train.Checkpoint(data=first).write(str(tmp_path / "c"))
    shutil.rmtree(days[0])
    second = begin(1)
    tf.train.Checkpoint(data=second).read(saved).assert_consumed()
    # A batch may have the end of one epoch and the start of the next, in any order.
    left, later = without(ROWS[1:3], seen), take(second, 50)
    both = left + without(ROWS[1:4])
    assert set(left) <= set(later[: len(left) + 3])
    assert not collections.Counter(later[: len(both) // 4 * 4]) - collections.Counter(both)


def test_a_list_with_nothing_in_common_is_refused(days):
    iterator = iter(npsnap.load(days[:2]).global_shuffle(1))
    next(iterator)
    with pytest.raises(npsnap.errors.FailedPreconditionError):
        iter(npsnap.load(days[2:4]).global_shuffle(1)).load_state_dict(iterator.state_dict(), False)


@pytest.mark.parametrize("package", [tfsnap, npsnap])
def test_a_new_column_that_is_not_asked_for_does_no_harm(package, save):
    old = save(Dataset.range(5).map(lambda n: {"b": n, "d": tf.range(n)}))
    new = save(
        Dataset.range(5, 9).map(lambda n: {"a": "new", "b": n, "c": n / 2, "d": tf.range(n)})
    )
    both = package.load([old, new, old], columns=["d", "b"])
    expected = [(n, [*range(n)]) for n in [*range(9), *range(5)]]
    assert [(int(row["b"]), ints([row["d"]])[0]) for row in both] == expected
    assert sorted(flat(b["b"] for b in both.global_shuffle(1).padded_batch(4))) == sorted(
        n for n, _ in expected
    )
    assert ints([package.load([old, new], columns=["b"])[[0, 7]]["b"]]) == [[0, 7]]
    with pytest.raises(ValueError, match="`columns`"):
        package.load([old, new])
    with pytest.raises(ValueError, match=f"In {old}: There is no column 'a'"):
        package.load([new, old], columns=["a"])
