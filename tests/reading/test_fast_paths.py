"""The short cuts of the reader and its iterator give what the long way gives."""

import collections
import contextlib
import gc
import os
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, flip_bit, ints, rows, wait_until


def arrays(count, *widths):
    rng = np.random.default_rng(0)
    return tuple(rng.integers(0, 256, (count, width), np.uint8) for width in widths)


def in_one_chunk(columns):
    return Dataset.from_tensors(columns).unbatch()


def in_many_chunks(columns):
    """The kernel reads ahead within a file, so only many files keep a disk waiting for sure."""
    return Dataset.from_tensor_slices(columns).map(lambda *values: tuple(v + 0 for v in values))


def assert_equal(batches, columns, order):
    got = [np.concatenate(column) for column in zip(*batches, strict=True)]
    assert all(np.array_equal(a, b[order]) for a, b in zip(got, columns, strict=True))


@pytest.mark.parametrize("compression", [None, "snappy", "gzip"])
@pytest.mark.parametrize("widths", [(4096,), (3, 2048, 5000), (140_000, 1), (300_000,)], ids=str)
def test_large_values_are_read_into_place(widths, compression, save):
    count, rng = 3_000_000 // sum(widths), random.Random(0)
    columns = arrays(count, *widths)
    columns[0][count // 2 : count // 2 + count // 8] = 0  # These blocks do compress.
    dataset = tfsnap.load(save(in_one_chunk(columns), compression=compression))
    for _ in range(4):
        skip, size = rng.randrange(count // 3), rng.randrange(count // 5, count)
        assert_equal(dataset.skip(skip).batch(size), columns, slice(skip, None))
    where, shuffled = dataset.global_shuffle(1).with_index().batch(count)[0]
    assert_equal([shuffled], columns, where["index"].numpy())
    assert_equal([dataset[[2, 0]]], columns, [2, 0])


def test_rows_of_one_size_and_other_shapes_are_refused(save):
    def make(n):
        return tf.zeros(tf.where(n < 100, [64, 32], [32, 64]))

    path = save(Dataset.from_tensors(tf.range(128)).unbatch().map(make), compression=None)
    with pytest.raises(tf.errors.InvalidArgumentError, match="different shapes"):
        next(iter(tfsnap.load(path, tf.TensorSpec([64, 32])).batch(128)))


@pytest.mark.parametrize("compression", [None, "snappy"])
def test_a_read_into_place_notices_any_flipped_bit(compression, save):
    path = save(in_one_chunk(arrays(200, 4096, 8)), compression=compression)
    (file,) = chunk_files(path)
    size = file.stat().st_size
    for position in [0, 9, 20, size - 1, *random.Random(0).sample(range(size), 8)]:
        flip_bit(file, position)
        with pytest.raises(tf.errors.DataLossError, match=re.escape(str(file))):
            next(iter(tfsnap.load(path).batch(200)))
        flip_bit(file, position)


Pair = collections.namedtuple("Pair", "a b")


def test_the_iterator_builds_the_structures_that_stock_builds(hundred):
    def nested(n):
        ragged = tf.ragged.range([n % 3, 2])
        wide = tf.RaggedTensor.from_row_lengths(tf.ones([3, 2]), tf.constant([1, 2]))
        even = tf.RaggedTensor.from_uniform_row_length(tf.range(4), 2)
        ordered = collections.OrderedDict(z=n, y=tf.sparse.from_dense([n, 0]))
        return {"z": (n, None, (), ragged), "a": Pair(wide, even), "m": ordered, "e": {}}

    dataset = tfsnap.load(hundred).take(4).map(nested)
    for ours, stock in zip(dataset, dataset.filter(lambda _: True), strict=True):
        assert repr(ours) == repr(stock) and rows([ours["z"]]) == rows([stock["z"]])
        assert ours["a"].a.shape == stock["a"].a.shape and ours["a"].b.shape == stock["a"].b.shape


def test_the_iterator_works_eagerly_and_in_a_function_by_turns(hundred):
    iterator, step = iter(tfsnap.load(hundred)), tf.function(lambda iterator: next(iterator))
    assert ints([next(iterator), step(iterator), iterator.get_next()]) == [0, 1, 2]


def threads_named(name):
    count = 0
    for path in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            count += name in (path / "comm").read_text()
    return count


def test_the_reader_keeps_to_a_private_thread_pool(hundred):
    gc.collect()
    options, before = tf.data.Options(), threads_named("tfsnap_read")
    options.threading.private_threadpool_size = 1
    iterator = iter(tfsnap.load(hundred).repeat().with_options(options))
    assert ints(next(iterator) for _ in range(50)) == list(range(50))
    wait_until(lambda: threads_named("tfsnap_read") > before)
    assert threads_named("tfsnap_read") == before + 1


TUNED = """
import sys, time, tfsnap
tuned = tfsnap.load(sys.argv[1]).shuffle(9).batch(2).map(abs, -1).prefetch(-1)  # AUTOTUNE
for make in (iter, tfsnap.ResumableIterator, lambda dataset: dataset.as_numpy_iterator()):
    for dataset in (tuned, tuned.scan(0, lambda state, batch: (state, batch))):
        iterator = make(dataset)
        next(iterator)
        time.sleep(0.3)
        del iterator
        print("<dropped>", file=sys.stderr, flush=True)
"""


@pytest.mark.long
def test_only_a_pipeline_with_a_step_of_stocks_runs_stocks_tuner(hundred):
    verbose = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "model=2"}
    log = subprocess.check_output(
        [sys.executable, "-c", TUNED, hundred], env=verbose, stderr=subprocess.STDOUT, text=True
    )
    assert ["model.cc" in part for part in log.split("<dropped>")[:-1]] == [False, True] * 3


def test_the_profiler_sees_the_reader(hundred, tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path)):
        assert len(list(tfsnap.load(hundred))) == 100
    (trace,) = (file.read_bytes() for file in tmp_path.rglob("*.xplane.pb"))
    assert b"Iterator::Root::TfsnapStream" in trace and b"TfsnapStream::Compute" in trace


