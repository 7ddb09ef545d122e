"""`from_tensor_slices` alone is saved without making a tensor of each row, to the same bytes."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, rows
from tfsnap._write import planner

SOURCES = {
    "numbers": lambda: (np.arange(50), np.ones((50, 3, 2), np.float16), np.arange(50) % 3 == 0),
    "empty rows": lambda: (np.zeros((50, 0), np.int32), np.zeros((50, 2, 0), "S1")),
    "strings": lambda: {"a": [b"x" * n for n in range(50)], "b": [[b"", b"\xff\0"]] * 50},
    "ragged": lambda: (tf.ragged.range(np.arange(50) % 7), tf.ragged.constant([[[b"a"], []]] * 50)),
    "sparse": lambda: tf.sparse.from_dense(np.eye(50, dtype=np.int64)),
    "a slice of a tensor": lambda: tf.range(51)[1:],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_the_rows_and_their_bytes_are_those_of_any_other_pipeline(kind, save):
    source = Dataset.from_tensor_slices(SOURCES[kind]())
    paths = [save(d, compression=None) for d in (source, source.filter(lambda *_: True))]
    direct, general = (b"".join(file.read_bytes() for file in chunk_files(p)) for p in paths)
    assert direct == general
    assert rows(tfsnap.load(paths[0])) == rows(source)


def test_ragged_rows_are_stored_as_plain_bytes(save):
    values = np.arange(1000, 1040, dtype=np.int32)
    path = save(Dataset.from_tensor_slices(tf.ragged.constant([values])), compression=None)
    assert values.tobytes() in chunk_files(path)[0].read_bytes()


@pytest.mark.parametrize("is_older", [False, True])
def test_a_resume_tells_one_ragged_source_from_another(is_older, tmp_path, monkeypatch):
    def save(values):
        source = Dataset.from_tensor_slices(tf.ragged.constant(values))
        tfsnap.distributed_save(source, tmp_path / "s", resume=True).wait()

    with monkeypatch.context() as patch:
        if is_older:
            older = functools.partial(planner.fingerprint, by_digest=False)
            patch.setattr(planner, "fingerprint", older)
        save([[1, 2], [3]])
    save([[1, 2], [3]])
    for other in ([[1], [2, 3]], [[1, 2], [4]], [[3], [1, 2]]):
        with pytest.raises(tf.errors.OpError, match="pipeline"):
            save(other)
