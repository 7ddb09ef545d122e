"""`npsnap.load`, its steps and its states. test_two_packages.py compares them with tfsnap's."""

import json
import pickle
import signal

import numpy as np
import pytest
from numpy_support import GOLDEN, gated, lists, plain, rows, run, saved, script, started

import npsnap
from npsnap import errors


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("numpy") / "hundred", np.arange(100))


@pytest.mark.parametrize("compression", [None, "snappy", "gzip", "zlib"])
def test_each_type_comes_back_as_it_was_saved(compression, tmp_path):
    names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
    columns = {n: np.arange(60).reshape(10, 2, 3).astype(n) for n in [*names.split(), "complex64"]}
    columns["text"] = np.array([b"\0" * n + b"\xff\0" for n in range(10)], object)
    columns["empty"] = np.zeros((10, 0), np.int32)
    dataset = npsnap.load(saved(tmp_path / "s", (columns, np.arange(10)), compression=compression))
    expected = [({key: column[n] for key, column in columns.items()}, n) for n in range(10)]
    assert rows(dataset) == rows(expected) == rows(dataset[n] for n in range(10))
    assert rows(dataset.batch(10)) == rows([(columns, np.arange(10))])
    assert plain(dataset[list(range(10))]) == plain((columns, np.arange(10)))


def test_ragged_rows_are_arrays_and_their_batches_are_values_and_splits(tmp_path):
    given = [[1, 2, 3], [], [4], [5, 6]]
    dataset = npsnap.load(saved(tmp_path / "s", npsnap.Ragged.from_rows(given)))
    assert lists(dataset) == given and dataset[1].dtype == np.int64
    (batch,) = dataset.batch(4)
    assert lists(batch) == [[1, 2, 3, 4, 5, 6], [0, 3, 3, 4, 6]]
    assert dataset[[3, 1, 0]].to_list() == [[5, 6], [], [1, 2, 3]]
    assert lists(dataset.padded_batch(2)) == [[[1, 2, 3], [0, 0, 0]], [[4, 0], [5, 6]]]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zlib"])
def test_a_snapshot_of_the_first_format_opens(codec):
    got = [
        (row["n"], row["text"], row["tokens"].tolist(), row["ragged"].to_list())
        for row in npsnap.load(GOLDEN / "v1" / codec)
    ]
    assert got == [(n, b"%d" % n, [n] * (n * 9), [list(range(n % 3))]) for n in range(12)]


def test_each_epoch_has_every_row_once_in_a_new_order(hundred):
    dataset = npsnap.load(hundred).global_shuffle(3)
    epochs = [lists(dataset) for _ in range(3)]
    assert all(sorted(epoch) == list(range(100)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    assert lists(dataset.at_epoch(1)) == lists(dataset.at_epoch(1)) == epochs[1]


@pytest.mark.parametrize("hosts", [1, 2, 5])
def test_a_state_goes_on_with_the_next_example_on_any_number_of_hosts(hosts, hundred):
    def share(index, count):
        return iter(npsnap.load(hundred).global_shuffle(1).batch(12).host_shard(index, count))

    whole, stopped = lists(share(0, 1)), share(2, 3)
    for _ in range(3):
        next(stopped)
    shares = [share(index, hosts) for index in range(hosts)]
    for each in shares:
        each.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    steps = map(np.concatenate, zip(*shares, strict=True))
    assert list(map(sorted, steps)) == list(map(sorted, whole[3:]))


def test_a_state_of_other_data_is_refused_and_the_iterator_goes_on(hundred, tmp_path):
    other, iterator = iter(npsnap.load(saved(tmp_path / "s", [7, 8]))), iter(npsnap.load(hundred))
    next(iterator)
    with pytest.raises(errors.FailedPreconditionError):
        iterator.load_state_dict(other.state_dict())
    assert next(iterator) == 1


def test_arrays_are_writable_and_their_own(tmp_path):
    path = saved(tmp_path / "s", np.ones((8, 3000), np.int32))
    rows_, batches = npsnap.load(path), npsnap.load(path).batch(4)
    for dataset in (rows_, batches, rows_.cache(), batches.cache(), batches.unbatch()):
        for _ in range(2):
            for array in dataset:
                assert array.all() and array.flags.c_contiguous
                array[:] = 0
    rows_[0][:] = rows_[[0, 1]][:] = 0
    assert rows_[0].all()


def test_arrays_reach_torch_and_jax_with_no_copy(tmp_path):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    dataset = npsnap.load(saved(tmp_path / "s", np.ones((64, 500), np.int32)))
    for array in (dataset[0], dataset[[1, 2]], next(iter(dataset.batch(64)))):
        assert torch.from_numpy(array).data_ptr() == array.ctypes.data
        assert jax.numpy.from_dlpack(array).unsafe_buffer_pointer() == array.ctypes.data


def test_a_snapshot_is_followed_while_it_is_written(tmp_path):
    gate, path = tmp_path / "gate", tmp_path / "s"
    job = npsnap.save(npsnap.from_sequence(range(4000), gated(gate, 3000)), path)
    try:
        iterator = iter(npsnap.load(path))
        assert [next(iterator) for _ in range(10)] == list(range(10)) and not job.done()
    finally:
        gate.touch()
    assert lists(iterator) == list(range(10, 4000))
    job.wait()


def test_a_damaged_or_missing_snapshot_is_named(tmp_path):
    with pytest.raises(errors.NotFoundError, match="nowhere"):
        npsnap.load(tmp_path / "nowhere")
    (chunk,) = saved(tmp_path / "s", np.arange(100), compression=None).glob("chunks/*")
    chunk.write_bytes(chunk.read_bytes().replace(b"\x2a", b"\x2b"))
    for read in (list, lambda dataset: dataset[42], lambda dataset: dataset[[1, 42]]):
        with pytest.raises(errors.DataLossError, match=chunk.name):
            read(npsnap.load(tmp_path / "s"))


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (100, IndexError),
        (-101, IndexError),
        (2**70, IndexError),
        ([0, 100], IndexError),
        (1.5, TypeError),
        ("a", TypeError),
        (slice(2), TypeError),
        ([[1]], TypeError),
    ],
)
def test_a_bad_index_is_refused(index, error, hundred):
    with pytest.raises(error):
        npsnap.load(hundred)[index]


