"""Pipelines with shuffles, filters and padding stay in the reader, and resume by a seek."""

import json
import time

import numpy as np
import pytest
import tensorflow as tf
from absl import logging

import tfsnap
from common import (
    Dataset,
    GatedSave,
    check_restores_at_every_step,
    chunk_files,
    flip_bit,
    in_parts,
    ints,
    rows,
    strategy_of,
    wait_until,
)

AUTOTUNE = tf.data.AUTOTUNE


def double(n):
    return n * 2


def odd(n):
    return n % 2 == 1


def vector(n):
    return tf.range(n % 7) + n


def length(vector):
    return tf.shape(vector)[0]


def failing(n):
    tf.Assert(n % 10 != 3, ["bad"])
    return n


PIPELINES = {
    "tutorial": lambda d: d.shuffle(30, 1).map(double, AUTOTUNE).batch(16).prefetch(AUTOTUNE),
    "filter": lambda d: d.filter(odd).batch(16).repeat(2),
    "padded": lambda d: d.map(vector).padded_batch(24, padding_values=np.int64(-1)),
    "ragged": lambda d: d.map(vector).shuffle(9, 2).ragged_batch(24),
    "buckets": lambda d: d.map(vector).bucket_by_sequence_length(length, [2, 5], [20, 16, 12]),
    "enumerate": lambda d: d.filter(odd).enumerate(5).shuffle(9, 3).batch(16),
    "unbatch": lambda d: d.batch(7).map(lambda b: b[::-1]).unbatch().shuffle(20, 1).batch(30),
    "cache": lambda d: d.shuffle(50, 1).map(double).cache().shuffle(9, 2).repeat(2).batch(45),
    "ignore_errors": lambda d: d.map(failing).ignore_errors().batch(20),
    "shuffled batches": lambda d: d.batch(15).shuffle(3, 1).map(lambda b: b - tf.reduce_min(b)),
    "settings": lambda d: d.with_options(tf.data.Options()).prefetch(2).skip(3).batch(30),
}


def hows(dataset):
    return [
        line.split("  ", 1)[1].strip().split("  ")[0]
        for line in dataset.explain().splitlines()[:-1]
    ]


@pytest.mark.parametrize("name", PIPELINES)
def test_it_stays_in_the_reader_and_gives_stocks_epochs(name, hundred):
    ours, stock = (PIPELINES[name](d) for d in (tfsnap.load(hundred), Dataset.range(100)))
    assert "stock's" not in hows(ours) and "by a seek" in ours.explain()
    assert (ours.element_spec, int(ours.cardinality())) == (
        stock.element_spec,
        int(stock.cardinality()),
    )
    for _ in range(3):
        assert rows(ours) == rows(stock)
    assert b"TfsnapStream" in tfsnap.serialize_iterator(iter(ours)).numpy()


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize(
    "make", [iter, lambda d: tfsnap.ResumableIterator(d.host_shard(1, 3))], ids=["iter", "host"]
)
def test_a_checkpoint_restores_at_every_step(name, make, hundred, tmp_path):
    check_restores_at_every_step(lambda: make(PIPELINES[name](tfsnap.load(hundred))), tmp_path)


def global_batches(strategy, steps):
    def as_list(part):
        return part.to_list() if isinstance(part, tf.RaggedTensor) else part.numpy().tolist()

    return [
        [
            [row for share in parts for row in as_list(share)]
            for parts in zip(
                *map(tf.nest.flatten, strategy.experimental_local_results(step)), strict=True
            )
        ]
        for step in steps
    ]


@pytest.mark.parametrize("name", PIPELINES)
def test_distribute_goes_on_with_the_same_global_batches_on_other_replicas(name, hundred, tmp_path):
    def distributed(replicas):
        return tfsnap.distribute(strategy_of(replicas), PIPELINES[name](tfsnap.load(hundred)))

    one, three = strategy_of("default"), strategy_of(3)
    first = distributed("default")
    assert global_batches(one, first) == global_batches(one, PIPELINES[name](Dataset.range(100)))
    iterator = iter(first)
    next(iterator), next(iterator)
    saved = tf.train.Checkpoint(data=iterator).write(str(tmp_path / "c"))
    second = distributed(3)
    restored = iter(second)
    tf.train.Checkpoint(data=restored).read(saved).assert_consumed()
    assert global_batches(three, restored) == global_batches(one, iterator) != []
    assert global_batches(three, second) == global_batches(one, first)


