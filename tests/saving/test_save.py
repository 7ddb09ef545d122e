"""Starting, refusing, cancelling and resuming saves, within one process."""

import errno
import gc
import os
import re
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import (
    Dataset,
    GatedSave,
    chunk_files,
    contents,
    in_parts,
    ints,
    rows,
    slowly,
    stock_load,
    wait_until,
)
from npsnap._fs.file_system import FILES
from tfsnap._write import service


def test_a_used_path_is_refused_with_nothing_changed(save, tmp_path):
    path = save(Dataset.range(5))
    (tmp_path / "file").write_text("mine")
    before = contents(tmp_path)
    for used, resume in (
        (path, False),
        (tmp_path, False),
        (tmp_path, True),
        (tmp_path / "file", False),
    ):
        with pytest.raises(tf.errors.AlreadyExistsError, match=str(used)):
            tfsnap.distributed_save(Dataset.range(9), used, resume=resume)
    with pytest.raises(tf.errors.AlreadyExistsError):
        tfsnap.distributed_save(tfsnap.load(path), path)
    with pytest.raises(tf.errors.FailedPreconditionError, match="another pipeline"):
        tfsnap.distributed_save(tfsnap.load(path), path, resume=True)
    with pytest.raises(ValueError, match="own source"):
        future = tfsnap.load(tmp_path / "new", tf.TensorSpec([], tf.int64), wait=True)
        tfsnap.distributed_save(future, tmp_path / "new")
    assert contents(tmp_path) == before


def test_one_of_several_racing_saves_wins(tmp_path):
    winners, losers = [], []

    def race(n):
        try:
            tfsnap.distributed_save(Dataset.range(n, n + 50), tmp_path / "s").wait()
            winners.append(n)
        except tf.errors.AlreadyExistsError:
            losers.append(n)

    threads = [threading.Thread(target=race, args=(n,)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(winners), len(losers)) == (1, 5)
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(winners[0], winners[0] + 50))


def slow(count=1500, offset=0):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.arange(50), np.arange(50)), -1
    )
    return Dataset.range(count).shuffle(99).map(lambda n: slowly(n) + offset + 0 * table.lookup(n))


def interrupted(dataset, path, address=None):
    job = tfsnap.distributed_save(dataset, path, address)
    wait_until(lambda: job.progress().elements > 0)
    job.cancel()
    assert job.done()
    with pytest.raises(tf.errors.CancelledError, match="resume=True"):
        job.wait()
    assert not list(path.glob("tfsnap/staging/*"))
    return path


def test_resume_keeps_what_is_committed_and_can_always_be_passed(address, tmp_path):
    path = interrupted(slow(), tmp_path / "s", address)
    kept = {file: file.stat().st_ino for file in chunk_files(path)}
    (path / "chunks/chunk_9_9_9").write_bytes(b"published, but never logged")
    for _ in range(2):
        job = tfsnap.distributed_save(slow(), path, address, resume=True)
        job.wait(120)
        assert (job.progress().elements, job.progress().fraction) == (1500, 1)
    assert sorted(ints(tfsnap.load(path))) == list(range(1500))
    assert ints(stock_load(path)) == ints(tfsnap.load(path))
    assert all(file.stat().st_ino == inode for file, inode in kept.items())
    assert sorted(os.listdir(path / "tfsnap")) == "index log manifest plan sources steps".split()
    tfsnap.distributed_save(Dataset.range(3), tmp_path / "new", resume=True).wait()
    assert len(tfsnap.load(tmp_path / "new")) == 3


def test_resume_refuses_another_pipeline(tmp_path):
    path = interrupted(slow(), tmp_path / "s")
    before = contents(path)
    for dataset, compression in ((slow(1501), "AUTO"), (slow(offset=1), "AUTO"), (slow(), "gzip")):
        with pytest.raises(tf.errors.FailedPreconditionError, match="Cannot resume"):
            tfsnap.distributed_save(dataset, path, compression=compression, resume=True)
    assert contents(path) == before