def test_a_pickle_has_the_same_elements(hundred):
    numbers = npsnap.load(hundred)
    for dataset in (
        numbers.split([0.3, 0.7])[0].global_shuffle(1).batch(7),
        npsnap.mix([numbers.shuffle(9, seed=1), numbers.select([5, 1]).repeat()], [3, 1]),
        npsnap.Dataset.zip({"a": numbers, "b": numbers.global_shuffle(2)}).with_index(),
    ):
        assert rows(pickle.loads(pickle.dumps(dataset))) == rows(dataset)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_reads_what_its_parent_has_in_use(method, hundred, tmp_path):
    code = """
    import multiprocessing

    def total(dataset, queue):
        queue.put((int(sum(b.sum() for b in dataset.batch(3))), int(dataset[7])))

    if __name__ == "__main__":
        context, numbers = multiprocessing.get_context(sys.argv[2]), npsnap.load(sys.argv[1])
        doubled = numbers.map(lambda n: 2 * n)
        busy, queue = iter(doubled.batch(2)), context.Queue()
        first = [next(busy) for _ in range(5)] + [numbers[3]]
        for dataset in (numbers, numbers.skip(1)):
            child = context.Process(target=total, args=(dataset, queue))
            child.start(), print(queue.get(timeout=60)), child.join()
        child = context.Process(target=sys.exit, args=(0,))
        child.start(), child.join()
        print(child.exitcode, len(list(busy)))
    """
    output, _ = run(script(tmp_path, code), hundred, method)
    assert output.splitlines() == ["(4950, 7)", "(4950, 8)", "0 45"]


WAITS = {
    "for a save to begin": "npsnap.load(path + '-none', wait=True)",
    "for rows": "list(npsnap.load(path))",
    "for the end, to shuffle": "list(npsnap.load(path).global_shuffle(1))",
    "for an index": "npsnap.load(path)[3999]",
    "for a function": "list(npsnap.load(path).map(lambda n: time.sleep(999)))",
}


def test_ctrl_c_ends_any_wait(tmp_path):
    gate, path = tmp_path / "gate", tmp_path / "s"
    job = npsnap.save(npsnap.from_sequence(range(4000), gated(gate, 3000)), path)
    code = f"""
    import os, signal, threading, time
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    path = sys.argv[1]
    for name, wait in {WAITS}.items():
        threading.Timer(0.7, os.kill, (os.getpid(), {signal.SIGINT:d})).start()
        try:
            eval(wait)
        except KeyboardInterrupt:
            print(name)
    """
    try:
        with started(script(tmp_path, code), path) as process:
            output, problems = process.communicate(timeout=100)
        assert output.splitlines() == list(WAITS), problems
    finally:
        gate.touch()
        job.wait()


def test_it_never_imports_tensorflow_and_a_reader_loads_no_writer(hundred, tmp_path):
    code = """
    dataset = npsnap.load(sys.argv[1]).global_shuffle(1).batch(8)
    next(iter(dataset))
    assert "npsnap._commit" not in sys.modules and "cloudpickle" not in sys.modules
    npsnap.save(dataset.map(lambda b: b + ("tensorflow" in sys.modules)), sys.argv[2]).wait()
    assert sum(batch.sum() for batch in npsnap.load(sys.argv[2])) == 4950
    print(sorted({"tensorflow", "tfsnap", "google.protobuf", "absl"} & set(sys.modules)))
    """
    assert run(script(tmp_path, code), hundred, tmp_path / "copy") == ("[]\n", "")
