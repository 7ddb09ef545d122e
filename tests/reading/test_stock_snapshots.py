"""Snapshots that stock TensorFlow has written."""

import shutil

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, flip_bit, ints, rows, stock_load, wait_until

service = tf.data.experimental.service


def varied(count=300):
    def element(n):
        size = tf.where(n % 100 == 7, 20_000, tf.cast(n * 4, tf.int32))
        noise = tf.random.stateless_uniform([size], [n, 0], 0, 99, tf.int32)
        return {
            "n": n,
            "noise": noise,
            "ragged": tf.ragged.range([n % 5, 2]),
            "text": tf.strings.as_string(n),
        }

    return Dataset.range(count).map(element)


@pytest.fixture(scope="module")
def stock_save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    dispatcher = service.DispatchServer(
        service.DispatcherConfig(work_dir=str(folder / "work"), fault_tolerant_mode=True)
    )
    config = service.WorkerConfig(dispatcher.target.split("://")[1], heartbeat_interval_ms=100)
    workers = [service.WorkerServer(config) for _ in range(2)]

    def stock_save(dataset, name, compression="AUTO"):
        path = folder / name
        tf.data.experimental.distributed_save(
            dataset, str(path), config.dispatcher_address, compression
        )
        wait_until((path / "DONE").exists)
        return path

    yield stock_save
    del workers


@pytest.fixture(scope="module")
def distributed(stock_save):
    return stock_save(varied(), "varied")


@pytest.mark.parametrize("compression", [None, "SNAPPY", "GZIP", "ZLIB"])
def test_dataset_save_is_read_with_its_compression_detected(compression, tmp_path):
    varied().save(str(tmp_path), compression)
    loaded, expected = tfsnap.load(tmp_path), rows(varied())
    assert len(loaded) == 300
    assert rows(loaded) == expected
    assert rows([loaded[299], loaded[107]]) == [expected[299], expected[107]]
    assert sorted(int(e["n"]) for e in loaded.global_shuffle(1)) == list(range(300))
    ragged = tfsnap.load(tmp_path, columns=["ragged"]).batch(7)
    assert rows(ragged) == rows(varied().map(lambda e: {"ragged": e["ragged"]}).batch(7))


def test_shards_are_read_one_after_another(tmp_path):
    Dataset.range(30).save(str(tmp_path), shard_func=lambda n: n % 12)
    assert ints(tfsnap.load(tmp_path)) == ints(stock_load(tmp_path))


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_an_empty_dataset_save_is_empty(compression, tmp_path):
    Dataset.range(0).save(str(tmp_path), compression)
    assert list(tfsnap.load(tmp_path)) == []


def test_distributed_save_is_read_in_stocks_order(distributed, stock_save):
    for path in (distributed, stock_save(varied(), "gzip", "GZIP")):
        assert len(chunk_files(path)) > 2
        assert len(tfsnap.load(path)) == 300
        assert rows(tfsnap.load(path)) == rows(stock_load(path))


def test_a_chunk_without_a_count_is_counted(distributed, tmp_path):
    path = shutil.copytree(distributed, tmp_path / "copy")
    chunk = chunk_files(path)[0]
    chunk.rename(chunk.with_name(chunk.name.rpartition("_")[0] + "_-1"))
    assert rows(tfsnap.load(path)) == rows(stock_load(distributed))


def test_a_save_in_progress_is_followed_but_not_sharded(distributed, tmp_path):
    path = shutil.copytree(distributed, tmp_path / "copy")
    (path / "DONE").unlink()
    late = chunk_files(path)[0]
    hidden = late.rename(tmp_path / "late")
    loaded = tfsnap.load(path, timeout=0.3, columns=["n"]).map(lambda e: e["n"])
    iterator = iter(loaded)
    seen = [int(next(iterator))]
    with pytest.raises(tf.errors.FailedPreconditionError, match="order was not final"):
        tfsnap.serialize_iterator(iterator)
    shard = iter(tfsnap.load(path, timeout=0.3).shard(2, 0))
    with pytest.raises(tf.errors.DeadlineExceededError):
        next(shard)
    hidden.rename(late)
    (path / "DONE").touch()
    assert sorted(seen + ints(iterator)) == list(range(300))
    assert rows(shard) == rows(stock_load(path).shard(2, 0))


DAMAGE = {
    "deleted": lambda chunk: chunk.unlink(),
    "emptied": lambda chunk: chunk.write_bytes(b""),
    "cut short": lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-9]),
    "flipped": lambda chunk: flip_bit(chunk, chunk.stat().st_size // 2),
    "miscounted": lambda chunk: chunk.rename(chunk.with_name(chunk.name + "0")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_that_the_format_can_show_is_reported(damage, distributed, tmp_path):
    path = shutil.copytree(distributed, tmp_path / "copy")
    chunks = chunk_files(path)
    stream = chunks[-1].name.split("_")[1]
    chunk = next(c for c in chunks if c.name.startswith(f"chunk_{stream}_0_"))
    DAMAGE[damage](chunk)
    with pytest.raises(tf.errors.DataLossError, match=f"chunk_{stream}_0_"):
        list(tfsnap.load(path))


def test_a_lost_shard_of_dataset_save_is_reported(tmp_path):
    Dataset.range(30).save(str(tmp_path), shard_func=lambda n: n % 3)
    shutil.rmtree(next(tmp_path.glob("*/00000001.shard")))
    with pytest.raises(tf.errors.DataLossError, match=r"20 elements.*says 30"):
        list(tfsnap.load(tmp_path))
