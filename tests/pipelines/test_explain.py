"""`explain(batches=n)`, and the steps in TensorFlow's profiler."""

import re
import time

import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import ints


def nap(n):
    time.sleep(0.004)
    return n


def slow(n):
    return tf.ensure_shape(tf.numpy_function(nap, [n], tf.int64), [])


def shares(text):
    return {name: int(share) for name, share in re.findall(r"(?m)^(\S+) +(\d+)%", text)}


@pytest.mark.parametrize(("package", "function"), [(tfsnap, slow), (npsnap, nap)])
def test_the_slow_step_has_most_of_the_time(package, function, hundred):
    text = package.load(hundred).map(function).shuffle(9).batch(10).explain(batches=5)
    name = f"map({function.__name__})"
    assert (
        max(shares(text), key=shares(text).get) == name and 97 <= sum(shares(text).values()) <= 103
    )
    assert f"`{name}` takes the most time" in text and "the next 4 took" in text


def test_it_names_the_op_that_runs_row_by_row(hundred):
    def decompose(n):
        return tf.linalg.svd(tf.eye(60) + tf.cast(n, tf.float32))[0] * 2

    text = tfsnap.load(hundred).map(decompose).batch(50).explain(batches=2)
    assert "- Svd runs row by row, since it has no batched form." in text


def test_it_tells_of_a_batch_that_had_to_be_done_again(hundred):
    def out_of_range(n):
        return tf.cast(tf.cast(n, tf.float32) * 9, tf.uint8)

    text = tfsnap.load(hundred).map(out_of_range).batch(50).explain(batches=2)
    assert "`map(out_of_range)` has had to redo a batch row by row" in text


@pytest.mark.parametrize("package", [tfsnap, npsnap])
def test_it_takes_no_epoch(package, hundred):
    for then in (lambda d: d, lambda d: d.host_shard(0, 2)):
        explained, other = (then(package.load(hundred).global_shuffle(1).batch(10)) for _ in "ab")
        explained.explain(batches=99)
        assert ints(explained) == ints(other)


def test_a_short_dataset_a_step_of_stocks_and_a_bad_count(hundred):
    rows = tfsnap.load(hundred)
    assert "no elements" in rows.take(0).explain(batches=3)
    assert "the next 2 took" in rows.unique().take(3).explain(batches=9)
    with pytest.raises(ValueError, match="batches"):
        rows.explain(batches=-1)


def test_steps_have_their_names_in_the_profiler(hundred, tmp_path):
    def is_even(n):
        return n % 2 == 0

    dataset = tfsnap.load(hundred).filter(is_even).map(tf.square).batch(7)
    with tf.profiler.experimental.Profile(str(tmp_path)):
        list(dataset)
    (trace,) = (file.read_bytes() for file in tmp_path.rglob("*.xplane.pb"))
    assert all(name in trace for name in (b"filter(is_even)", b"map(square)", b"batch(7)"))
