"""Rule 6 of docs/rules.md: any iterator restores any other's state, or refuses with the cause."""

import itertools

import pytest
import tensorflow as tf

import tfsnap
from common import ints
from rules_loops import KINDS, Hosts

Policy, Refused = tf.data.experimental.ExternalStatePolicy, tf.errors.FailedPreconditionError


@pytest.fixture
def rows(hundred):
    return tfsnap.load(hundred)


def with_noise(n):
    return {"n": n, "x": tf.random.uniform([], 0, 2**62, tf.int64)}


def rest_of(hosts):
    return [sorted(zip(step["n"].tolist(), step["x"].tolist(), strict=True)) for step in hosts]


@pytest.mark.parametrize("saver, restorer", list(itertools.product(KINDS, KINDS)))
def test_any_kind_restores_any_others_checkpoint_and_state(rows, tmp_path, saver, restorer):
    def begin(kind):
        build = lambda: rows.global_shuffle().shuffle(9).map(with_noise).batch(10)  # noqa: E731
        return Hosts([build() for _ in range(3 if kind == "shares" else 1)], kind)

    before, by_checkpoint, by_state = begin(saver), begin(restorer), begin(restorer)
    next(before), next(before)
    by_checkpoint.restore_from(before, tmp_path)
    by_state.restore_from(before)
    assert rest_of(by_checkpoint) == rest_of(by_state) == rest_of(before) != []


@pytest.mark.parametrize("kind", ["iter", "resumable", "distribute"])
def test_the_pieces_of_a_fixed_order_stay_apart_after_one_is_restored(rows, kind):
    def begin():
        shuffled = rows.map(with_noise).shuffle(100, reshuffle_each_iteration=False)
        return Hosts([shuffled.take(80).batch(80)], kind), shuffled.skip(80)

    (before, _), (after, validation) = begin(), begin()
    after.restore_from(before)
    assert sorted([*next(after)["n"], *(int(row["n"]) for row in validation)]) == list(range(100))


def state_after(dataset, steps):
    iterator = tfsnap.ResumableIterator(dataset)
    for _ in range(steps):
        next(iterator)
    return iterator.get_state()


@pytest.mark.parametrize(
    "after", [lambda d: d.shuffle(50, seed=1), lambda d: d, lambda d: d.cache()]
)
@pytest.mark.parametrize("steps", [1, 4])
def test_a_state_from_another_filter_is_refused(rows, after, steps):
    state = state_after(after(rows.filter(lambda n: n >= 0)).batch(5), steps)
    other = tfsnap.ResumableIterator(after(rows.filter(lambda n: n >= 50)).batch(5))
    with pytest.raises(Refused, match="filter"):
        other.set_state(state)
        next(other)


@pytest.mark.parametrize("steps", range(1, 20, 2))
def test_a_filter_that_differs_in_one_row_is_refused_or_changes_nothing(rows, steps):
    def build(rejected):
        return rows.filter(lambda n: n != rejected).shuffle(50, seed=1).batch(4)

    other, whole = tfsnap.ResumableIterator(build(45)), ints(build(45))
    if whole[:steps] == ints(build(-1))[:steps]:
        other.set_state(state_after(build(-1), steps))
        assert ints(other) == whole[steps:]
        return
    with pytest.raises(Refused, match="filter"):
        other.set_state(state_after(build(-1), steps))
        next(other)


@pytest.mark.parametrize(
    "shuffle", [lambda d, s: d.global_shuffle(s), lambda d, s: d.shuffle(9, s)]
)
def test_a_state_from_another_seed_is_refused(rows, shuffle):
    state = state_after(shuffle(rows, 1).batch(5), 2)
    with pytest.raises(Refused):
        iter(shuffle(rows, 2).batch(5)).set_state(state)


@pytest.mark.parametrize("shuffle", [lambda d: d.global_shuffle(1), lambda d: d.shuffle(9, 1)])
def test_a_map_that_chooses_nothing_may_come_and_go(rows, shuffle):
    expected = ints(shuffle(rows).batch(5))[2:]
    plain, mapped = shuffle(rows), shuffle(rows.map(with_noise)).map(lambda row: row["n"])
    for saver, restorer in [(plain, mapped), (mapped, plain)]:
        iterator = iter(restorer.batch(5))
        iterator.set_state(state_after(saver.at_epoch(0).batch(5), 2))
        assert ints(iterator) == expected


def test_the_policy_comes_from_the_argument_or_else_from_the_options(rows, tmp_path, caplog):
    def save(policy, given=None):
        options = tf.data.Options()
        if policy:
            options.experimental_external_state_policy = policy
        dataset = rows.map(lambda n: tf.py_function(int, [n], tf.int64)).with_options(options)
        caplog.clear()
        iterator = tfsnap.ResumableIterator(dataset, given)
        tf.train.Checkpoint(data=iterator).write(tmp_path / "saved")
        return "stateful" in caplog.text

    assert save(None) and save(Policy.WARN) and not save(Policy.IGNORE)
    assert not save(Policy.FAIL, "IGNORE")
    for policies in [(Policy.FAIL,), (Policy.IGNORE, "FAIL")]:
        with pytest.raises(Refused, match="stateful"):
            save(*policies)


@pytest.mark.parametrize("distributed", [False, True])
def test_a_checkpoint_takes_other_weights_only_without_strict(rows, tmp_path, distributed):
    def begin(weights, **strict):
        mixed = tfsnap.mix([rows.take(50).repeat(), rows.skip(50).repeat()], weights).batch(10)
        if distributed:
            return iter(tfsnap.distribute(tf.distribute.get_strategy(), mixed, **strict))
        return tfsnap.ResumableIterator(mixed, **strict)

    before = begin([1, 1])
    next(before)
    path = tf.train.Checkpoint(data=before).write(tmp_path / "saved")
    with pytest.raises(Refused):
        tf.train.Checkpoint(data=begin([4, 1])).read(path)
    after = begin([4, 1], strict=False)
    tf.train.Checkpoint(data=after).read(path)
    assert sorted(next(after).numpy()) == [*range(5, 13), 55, 56]


@pytest.mark.parametrize("kind", ["iter", "numpy", "resumable", "distribute"])
def test_an_asynchronous_checkpoint_has_the_state_at_the_call(rows, tmp_path, kind):
    dataset = rows.shuffle(9, seed=1).map(with_noise).batch(4).at_epoch(0)
    before, after = Hosts([dataset], kind), Hosts([dataset], kind)
    checkpoint = tf.train.Checkpoint(data=before.iterators[0], weights=tf.Variable(tf.zeros(10**6)))
    options = tf.train.CheckpointOptions(enable_async=True)
    for _ in range(2):
        next(before)
        path = checkpoint.write(tmp_path / "saved", options=options)
    rest = rest_of(before)
    checkpoint.sync()
    tf.train.Checkpoint(data=after.iterators[0]).read(path).expect_partial()
    assert rest_of(after) == rest != []
