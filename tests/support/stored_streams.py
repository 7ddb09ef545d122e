"""Writes and checks what version 2 of the format has added to version 1.

    python stored_streams.py write FOLDER

tests/golden/v2 was made this way.
"""

import json
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from npsnap._cli import inspection
from npsnap._format.plan import read_plan


def source(seed=1):
    return Dataset.range(60).shuffle(60, seed).scan(0, lambda state, n: (state, n))


def pipelines(folder):
    """Together they have each stage that keeps anything in a bookmark."""
    rows = tfsnap.load(folder / "rows")
    vectors = rows.map(lambda n: tf.fill([n % 5 + 1], n))
    return {
        "shuffle": rows.filter(lambda n: n % 3 > 0).shuffle(9, 1).repeat(2).batch(4),
        "buckets": vectors.bucket_by_sequence_length(tf.size, [3], [4, 2]),
        "unbatch": vectors.unbatch().enumerate().map(tf.add).skip(3).take(70).cache().batch(7),
        "mix": tfsnap.mix([rows.shuffle(5, 2), rows.filter(lambda n: n > 9)], [1, 2], 3).batch(8),
    }


def iterators(folder, name):
    return {
        "plain": iter(pipelines(folder)[name]),
        "resumable": tfsnap.ResumableIterator(pipelines(folder)[name]),
        "distributed": iter(
            tfsnap.distribute(tf.distribute.get_strategy(), pipelines(folder)[name])
        ),
    }


def write(folder):
    tfsnap.distributed_save(source(), folder / "rows").wait()
    with_error = tfsnap.from_sequence([1, 0], lambda n: 1 // n)
    tfsnap.distributed_save(with_error, folder / "python", max_errors=1, metadata=["é"]).wait()
    notes = {}
    for name in pipelines(folder):
        live = iterators(folder, name)
        for iterator in 3 * list(live.values()):
            next(iterator)
        tf.train.Checkpoint(**live).write(str(folder / name))
        notes[name] = {"state": live["resumable"].get_state()}
        notes[name] |= {kind: ints(iterator) for kind, iterator in live.items()}
    (folder / "notes.json").write_text(json.dumps(notes) + "\n")


def check(folder):
    if read_plan(str(folder / "rows")).tensorflow == tf.__version__:  # Graphs differ otherwise.
        with pytest.raises(
            tf.errors.FailedPreconditionError, match=r"shuffle`\) differs in its seed"
        ):
            tfsnap.distributed_save(source(seed=2), folder / "rows", resume=True)
    facts = inspection.inspect(str(folder / "python"))
    assert (facts["metadata"], facts["skipped"][0]["input"]) == (["é"], "item 1")
    assert not inspection.verify(str(folder / "python"), progress=False)
    for name, notes in json.loads((folder / "notes.json").read_text()).items():
        restored, other = iterators(folder, name), iterators(folder, name)["resumable"]
        tf.train.Checkpoint(**restored).read(str(folder / name)).assert_consumed()
        assert all(ints(iterator) == notes[kind] for kind, iterator in restored.items())
        other.set_state(notes["state"])
        assert notes["state"]["version"] == 2 and ints(other) == notes["resumable"]


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
