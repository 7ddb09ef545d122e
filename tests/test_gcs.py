"""Reading through TensorFlow's GCS file system, by way of a stand-in with a local disk."""

import re

import numpy as np
import pytest
import tensorflow as tf

import gcs_stand_in
import tfsnap
from support import Dataset, chunk_files, flip_bit

pytestmark = pytest.mark.slow


def test_only_what_is_needed_is_fetched_and_other_reads_keep_their_buffer(save, tmp_path):
    tokens = np.random.default_rng(0).integers(0, 50_000, (4000, 1024), np.int32)
    local = save(Dataset.from_tensor_slices(tokens), compression=None)
    remote, store = gcs_stand_in.url_of(local), gcs_stand_in.library()
    for step in (lambda dataset: dataset, lambda dataset: dataset.global_shuffle(1)):
        store.bytes_fetched()
        got = np.concatenate(list(step(tfsnap.load(remote)).batch(256)))
        assert tokens.nbytes < store.bytes_fetched() < 1.3 * tokens.nbytes
        assert np.array_equal(got, np.concatenate(list(step(tfsnap.load(local)).batch(256))))

    chunk = chunk_files(local)[0]
    with tf.io.gfile.GFile(gcs_stand_in.url_of(chunk), "rb") as file:
        file.read(1)
    assert store.bytes_fetched() == chunk.stat().st_size

    dataset = tfsnap.load(remote)
    store.fail_requests(1)
    assert np.array_equal(dataset[7], tokens[7])
    flip_bit(chunk, 100)
    with pytest.raises(tf.errors.DataLossError, match=re.escape(gcs_stand_in.url_of(chunk))):
        tfsnap.load(remote)[0]


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_a_stock_snapshot_is_read_in_few_requests(compression, tmp_path):
    tokens = np.random.default_rng(0).integers(0, 50_000, (5000, 1024), np.int32)
    Dataset.from_tensor_slices(tokens).save(str(tmp_path), compression)
    remote, store = gcs_stand_in.url_of(tmp_path), gcs_stand_in.library()
    store.requests_made(), store.bytes_fetched()
    dataset = tfsnap.load(remote)
    assert np.array_equal(np.concatenate(list(dataset.batch(256))), tokens)
    # Once to find its elements, and once to read them.
    assert store.requests_made() < 30 and store.bytes_fetched() < 2.2 * tokens.nbytes
    assert np.array_equal(dataset[[4999, 0, 1234]], tokens[[4999, 0, 1234]])
