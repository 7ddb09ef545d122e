"""Real workers that cannot write or are stuck, and file systems that are slow to show a file."""

import os
import resource
import shutil
import threading
import time

import psutil
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, ints, slowly, wait_until
from npsnap._format.commit_log import read_log
from npsnap._format.plan import read_plan

SCALAR = tf.TensorSpec([], tf.int64)


@pytest.fixture
def workers(processes):
    """Starts some workers, and gives their dispatcher's address and their processes."""
    with tfsnap.LocalCluster(0) as cluster:

        def start(count, *flags):
            started = [
                processes.server("worker", f"--dispatcher={cluster.address}", *flags)
                for _ in range(count)
            ]
            assert all(map(processes.ready, started))
            return cluster.address, started

        yield start


def forbid_writing(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, 1))


@pytest.mark.slow
def test_a_worker_that_cannot_write_is_named_and_passed_over(workers, tmp_path, caplog):
    address, (sick, well) = workers(2)
    forbid_writing(sick)
    dataset = Dataset.range(400).map(slowly)
    tfsnap.distributed_save(dataset, tmp_path / "s", address).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(400))
    assert f"(process {sick.pid}) has failed" in caplog.text

    forbid_writing(well)
    with pytest.raises(tf.errors.OpError, match=r"every worker.*process \d+.*File too large"):
        tfsnap.distributed_save(dataset, tmp_path / "t", address).wait(120)


