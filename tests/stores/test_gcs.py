"""Snapshots on GCS, through TensorFlow's real client and a server on loopback."""

import re
import threading

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, chunk_files, ints, wait_until, write_records
from gcs_server import GcsServer
from npsnap._fs import files

pytestmark = pytest.mark.slow


@pytest.fixture
def store():
    with GcsServer() as running:
        yield running


@pytest.mark.long
def test_only_what_is_needed_is_fetched_and_other_reads_keep_their_buffer(store, save):
    tokens = np.random.default_rng(0).integers(0, 50_000, (4000, 1024), np.int32)
    local = save(Dataset.from_tensor_slices(tokens), compression=None)
    remote = store.upload(local)
    for step in (lambda dataset: dataset, lambda dataset: dataset.global_shuffle(1)):
        store.bytes_sent = 0
        got = np.concatenate(list(step(tfsnap.load(remote)).batch(256)))
        assert tokens.nbytes < store.bytes_sent < 1.3 * tokens.nbytes
        assert np.array_equal(got, np.concatenate(list(step(tfsnap.load(local)).batch(256))))

    name, store.bytes_sent = f"{local.name}/chunks/{chunk_files(local)[0].name}", 0
    with tf.io.gfile.GFile(f"{store.root}/{name}", "rb") as file:
        file.read(1)
    assert store.bytes_sent == len(store.objects[name])

    store.objects[name] = store.objects[name][::-1]
    with pytest.raises(tf.errors.DataLossError, match=re.escape(f"{store.root}/{name}")):
        tfsnap.load(remote)[0]


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_a_stock_snapshot_is_read_in_few_requests(compression, store, tmp_path):
    tokens = np.random.default_rng(0).integers(0, 50_000, (5000, 1024), np.int32)
    Dataset.from_tensor_slices(tokens).save(str(tmp_path), compression)
    dataset = tfsnap.load(store.upload(tmp_path))
    assert np.array_equal(np.concatenate(list(dataset.batch(256))), tokens)
    # Once to find its elements, and once to read them.
    reads = [request for request in store.requests if request.endswith(".snapshot")]
    assert len(reads) < 30 and store.bytes_sent < 2.2 * tokens.nbytes
    assert np.array_equal(dataset[[4999, 0, 1234]], tokens[[4999, 0, 1234]])


def test_a_save_is_followed_resumed_and_overwritten_though_each_request_fails_once(store):
    store.fault = lambda request: store.requests.count(request) == 1 and 429
    path = f"{store.root}/a b/numbers"
    follower = iter(tfsnap.load(path, tf.TensorSpec([], tf.int64), wait=True, timeout=60))
    with GatedSave(path, stop=3, total=9):
        assert int(next(follower)) == 0
        with pytest.raises(tf.errors.AlreadyExistsError):
            tfsnap.distributed_save(Dataset.range(3), path)
    with GatedSave(path, stop=3, total=9, resume=True) as save:
        save.finish()
    assert ints(follower) == list(range(1, 9))
    assert not [name for name in store.objects if "staging" in name]
    tfsnap.distributed_save(Dataset.from_tensors(7), path, overwrite=True).wait(120)
    assert ints(tfsnap.load(path)) == [7]


def test_tfrecord_files_are_read_in_order_and_shuffled(store, tmp_path):
    local = write_records(tmp_path / "data", [900, 700])
    folder, expected = store.upload(tmp_path / "data"), ints(tf.data.TFRecordDataset(local))
    remote = tfsnap.TFRecordDataset(tfsnap.Dataset.list_files(f"{folder}/*", shuffle=False))
    assert ints(remote) == expected and sorted(ints(remote.global_shuffle(1))) == sorted(expected)


def test_a_small_file_that_is_missing_is_named(store, save):
    remote = store.upload(save(Dataset.from_tensors(7)))
    del store.objects[next(name for name in store.objects if "/chunks/" in name)]
    with pytest.raises(tf.errors.DataLossError, match="chunk_0_0_1 is missing"):
        tfsnap.load(remote)[0]


def test_a_read_is_tried_as_often_as_the_client_is_set_to_and_costs_no_row(hundred):
    with GcsServer(retries=2) as store:
        dataset = tfsnap.load(store.upload(hundred))
        iterator = iter(dataset)
        store.fault = lambda request: "/chunks/" in request and 503
        with pytest.raises(tf.errors.UnavailableError, match=f"{store.root}/hundred/chunks/.*503"):
            dataset[0]
        assert sum("/chunks/" in request for request in store.requests) == 3
        with pytest.raises(tf.errors.UnavailableError):
            next(iterator)
        store.fault = lambda request: None
        assert ints(iterator) == list(range(100))


def test_a_reader_that_is_dropped_does_not_sit_out_the_clients_pauses(save, hundred):
    with GcsServer(pause=3600) as store:
        paths = [store.upload(hundred), store.upload(save(Dataset.range(100)))]
        store.fault = lambda request: "snapshot0/chunks/" in request and 503
        iterator = iter(tfsnap.load(paths).batch(10))
        assert ints(next(iterator) for _ in range(3))[-1][-1] == 29
        wait_until(lambda: any(map(store.fault, store.requests)))
        dropping = threading.Thread(target=(held := [iterator]).clear, daemon=True)
        del iterator
        dropping.start(), dropping.join(60)
        assert not held and not dropping.is_alive()


def test_a_claim_that_is_held_up_by_retries_does_not_replace_a_rivals(store):
    def rival_comes_in_between(request):
        if "/upload/" in request and "claim" not in store.objects:
            store.objects["claim"] = b"theirs"
            return 503

    store.fault = rival_comes_in_between
    assert not files.create(f"{store.root}/claim", b"ours")
    assert store.objects["claim"] == b"theirs"
    assert files.create(f"{store.root}/claim", b"theirs")  # As when only the reply was lost.
    assert (
        files.create(f"{store.root}/a+b & c", b"\0ours") and store.objects["a+b & c"] == b"\0ours"
    )
    store.fault = lambda request: 403
    with pytest.raises(tf.errors.PermissionDeniedError, match=f"{store.root}/other"):
        files.create(f"{store.root}/other", b"ours")


def test_a_listing_that_fails_is_an_error(store, hundred):
    remote = store.upload(hundred)
    store.fault = lambda request: "/o?" in request and 403
    with pytest.raises(tf.errors.PermissionDeniedError):
        files.names_in(remote)