def test_a_restore_reads_nothing_that_is_done(save, tmp_path):
    path = save(in_parts(64_000), compression=None)

    def build():
        return tfsnap.load(path).filter(odd).shuffle(100, 1).batch(500)

    strategy = strategy_of("default")
    iterator, spread = tfsnap.ResumableIterator(build()), iter(tfsnap.distribute(strategy, build()))
    for _ in range(60):
        next(iterator), next(spread)
    state, saved = iterator.get_state(), tf.train.Checkpoint(data=spread).write(str(tmp_path / "c"))
    expected = ints(iterator)
    del spread
    for chunk in chunk_files(path)[:20]:
        chunk.unlink()
    fresh = build().as_numpy_iterator()
    fresh.set_state(state)
    assert state["examples"] == 30_000 and ints(fresh) == expected
    spread = iter(tfsnap.distribute(strategy, build()))
    tf.train.Checkpoint(data=spread).read(saved)
    assert ints(spread) == expected


@pytest.mark.parametrize(
    ("build", "buffered"),
    [
        (lambda d: d.shuffle(10_000).batch(256), 10_000),
        (lambda d: d.filter(odd).enumerate().repeat().shuffle(10_000).batch(256), 10_000),
        (lambda d: d.map(failing).ignore_errors().filter(odd).batch(256), 0),
    ],
)
def test_a_state_holds_no_rows(build, buffered, save):
    iterator = tfsnap.ResumableIterator(build(tfsnap.load(save(Dataset.range(30_000)))))
    for _ in range(40):
        next(iterator)
    assert len(json.dumps(iterator.get_state())) < 8 * buffered + 2000
    assert len(tfsnap.serialize_iterator(iterator).numpy()) < 8 * buffered + 2000


def test_a_state_moves_to_another_batch_size_and_can_step_over_examples(hundred):
    def shuffled():
        return tfsnap.load(hundred).filter(odd).shuffle(20, 1)

    old, new = shuffled().batch(8).as_numpy_iterator(), shuffled().batch(5).as_numpy_iterator()
    next(old)
    new.set_state(old.get_state() | {"examples": 11})
    assert np.concatenate(list(new)).tolist() == ints(shuffled())[11:]


