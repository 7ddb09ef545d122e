"""Helper processes: where they run, and what becomes of them."""

import os
import signal
import sys
import time

import psutil
import pytest
import tensorflow as tf

import tfsnap
from common import ints, wait_until

pytestmark = pytest.mark.slow
INT = tf.TensorSpec([], tf.int64)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_core_has_a_helper_without_tensorflow_and_none_outlives_the_save(save):
    def report(_):
        time.sleep(0.01)
        return os.getpid(), int("tensorflow" in sys.modules)

    pids, imported = zip(
        *ints(tfsnap.load(save(tfsnap.from_sequence(range(99), report)))), strict=True
    )
    cores = len(os.sched_getaffinity(0))
    assert min(cores, 2) <= len(set(pids)) <= cores
    assert os.getpid() not in pids and not any(imported)
    wait_until(lambda: not any(map(is_running, pids)), 2)


def test_a_helper_that_is_killed_is_replaced_and_one_that_always_dies_is_reported(tmp_path, save):
    def dies_once(n):
        for k in range(3):
            if (n % 90, k) == (40, 2) and not (mark := tmp_path / f"died{n}").exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.02 * (n % 90 in range(35, 41)))
            yield 3 * n + k

    assert ints(tfsnap.load(save(tfsnap.from_sequence(range(400), dies_once)))) == [*range(1200)]
    assert len(list(tmp_path.glob("died*"))) == 4
    dataset = tfsnap.from_sequence(range(400), lambda n: os._exit(9) if n == 77 else n)
    for lenient in (dataset, dataset.ignore_errors()):
        with pytest.raises(tf.errors.AbortedError, match="on item 77, the last with status 9"):
            tfsnap.distributed_save(lenient, tmp_path / "s", max_errors=5, overwrite=True).wait(120)


def test_a_traceback_reaches_the_caller_from_a_worker_that_is_allowed(tmp_path, cluster):
    def inverse(n):
        return 600 // (n - 60)

    dataset = tfsnap.from_sequence(range(99), inverse)
    traceback = r"(?s)item 60: Zero.*test_helpers.py.*in inverse\s+return 600"
    with pytest.raises(tf.errors.PermissionDeniedError, match="--allow_python"):
        tfsnap.distributed_save(dataset, tmp_path / "s", cluster.address).wait(120)
    with tfsnap.LocalCluster(1, allow_python=True) as allowed:
        job = tfsnap.distributed_save(dataset, tmp_path / "s", allowed.address, resume=True)
        with pytest.raises(tf.errors.InvalidArgumentError, match=traceback):
            job.wait(120)
        options = {"resume": True, "max_errors": 1}
        job = tfsnap.distributed_save(dataset, tmp_path / "s", allowed.address, **options)
        job.wait(120)
        large = bytes(3 << 20)  # It travels through the staging folder.
        dataset = tfsnap.from_sequence(range(3), lambda n: n + len(large))
        tfsnap.distributed_save(dataset, tmp_path / "t", allowed.address).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == [inverse(n) for n in range(99) if n != 60]
    assert job.progress().skipped == 1 and int(tfsnap.load(tmp_path / "t")[0]) == len(large)


SCRIPT = """
    import os, time, uuid, pathlib
    folder = pathlib.Path(sys.argv[1])

    def work(n):
        with open(folder / "calls", "a") as calls:
            print(n, os.getpid(), file=calls)
        while n == 150 and not (folder / "gate").exists():
            sum(range(10**8))  # It holds the interpreter's lock.
        time.sleep(0.004)
        return n, str(uuid.uuid4())

    dataset = tfsnap.from_sequence(range(640), work)
    tfsnap.distributed_save(dataset, folder / "s", resume=True, detach=len(sys.argv) > 2).wait()
    """


def calls(folder):
    text = (folder / "calls").read_text() if (folder / "calls").exists() else ""
    return [tuple(map(int, line.split())) for line in text.splitlines()]


