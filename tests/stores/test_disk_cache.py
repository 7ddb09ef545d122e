"""`load(cache=)`. The store is a local folder here; test_s3.py counts a real store's requests."""

import pickle
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, chunk_files, flip_bit, ints, wait_until

MB = 1 << 20


def tokens(seed=0, megabytes=4):
    return np.random.default_rng(seed).integers(0, 2**31, (megabytes * 256, 1024), np.int32)


def in_chunks(data, count=8):
    return Dataset.from_tensor_slices(np.split(data, count)).flat_map(Dataset.from_tensor_slices)


def epoch(path, cache, size=None, shuffled=False):
    dataset = tfsnap.load(path, cache=cache, cache_bytes=size)
    dataset = (dataset.global_shuffle(1) if shuffled else dataset).with_index().batch(100)
    where, values = zip(*dataset, strict=True)
    return np.concatenate(values)[np.argsort(np.concatenate([w["index"] for w in where]))]


def used(cache):
    return sum(max(f.stat().st_size, f.stat().st_blocks * 512) for f in cache.iterdir())


def take_data_away(path):
    shutil.rmtree(path / "chunks")
    shutil.rmtree(path / "tfsnap/index")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "a cache"


@pytest.mark.parametrize("compression", [None, "snappy", "gzip"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_second_load_needs_no_data_from_the_store(compression, shuffled, save, cache):
    data = tokens(megabytes=1) % 7
    path = save(in_chunks(data), compression=compression)
    assert np.array_equal(epoch(path, cache, shuffled=shuffled), data)
    take_data_away(path)
    assert np.array_equal(epoch(path, cache, shuffled=not shuffled), data)
    copy = pickle.loads(pickle.dumps(tfsnap.load(path, cache=cache)))
    assert all(np.array_equal(copy[i], data[i]) for i in (5, 6, -1))


DAMAGE = {
    "deleted": lambda file, _: file.unlink(),
    "emptied": lambda file, _: file.write_bytes(b""),
    "zeroed": lambda file, _: file.write_bytes(bytes(file.stat().st_size)),
    "halved": lambda file, _: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "longer": lambda file, _: file.write_bytes(file.read_bytes() + b"x"),
    "a bit": lambda file, rng: flip_bit(file, rng.randrange(file.stat().st_size)),
    "another's": lambda file, rng: file.write_bytes(
        rng.choice(sorted(file.parent.glob("*.chunk.tfsnap"))).read_bytes()
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_fetched_again_and_mended(damage, save, cache):
    data, rng = tokens(megabytes=1), random.Random(0)
    path = save(in_chunks(data), compression=None)
    epoch(path, cache)
    for file in sorted(cache.iterdir()):
        DAMAGE[damage](file, rng)
    dataset = tfsnap.load(path, cache=cache)
    assert all(np.array_equal(dataset[i], data[i]) for i in rng.sample(range(len(data)), 40))
    assert np.array_equal(epoch(path, cache), data)
    take_data_away(path)
    assert np.array_equal(epoch(path, cache), data)


def test_a_snapshot_that_is_saved_anew_is_not_read_from_old_entries(tmp_path, cache):
    for seed in (1, 2):
        data = tokens(seed, megabytes=1)
        tfsnap.distributed_save(in_chunks(data), tmp_path / "s", overwrite=True).wait(120)
        assert np.array_equal(epoch(tmp_path / "s", cache), data)


def test_damage_in_the_store_is_an_error_and_is_not_kept(save, cache):
    data = tokens(megabytes=1)
    path = save(in_chunks(data))
    flip_bit(chunk := chunk_files(path)[3], 5000)
    with pytest.raises(tf.errors.DataLossError, match=chunk.name):
        epoch(path, cache)
    flip_bit(chunk, 5000)
    assert np.array_equal(epoch(path, cache), data)


@pytest.mark.parametrize("size", [0, 100_000, MB, 3 * MB])
def test_a_small_cache_keeps_to_its_size_and_to_its_entries(size, save, cache):
    data = tokens()
    path = save(in_chunks(data))
    assert np.array_equal(epoch(path, cache, size), data)
    first = set(cache.iterdir())
    assert np.array_equal(epoch(path, cache, size, shuffled=True), data)
    assert first <= set(cache.iterdir()) and 0.6 * size <= used(cache) <= max(size, 4096)


def test_older_snapshots_make_room_and_other_files_are_left_alone(save, cache):
    cache.mkdir()
    (cache / "notes.txt").write_text("mine")
    for seed in range(3):
        path = save(in_chunks(tokens(seed)))
        epoch(path, cache, 6 * MB)
        assert used(cache) <= 6 * MB + 4096
        time.sleep(0.02)  # A file's time is coarser than the clock.
    take_data_away(path)
    assert np.array_equal(epoch(path, cache, 6 * MB), tokens(2))
    next(iter(tfsnap.load(save(Dataset.range(1)), cache=cache, cache_bytes=MB)))
    assert used(cache) <= MB + 4096 and (cache / "notes.txt").read_text() == "mine"


def test_a_cache_that_is_deleted_in_use_does_no_harm(save, cache):
    data = tokens(megabytes=2)
    dataset = tfsnap.load(save(in_chunks(data)), cache=cache).batch(16)
    for _ in range(2):
        for n, batch in enumerate(dataset):
            assert np.array_equal(batch, data[16 * n : 16 * n + 16])
            shutil.rmtree(cache, ignore_errors=True)
    assert sum(map(len, dataset)) == len(data) and used(cache) > data.nbytes
    held = [file.resolve() for file in Path("/proc/self/fd").iterdir()]
    assert not [file for file in held if file.parent == cache and not file.exists()]


def test_a_snapshot_is_cached_as_it_is_followed(tmp_path, cache):
    with GatedSave(tmp_path / "s", stop=3, total=9) as save:
        iterator = iter(tfsnap.load(save.path, cache=cache))
        assert int(next(iterator)) == 0
        save.finish()
    assert ints(iterator) == list(range(1, 9))
    take_data_away(save.path)
    assert ints(tfsnap.load(save.path, cache=cache)) == list(range(9))


def test_a_state_does_not_depend_on_the_cache(hundred, cache):
    cached = tfsnap.ResumableIterator(tfsnap.load(hundred, cache=cache).global_shuffle(1))
    plain = tfsnap.ResumableIterator(tfsnap.load(hundred).global_shuffle(1))
    next(cached)
    plain.set_state(cached.get_state())
    assert ints(plain) == ints(cached)


@pytest.mark.slow
def test_processes_share_it_while_they_are_killed(save, cache, processes):
    code = """
        import itertools, numpy as np
        for path in itertools.cycle(sys.argv[2:]):
            expected = np.concatenate(list(tfsnap.load(path).batch(999)))
            dataset = tfsnap.load(path, cache=sys.argv[1], cache_bytes=6 << 20)
            for where, batch in dataset.global_shuffle(1).with_index().batch(64):
                assert np.array_equal(batch, expected[where["index"]])
            print(flush=True)
        """
    paths, rng = [save(in_chunks(tokens(seed))) for seed in range(3)], random.Random(0)
    readers = [processes.script(code, cache, *paths[n:], *paths[:n]) for n in range(3)]
    for reader in readers:
        assert all(reader.stdout.readline() for _ in range(4)), reader.log.read_text()
    for reader in readers:
        time.sleep(rng.uniform(0, 0.1))
        assert reader.poll() is None, reader.log.read_text()
        reader.kill()
        reader.wait()
    assert used(cache) <= 6 * MB
    for seed, path in enumerate(paths):
        assert np.array_equal(epoch(path, cache, 6 * MB), tokens(seed))


@pytest.mark.slow
def test_a_disk_that_takes_no_more_is_one_warning(save, cache, processes):
    code = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        dataset = tfsnap.load(sys.argv[1], cache=sys.argv[2]).batch(100)
        print(*(sum(int(batch.numpy().sum()) for batch in dataset) for _ in range(2)))
        """
    reader = processes.script(code, save(in_chunks(tokens())), cache)
    assert processes.finish(reader).split() == [str(tokens().sum())] * 2
    wait_until(
        lambda: reader.log.read_text().count(f"cannot write to its cache in {cache}") == 1, 1
    )


def test_a_stock_snapshot_says_that_it_is_not_cached(tmp_path, cache, caplog):
    Dataset.range(5).save(str(tmp_path / "stock"))
    assert ints(tfsnap.load(tmp_path / "stock", cache=cache)) == list(range(5))
    assert "is not cached" in caplog.text


def test_wrong_arguments_are_named(hundred, cache):
    for arguments, words in [
        ({"cache_bytes": 5}, "needs `cache`"),
        ({"cache": "ram://cache"}, "local disk"),
        ({"cache": hundred / "DONE"}, "Cannot use .*DONE"),
        ({"cache": cache, "cache_bytes": -1}, "cache_bytes"),
        ({"cache": cache, "cache_bytes": "10GB"}, "cache_bytes"),
        ({"cache": True}, "`cache` must be a folder"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            tfsnap.load(hundred, **arguments)
    assert len(tfsnap.load(hundred, cache=str(cache), cache_bytes=1e9 / 3)) == 100
