"""Real processes, killed or paused at seeded random moments."""

import random
import shutil
import signal
import subprocess
import threading
import time

import pytest
import tensorflow as tf

import tfsnap
from common import ROOT, SUPPORT, Dataset, ints, slowly, stock_load, wait_until
from npsnap._base import timing

pytestmark = pytest.mark.slow

HEADER = f"""
import sys
sys.path.insert(0, {str(SUPPORT)!r})
import tensorflow as tf, tfsnap
from common import Dataset, slowly
"""


def chunks(path):
    return len(list(path.glob("chunks/chunk_*")))


def more_chunks(path, rng):
    wanted = chunks(path) + rng.randint(1, 2)
    wait_until(lambda: chunks(path) >= wanted)
    time.sleep(rng.random() * 0.3)
    assert not (path / "DONE").exists()


class Follower(threading.Thread):
    def __init__(self, path):
        super().__init__(daemon=True)
        self.path, self.seen = path, None
        self.start()

    def run(self):
        self.seen = ints(tfsnap.load(self.path, wait=True, timeout=200))

    def check(self, count):
        self.join(200)
        assert self.seen == ints(tfsnap.load(self.path)) == ints(stock_load(self.path))
        assert self.seen == list(range(count))


def test_a_save_outlives_its_workers_and_its_dispatcher(processes, tmp_path):
    rng, path = random.Random(1), tmp_path / "s"
    dispatcher = processes.server("dispatcher")
    address = processes.ready(dispatcher)

    def worker(port=0):
        return processes.server("worker", f"--dispatcher={address}", f"--port={port}")

    first, second = worker(), worker()
    first_port = processes.ready(first).rpartition(":")[2]
    processes.ready(second)
    follower = Follower(path)
    # Each part has several chunks, so a retry goes on from the middle of one.
    job = tfsnap.distributed_save(Dataset.range(1600).map(lambda n: slowly(n, 25)), path, address)

    more_chunks(path, rng)
    first.kill()
    second.send_signal(signal.SIGSTOP)
    returned = worker(first_port)
    processes.ready(returned)
    more_chunks(path, rng)
    returned.kill()
    replacement = worker()
    processes.ready(replacement)
    more_chunks(path, rng)
    second.send_signal(signal.SIGCONT)
    more_chunks(path, rng)
    dispatcher.kill()
    dispatcher.wait()
    processes.ready(processes.server("dispatcher", f"--port={address.rpartition(':')[2]}"))
    more_chunks(path, rng)
    replacement.kill()
    job.wait(240)
    follower.check(1600)


SAVE = """
dataset = Dataset.range(800).map(lambda n: slowly(n, 15))
job = tfsnap.distributed_save(dataset, sys.argv[1], resume=True)
"""


def test_a_killed_caller_is_resumed_by_its_script_and_by_the_command(processes, tmp_path, capfd):
    rng, path = random.Random(2), tmp_path / "s"
    follower = Follower(path)
    for _ in range(2):
        caller = processes.script(SAVE, path, header=HEADER)
        more_chunks(path, rng)
        caller.kill()
    wait_until(lambda: "its writer has died" in capfd.readouterr().err)
    command = processes.start("-m", "tfsnap", "resume", path)
    processes.finish(command)
    assert "running the pipeline stored in" in command.log.read_text()
    follower.check(800)
    assert not (path / "tfsnap/staging").exists()


@pytest.mark.long
def test_a_paused_caller_is_fenced_off_and_joins_when_it_wakes(processes, tmp_path):
    rng, path = random.Random(3), tmp_path / "s"
    paused = processes.script(SAVE + "job.wait()", path, header=HEADER)
    more_chunks(path, rng)
    paused.send_signal(signal.SIGSTOP)
    # This one ends without waiting, and still gets its whole snapshot.
    successor = processes.script(SAVE, path, header=HEADER)
    follower = Follower(path)
    wait_until(lambda: "Waiting for the save" in successor.log.read_text())
    paused.send_signal(signal.SIGCONT)
    processes.finish(paused)
    assert "Another process has taken the save" in paused.log.read_text()
    processes.finish(successor)
    follower.check(800)


def test_a_detached_save_outlives_its_caller(processes, cluster, tmp_path):
    code = """
        dataset = Dataset.range(300).map(slowly)
        tfsnap.distributed_save(dataset, sys.argv[1], sys.argv[2], detach=True)
        import os
        os.kill(os.getpid(), 9)
        """
    processes.finish(processes.script(code, tmp_path / "s", cluster.address, header=HEADER), -9)
    Follower(tmp_path / "s").check(300)


