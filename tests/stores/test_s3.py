"""Snapshots on s3://, against a server on loopback."""

import os
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import Dataset, GatedSave, ints, wait_until, write_records
from npsnap._fs import files, s3, s3_connection
from s3_server import S3Server, in_use


@pytest.fixture(scope="module")
def server():
    with in_use(S3Server()) as running:
        yield running


@pytest.fixture
def path(server, request):
    return f"s3://bucket/a b/{request.node.name}"


def keys(server, path):
    prefix = path.removeprefix("s3://bucket/")
    listed = server.client.list_objects_v2(Bucket="bucket", Prefix=prefix)
    return [item["Key"].removeprefix(prefix) for item in listed.get("Contents", [])]


def test_a_save_is_followed_cancelled_and_resumed(server, path):
    follower = iter(tfsnap.load(path, tf.TensorSpec([], tf.int64), wait=True, timeout=60))
    with GatedSave(path, stop=3, total=9):
        assert int(next(follower)) == 0
        with pytest.raises(tf.errors.AlreadyExistsError):
            tfsnap.distributed_save(Dataset.range(3), path)
    with GatedSave(path, stop=3, total=9, resume=True) as save:
        save.finish()
    assert ints(follower) == list(range(1, 9))
    assert not [key for key in keys(server, path) if "staging" in key]


def test_shuffles_and_checkpoints_survive_transient_faults(server, path):
    tfsnap.distributed_save(
        Dataset.range(8).flat_map(lambda n: Dataset.range(50 * n, 50 * n + 50)), path
    ).wait(120)
    dataset = tfsnap.load(path).global_shuffle(1, False).batch(32)
    expected = ints(dataset)
    assert sorted(n for batch in expected for n in batch) == list(range(400))
    iterator, fresh = iter(dataset), iter(dataset)
    server.faults.extend(["busy", "short"] * 2)
    next(iterator)
    assert not server.faults
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(it=iterator), f"{path}-state", 1)
    manager.save(), manager.save()
    tf.train.Checkpoint(it=fresh).restore(
        tf.train.latest_checkpoint(f"{path}-state")
    ).assert_consumed()
    assert ints(fresh) == expected[1:]
    assert ints(tfsnap.load(path)[[399, 0]]) == [399, 0]


def test_a_second_epoch_with_a_cache_asks_for_no_data(server, path, tmp_path):
    tfsnap.distributed_save(Dataset.range(4).flat_map(lambda _: Dataset.range(9000)), path).wait(
        120
    )
    epochs = []
    for _ in range(2):
        server.requests.clear()
        epochs.append(ints(tfsnap.load(path, cache=tmp_path).global_shuffle(1).batch(1000)))
        asked = [url for _, url in server.requests if "chunk_" in url]
        assert bool(asked) == (len(epochs) == 1)
    assert epochs[0] == epochs[1] == ints(tfsnap.load(path).global_shuffle(1).batch(1000))


def test_tfrecord_files_are_listed_read_indexed_and_cached(server, path, tmp_path):
    local = write_records(tmp_path / "data", [900, 0, 700])
    for file in local:
        key = f"{path.removeprefix('s3://bucket/')}/{os.path.basename(file)}"
        server.client.put_object(Bucket="bucket", Key=key, Body=Path(file).read_bytes())
    expected = ints(tf.data.TFRecordDataset(local))
    for package, is_cached in ((tfsnap, False), (npsnap, True)):
        server.requests.clear()
        names = package.Dataset.list_files(f"{path}/part-*", shuffle=False)
        remote = package.TFRecordDataset(names, index=f"{path}/indexes", cache=tmp_path / "cache")
        assert ints(remote) == expected and sorted(ints(remote.global_shuffle(1))) == sorted(
            expected
        )
        assert any(method == "PUT" for method, _ in server.requests) != is_cached


def test_a_lasting_fault_is_an_error_and_the_read_can_be_tried_again(server, path, monkeypatch):
    tfsnap.distributed_save(Dataset.from_tensors(7), path).wait(120)
    iterator = iter(tfsnap.load(path))
    monkeypatch.setattr(s3, "_PATIENCE_S", 0)
    server.faults.extend(["short"] * 9)
    with pytest.raises(tf.errors.UnavailableError, match="chunk_0_0_1"):
        next(iterator)
    server.faults.clear()
    assert ints(iterator) == [7]


def test_a_listing_has_all_its_pages_and_a_creation_is_conditional(server, path, monkeypatch):
    pages = s3._pages
    monkeypatch.setattr(
        s3, "_pages", lambda path, **options: pages(path, **{"MaxKeys": 2} | options)
    )
    names = [f"{n}" for n in range(5)]
    assert all(files.create(f"{files.as_path(path)}/{name}", b"first") for name in names)
    assert not files.create(f"{path}/0", b"second")
    assert sorted(files.names_in(path)) == names
    files.remove_folder(path)
    assert not keys(server, path)