def test_resume_refuses_a_snapshot_that_has_lost_a_chunk(tmp_path):
    lost = chunk_files(interrupted(slow(), tmp_path / "s"))[0]
    lost.write_bytes(b"")
    with pytest.raises(tf.errors.DataLossError, match=str(lost)):
        tfsnap.distributed_save(slow(), tmp_path / "s", resume=True)


def test_a_part_with_random_filtering_goes_on_exactly(tmp_path):
    def dataset():
        coin = Dataset.range(500).map(slowly, 2).filter(lambda _: tf.random.uniform([]) < 0.5)
        return coin.enumerate()

    path = interrupted(dataset(), tmp_path / "s")
    tfsnap.distributed_save(dataset(), path, resume=True).wait(120)
    counts, values = zip(*ints(tfsnap.load(path)), strict=True)
    assert list(counts) == list(range(len(counts))) and list(values) == sorted(set(values))


def test_a_replay_that_differs_is_refused(tmp_path):
    def dataset(first, fail):
        def generate():
            yield from (first, 2)
            if fail:
                wait_until(lambda: chunk_files(tmp_path / "s"))
                raise RuntimeError("the source has broken")
            yield 3

        return Dataset.from_generator(generate, output_signature=tf.TensorSpec([], tf.int32))

    with pytest.raises(tf.errors.UnknownError, match="the source has broken"):
        tfsnap.distributed_save(dataset(1, True), tmp_path / "s").wait()
    with pytest.raises(tf.errors.FailedPreconditionError, match="other data each time"):
        tfsnap.distributed_save(dataset(0, False), tmp_path / "s", resume=True).wait()
    tfsnap.distributed_save(dataset(1, False), tmp_path / "s", resume=True).wait()
    assert ints(tfsnap.load(tmp_path / "s")) == [1, 2, 3]


@pytest.mark.parametrize("count", [4, 12])
def test_a_bad_file_is_named_and_repairing_it_resumes(count, address, tmp_path):
    files = [tmp_path / f"{i:02}.txt" for i in range(count)]
    for i, file in enumerate(files):
        file.write_text(f"{i}\n{i}")
    files[-1].write_text("oops")

    def attempt():
        lines = tf.data.TextLineDataset(list(map(str, files)))
        dataset = lines.map(
            lambda text: slowly(tf.strings.to_number(text, tf.int64), 20), 2
        ).prefetch(2)
        tfsnap.distributed_save(dataset, tmp_path / "s", address, resume=True).wait(120)

    with pytest.raises(tf.errors.InvalidArgumentError, match=str(files[-1])):
        attempt()
    files[-1].write_text("77")
    used = int(chunk_files(tmp_path / "s")[0].name.split("_")[2]) // (2 if count == 4 else 1)
    files[used].write_text("5\n5\n")
    with pytest.raises(
        tf.errors.FailedPreconditionError, match=f"source has changed.*{files[used].name}"
    ):
        attempt()
    files[used].write_text(f"{used}\n{used}")
    attempt()
    assert ints(tfsnap.load(tmp_path / "s")) == [*np.repeat(range(count - 1), 2), 77]