@pytest.mark.parametrize("index", [2**63, 2**64 - 1, [2**64 - 1]], ids=str)
def test_a_huge_index_does_not_wrap_around(index, hundred):
    with pytest.raises(IndexError):
        tfsnap.load(hundred)[index]


def test_strings_are_whole_in_buffers_that_are_used_again(save):
    rng = random.Random(0)
    texts = [rng.randbytes(rng.choice([0, 5, 22, 23, 100, 3000])) for _ in range(2000)]
    dataset = tfsnap.load(save(Dataset.from_tensor_slices(texts)))
    held = next(iter(dataset.batch(50)))
    for size in (64, 17, 300):
        batches = dataset.batch(size).map(lambda batch: tf.strings.substr(batch, 0, 9999))
        assert [text for batch in batches for text in batch.numpy()] == texts
    assert list(held.numpy()) == texts[:50]


def evict(files):
    """Drops files from the page cache; skips the test on a file system that has no disk."""

    def from_disk():
        return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock

    def drop():
        for file in files:
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    drop()
    before = from_disk()
    files[0].read_bytes()
    if from_disk() == before:
        pytest.skip("The files stay in memory.")
    drop()


@pytest.mark.parametrize("width", [100, 4096, 140_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_cold_disk_is_read_by_more_threads(width, shuffled, save):
    count = 8_000_000 // width
    columns = arrays(count, width)
    path = save(in_many_chunks(columns), compression=None)
    dataset = tfsnap.load(path)
    dataset = (dataset.global_shuffle(1) if shuffled else dataset).with_index()
    evict(chunk_files(path))
    iterator = iter(dataset.batch(count // 4, drop_remainder=True))
    batches = [next(iterator) for _ in range(4)]
    order = np.concatenate([where["index"] for where, _ in batches])
    assert_equal([batch for _, batch in batches], columns, order)
    assert len(set(order)) == count // 4 * 4
    wait_until(lambda: threads_named("tfsnap_io") > 1, 10)


def test_the_page_cache_is_read_by_no_more_threads(save):
    dataset = tfsnap.load(save(in_one_chunk(arrays(8000, 1000)), compression=None)).batch(100)
    list(dataset)
    gc.collect()
    before, iterator = threads_named("tfsnap_io"), iter(dataset)
    assert len(list(iterator)) == 80 and threads_named("tfsnap_io") <= before


def test_many_indices_on_a_cold_disk_do_not_each_hold_a_block(save):
    def megabytes(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) >> 10

    columns = arrays(80_000, 100)
    path = save(in_many_chunks(columns), compression=None)
    indices = np.random.default_rng(0).permutation(80_000)[:20_000]  # 640 MB of blocks.
    evict(chunk_files(path))
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    assert_equal([tfsnap.load(path)[indices]], columns, indices)
    assert megabytes("VmHWM") - before < 300


def test_readers_of_a_cold_disk_share_their_threads_and_can_be_dropped(save):
    columns = arrays(96, 140_000)
    path = save(in_many_chunks(columns), compression=None)
    iterators = []
    for skip in range(4):
        evict(chunk_files(path))
        iterators += [iter(tfsnap.load(path).skip(skip).batch(8)) for _ in range(2)]
        for iterator in iterators[-2:]:
            assert_equal([next(iterator) for _ in range(3)], columns, slice(skip, skip + 24))
        del iterator, iterators[-1]
    assert 0 < threads_named("tfsnap_io") <= 32


def test_damage_that_is_read_ahead_from_a_cold_disk_comes_up_in_its_place(save):
    columns = arrays(64, 140_000)
    path = save(in_many_chunks(columns), compression=None)
    last = chunk_files(path)[-1]
    flip_bit(last, last.stat().st_size - 100)
    evict(chunk_files(path))
    iterator = iter(tfsnap.load(path).batch(8))
    assert_equal([next(iterator) for _ in range(7)], columns, slice(56))
    assert threads_named("tfsnap_io")
    with pytest.raises(tf.errors.DataLossError, match=re.escape(str(last))):
        next(iterator)

    evict(chunk_files(path))
    with pytest.raises(tf.errors.DataLossError, match=re.escape(str(last))):
        tfsnap.load(path)[list(range(64))]
    evict(chunk_files(path))
    assert_equal([tfsnap.load(path)[list(range(63))]], columns, slice(63))