@pytest.mark.parametrize("on_workers", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_part_that_is_stuck_in_a_read_gets_a_second_attempt(
    on_workers, workers, tmp_path, caplog
):
    files = [tmp_path / f"{n}.txt" for n in range(12)]
    for file in files:
        file.write_text(file.stem)
    good = files[3].rename(tmp_path / "good")
    os.mkfifo(files[3])
    address = workers(2)[0] if on_workers else None
    dataset = Dataset.from_tensor_slices(list(map(str, files))).map(tf.io.read_file)
    job = tfsnap.distributed_save(dataset, tmp_path / "s", address)
    wait_until(lambda: job.progress().elements == 11)
    pipe = files[3].rename(tmp_path / "pipe")
    good.rename(files[3])
    try:
        job.wait(120)
    finally:
        os.close(os.open(pipe, os.O_RDWR))  # Which lets the first attempt go.
    assert ints(tfsnap.load(tmp_path / "s")) == [b"%d" % n for n in range(12)]
    assert "part 3 of" in caplog.text and "A second attempt starts" in caplog.text


def from_lines(folder, function):
    (folder / "a.jsonl").write_text("\n".join(map(str, range(6))))
    return tfsnap.from_files(folder / "a.jsonl", function, output_signature=SCALAR)


def from_items(_, function):
    return tfsnap.from_sequence(range(6), function, output_signature=SCALAR)


@pytest.mark.slow
@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize("make", [from_items, from_lines])
@pytest.mark.long
def test_a_python_function_that_hangs_gets_a_second_attempt(
    make, on_workers, workers, tmp_path, caplog
):
    def hangs_once(n):
        if n == 3 and not (tmp_path / "hung").exists():
            (tmp_path / "hung").touch()
            while True:  # It wakes now and then, as a download does to look at its timeout.
                time.sleep(0.2)
                until = time.process_time() + 0.001
                while time.process_time() < until:
                    pass
        return n

    address = workers(2, "--allow_python")[0] if on_workers else None
    job = tfsnap.distributed_save(make(tmp_path, hangs_once), tmp_path / "s", address)
    try:
        job.wait(60)
    finally:
        job.cancel()
    assert ints(tfsnap.load(tmp_path / "s")) == [*range(6)]
    assert "A second attempt starts" in caplog.text


def test_a_save_that_waits_for_another_snapshot_says_so(tmp_path, address, caplog):
    later = tfsnap.load(tmp_path / "first", SCALAR, wait=True).map(slowly)
    job = tfsnap.distributed_save(later, tmp_path / "s", address)
    wait_until(lambda: "has made no progress" in caplog.text)
    tfsnap.distributed_save(Dataset.range(6), tmp_path / "first").wait(120)
    job.wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == [*range(6)]


def test_python_code_that_is_stuck_is_reported_and_not_run_twice(tmp_path, caplog):
    made = []
    with GatedSave(tmp_path / "s", 2, 4, make=lambda n: made.append(n) or n) as save:
        wait_until(lambda: "has made no progress" in caplog.text)
        save.finish()
    assert made == [0, 1, 2, 3] and "second attempt" not in caplog.text


@pytest.mark.slow
def test_a_worker_keeps_nothing_of_cancelled_saves(workers, tmp_path):
    address, (worker,) = workers(1)
    threads = psutil.Process(worker.pid).num_threads

    def cancel(name):
        job = tfsnap.distributed_save(Dataset.range(10**5).map(slowly), tmp_path / name, address)
        wait_until(lambda: job.progress().elements)
        job.cancel()

    cancel("first")
    before = threads()
    for name in "abcd":
        cancel(name)
    wait_until(lambda: threads() <= before, 30)


def hide(file):
    """As under a cached lookup, the file is in its folder's listing, and cannot be opened."""
    hidden = file.rename(file.with_name(".hidden"))
    file.symlink_to("nowhere")
    threading.Timer(0.6, hidden.replace, [file]).start()


@pytest.mark.parametrize("name", ["tfsnap/manifest", "tfsnap/plan", "dataset_spec.pb"])
def test_a_file_that_is_listed_is_waited_for(name, save):
    path = save(Dataset.range(50))
    hide(path / name)
    assert ints(tfsnap.load(path, timeout=60)) == list(range(50))


def test_a_follower_waits_for_a_log_file_that_is_listed(save):
    path = save(Dataset.range(50))
    for name in ("DONE", "tfsnap/manifest"):
        (path / name).unlink()
    follower = tfsnap.load(path, timeout=60)
    hide(path / "tfsnap/log/00000001")
    assert ints(follower.take(50)) == list(range(50))
    hide(path / "tfsnap/log/00000000")
    assert sum(commit.elements for commit in read_log(str(path), read_plan(str(path)))) == 50


def test_a_follower_refuses_a_manifest_that_does_not_begin_with_what_it_has_read(tmp_path):
    path = tmp_path / "s"
    with GatedSave(path, stop=3, total=9) as save:
        follower = iter(tfsnap.load(path, timeout=60))
        assert [int(next(follower)) for _ in range(3)] == [0, 1, 2]
    # As if a power cut had lost the log's last files. The resume makes one chunk of all nine.
    for file in sorted((path / "tfsnap/log").iterdir())[1:]:
        file.unlink()
    with GatedSave(path, stop=-1, total=9, resume=True) as save:
        save.finish()
    with pytest.raises(tf.errors.FailedPreconditionError, match="no longer begins"):
        next(follower)


def test_the_lease_always_has_one_length(tmp_path):
    with GatedSave(tmp_path / "s", stop=1, total=2):
        texts = set()
        wait_until(lambda: texts.add((tmp_path / "s/tfsnap/lease").read_bytes()) or len(texts) > 4)
        sizes = {len(text) for text in texts if text}
    assert len(sizes) == 1


def test_a_mount_that_forbids_deleting_is_explained(tmp_path, monkeypatch):
    def forbidden(path):
        raise PermissionError(1, "Operation not permitted", path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "remove", forbidden)
        with pytest.raises(tf.errors.PermissionDeniedError, match="--allow-delete"):
            tfsnap.distributed_save(Dataset.range(3), tmp_path / "s")


def test_a_save_whose_folder_is_deleted_stops_and_leaves_none(tmp_path):
    with GatedSave(tmp_path / "s", stop=1, total=3) as save:
        wait_until(lambda: save.job.progress().elements)
        shutil.rmtree((tmp_path / "s").rename(tmp_path / "gone"))
        with pytest.raises(tf.errors.AbortedError, match="has been deleted"):
            save.finish()
    assert not (tmp_path / "s").exists()
