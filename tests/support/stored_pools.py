"""Writes and checks an index with lengths, the orders of `split` and the pools, and changed states.

    python stored_pools.py write FOLDER

Each version's `pools` in tests/golden was made this way.
"""

import collections
import hashlib
import itertools
import json
import sys
from pathlib import Path

import tensorflow as tf

import tfsnap
from common import Dataset, rows


def pipelines(folder, changed=False):
    def load(times=1):
        return tfsnap.load([folder / "vectors"] * times)

    train = load().split([0.7, 0.2, 0.1], seed=3)[1]
    sources = [load(1 + changed).global_shuffle(1).repeat(), train.select([5, 1, 2]).repeat()]
    mixed = tfsnap.mix(sources, {0: [1, 1 + changed], 900: [5, 1]})
    return {
        "pack": train.pack(5).repeat().batch(3),
        "pack_examples": mixed.pack_examples(8).batch(700),
        "batch_by_tokens": mixed.batch_by_tokens(12),
    }


def digest(iterator):
    return hashlib.sha256(repr(rows(itertools.islice(iterator, 8))).encode()).hexdigest()


def record(folder, states):
    found = {}
    for name in pipelines(folder):
        first = tfsnap.ResumableIterator(pipelines(folder)[name])
        second = tfsnap.ResumableIterator(pipelines(folder, changed=True)[name])
        found[name] = [digest(first)]
        second.set_state(states.setdefault(name, first.get_state()), strict=False)
        found[name].append(digest(second))
        second.set_state(states.setdefault(f"{name}, changed", second.get_state()))
        found[name].append(digest(second))
    return found


def within_a_pool(folder, states):
    """From the first pool, and from one that a restore reaches only by going on from a bookmark."""
    found = {}
    for steps in (3, 290):
        rows = tfsnap.load(folder / "vectors").global_shuffle(1).repeat()
        iterator = tfsnap.ResumableIterator(rows.pack_examples(8).batch(8))
        collections.deque(itertools.islice(iterator, steps * (str(steps) not in states)), 0)
        iterator.set_state(states.setdefault(str(steps), iterator.get_state()))
        iterator.set_state(iterator.get_state())
        found[str(steps)] = digest(iterator)
    return found


def write(folder):
    vectors = Dataset.range(60).map(lambda n: tf.fill([n * 7 % 6 + 1], n))
    tfsnap.distributed_save(vectors.scan(0, lambda state, v: (state, v)), folder / "vectors").wait()
    note(folder, "notes.json", record)
    note(folder, "within.json", within_a_pool)


def note(folder, name, how):
    states = {}
    (folder / name).write_text(json.dumps({"orders": how(folder, states), "states": states}) + "\n")


def check(folder, *, has_todays_pools=True):
    notes, within = (json.loads((folder / n).read_text()) for n in ("notes.json", "within.json"))
    (index,) = (folder / "vectors/tfsnap/index").iterdir()
    assert index.read_bytes()[8] == 2 and notes["states"]["pack_examples, changed"]["changes"]
    assert within_a_pool(folder, within["states"]) == within["orders"]
    found, expected = record(folder, notes["states"]), notes["orders"]
    assert found["pack"] == expected["pack"]
    assert found["batch_by_tokens"][1:] == expected["batch_by_tokens"][1:]  # In the restored pool.
    assert found == expected or not has_todays_pools


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