def test_a_save_outlasts_an_outage(server, path, monkeypatch):
    with GatedSave(path, stop=3, total=9) as save:
        end = time.monotonic() + 1.5
        monkeypatch.setattr(server, "is_down", lambda _: time.monotonic() < end)
        save.finish()
    assert ints(tfsnap.load(path)) == list(range(9))


def test_a_slow_call_is_retried_too(server, path, monkeypatch):
    faults = iter([True])
    monkeypatch.setattr(s3, "_PATIENCE_S", 0.2)
    monkeypatch.setattr(server, "delay", 0.3)
    monkeypatch.setattr(server, "is_down", lambda _: next(faults, False))
    assert files.create(files.as_path(path), b"slow")


def test_a_resume_does_not_take_an_outage_for_lost_chunks(server, path, monkeypatch):
    with GatedSave(path, stop=3, total=9) as save:
        wait_until(lambda: save.job.progress().elements)
    monkeypatch.setattr(s3, "_PATIENCE_S", 0)
    monkeypatch.setattr(server, "is_down", lambda request: "/chunks/" in request)
    with pytest.raises(tf.errors.UnavailableError):
        GatedSave(path, stop=3, total=9, resume=True)


def test_a_file_that_is_not_closed_keeps_its_bytes(server, path):
    tf.io.gfile.GFile(files.as_path(path), "w").write("kept")
    assert files.read(path) == b"kept"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_connections_of_its_own(server):
    client = s3._client()
    if (child := os.fork()) == 0:
        os._exit(s3_connection._current is not None)
    assert os.waitpid(child, 0)[1] == 0 and s3._client() is client


@pytest.mark.parametrize("wrong", ["s3://", "s3:///key", "s3://absent/key", "s3://no spaces/key"])
def test_a_wrong_bucket_is_named_at_once(server, wrong):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="bucket"):
        tfsnap.load(wrong, wait=True, timeout=20)


@pytest.mark.slow
def test_a_cluster_saves_there_and_a_script_ends_cleanly(server, path, processes, tmp_path):
    code = """
        lines = tf.data.TextLineDataset("s3://bucket/lines")
        tfsnap.distributed_save(lines, sys.argv[2]).wait()
        cluster = tfsnap.LocalCluster(1)
        data = tf.data.Dataset.from_tensor_slices(tf.ones([6, 100_000]))
        tfsnap.distributed_save(data, sys.argv[1], cluster.address)
        still_reading = iter(tfsnap.load(sys.argv[1]).repeat().prefetch(100))
        next(still_reading)
        """
    server.client.put_object(Bucket="bucket", Key="lines", Body=b"a\nb\n")
    processes.run(code, path, tmp_path / "local", env=os.environ | server.environment)
    assert ints(tfsnap.load(tmp_path / "local")) == [b"a", b"b"]
    wait_until(lambda: "/DONE" in keys(server, path), 1)
    assert sum(float(tf.reduce_sum(row)) for row in tfsnap.load(path)) == 600_000


def test_importing_the_s3_module_registers_the_scheme(processes):
    # In a new process, since any save in this one has registered it already.
    code = """
        print("s3" in tf.io.gfile.get_registered_schemes())
        import tfsnap.s3
        print("s3" in tf.io.gfile.get_registered_schemes())
        """
    assert processes.run(code).split() == ["False", "True"]


def test_a_scheme_with_no_file_system_names_the_package():
    with pytest.raises(tf.errors.UnimplementedError, match=r"nothing://.*pip install boto3"):
        tfsnap.load("nothing://bucket/key")


def test_a_server_that_knows_no_new_checksums_works_and_is_cleaned(server, path, monkeypatch):
    monkeypatch.setattr(server, "is_old", True)
    tfsnap.distributed_save(Dataset.from_tensors(7), path).wait(120)
    assert ints(tfsnap.load(path)) == [7]
    files.remove_folder(path)
    assert not keys(server, path)


def test_a_delete_that_fails_is_logged(server, path, monkeypatch, caplog):
    files.write(f"{files.as_path(path)}/file", b"kept")
    monkeypatch.setattr(s3, "_PATIENCE_S", 0)
    monkeypatch.setattr(
        server, "is_down", lambda request: "delete" in request.partition("?")[2][:7]
    )
    files.remove_folder(path)
    assert f"cannot delete {path}" in caplog.text


def test_a_reader_that_waits_lists_nothing(server, path):
    with GatedSave(path, stop=1, total=2) as save:
        wait_until(lambda: save.job.progress().elements)
        iterators = [iter(tfsnap.load(path, timeout=0.5).skip(1))]
        iterators.append(
            iter(tfsnap.load(f"{path}-2", tf.TensorSpec([], tf.int64), wait=True, timeout=0.5))
        )
        server.requests.clear()
        for iterator in iterators:
            with pytest.raises(tf.errors.DeadlineExceededError):
                next(iterator)
        assert server.requests and not [url for _, url in server.requests if "list-type" in url]


