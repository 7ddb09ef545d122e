"""Reading a snapshot while it is being written."""

import signal
import threading
import time

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, ints, slowly, wait_until

SCALAR = tf.TensorSpec([], tf.int64)


@pytest.mark.parametrize("wait", [False, True])
def test_a_batch_arrives_while_the_pipeline_is_stuck_on_a_later_element(wait, tmp_path):
    with GatedSave(tmp_path / "s", stop=10, total=30) as save:
        dataset = tfsnap.load(save.path, wait=wait, timeout=60)
        batches = iter(dataset.batch(8))
        assert ints(next(batches)) == list(range(8))
        assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
        assert int(dataset[9]) == 9
        assert ints(dataset.skip(2).shard(3, 1).take(2)) == [3, 6]
        assert not save.job.done()
        save.finish()
        assert [n for batch in ints(batches) for n in batch] == list(range(8, 30))
        assert len(dataset) == 30


def test_a_follower_from_before_the_save_gets_the_final_order(address, tmp_path):
    seen = []
    follower = threading.Thread(
        target=lambda: seen.extend(ints(tfsnap.load(tmp_path / "s", wait=True, timeout=60)))
    )
    follower.start()
    uneven = Dataset.range(300).filter(lambda n: n % 100 > 20).map(slowly)
    tfsnap.distributed_save(uneven, tmp_path / "s", address).wait(120)
    follower.join()
    assert seen == [n for n in range(300) if n % 100 > 20]


def test_a_timeout_ends_a_wait_and_the_iterator_goes_on(tmp_path):
    with pytest.raises(tf.errors.DeadlineExceededError, match="No save has begun"):
        tfsnap.load(tmp_path / "s", wait=True, timeout=0.1)
    iterator = iter(tfsnap.load(tmp_path / "s", SCALAR, wait=True, timeout=0.2))
    with pytest.raises(tf.errors.DeadlineExceededError, match="for a save to begin"):
        next(iterator)
    with GatedSave(tmp_path / "s", stop=1, total=3) as save:
        wait_until(lambda: save.job.progress().elements == 1)
        assert int(next(iterator)) == 0
        with pytest.raises(tf.errors.DeadlineExceededError, match=str(save.path)):
            next(iterator)
        with pytest.raises(TimeoutError):
            save.job.wait(0.01)
        save.finish()
    assert ints(iterator) == [1, 2]


def test_a_snapshot_that_begins_with_other_keys_is_refused(tmp_path):
    dataset = tfsnap.load(tmp_path / "s", {"a": SCALAR}, wait=True, timeout=60)
    tfsnap.distributed_save(Dataset.range(3).map(lambda n: {"b": n}), tmp_path / "s").wait()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\(b: _\).*\(a: _\)"):
        list(dataset)


def test_a_shuffle_waits_for_the_end_and_says_so(tmp_path):
    with GatedSave(tmp_path / "s", stop=5, total=9) as save:
        iterator = iter(tfsnap.load(save.path, timeout=0.2).global_shuffle(1))
        with pytest.raises(tf.errors.DeadlineExceededError, match="global_shuffle starts only"):
            next(iterator)
        save.finish()
        assert ints(iterator) == ints(tfsnap.load(save.path).global_shuffle(1))


def test_a_failed_save_raises_its_error_everywhere(address, tmp_path):
    path = tmp_path / "s"
    early = tfsnap.load(path, tf.TensorSpec([], tf.float32), wait=True, timeout=60)
    failing = Dataset.range(50).map(
        lambda n: tf.debugging.check_numerics(1 / tf.cast(n - 30, tf.float32), "bad row")
    )
    job = tfsnap.distributed_save(failing, path, address)
    for read in (job.wait, lambda: list(early), lambda: tfsnap.load(path)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)bad row.*element 30"):
            read()
    for load in (tfsnap.load, Dataset.load):
        with pytest.raises(ValueError, match="bad row"):
            load(str(path))


def test_dropping_an_iterator_ends_its_wait(tmp_path):
    dataset = tfsnap.load(tmp_path / "s", SCALAR, wait=True).prefetch(2)
    options = tf.data.Options()
    options.experimental_warm_start = True
    iterator = iter(dataset.with_options(options))
    time.sleep(0.2)
    holder = [iterator]
    del iterator
    dropper = threading.Thread(target=holder.clear, daemon=True)
    dropper.start()
    dropper.join(60)
    assert not dropper.is_alive()


def test_a_long_wait_is_logged_and_ctrl_c_ends_it(processes, tmp_path):
    reader = processes.script(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        for spec in (None, tf.TensorSpec([], tf.int64)):
            try:
                list(tfsnap.load(sys.argv[1], spec, wait=True).map(lambda n: n).prefetch(1))
            except KeyboardInterrupt:
                print("interrupted", flush=True)
        """,
        tmp_path / "never",
    )
    for waits in (1, 2):
        wait_until(lambda n=waits: reader.log.read_text().count("waiting for a save to begin") == n)
        reader.send_signal(signal.SIGINT)
        assert reader.stdout.readline() == "interrupted\n"
    processes.finish(reader)