def test_a_save_needs_neither_links_nor_renames(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for call in ("link", "rename", "replace"):
        monkeypatch.setattr(os, call, unsupported)
    path = interrupted(slow(600), tmp_path / "s")
    last = max((path / "tfsnap/log").iterdir())
    last.with_name(f"{int(last.name) + 1:08}").write_bytes(b"TFSNAPLG, torn")
    tfsnap.distributed_save(slow(600), path, resume=True).wait(120)
    assert sorted(ints(tfsnap.load(path))) == list(range(600))


def test_in_a_graph_it_is_an_operation_that_starts_the_save(tmp_path):
    def dataset():
        return Dataset.range(20).map(lambda n: {"n": n})

    @tf.function
    def start(path):
        tfsnap.distributed_save(dataset(), path)

    start(tf.constant(str(tmp_path / "function")))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        operation = tfsnap.distributed_save(dataset(), tmp_path / "session")
        assert isinstance(operation, tf.Operation) and not (tmp_path / "session").exists()
        session.run(operation)
    for name in ("function", "session"):
        assert rows(tfsnap.load(tmp_path / name, timeout=60)) == rows(dataset())


@pytest.mark.parametrize(
    "mistake",
    [
        {"data_service_address": 5},
        {"data_service_address": ""},
        {"compression": True},
        {"dataset": [1]},
        {"path": 5},
        {"path": None},
        {"path": ["a", "b"]},
        {"path": tf.constant(["a", "b"])},
        {"path": "/dev/null/s"},
    ],
    ids=str,
)
def test_an_except_that_is_written_for_stock_catches_the_same_mistake(mistake, tmp_path):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer(
        service.DispatcherConfig(work_dir=str(tmp_path / "work"), fault_tolerant_mode=True)
    )
    arguments = {
        "dataset": Dataset.range(3),
        "path": str(tmp_path / "s"),
        "data_service_address": dispatcher.target.removeprefix("grpc://"),
    }
    with pytest.raises((AttributeError, TypeError, ValueError, tf.errors.OpError)) as stocks:
        tf.data.experimental.distributed_save(**arguments | mistake)
    with pytest.raises(stocks.type):
        tfsnap.distributed_save(**arguments | mistake)


def test_addresses(cluster, save, tmp_path, monkeypatch):
    assert len(tfsnap.load(save(Dataset.range(9), f" grpc://{cluster.address}\n"))) == 9
    for wrong in ("", "localhost", "http://localhost:1", "localhost:99999"):
        with pytest.raises(ValueError, match="host:port"):
            tfsnap.distributed_save(Dataset.range(9), tmp_path / "s", wrong)
    monkeypatch.setattr(service, "REACH_S", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(tf.errors.UnavailableError, match="tfsnap dispatcher"):
            tfsnap.distributed_save(
                Dataset.range(9), tmp_path / "s", f"127.0.0.1:{unused.getsockname()[1]}"
            )
    assert not (tmp_path / "s").exists()


def test_a_cluster_with_no_workers_is_waited_for_aloud(tmp_path, caplog):
    with tfsnap.LocalCluster(0) as empty:
        job = tfsnap.distributed_save(Dataset.range(9), tmp_path / "s", empty.address)
        wait_until(lambda: "waiting for a worker" in caplog.text)
        job.cancel()
        assert job.done()


def descriptors():
    return [os.path.realpath(file) for file in Path("/proc/self/fd").iterdir()]


def test_threads_open_no_port_and_show_progress(tmp_path, capsys):
    before = {name for name in descriptors() if "socket" in name}
    with GatedSave(tmp_path / "s", stop=2, total=4) as save:
        wait_until(lambda: save.job.progress().elements == 2)
        assert {name for name in descriptors() if "socket" in name} <= before
        save.finish()
        save.job.wait(progress=True)
    assert re.search(r"100%.* 4 elements", capsys.readouterr().err)


@pytest.mark.long
def test_hundreds_of_saves_and_loads_leak_nothing(tmp_path):
    dataset = Dataset.from_tensor_slices(np.zeros((3, 100_000))).map(lambda x: x + 1)

    def usage_after(saves):
        for n in saves:
            tfsnap.distributed_save(dataset, tmp_path / str(n)).wait()
            assert (
                len(list(tfsnap.load(tmp_path / str(n)).global_shuffle().repeat(3).batch(2))) == 5
            )
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return np.array(
            [len(os.listdir("/proc/self/task")), len(descriptors()), pages * 4096 >> 20]
        )

    before = usage_after(range(20))
    threads, files, megabytes = usage_after(range(20, 220)) - before
    assert threads <= 8 and files <= 4 and megabytes < 40


def test_no_staged_name_begins_with_another(save, monkeypatch):
    """tensorflow-io's rename moves every object that has the name as a prefix."""
    moved, move = [], FILES.move
    monkeypatch.setattr(FILES, "move", lambda *paths: (moved.append(paths[0]), move(*paths)))
    save(in_parts(40))
    assert len(moved) > 64
    assert not [(a, b) for a in moved for b in moved if a != b and b.startswith(a)]