@pytest.mark.slow
def test_an_exit_from_a_signal_handler_passes_through_a_call(server, path, processes, monkeypatch):
    tfsnap.distributed_save(Dataset.from_tensors(7), path).wait(120)
    code = """
        import signal, pytest
        dataset = tfsnap.load(sys.argv[1])
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(5))
        with pytest.raises(SystemExit, match="5"):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            while True:
                dataset[0], tfsnap.load(sys.argv[1])
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        while True:
            tf.io.gfile.exists(sys.argv[1])
        """
    monkeypatch.setattr(server, "delay", 0.05)
    processes.finish(processes.script(code, path, env=os.environ | server.environment), status=5)


def test_records_are_read_from_s3(server, path, tmp_path):
    pq.write_table(pa.table({"n": [*range(300, 900)]}), tmp_path / "b")
    files.write(f"{files.as_path(path)}/b.parquet", (tmp_path / "b").read_bytes())
    files.write(f"{path}/a.JSONL", "".join(f'{{"n": {n}}}\n' for n in range(300)).encode())
    dataset = tfsnap.from_files([f"{path}/*.jsonl", f"{path}/b.parquet"], lambda row: row["n"])
    assert ints(dataset) == [*range(900)]
    for count in (3, 2):
        tfsnap.distributed_save(Dataset.range(count), f"{path}/s", overwrite=True).wait(120)
    assert ints(tfsnap.load(f"{path}/s")) == [0, 1] and len(keys(server, f"{path}/s/chunks")) == 1


@pytest.mark.slow
def test_a_store_that_stalls_holds_up_neither_ctrl_c_nor_a_drop(server, path, processes):
    rows = Dataset.range(400).map(lambda n: tf.fill([20_000], n))
    tfsnap.distributed_save(rows, path, compression=None).wait(120)
    code = """
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = tfsnap.load(sys.argv[1]).repeat()
        pipelines = [
            rows.batch(4),
            rows.filter(lambda row: row[0] % 2 == 0).batch(4),
            rows.batch(4).apply(lambda batches: tf.data.Dataset.zip(batches).prefetch(1)),
        ]
        iterators = [iter(each) for each in pipelines]
        for _ in range(9):
            list(map(next, iterators))
        print(flush=True), sys.stdin.readline()
        while iterators:
            try:
                threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
                while True:
                    next(iterators[-1])
            except KeyboardInterrupt:
                print("interrupted")
            iterators.pop()
        """
    process = processes.script(code, path, stdin=subprocess.PIPE)
    process.stdout.readline()
    with server.stalled() as clients:
        assert processes.finish(process).split() == ["interrupted"] * 3
    # boto3 would have taken over any read that had waited for its whole time.
    assert clients and not [name for name in clients if "Boto" in name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("skip", "steps"),  # The first batch reads nothing of "b", though a filter looks ahead.
    [(19_992, ""), (19_992, ".map(lambda n: n + 0)"), (14_000, ".filter(lambda n: n >= 0)")],
)
@pytest.mark.long
def test_signals_in_a_stall_cost_no_row_and_can_save(skip, steps, server, path, processes):
    for name, start in (("a", 0), ("b", 20_000)):
        numbers = Dataset.from_tensor_slices(tf.range(start, start + 20_000))
        tfsnap.distributed_save(numbers, f"{path}/{name}", resume=True).wait(120)
    code = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def start():
            both = tfsnap.load([sys.argv[1] + "/a", sys.argv[1] + "/b"])
            return tfsnap.ResumableIterator(both.take(20_016).skip({skip}){steps}.batch(4))

        def save_and_stop(*_):
            states.append(iterator.get_state())
            raise KeyboardInterrupt

        signal.signal(signal.SIGTERM, save_and_stop)
        fresh, begun, states = start(), start(), []
        got = {{fresh: [], begun: next(begun).numpy().tolist()}}
        print(flush=True), sys.stdin.readline()
        for iterator, number, delay in ((fresh, signal.SIGTERM, 0.05), (begun, signal.SIGINT, 0.7)):
            try:
                threading.Timer(delay, os.kill, [os.getpid(), number]).start()
                while True:
                    got[iterator] += next(iterator).numpy().tolist()
            except KeyboardInterrupt:
                assert iterator.get_state()["examples"] == len(got[iterator])
        print(flush=True), sys.stdin.readline()
        got[restored := start()] = []
        restored.set_state(*states)
        for iterator, first in got.items():
            assert first + [int(n) for b in iterator for n in b] == list(range({skip}, 20_016))
        """
    process = processes.script(code, path, stdin=subprocess.PIPE)
    process.stdout.readline()
    with server.stalled():
        os.write(process.stdin.fileno(), b"\n")
        process.stdout.readline()
    processes.finish(process)