@pytest.mark.parametrize(
    ("other", "change", "message"),
    [
        (lambda d: d.shuffle(20, 2).batch(8), {}, "seed 1 where.*seed 2"),
        (lambda d: d.shuffle(21, 1).batch(8), {}, r"shuffle\(20\).*shuffle\(21\)"),
        (lambda d: d.shuffle(20, 1).filter(odd).batch(8), {}, "filter"),
        (lambda d: d.shuffle(20, 1).batch(8), {"bookmark": "AAAAAAAAAAAA"}, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(other, change, message, hundred):
    state = tfsnap.ResumableIterator(tfsnap.load(hundred).shuffle(20, 1).batch(8)).get_state()
    with pytest.raises(tf.errors.OpError, match=message):
        tfsnap.ResumableIterator(other(tfsnap.load(hundred))).set_state(state | change)


def test_an_unseeded_shuffle_differs_between_runs_but_not_between_hosts_or_after_a_restore(hundred):
    def build():
        return tfsnap.load(hundred).shuffle(100).batch(50)

    assert ints(build()) != ints(build())
    hosts = [build().host_shard(i, 2) for i in range(2)]
    epochs = [[n for host in hosts for batch in ints(host) for n in batch] for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(100)) and epochs[0] != epochs[1]
    first, second = build(), build()
    old, new = tfsnap.ResumableIterator(first), tfsnap.ResumableIterator(second)
    next(old)
    new.set_state(old.get_state())
    assert ints(new) + ints(second) == ints(old) + ints(first)


def test_steps_that_are_added_in_each_epoch_do_not_start_a_shuffle_again(hundred):
    ours, stock = (d.shuffle(100, 1) for d in (tfsnap.load(hundred), Dataset.range(100)))
    for size in (100, 50, 100):
        assert ints(ours.batch(size)) == ints(stock.batch(size))


@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.global_shuffle(1).batch(40),
        lambda d: d.global_shuffle(1).map(double).batch(40).prefetch(2),
        lambda d: d.shuffle(50, 1).batch(40).repeat(2),
        lambda d: d.global_shuffle(1).filter(odd).batch(40).host_shard(0, 2).prefetch(2),
    ],
)
@pytest.mark.parametrize("make", [tfsnap.ResumableIterator, lambda d: d.as_numpy_iterator()])
def test_a_state_from_the_end_of_an_epoch_leads_into_the_next(build, make, hundred):
    dataset, fresh = build(tfsnap.load(hundred)), build(tfsnap.load(hundred))
    old, new = make(dataset), make(fresh)
    list(old)
    new.set_state(json.loads(json.dumps(old.get_state())))
    assert ints(new) == ints(make(dataset)) != []
    assert ints(make(fresh)) == ints(make(dataset))


@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.map(double).batch(10),
        lambda d: d.filter(odd).shuffle(4, 1).map(vector).padded_batch(5).prefetch(1),
        lambda d: d.map(failing).ignore_errors().batch(10),
    ],
)
def test_a_timeout_during_the_write_loses_no_row(build, tmp_path):
    with GatedSave(tmp_path / "s", stop=25, total=40) as save:
        wait_until(lambda: save.job.progress().elements == 25)
        iterator, got = iter(build(tfsnap.load(save.path, wait=True, timeout=0.1))), []
        with pytest.raises(tf.errors.DeadlineExceededError):
            got.extend(iterator)
        assert got
        save.finish()
        while True:  # A prefetch may have met the timeout more than once.
            try:
                got.extend(iterator)
                break
            except tf.errors.DeadlineExceededError:
                continue
    assert ints(got) == ints(build(Dataset.range(40)))


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: flip_bit(file, 30)])
@pytest.mark.parametrize("size", [1, 10])
def test_damage_just_before_a_restored_position_is_an_error(damage, size, save):
    path = save(in_parts(3200), compression=None)

    def start():
        return tfsnap.ResumableIterator(tfsnap.load(path).filter(odd).batch(size))

    iterator, fresh = start(), start()
    for _ in range(200 // size):
        next(iterator)
    damage(file := chunk_files(path)[1])
    fresh.set_state(iterator.get_state())
    with pytest.raises(tf.errors.DataLossError, match=file.name):
        next(fresh)


def test_a_restore_under_ignore_errors_is_exact_after_a_repair_and_warns_of_new_damage(save, capfd):
    path = save(in_parts(3200), compression=None)
    batches = tfsnap.load(path).filter(odd).ignore_errors().batch(10)

    def state_and_next():
        iterator = tfsnap.ResumableIterator(batches)
        for _ in range(20):
            next(iterator)
        return iterator.get_state(), ints([next(iterator)])

    def after(state):
        iterator = tfsnap.ResumableIterator(batches)
        iterator.set_state(state)
        return ints([next(iterator)])

    whole, _ = state_and_next()
    flip_bit(chunk_files(path)[1], 30)
    damaged, expected = state_and_next()
    assert after(damaged) == expected and "new damage" not in capfd.readouterr().err
    after(whole)
    assert "new damage" in capfd.readouterr().err
    flip_bit(chunk_files(path)[1], 30)
    assert after(damaged) == expected


def test_a_read_that_fails_for_a_while_loses_no_row(save):
    path = save(in_parts(3200), compression=None)
    file = chunk_files(path)[3]
    away = file.rename(path / "away")
    file.symlink_to(file)  # Reading it fails, but not as bad data does.
    iterator, got = iter(tfsnap.load(path).shuffle(50, 1).map(double).batch(64)), []
    with pytest.raises(tf.errors.OpError, match=file.name):
        got.extend(iterator)
    away.replace(file)
    assert ints([*got, *iterator]) == ints(Dataset.range(3200).shuffle(50, 1).map(double).batch(64))


def test_a_host_skips_a_bad_row_but_never_its_own_damaged_file(save):
    path = save(in_parts(3200), compression=None)
    flip_bit(chunk_files(path)[1], 30)
    batches = tfsnap.load(path).map(failing).ignore_errors().batch(10)
    assert sum(map(len, ints(batches))) == 3100 * 9 // 10
    with pytest.raises(tf.errors.DataLossError, match="out of step"):
        list(batches.host_shard(0, 2))


def test_hosts_pad_to_the_same_width(save):
    dataset = tfsnap.load(save(Dataset.range(41).map(vector))).padded_batch(5)
    shares = zip(*(dataset.host_shard(i, 3) for i in range(3)), strict=True)
    assert [ints([tf.concat(step, 0)]) for step in shares] == [[batch] for batch in ints(dataset)]


def counted(calls):
    return lambda n: tf.ensure_shape(
        tf.numpy_function(lambda n: calls.append(int(n)) or n, [n], tf.int64), []
    )


@pytest.mark.parametrize(
    ("after", "own_rows_only"),
    [
        (lambda d: d.shuffle(9, 1).batch(10), True),
        (lambda d: d.shuffle(9, 1).batch(10).map(double), True),
        (lambda d: d.shuffle(9, 1).batch(10).map(lambda b: b + b[::-1]), False),
        (lambda d: d.filter(odd).batch(10), False),
    ],
)
def test_a_host_computes_only_its_own_rows_or_warns(after, own_rows_only, hundred, caplog):
    calls = []
    with caplog.at_level("WARNING", logger=logging.get_absl_logger().name):
        share = ints(after(tfsnap.load(hundred).map(counted(calls))).host_shard(1, 2))
    assert share == [batch[5:] for batch in ints(after(Dataset.range(100)))]
    assert len(calls) == len(set(calls)) == (50 if own_rows_only else 100)
    assert ("every host computes every row" in caplog.text) != own_rows_only


def test_a_cache_computes_each_row_once_and_freezes_random_values(hundred):
    calls = []
    noisy = (
        tfsnap.load(hundred).map(counted(calls)).filter(odd).map(lambda n: tf.random.uniform([]))
    )
    cached = noisy.cache().shuffle(50).batch(50)
    first, second = ints(cached), ints(cached.prefetch(1))
    assert first != second and sorted(*first) == sorted(*second) and calls == list(range(100))


def test_a_filter_sees_the_random_values_that_come(hundred):
    def build(dataset):
        noisy = dataset.map(lambda n: tf.random.uniform([], seed=1))
        return noisy.filter(lambda x: x > 0.5).shuffle(9, 1).batch(8)

    whole = ints(build(tfsnap.load(hundred)))
    assert len(whole) > 3 and min(map(min, whole)) > 0.5
    shares = [ints(build(tfsnap.load(hundred)).host_shard(host, 2)) for host in range(2)]
    assert [first + second for first, second in zip(*shares, strict=True)] == whole


def test_without_a_prefetch_a_map_sees_a_variable_as_it_is_at_each_step(hundred):
    scale = tf.Variable(0, dtype=tf.int64)
    batches = tfsnap.load(hundred).filter(odd).map(lambda n: 0 * n + scale).batch(2)
    for step, batch in enumerate(batches):
        assert ints(batch) == [step, step]
        scale.assign_add(1)
        time.sleep(0.002)


@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.map(tf.Variable(0, dtype=tf.int64).assign_add).batch(4),
        lambda d: d.shuffle(4).map(tf.Variable(0, dtype=tf.int64).assign_add).unique(),
    ],
)
def test_a_checkpoint_follows_the_external_state_policy(build, hundred):
    with pytest.raises(tf.errors.FailedPreconditionError, match="stateful"):
        tfsnap.serialize_iterator(iter(build(tfsnap.load(hundred))), "FAIL")
    assert tfsnap.serialize_iterator(iter(build(tfsnap.load(hundred))), "IGNORE").numpy()


