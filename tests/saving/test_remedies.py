"""Doing what the warning about a save in one part says gives a save in several."""

import re

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, costly_identity
from tfsnap._write import planner

R = Dataset.range
INT = tf.TensorSpec([], tf.int64)


def costly():
    """A map could be moved behind later steps, and this cannot."""
    return R(64).filter(lambda n: costly_identity(n) >= 0)


def parsed():
    """A source that can fail."""
    return Dataset.from_tensor_slices(["1"] * 64).map(tf.strings.to_number).take(60)


def pair(n):
    return R(n, n + 2).map(costly_identity)


def counting():
    total = tf.Variable(0, dtype=tf.int64)
    return R(64).map(total.assign_add)


def in_python():
    return tfsnap.from_sequence(range(64), output_signature=INT)


BATCH, SHUFFLE, LATER = "batch after", "global_shuffle", "apply it after"
# The pipeline, each remedy that its warning names, and the pipeline with just those applied.
CASES = {
    "shuffle": (lambda: costly().shuffle(9), [SHUFFLE], costly),
    "shuffle alone": (lambda: R(64).shuffle(9), [SHUFFLE], lambda: R(2**20)),
    "shuffle, take": (lambda: costly().shuffle(9).take(5), [SHUFFLE, LATER], costly),
    "cheap take, repeat": (
        lambda: R(99).take(64).flat_map(pair).repeat(2),
        ["repeat after"],
        lambda: R(99).take(64).flat_map(pair),
    ),
    "filter, batch": (
        lambda: costly().filter(lambda n: n > 1).batch(2),
        [BATCH],
        lambda: costly().filter(lambda n: n > 1),
    ),
    "batch, ignore_errors": (
        lambda: costly().batch(2).ignore_errors(),
        [BATCH, "max_errors"],
        costly,
    ),
    "ignore_errors": (
        lambda: parsed().map(costly_identity).ignore_errors(),
        ["max_errors"],
        lambda: parsed().map(costly_identity),
    ),
    "map_and_batch": (
        lambda: R(64).apply(tf.data.experimental.map_and_batch(costly_identity, 2)),
        ["use `map`, and batch after"],
        costly,
    ),
    "interleave, batch": (
        lambda: R(64).interleave(pair, 2).batch(2),
        ["num_parallel_calls and deterministic=False", BATCH],
        lambda: R(64).interleave(pair, 2, num_parallel_calls=2, deterministic=False),
    ),
    "interleave": (
        lambda: R(64).interleave(pair, 2),
        ["`flat_map`"],
        lambda: R(64).flat_map(pair),
    ),
    "sample_from_datasets": (
        lambda: Dataset.sample_from_datasets([costly(), costly()], seed=1),
        ["save each.*mix"],
        costly,
    ),
    "enumerate": (lambda: costly().enumerate(), ["with_index"], costly),
    "concatenate": (lambda: costly().concatenate(costly()), ["both paths"], costly),
    "from_list": (
        lambda: tf.data.experimental.from_list([*range(64)]).map(costly_identity),
        ["from_tensor_slices"],
        lambda: Dataset.from_tensor_slices([*range(64)]).map(costly_identity),
    ),
    "generator, batch": (
        lambda: Dataset.from_generator(lambda: range(64), output_signature=INT).batch(2),
        ["from_sequence", BATCH],
        in_python,
    ),
    "py_function, batch": (
        lambda: R(64).map(lambda n: tf.py_function(abs, [n], tf.int64)).batch(2),
        ["from_sequence", BATCH],
        in_python,
    ),
    "nested shuffle": (
        lambda: (lambda inner: R(64).flat_map(lambda _: inner.map(costly_identity)))(
            R(9).shuffle(9)
        ),
        ["remove its shuffle"],
        lambda: (lambda inner: R(64).flat_map(lambda _: inner.map(costly_identity)))(R(9)),
    ),
    "variable, shuffle": (
        lambda: counting().shuffle(9),
        ["tf.random", SHUFFLE],
        lambda: R(64).map(lambda n: n + tf.random.uniform([], 0, 9, tf.int64)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_remedies_of_a_warning_divide_the_save(name, caplog):
    before, remedies, after = CASES[name]
    assert planner.plan(before(), 0, None).choices.parts == 1
    (warning,) = [text for text in caplog.messages if "one part" in text]
    named = warning.split("\n")[1:]
    assert len(named) == len(remedies) and all(map(re.search, remedies, named)), warning
    caplog.clear()
    assert planner.plan(after(), 0, None).choices.parts > 1 and "one part" not in caplog.text