def test_a_detached_job_can_be_cancelled_and_waited_for(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
    dataset = Dataset.range(1000).map(
        lambda n: slowly(n) * tf.cast(table.lookup(tf.constant("a")), tf.int64)
    )
    for started in (False, True):
        job = tfsnap.distributed_save(dataset, tmp_path / "s", detach=True, resume=True)
        wait_until(lambda job=job, started=started: job.progress().elements >= started)
        job.cancel()
        with pytest.raises(tf.errors.CancelledError):
            job.wait()
    tfsnap.distributed_save(dataset, tmp_path / "s", detach=True, resume=True).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(1000))


STOCK_SERVER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
if len(sys.argv) > 1:
    server = service.WorkerServer(service.WorkerConfig(sys.argv[1], heartbeat_interval_ms=100))
    print("ready", flush=True)
else:
    server = service.DispatchServer()
    print(server.target, flush=True)
server.join()
"""


def test_servers_without_our_ops_are_explained(processes, tmp_path):
    with tfsnap.LocalCluster(0) as ours:
        servers = [
            processes.script(STOCK_SERVER, *arguments, header="")
            for arguments in ([], [ours.address])
        ]
        stock, _ = map(processes.ready, servers)
        for name, address in (("dispatcher", stock), ("worker", ours.address)):
            with pytest.raises(
                tf.errors.FailedPreconditionError, match="has not loaded tfsnap's ops"
            ):
                tfsnap.distributed_save(Dataset.range(9), tmp_path / name, address).wait(60)


def with_own_tmpfs(folder, size):
    """A command prefix under which `folder` is a new file system, which no other process sees."""
    folder.mkdir(exist_ok=True)
    mount = f'mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("mount namespaces are not available")
    return prefix


@pytest.mark.long
def test_a_worker_without_the_callers_file_system_is_explained(processes, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "STALE_LOOKUP", 1)
    prefix = with_own_tmpfs(tmp_path / "data", "1m")
    with tfsnap.LocalCluster(0) as cluster:
        arguments = ["worker", f"--dispatcher={cluster.address}", "--host=localhost"]
        processes.ready(processes.start("-m", "tfsnap", *arguments, prefix=prefix))
        with pytest.raises(
            tf.errors.FailedPreconditionError, match=r"cannot see.*all workers share"
        ):
            tfsnap.distributed_save(Dataset.range(9), tmp_path / "data/s", cluster.address).wait(60)


@pytest.mark.long
def test_a_full_disk_costs_neither_a_save_nor_earlier_appends(processes, tmp_path):
    code = """
        import os, pathlib, pytest
        disk = pathlib.Path(sys.argv[1])
        dataset = Dataset.range(1000).map(lambda n: tf.fill([1000], n))
        (disk / "filler").write_bytes(bytes(8 << 20))
        with pytest.raises(tf.errors.ResourceExhaustedError, match="resume=True"):
            tfsnap.distributed_save(dataset, disk / "s", compression=None).wait()
        tfsnap.append_slices(disk / "slices", ["a"], [""], [1.0])
        with pytest.raises(tf.errors.ResourceExhaustedError, match="earlier ones are kept"):
            tfsnap.append_slices(disk / "slices", ["b"], [""], [tf.zeros(1 << 20)])
        os.remove(disk / "filler")
        tfsnap.merge_appended_slices(disk / "slices")
        tfsnap.distributed_save(dataset, disk / "s", compression=None, resume=True).wait()
        assert [int(row[0]) for row in tfsnap.load(disk / "s")] == list(range(1000))
        print(tf.train.list_variables(str(disk / "slices")))
        """
    prefix = with_own_tmpfs(tmp_path / "disk", "12m")
    assert processes.run(code, tmp_path / "disk", header=HEADER, prefix=prefix) == "[('a', [])]\n"


def test_a_local_cluster_finishes_its_saves_and_leaves_no_process(processes, tmp_path):
    code = """
        import os, fork_server
        del os.environ[fork_server.VARIABLE]  # This worker starts as a user's does.
        cluster = tfsnap.LocalCluster(1)
        print(cluster._workers[0].pid)
        tfsnap.distributed_save(Dataset.range(300).map(slowly), sys.argv[1], cluster.address)
        """
    worker = int(processes.run(code, tmp_path / "s", header=HEADER))
    assert not (ROOT / f"/proc/{worker}").exists()
    assert len(tfsnap.load(tmp_path / "s")) == 300