def test_a_mixture_of_pipelines_resumes_and_has_their_options(hundred, tmp_path):
    options = tf.data.Options()
    options.threading.private_threadpool_size = 1

    def build():
        low = tfsnap.load(hundred).take(20).shuffle(5, 1).repeat().with_options(options)
        return tfsnap.mix(
            [low, tfsnap.load(hundred).filter(odd).map(tf.negative)], [1, 2], 3
        ).batch(16)

    mixed = [n for batch in ints(build()) for n in batch]
    assert [n for n in mixed if n < 0] == list(range(-1, -100, -2))
    assert sorted([n for n in mixed if n >= 0][:20]) == list(range(20))
    tfsnap.distributed_save(build(), tmp_path / "saved").wait(120)  # Which runs stock's ops.
    assert ints(tfsnap.load(tmp_path / "saved")) == ints(build())
    check_restores_at_every_step(lambda: iter(build()), tmp_path)
    of_views = tfsnap.mix(
        [tfsnap.load(hundred).with_options(options), tfsnap.load(hundred)], [1, 1]
    )
    assert all(d.options().threading.private_threadpool_size == 1 for d in (build(), of_views))


def test_the_steps_of_a_view_come_after_the_others_too(hundred):
    kept = tfsnap.load(hundred).filter(odd)
    shuffled = ints(kept.global_shuffle(1))
    assert shuffled == ints(kept.global_shuffle(1)) != sorted(shuffled) == ints(kept)
    assert all(where["index"] == n for where, n in kept.shuffle(9).with_index())
    with pytest.raises(TypeError, match="before `shuffle`"):
        kept.shuffle(9)[0]


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.int64, tf.float16, tf.string, tf.bool])
def test_sparse_batches_are_stocks(dtype, save):
    def sparse(n):
        values = tf.range(n % 3) * 1000 - 500
        values = tf.as_string(values) if dtype == tf.string else tf.cast(values, dtype)
        return tf.SparseTensor(tf.stack([tf.range(n % 3)] * 2, 1), values, [n + 3, 3])

    stock = Dataset.range(11).map(sparse)
    ours = tfsnap.load(save(stock))
    for build in (
        lambda d: d.batch(4),
        lambda d: d.shuffle(5, 1).batch(4).unbatch().batch(3),
        lambda d: d.batch(2, True).batch(2),
    ):
        assert rows(build(ours)) == rows(build(stock))


