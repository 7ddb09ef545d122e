"""Writes and checks one of each thing that tfsnap stores.

    python stored_data.py write FOLDER
    python stored_data.py check FOLDER

tests/golden/v1 was made this way. It is never made again: a new format gets a new folder.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import tfsnap
from common import Dataset, ints, rows, stock_load

CODECS = ("none", "snappy", "gzip", "zlib")


def source():
    def element(n):
        return {
            "n": n,
            "text": tf.strings.as_string(n),
            "tokens": tf.fill([n * 9], n),
            "ragged": tf.ragged.range([n % 3]),
        }

    # `scan` makes it one part, and so one small chunk.
    return Dataset.range(12).scan(0, lambda state, n: (state, element(n)))


def view(folder):
    numbers = tfsnap.load(folder / "snappy", columns=["n"])
    mixed = tfsnap.mix(
        [numbers.global_shuffle(7).repeat(), numbers.global_shuffle().repeat()], [2, 1], 5
    )
    return mixed.batch(4).take(6).map(lambda batch: batch["n"])


def iterators(folder, global_seed=None):
    """With a global seed they all have one order."""

    def build():
        tf.random.set_seed(global_seed)
        dataset = view(folder)
        tf.random.set_seed(None)
        return dataset

    return {
        "plain": iter(build()),
        "resumable": tfsnap.ResumableIterator(build()),
        "distributed": iter(tfsnap.distribute(tf.distribute.get_strategy(), build())),
    }


def write(folder):
    for codec in CODECS:
        tfsnap.distributed_save(source(), folder / codec, compression=codec).wait()
    live = iterators(folder, global_seed=1)
    for iterator in live.values():
        next(iterator)
    tf.train.Checkpoint(**live).write(str(folder / "checkpoint"))
    (folder / "serialized").write_bytes(tfsnap.serialize_iterator(live["plain"]).numpy())
    notes = {"state": live["resumable"].get_state(), "rest": ints(live["plain"])}
    (folder / "notes.json").write_text(json.dumps(notes) + "\n")
    for row in range(2):
        tfsnap.append_slices(folder / "appended", ["v"], [f"2 2 {row},1:-"], [[[row, -7]]])


def check(folder):
    for codec in CODECS:
        assert (
            rows(tfsnap.load(folder / codec)) == rows(stock_load(folder / codec)) == rows(source())
        )
    assert len(tfsnap.load(folder / "gzip", columns=["tokens"]).pack(100)) == 6
    notes = json.loads((folder / "notes.json").read_text())
    restored, others = iterators(folder), iterators(folder)
    tf.train.Checkpoint(**restored).read(str(folder / "checkpoint")).assert_consumed()
    tfsnap.restore_iterator(others["plain"], (folder / "serialized").read_bytes())
    others["resumable"].set_state(notes["state"])
    for iterator in (*restored.values(), others["plain"], others["resumable"]):
        assert ints(iterator) == notes["rest"]
    with tempfile.TemporaryDirectory() as scratch:
        file = str(shutil.copy(folder / "appended", scratch))
        tfsnap.merge_appended_slices(file)
        merged = tf.raw_ops.RestoreV2(
            prefix=file, tensor_names=["v"], shape_and_slices=[""], dtypes=[tf.int32]
        )
        assert ints(merged) == [[[0, -7], [1, -7]]]


if __name__ == "__main__":
    for action, name in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        {"write": write, "check": check}[action](Path(name))
