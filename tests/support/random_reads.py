"""Builds seeded random pipelines and functions after `load`, and compares them with stock.

python random_reads.py --minutes=10
"""

import argparse
import collections
import contextlib
import itertools
import json
import random
import sys
import tempfile
import time
import traceback

import numpy as np
import tensorflow as tf

import tfsnap

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE
unconverted = tf.autograph.experimental.do_not_convert


def source():
    def row(n):
        x = tf.cast(tf.stack([n % 5, n % 3 - 1, n // 7]), tf.float32) / 4
        return {"n": n, "x": x, "t": tf.range(1, 1 + tf.cast(n * 5 % 7, tf.int32))}

    return Dataset.range(41).map(row)


def checked(row):
    with tf.control_dependencies([tf.Assert(tf.reduce_all(row["n"] % 19 != 7), ["bad row"])]):
        return row | {"n": tf.identity(row["n"])}


def branching(row):
    return row | {"x": tf.cond(row["n"] % 2 == 0, lambda: row["x"], lambda: -row["x"])}


ROW_MAPS = [
    lambda row: row | {"x": row["x"] * 2 + 1},
    lambda row: row | {"n": row["n"] + 100, "x": row["x"] - tf.reduce_max(row["x"])},
    lambda row: row | {"t": row["t"][:4] + 1},
    branching,
]
BATCH_MAPS = [
    lambda batch: batch | {"x": batch["x"] * 2},
    lambda batch: batch | {"x": batch["x"] + batch["x"][::-1]},
    lambda batch: batch | {"n": batch["n"] + tf.reduce_min(batch["n"])},
]


class RandomSteps:
    """Makes the same calls on any dataset of `source`'s rows."""

    def __init__(self, seed, *, may_fail=False):
        self.rng, self._may_fail = random.Random(seed), may_fail
        self.calls, self.batched, self._ragged = [], False, False
        for _ in range(self.rng.randint(1, 6)):
            self._step()

    def _add(self, method, *arguments, **keywords):
        self.calls.append((method, arguments, keywords))

    def batch(self):
        rng, self.batched = self.rng, True
        size, drop = rng.choice([1, 3, 4, 8]), rng.random() < 0.3
        kind = rng.choice(
            ["batch", "ragged_batch"] + 2 * ["padded_batch", "buckets"] * (not self._ragged)
        )
        if kind == "buckets":
            self._add(
                "bucket_by_sequence_length",
                lambda row: tf.shape(row["t"])[0],
                [2, 5, 9],
                [size, 2, 3, 2],
                pad_to_bucket_boundary=rng.random() < 0.3,
                drop_remainder=drop,
            )
            return
        if kind == "batch" and not self._ragged:
            self._add(
                "map", lambda row: row | {"t": tf.ensure_shape(tf.pad(row["t"], [[0, 2]])[:2], [2])}
            )
        self._ragged |= kind == "ragged_batch"
        self._add(kind, size, drop_remainder=drop)

    def _step(self):
        rng, n = self.rng, self.rng.randint(2, 5)
        kind = rng.choice(
            "map map map filter filter shuffle shuffle batch batch batch skip take shard repeat "
            "cache prefetch with_options enumerate ignore_errors take_while interleave".split()
        )
        if kind == "batch" and self.batched:
            self.batched = False
            self._add("unbatch")
        elif kind == "batch":
            self.batch()
        elif kind == "map":
            maps = (BATCH_MAPS if self.batched else ROW_MAPS) + 2 * [checked] * self._may_fail
            self._add("map", rng.choice(maps), num_parallel_calls=rng.choice([None, 2, AUTOTUNE]))
        elif kind == "filter":
            self._add("filter", lambda row: tf.reduce_sum(row["n"]) % n > 0)
        elif kind == "take_while":
            self._add(kind, lambda row: tf.reduce_sum(row["n"]) % (7 * n + 20) != 25)
        elif kind == "interleave":
            self._add(kind, lambda row: tf.data.Dataset.from_tensors(row).repeat(n // 2), n - 1)
        elif kind == "shuffle":
            self._add(
                kind,
                rng.choice([1, 4, 9, 100]),
                seed=n,
                reshuffle_each_iteration=rng.random() < 0.8,
            )
        elif kind == "enumerate":
            self._add(kind, n)
            self._add("map", lambda i, row: row | {"n": row["n"] + 1000 * i})
        else:
            arguments = {
                "skip": [n],
                "take": [n * (2 if self.batched else 7)],
                "shard": [2, n % 2],
                "repeat": [n - 1],
                "prefetch": [n],
                "with_options": [tf.data.Options()],
            }
            self._add(kind, *arguments.get(kind, []))

    def has(self, method):
        return any(call[0] == method for call in self.calls)

    def __call__(self, dataset):
        for method, arguments, keywords in self.calls:
            arguments = [unconverted(a) if callable(a) else a for a in arguments]
            dataset = getattr(dataset, method)(*arguments, **keywords)
        return dataset

    def __repr__(self):
        return repr(
            [(m, *(getattr(a, "__name__", a) for a in args), kw) for m, args, kw in self.calls]
        )


def as_lists(element):
    return tf.nest.map_structure(
        lambda v: v.to_list() if isinstance(v, tf.RaggedTensor) else v.numpy().tolist(), element
    )


def outcomes(iterator, *, after_errors=False):
    """Each element, or the type of the error in its place."""
    found = []
    while True:
        try:
            found.append(as_lists(next(iterator)))
        except StopIteration:
            return found
        except tf.errors.OpError as error:
            found.append(type(error).__name__)
            if not after_errors:
                return found


def without_added_prefetch(dataset):
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def check_equals_stock(seed, path):
    chosen = RandomSteps(seed, may_fail=seed % 2)
    ours, stock = chosen(tfsnap.load(path)), without_added_prefetch(chosen(source()))
    assert isinstance(ours, tfsnap.Dataset), chosen
    assert ours.element_spec == stock.element_spec, chosen
    if stock.cardinality() >= 0:
        assert ours.cardinality() == stock.cardinality(), chosen
    # How far stock has read ahead when a pass is cut short decides its next seeds.
    for epoch in range(1 if chosen.has("take") or seed % 2 else 3):
        assert outcomes(iter(ours)) == outcomes(iter(stock)), (epoch, chosen)


def joined(shares):
    """The rows of one global batch, in no order."""
    return sorted(
        repr(row) for share in shares for row in zip(*(share[key] for key in "ntx"), strict=True)
    )


def check_resumes(seed, path):
    """From any step and on any number of hosts, the global batches are those of one run."""
    chosen = RandomSteps(seed, may_fail=seed % 4 == 0)
    if seed % 4 == 0:
        chosen.calls.append(("ignore_errors", (), {}))
    if not chosen.batched:
        chosen.batch()
    rng, iterator = chosen.rng, tfsnap.ResumableIterator(chosen(tfsnap.load(path)))
    states, batches = [iterator.get_state()], []
    for batch in iterator:
        batches.append(as_lists(batch))
        states.append(json.loads(json.dumps(iterator.get_state())))
    dataset = chosen(tfsnap.load(path))
    fresh = tfsnap.ResumableIterator(dataset)
    for step in rng.sample(range(len(states)), min(len(states), 3)):
        fresh.set_state(states[step])
        assert outcomes(fresh) == batches[step:], (step, chosen)

    mixes_rows = any(call[1][:1] in [(f,) for f in BATCH_MAPS[1:]] for call in chosen.calls)
    if mixes_rows and "few integers" in dataset.explain():
        return  # Where the order is a view's, a map after the batch sees only the host's rows.
    count = rng.choice([2, 3, 5])
    hosts = [tfsnap.ResumableIterator(dataset.host_shard(i, count)) for i in range(count)]
    step = rng.randrange(len(states))
    for host in hosts if step else ():
        host.set_state(states[step])
    shares = zip(*map(outcomes, hosts), strict=True)
    assert [*map(joined, shares)] == [joined([batch]) for batch in batches[step:]], (step, chosen)


def _through_text(rng, numbers):
    """Some of the strings are empty, and so are some of the lists."""
    strings = tf.strings
    flat = tf.reshape(numbers, [-1])
    text = strings.reduce_join(tf.where(flat > 0.3, strings.as_string(flat), ""), separator=" ")
    words = strings.split(text, rng.choice([None, " ", "."]))
    words = rng.choice([lambda: words, lambda: strings.ngrams(words, 2), lambda: words[1:]])()
    ids = strings.to_hash_bucket_fast(words, 5)
    counted = rng.choice([lambda: ids, lambda: tf.math.bincount(ids, minlength=5, maxlength=5)])()
    return tf.cast(counted, tf.float32)


def random_expression(rng, leaves):
    """A tensor made of others by random ops, among them those that treat a batch otherwise."""
    a, b = rng.choice(leaves), rng.choice(leaves)
    axis = rng.randrange(-a.shape.rank, a.shape.rank) if a.shape.rank else None
    some_axis = rng.choice([axis, None])
    return rng.choice(
        [
            lambda: rng.choice([tf.add, tf.multiply, tf.maximum, tf.subtract])(a, b),
            lambda: a + tf.constant(np.arange(rng.choice([1, 2, 3])), tf.float32)[:, None],
            lambda: rng.choice([tf.reduce_sum, tf.reduce_max, tf.reduce_min])(
                a, some_axis, rng.random() < 0.5
            ),
            lambda: tf.where(a > 0.3, a, b),
            lambda: tf.reshape(a, rng.choice([[-1], [1, -1], [-1, 1], [3, -1]])),
            lambda: tf.transpose(a),
            lambda: tf.expand_dims(a, rng.randint(-1, a.shape.rank)),
            lambda: tf.squeeze(a),
            lambda: a[rng.choice([0, -1, slice(1, None), slice(None, None, -1), None, (..., 0)])],
            lambda: tf.stack([a, b], rng.randint(-1, 0)),
            lambda: tf.concat([a, b], axis or 0),
            lambda: tf.reverse(a, [axis or 0]),
            lambda: tf.cumsum(a, axis or 0, reverse=rng.random() < 0.5),
            lambda: tf.tile(a, [2] * a.shape.rank),
            lambda: tf.pad(a, [[1, 0]] * a.shape.rank),
            lambda: tf.gather(a, tf.cast(tf.abs(b), tf.int32) % 2, axis=axis or 0),
            lambda: tf.one_hot(tf.cast(a, tf.int32), 2, axis=rng.randint(-1, 0)),
            lambda: tf.cast(tf.argmax(a, axis or 0), tf.float32),
            lambda: a * tf.cast(tf.size(b), tf.float32),
            lambda: a + tf.cast(tf.shape(b)[0], tf.float32),
            lambda: tf.cond(tf.reduce_sum(b) > 1, lambda: a, lambda: -a),
            lambda: tf.broadcast_to(a, [2, *a.shape]),
            lambda: tf.cond(tf.reduce_sum(b) > 1, lambda: tf.sort(a), lambda: a),
            lambda: tf.boolean_mask(tf.reshape(a, [-1]), tf.reshape(a, [-1]) > 0.3),
            lambda: tf.roll(a, tf.cast(tf.reduce_sum(b), tf.int32), axis or 0),
            lambda: _through_text(rng, a),
        ]
    )()


def random_function(seed):
    @unconverted
    def function(row):
        rng = random.Random(seed)
        leaves = [row["x"], tf.cast(row["n"] % 4, tf.float32), row["x"][:, None] * [1.0, 2.0]]
        if rng.random() < 0.2:
            leaves.append(tf.cast(row["t"], tf.float32))
        for _ in range(rng.randint(2, 7)):
            with contextlib.suppress(ValueError, TypeError, IndexError):  # The shapes do not fit.
                made = random_expression(rng, leaves[-3:])
                leaves += [made] if made.shape.rank is not None else []
        return leaves[-1], leaves[-2]

    return function


def check_function(seed, path):
    """Says whether the function has a batched form. Its values are exact in floats."""
    ours, stock = (
        d.map(random_function(seed)).ragged_batch(random.Random(seed).choice([1, 2, 3, 16]))
        for d in (tfsnap.load(path), source())
    )
    assert outcomes(iter(ours)) == outcomes(iter(stock)), ours.explain()
    return "row by row  " not in ours.explain()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--first_seed", type=int, default=0)
    arguments = parser.parse_args()
    counts, deadline = collections.Counter(), time.monotonic() + 60 * arguments.minutes
    with tempfile.TemporaryDirectory() as folder:
        tfsnap.distributed_save(source(), f"{folder}/rows").wait()
        for seed in itertools.count(arguments.first_seed):
            for check in (check_equals_stock, check_resumes, check_function):
                try:
                    check(seed, f"{folder}/rows")
                    counts["passed"] += 1
                except Exception as error:
                    counts["failed"] += 1
                    summary = traceback.format_exception_only(error)[0].strip()[:900]
                    print(f"{check.__name__} fails for seed {seed}: {summary}", flush=True)
            if time.monotonic() > deadline:
                break
    print(f"Up to seed {seed}: {dict(counts)}.")
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