def test_padding_takes_stocks_arguments_and_gives_its_errors(save):
    stock = Dataset.range(9).map(lambda n: (tf.fill([n % 3, n % 4], n), tf.fill([n % 2], "a"), n))
    ours = tfsnap.load(save(stock))
    for build in (
        lambda d: d.padded_batch(4, ([3, None], [2], []), (np.int64(7), "-", None)),
        lambda d: d.ragged_batch(4),
        lambda d: d.map(lambda _, words, n: words).ragged_batch(4, row_splits_dtype=tf.int32),
    ):
        assert rows(build(ours)) == rows(build(stock))
    for dataset in (ours, stock):
        with pytest.raises(tf.errors.DataLossError, match="smaller size"):
            list(dataset.padded_batch(4, ([1, None], [2], [])))


def test_after_a_step_of_stocks_our_methods_name_it(hundred):
    def build(dataset):
        return dataset.shuffle(9, 1).unique().batch(4)

    ours = build(tfsnap.load(hundred))
    assert ints(ours) == ints(build(Dataset.range(100)))
    assert hows(ours) == ["in the reader"] * 2 + ["stock's"] * 2 and "replay" in ours.explain()
    for call in (
        lambda: ours.host_shard(0, 2),
        ours.global_shuffle,
        lambda: ours[0],
        ours.as_numpy_iterator().get_state,
        tfsnap.ResumableIterator(ours).get_state,
        lambda: tfsnap.mix([ours], [1]),
    ):
        with pytest.raises(TypeError, match="after `unique`"):
            call()


