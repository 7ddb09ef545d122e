"""`dataset[i]`, whose later calls take a short cut, gives what the op gives."""

import concurrent.futures
import random
import re

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, flip_bit, plain
from tfsnap._read.indexing import Indexer

ELEMENTS = {
    "scalars": lambda n: n,
    "dicts": lambda n: {"x": tf.fill([3, 2], n), "y": (tf.cast(n, tf.float16), n > 5)},
    "tokens": lambda n: tf.random.stateless_uniform([1024], [n, 0], 0, 2**30, tf.int32),
    "compressible": lambda n: tf.fill([1024], n),
    "strings": tf.strings.as_string,
    "ragged": lambda n: tf.ragged.range([n % 5, 2]),
    "sparse": lambda n: tf.sparse.from_dense([n, 0, 1]),
}


def without_the_op(monkeypatch, dataset):
    dataset[0]
    monkeypatch.setattr(Indexer, "_by_op", None)
    return dataset


@pytest.mark.parametrize("compression", [None, "snappy"])
@pytest.mark.parametrize("kind", ELEMENTS)
def test_the_short_cut_gives_the_elements(kind, compression, save, monkeypatch):
    source, rng = (
        Dataset.from_tensors(tf.range(300)).unbatch().map(ELEMENTS[kind]),
        random.Random(0),
    )
    path, indices = save(source, compression=compression), rng.choices(range(-300, 300), k=40)
    expected, batch = list(source), plain(tfsnap.load(path)[indices])
    dataset = without_the_op(monkeypatch, tfsnap.load(path))
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        got = threads.map(dataset.__getitem__, [*indices, *map(np.int32, indices)])
        assert [plain(element) for element in got] == [plain(expected[i]) for i in indices] * 2
    assert plain(dataset[indices]) == plain(dataset[np.array(indices, np.int16)]) == batch


def test_a_row_of_a_ragged_source_is_a_tensor(save):
    rows = tf.ragged.constant([[1, 2], [], [3]])
    dataset = tfsnap.load(save(Dataset.from_tensor_slices(rows)))
    assert [plain(dataset[i]) for i in (0, 0, 1, 2)] == [plain(rows[i]) for i in (0, 0, 1, 2)]
    assert dataset[[2, 0]].to_list() == [[3], [1, 2]]


def test_wrong_indices_are_refused_every_time(hundred):
    dataset = tfsnap.load(hundred)
    assert int(dataset[3]) == 3
    for index in (100, -101, 2**63, [0, 100], np.uint64(2**64 - 1)):
        with pytest.raises(IndexError):
            dataset[index]
    for index in (True, 1.0, [True, False], [1, 2.5], slice(2)):
        with pytest.raises(TypeError):
            dataset[index]
    assert int(tf.function(lambda: dataset[4])()) == 4


def test_a_read_of_one_element_notices_any_flipped_bit_in_it(save):
    values = np.arange(4000 * 4, dtype=np.int64).reshape(-1, 4)
    path = save(Dataset.from_tensors(values).unbatch(), compression=None)
    (file,) = chunk_files(path)
    size, dataset = file.stat().st_size // 4000, tfsnap.load(path)
    assert np.array_equal(dataset[[0, 1, 3000]], values[[0, 1, 3000]])
    for position in range(3000 * size, 3001 * size):
        dataset[0]
        flip_bit(file, position)
        with pytest.raises(tf.errors.DataLossError, match=re.escape(str(file))):
            dataset[3000]
        flip_bit(file, position)


@pytest.mark.parametrize(("start", "share"), [(0, 1), (0, 0.6), (0.3, 0.6)])
@pytest.mark.parametrize("while_open", [False, True])
def test_a_read_of_one_element_notices_another_chunks_bytes(start, share, while_open, save):
    values = np.arange(8000 * 4, dtype=np.int64).reshape(-1, 4)
    ours, other = (
        save(Dataset.from_tensors(rows).unbatch(), compression=None) for rows in (values, -values)
    )
    (file,), dataset = chunk_files(ours), tfsnap.load(ours)
    if while_open:
        assert np.array_equal(dataset[[0, 3000, 7999]], values[[0, 3000, 7999]])
    foreign = chunk_files(other)[0].read_bytes()
    with file.open("r+b") as opened:
        opened.write(foreign[opened.seek(int(start * len(foreign))) : int(share * len(foreign))])
    for _ in range(5):
        assert share == 1 or np.array_equal(dataset[7999], values[7999])
        with pytest.raises(tf.errors.DataLossError, match=re.escape(str(file))):
            dataset[3000]


@pytest.mark.slow
@pytest.mark.long
def test_a_forked_child_indexes_while_its_parent_reads(save, processes):
    code = """
        import itertools, os, signal, threading
        rows = tfsnap.load(sys.argv[1])
        rows[0], rows[0]

        def index():
            for n in itertools.count():
                rows[[n % 500, (n * 7) % 500]]

        def iterate():
            for _ in rows.repeat().batch(64):
                pass

        for read in (index, index, iterate):
            threading.Thread(target=read, daemon=True).start()
        statuses = set()
        for n in range(150):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(int(rows[[n, 499]].numpy()[:, 0].tolist() != [n, 499]))
            statuses.add(os.waitpid(child, 0)[1])
            if statuses != {0}:
                break
        print(*statuses, flush=True)
        os._exit(0)
        """
    path = save(Dataset.range(500).map(lambda n: tf.fill([5000], n)))
    assert processes.run(code, path).split() == ["0"]
