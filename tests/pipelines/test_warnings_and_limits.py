"""Uses that would be silently wrong, or would take all memory, are warned of or refused."""

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints

SPLITS = {
    "global_shuffle": lambda load: [(d := load().global_shuffle(1)).take(80), d.skip(80)],
    "two loads": lambda load: [
        load().global_shuffle(1).skip(80),
        load().global_shuffle(1).take(80),
    ],
    "batches": lambda load: [(d := load().global_shuffle(1).map(abs).batch(9)).take(3), d.skip(3)],
    "shards": lambda load: [load().global_shuffle(1).shard(2, i) for i in range(2)],
    "shuffle": lambda load: [(d := load().shuffle(50)).take(80), d.skip(80)],
    "shuffle, map, batch": lambda load: [
        (d := load().shuffle(50).map(abs).batch(9)).take(3),
        d.skip(3),
    ],
}
NO_SPLITS = {
    "one order": lambda load: [(d := load().global_shuffle(1, False)).take(80), d.skip(80)],
    "stock's one order": lambda load: [(d := load().shuffle(9, 1, False)).take(80), d.skip(80)],
    "split first": lambda load: [
        load().take(80).global_shuffle(1),
        load().skip(80).global_shuffle(1),
    ],
    "a look and a resume": lambda load: [(d := load().global_shuffle(1)).take(1), d.skip(80)],
    "a stream": lambda load: [(d := load().global_shuffle(1).repeat()).take(80), d.skip(80)],
    "one host's shard": lambda load: [load().global_shuffle(1).shard(2, 1) for _ in range(2)],
}


@pytest.mark.parametrize("name", [*SPLITS, *NO_SPLITS])
def test_a_split_of_a_reshuffled_dataset_warns(name, save, caplog):
    path = save(Dataset.range(100))
    (SPLITS | NO_SPLITS)[name](lambda: tfsnap.load(path))
    assert caplog.text.count("reshuffle_each_iteration=False") == (name in SPLITS)


def test_one_seed_with_two_orders_warns(save, capfd):
    count, seed = 40_001, 91
    labels = save(Dataset.from_tensors(np.arange(count)).unbatch())

    def matches(width):
        rows = Dataset.range(count).map(lambda n: (n, tf.zeros([width], tf.uint8)))
        features = tfsnap.load(save(rows), columns=[0])
        (x,), y = (
            next(iter(d.global_shuffle(seed).batch(99))) for d in (features, tfsnap.load(labels))
        )
        return ints(x) == ints(y), "into different orders" in capfd.readouterr().err

    assert matches(8) == (True, False)
    assert matches(4000) == (False, True)


def test_a_batch_that_cannot_fit_is_refused_at_once(hundred, save, processes):
    code = """
        import resource, pytest
        numbers, sequences = map(tfsnap.load, sys.argv[1:])
        assert len(next(iter(numbers.batch(2**40)))) == 100
        taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (taken + (2 << 30),) * 2)
        endless = numbers.repeat()
        for attempt in (
            lambda: next(iter(endless.batch(2**40))),
            lambda: next(iter(endless.batch(2**20).batch(2**20))),
            lambda: next(iter(numbers.global_shuffle(1).repeat().batch(2**30))),
            lambda: next(iter(endless.batch(2**40).host_shard(0, 2))),
            lambda: next(tfsnap.ResumableIterator(endless.map(abs).batch(2**30))),
            lambda: endless.batch(2**40)[0],
            lambda: next(iter(sequences.pack(2**24).repeat().batch(1000))),
        ):
            with pytest.raises(tf.errors.InvalidArgumentError, match="smaller batch size"):
                attempt()
        with pytest.raises(ValueError, match="`length` must be"):
            sequences.pack(2**31 - 1)
        assert len(next(iter(endless.batch(2**20)))) == 2**20
        """
    processes.run(code, hundred, save(Dataset.range(9).map(tf.range)))


@pytest.mark.parametrize(
    "far",
    [
        lambda d: d.skip(2**63 - 1),
        lambda d: d.skip(2**60).skip(2**60).skip(5),
        lambda d: d.batch(8).skip(2**60),
        lambda d: d.shard(2**63 - 1, 2**62),
    ],
)
def test_a_position_beyond_the_limit_is_an_error_and_no_end(far, hundred):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"beyond 2\^61"):
        next(iter(far(tfsnap.load(hundred).repeat())))
    assert ints(far(tfsnap.load(hundred))) == []


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("change", [{"part": 1}, {"part": 2**40}])
def test_a_state_within_a_batch_is_refused(change, mapped, hundred):
    dataset = tfsnap.load(hundred).map(abs) if mapped else tfsnap.load(hundred)
    iterator = tfsnap.ResumableIterator(dataset.batch(4))
    with pytest.raises(tf.errors.InvalidArgumentError, match="within a batch"):
        iterator.set_state(iterator.get_state() | change)
    assert ints(next(iterator)) == [0, 1, 2, 3]


def test_a_state_within_a_batch_loses_no_row(hundred):
    iterator = tfsnap.ResumableIterator(tfsnap.load(hundred).map(abs).batch(4))
    iterator.set_state(iterator.get_state() | {"row": 2})
    assert ints(next(iterator)) == [0, 1, 2, 3]


@pytest.mark.parametrize("size", [2**40, 2**26])
def test_a_stream_refuses_a_batch_that_cannot_fit_before_it_reads_a_row(size, hundred):
    calls = []
    rows = tfsnap.load(hundred).repeat().shuffle(9).map(lambda n: tf.fill([2**20], n))
    rows = rows.filter(lambda _: tf.py_function(lambda: calls.append(1) or True, [], tf.bool))
    with pytest.raises(tf.errors.InvalidArgumentError, match="smaller batch size"):
        next(iter(rows.repeat().batch(size)))
    assert not calls


def test_an_endless_dataset_is_not_shuffled_whole_after_a_filter(hundred):
    endless = tfsnap.load(hundred).repeat().filter(lambda n: n > 3)
    with pytest.raises(ValueError, match="finite"):
        endless.global_shuffle(1)
    assert sorted(ints(endless.take(3).global_shuffle(1))) == [4, 5, 6]


@pytest.mark.parametrize(("policy", "warnings"), [(None, 1), ("IGNORE", 0)])
def test_a_position_warns_of_state_that_it_lacks(policy, warnings, hundred, tmp_path, caplog):
    total = tf.Variable(0, dtype=tf.int64)
    sums = tfsnap.load(hundred).map(total.assign_add).batch(4)
    checkpoint = tf.train.Checkpoint(it=tfsnap.ResumableIterator(sums, policy))
    for _ in range(2):
        checkpoint.write(str(tmp_path / "c"))
    assert caplog.text.count("not in the iterator's state") == warnings


@pytest.mark.slow
def test_buffers_and_pools_never_end_the_process_for_lack_of_memory(save, processes):
    code = """
        import psutil, resource
        rows = tfsnap.load(sys.argv[1])
        next(iter(rows.shuffle(9).batch_by_tokens(99)))
        cap = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for dataset in (
            rows.repeat().batch_by_tokens(2**24),
            rows.repeat().shuffle(2**30),
            rows.global_shuffle(1).repeat().shuffle(2**30),
        ):
            try:
                print(len(next(iter(dataset))) > 0)
            except tf.errors.ResourceExhaustedError as error:
                print("memory" in error.message)
        print(len(next(iter(rows.batch_by_tokens(99)))) > 0)
        """
    path = save(Dataset.range(1000).map(lambda n: tf.range(n % 9 + 1)))
    assert processes.run(code, path).split() == ["True"] * 4