def test_it_works_in_a_function_a_saved_model_and_the_service(hundred, cluster, tmp_path):
    def build():
        return tfsnap.load(hundred).filter(odd).shuffle(9, 1).map(double).batch(8)

    def total(dataset):
        return dataset.reduce(np.int64(0), lambda a, batch: a + tf.reduce_sum(batch))

    made = build()
    assert tf.function(total)(made) == tf.function(lambda: total(made.repeat(1)))() == 5000
    assert tf.function(lambda: total(build()))() == 5000
    service = tf.data.experimental.service
    assert total(made.apply(service.distribute("distributed_epoch", cluster.address))) == 5000

    module = tf.Module()
    module.iterator = tfsnap.ResumableIterator(build())
    module.step = tf.function(lambda: next(module.iterator), [])
    module.step()
    tf.saved_model.save(module, tmp_path / "model")
    assert ints(tf.saved_model.load(tmp_path / "model").step()) == ints(module.step())


def test_ctrl_c_ends_a_search_that_finds_nothing(hundred, processes):
    code = """
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        iterator = iter(tfsnap.load(sys.argv[1]).repeat().filter(lambda n: n < 0).batch(2))
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            next(iterator)
        except KeyboardInterrupt:
            print("interrupted")
        """
    assert "interrupted" in processes.run(code, hundred)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([(0, "a"), 1], ({"a": 1}, 4)),
        (["a", 1], ({"a": 1}, 4)),
        ([1, (0, "b", 1), (0, "a")], (4, {"b": (3,), "a": 1})),
        ([(0, "a"), 0], ({"a": 1, "b": (2, 3)},) * 2),
    ],
)
def test_columns_reach_into_nested_elements(columns, expected, save):
    path = save(Dataset.from_tensors(({"a": 1, "b": (2, 3)}, 4)))
    assert tf.nest.map_structure(int, tfsnap.load(path, columns=columns)[0]) == expected


def test_a_nested_column_that_is_missing_or_ambiguous_is_explained(save):
    path = save(Dataset.from_tensors(({"a": 1}, {"a": 2})))
    for column, message in (
        ("a", r"any of \[\(0, 'a'\), \(1, 'a'\)\]"),
        ((0, "z"), r"has \[\(0, 'a'\)"),
    ):
        with pytest.raises(ValueError, match=message):
            tfsnap.load(path, columns=[column])


def test_a_cache_that_never_fills_keeps_the_order_of_its_first_pass(hundred):
    def build(dataset):
        return dataset.shuffle(9, seed=1).cache().take(4).repeat(3).batch(4)

    assert ints(build(tfsnap.load(hundred))) == ints(build(Dataset.range(100)))[:1] * 3


def fails_on_five(n):
    return tf.strings.to_number(tf.where(n == 5, "five", tf.as_string(n)), tf.int64)


def test_a_full_cache_has_no_trace_of_a_bad_row(hundred, tmp_path):
    def build(dataset):
        return dataset.take(20).map(fails_on_five).cache().batch(4).ignore_errors().repeat(2)

    ours, stock = build(tfsnap.load(hundred)), build(Dataset.range(100))
    assert ints(ours) == ints(stock)
    second, restored = iter(ours), iter(build(tfsnap.load(hundred)))
    restored.set_state(second.get_state())
    assert ints(second) == ints(restored) == ints(stock)
    check_restores_at_every_step(lambda: iter(build(tfsnap.load(hundred))), tmp_path)


def test_a_cache_hides_no_error_unless_it_is_full_and_errors_are_ignored(hundred):
    def cut_short(dataset):
        return dataset.map(fails_on_five).cache().batch(2).ignore_errors().take(4).repeat(2)

    assert ints(cut_short(tfsnap.load(hundred))) == ints(cut_short(Dataset.range(100)))
    raising = tfsnap.load(hundred).take(10).map(fails_on_five).cache().filter(lambda n: n >= 0)
    for _ in range(6):
        with pytest.raises(tf.errors.InvalidArgumentError):
            list(raising)


@pytest.mark.parametrize(
    ("build", "place"),
    [
        (
            lambda d: d.global_shuffle(1).map(fails_on_five).batch(9),
            r"map\(fails_on_five\).* row 5 ",
        ),
        (lambda d: d.shuffle(9).filter(lambda n: fails_on_five(n) > 0), "filter.* on row 5 "),
        (lambda d: d.batch(4).map(fails_on_five), "the batch that ends with row 7 "),
    ],
)
def test_a_functions_error_names_its_step_and_its_row(build, place, hundred):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s){place}.*convert"):
        list(build(tfsnap.load(hundred)))
