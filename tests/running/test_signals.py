"""Ctrl-C, exits, stops and forks, in processes of their own."""

import signal
import time

import pytest
import tensorflow as tf

import tfsnap
from common import SUPPORT, ints

pytestmark = pytest.mark.slow

HEADER = f"""
import os, signal, sys, threading, time
sys.path.insert(0, {str(SUPPORT)!r})
import pytest, tensorflow as tf, tfsnap
from common import Dataset, ints, slowly
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

def awaited(name):
    spec = tf.TensorSpec([], tf.int64)
    return tfsnap.load(f"{{sys.argv[1]}}/{{name}}", spec, wait=True, timeout=60)

def fill(name):
    tfsnap.distributed_save(Dataset.range(6), f"{{sys.argv[1]}}/{{name}}").wait()

def ctrl_c(after=0.7):
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()

def on_this_thread(name):
    return ints(awaited(name))

def on_tensorflows_thread(name):
    return ints(awaited(name).unique().prefetch(1))
"""


def test_ctrl_c_ends_only_the_wait_of_the_main_thread(processes, tmp_path):
    code = """
        job = tfsnap.distributed_save(awaited("a").map(abs, 2).prefetch(1), f"{sys.argv[1]}/copy")
        seen = []
        reader = threading.Thread(target=lambda: seen.extend(on_this_thread("a")))
        reader.start()
        ahead = threading.Thread(target=lambda: seen.extend(on_tensorflows_thread("a")))
        ahead.start()
        for wait in (lambda: time.sleep(60), job.wait, lambda: on_this_thread("never")):
            with pytest.raises(KeyboardInterrupt):
                ctrl_c()
                wait()
        fill("a")
        reader.join(), ahead.join(), job.wait()
        assert sorted(seen) == sorted([*range(6)] * 2)
        assert len(tfsnap.load(f"{sys.argv[1]}/copy")) == 6

        job = tfsnap.distributed_save(awaited("b").map(abs, 2).prefetch(1), f"{sys.argv[1]}/copy2")
        with pytest.raises(KeyboardInterrupt):
            ctrl_c()
            on_tensorflows_thread("never")
        fill("b")
        job.wait()
        """
    processes.run(code, tmp_path, header=HEADER)


def test_a_wait_goes_on_under_a_handler_that_does_not_raise(processes, tmp_path):
    code = """
        for name, read in enumerate([on_this_thread, on_tensorflows_thread]):
            flags = []
            signal.signal(signal.SIGINT, lambda *_: flags.append(1))
            ctrl_c()
            threading.Timer(1.6, fill, [name]).start()
            assert read(name) == [*range(6)]
            time.sleep(0.01)
            assert flags == [1]

        iterator = tfsnap.ResumableIterator(awaited("never").batch(2))
        signal.signal(signal.SIGINT, lambda *_: sys.exit(7 + iterator.get_state()["examples"]))
        with pytest.raises(SystemExit, match="7"):
            ctrl_c()
            next(iterator)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(8))
        ctrl_c(), ctrl_c(1.6)
        on_tensorflows_thread("never")
        """
    process = processes.script(code, tmp_path, header=HEADER)
    processes.finish(process, status=8)
    assert "A second Ctrl-C ends the wait" in process.log.read_text()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(1)", 1),
        ("exit('It has gone wrong.')", 1),
        ("sys.exit(0)", 0),
        ("with pytest.raises(SystemExit): sys.exit(2)", 0),
    ],
)
@pytest.mark.long
def test_an_exit_that_reports_a_failure_cancels_the_save(ending, status, processes, tmp_path):
    code = f"tfsnap.distributed_save(Dataset.range(600).map(slowly), sys.argv[1])\n{ending}"
    processes.finish(processes.script(code, tmp_path / "s", header=HEADER), status)
    if status:
        with pytest.raises(tf.errors.CancelledError, match="its process has ended"):
            tfsnap.load(tmp_path / "s")
    else:
        assert len(tfsnap.load(tmp_path / "s")) == 600


def test_a_stop_counts_against_no_timeout(processes, tmp_path):
    code = """
        job = tfsnap.distributed_save(Dataset.range(500).map(slowly), sys.argv[1])
        follower = iter(tfsnap.load(sys.argv[1], timeout=3))
        next(follower)
        print(flush=True)
        assert ints(follower) == [*range(1, 500)]
        job.wait()
        """
    process = processes.script(code, tmp_path / "s", header=HEADER)
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    time.sleep(3.2)
    process.send_signal(signal.SIGCONT)
    processes.finish(process)


def test_a_forked_child_refuses_to_save_and_exits_cleanly(hundred, processes, tmp_path):
    code = """
        rows = tfsnap.load(sys.argv[1]).repeat()
        fused = iter(rows.batch(2))
        iterators = [
            fused,
            iter(rows.shuffle(9).map(abs).batch(2)),
            tfsnap.ResumableIterator(rows.batch(2).prefetch(2)),
            rows.batch(2).map(abs, 2).as_numpy_iterator(),
        ]
        assert all(len(next(each)) == 2 for each in iterators for _ in range(9))
        time.sleep(1)  # A thread that is starting holds a lock of TensorFlow's, as would the child.
        if (child := os.fork()) == 0:
            with pytest.raises(RuntimeError, match="spawn"):
                tfsnap.distributed_save(Dataset.range(3), sys.argv[2])
            with pytest.raises(tf.errors.FailedPreconditionError, match="new iterator"):
                list(fused)
            assert ints(rows.take(3)) == [0, 1, 2]
        else:
            assert os.waitpid(child, 0)[1] == 0
            assert all(len(next(each)) == 2 for each in iterators)
        """
    processes.run(code, hundred, tmp_path / "s", header=HEADER)
    assert not (tmp_path / "s").exists()


def test_a_child_that_is_forked_before_the_first_op_can_save(processes, tmp_path):
    code = """
        if (child := os.fork()) == 0:
            fill("s")
        else:
            assert os.waitpid(child, 0)[1] == 0
        """
    processes.run(code, tmp_path, header=HEADER)
    assert ints(tfsnap.load(tmp_path / "s")) == [*range(6)]


def test_a_child_of_multiprocessing_waits_for_its_save(processes, tmp_path):
    code = """
        import multiprocessing
        def begin():
            tfsnap.distributed_save(Dataset.range(300).map(slowly), sys.argv[1])
        child = multiprocessing.get_context("fork").Process(target=begin)
        child.start(), child.join()
        """
    processes.run(code, tmp_path / "s", header=HEADER)
    assert (tmp_path / "s" / "DONE").exists()