@pytest.mark.parametrize("by", ["script", "command", "detached"])
def test_a_killed_save_leaves_no_helper_and_loses_no_finished_work(by, processes, tmp_path):
    process = processes.script(SCRIPT, tmp_path)
    wait_until(lambda: any(n == 150 for n, _ in calls(tmp_path)))
    # The last of these are in a part that has not ended.
    before = ints(tfsnap.load(tmp_path / "s", timeout=60).take(141))
    process.kill()
    wait_until(lambda: not any(is_running(pid) for _, pid in calls(tmp_path)), 5)
    (tmp_path / "calls").unlink()
    (tmp_path / "gate").touch()
    if by == "command":
        processes.finish(processes.start("-m", "tfsnap", "resume", tmp_path / "s"))
    else:
        processes.run(SCRIPT, tmp_path, *["detach"] * (by == "detached"))
    after = ints(tfsnap.load(tmp_path / "s"))
    assert [int(n) for n, _ in after] == [*range(640)] and after[:141] == before
    assert len({n for n, _ in calls(tmp_path) if n < 140}) <= 60  # Which the sample takes.


def test_a_slow_function_is_not_taken_for_stuck(tmp_path, caplog):
    def busy(n):
        until = time.monotonic() + 6
        while time.monotonic() < until:
            time.sleep(0.01), sum(range(20_000))
        return n

    dataset = tfsnap.from_sequence([1], busy, output_signature=INT)
    tfsnap.distributed_save(dataset, tmp_path / "s").wait(120)
    assert "no progress" not in caplog.text


def test_ctrl_c_and_cancel_end_a_function_that_hangs(processes, tmp_path):
    code = """
        import os, psutil, pytest, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        spec = tf.TensorSpec([], tf.int64)
        stuck = tfsnap.from_sequence([999], time.sleep, output_signature=spec)
        for wait in (lambda: list(stuck), lambda: tfsnap.from_sequence([999], time.sleep)):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
                wait()
        job = tfsnap.distributed_save(stuck, sys.argv[1])
        time.sleep(0.7)
        job.cancel()
        import gc; gc.collect()
        assert not psutil.Process().children()
        """
    processes.run(code, tmp_path / "s")


def test_a_child_of_the_function_does_not_hide_its_helpers_death(tmp_path):
    def forks_and_dies(n):
        if not (mark := tmp_path / "died").exists():
            mark.touch()
            if os.fork() == 0:
                time.sleep(1000)
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    dataset = tfsnap.from_sequence(range(3), forks_and_dies, output_signature=INT)
    tfsnap.distributed_save(dataset, tmp_path / "s").wait(60)
    assert ints(tfsnap.load(tmp_path / "s")) == [0, 1, 2]


def test_num_processes_bounds_the_helpers_and_a_resume_may_change_it(tmp_path, save):
    def pid(_):
        time.sleep(0.01)
        return os.getpid()

    alone = tfsnap.from_sequence(range(99), pid, num_processes=1)
    assert len(set(ints(alone))) == 1
    assert len(set(ints(tfsnap.load(save(alone.map(tf.identity, num_parallel_calls=4)))))) == 1

    def fails_at_first(n):
        return n if n != 60 or (tmp_path / "mended").exists() else 1 // 0

    def save_with(most):
        dataset = tfsnap.from_sequence(range(99), fails_at_first, num_processes=most)
        tfsnap.distributed_save(dataset, tmp_path / "s", resume=True).wait(120)

    with pytest.raises(tf.errors.InvalidArgumentError, match="item 60"):
        save_with(1)
    (tmp_path / "mended").touch()
    save_with(None), save_with(2)
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(99))


@pytest.mark.parametrize("wrong", [0, -1, 1.5, "2", True])
def test_num_processes_is_a_count(wrong):
    with pytest.raises((TypeError, ValueError), match="num_processes"):
        tfsnap.from_sequence([1], num_processes=wrong)
