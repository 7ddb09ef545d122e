"""`from_sequence` over a loaded snapshot, by which Python makes one snapshot from another."""

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from record_files import as_lists

pytestmark = pytest.mark.slow


def test_the_rows_come_as_they_are_indexed(save):
    def element(n):
        return {
            "n": tf.cast(n, tf.int32),
            "text": tf.as_string(n),
            "r": tf.ragged.range([n % 3, 1]),
        }

    rows = tfsnap.load(save(Dataset.range(200).map(element))).global_shuffle()
    copy = tfsnap.from_sequence(rows, num_processes=2)
    assert copy.element_spec == rows.element_spec and len(copy) == 200
    assert as_lists(copy) == as_lists(rows[i] for i in range(200))


def test_a_save_resumes_only_on_the_same_rows(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"

    def derive(rows):
        signature = tf.TensorSpec([], tf.int64)
        dataset = tfsnap.from_sequence(
            rows, lambda n: 12 // int(n), output_signature=signature, num_processes=1
        )
        tfsnap.distributed_save(dataset, target, resume=True, max_errors=1).wait(120)

    tfsnap.distributed_save(Dataset.range(4), source).wait(120)
    for _ in range(2):
        derive(tfsnap.load(source).take(3))
        assert ints(tfsnap.load(target)) == [12, 6]
    with pytest.raises(tf.errors.FailedPreconditionError, match="another pipeline"):
        derive(tfsnap.load(source).skip(1))
    tfsnap.distributed_save(Dataset.range(1, 5), source, overwrite=True).wait(120)
    with pytest.raises(tf.errors.FailedPreconditionError, match="source/tfsnap/plan' has changed"):
        derive(tfsnap.load(source).take(3))


def test_a_save_does_not_overwrite_the_snapshot_that_it_reads(save):
    path = save(Dataset.range(3))
    with pytest.raises(ValueError, match="onto its own source"):
        tfsnap.distributed_save(tfsnap.from_sequence(tfsnap.load(path)), path, overwrite=True)
    assert ints(tfsnap.load(path)) == [0, 1, 2]


def test_a_dataset_with_no_index_or_no_end_is_refused(hundred):
    with pytest.raises(TypeError, match=r"rows have an index.*`map`"):
        tfsnap.from_sequence(tfsnap.load(hundred).map(tf.square), int)
    with pytest.raises(ValueError, match="endless `repeat`"):
        tfsnap.from_sequence(tfsnap.load(hundred).repeat(), int)
