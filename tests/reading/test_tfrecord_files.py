"""`TFRecordDataset` reads TFRecord files in place. Stock's is the oracle."""

import gzip
import itertools
import json
import os
import pickle
import random
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import (
    ROOT,
    Dataset,
    check_restores_at_every_step,
    check_resumes_on_other_hosts,
    contents,
    flip_bit,
    parts_of,
    write_records,
)

COUNTS = [7, 0, 12, 1, 9, 4]
AUTOTUNE = tf.data.AUTOTUNE


def records(dataset):
    return [each if isinstance(each, bytes) else each.numpy() for each in dataset]


@pytest.fixture
def files(tmp_path):
    return write_records(tmp_path / "data", COUNTS)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The default folder for indexes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/tfsnap/indexes"


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_both_packages_give_stocks_records_in_stocks_order(compression, tmp_path, index):
    rng = random.Random(0)
    for case in range(6):
        counts = [rng.choice([0, 1, 2, 5, 40]) for _ in range(rng.randint(1, 9))]
        sizes = [rng.choice([0, 3, 200, 70_000]) for _ in range(sum(counts))]
        files = write_records(
            tmp_path / str(case),
            counts,
            compression,
            lambda n, s=sizes: (b"%d," % n * s[n])[: s[n]],
        )
        for reads in (None, 1, 2, 5, AUTOTUNE):
            expected = records(tf.data.TFRecordDataset(files, compression, None, reads))
            for package in (tfsnap, npsnap):
                assert records(package.TFRecordDataset(files, compression, None, reads)) == expected
    assert not index.exists()


def test_names_come_in_any_form_that_stock_takes(files):
    expected = records(tf.data.TFRecordDataset(files))
    pattern = files[0].replace("00000", "*")
    for names in (
        tuple(map(Path, files)),
        tf.constant(files),
        [files[:3], files[3:]],
        Dataset.from_tensor_slices(files),
        Dataset.from_tensor_slices(files).map(tf.strings.strip),
        Dataset.list_files(pattern, shuffle=False),
        tfsnap.Dataset.list_files(pattern, shuffle=False),
    ):
        dataset = tfsnap.TFRecordDataset(names)
        assert isinstance(dataset, tfsnap.Dataset) and records(dataset) == expected
    assert records(npsnap.TFRecordDataset(npsnap.Dataset.list_files(pattern, False))) == expected
    but_first = npsnap.Dataset.list_files(files[0].replace("00000", "0000[^0]"), False)
    assert records(npsnap.TFRecordDataset(but_first)) == expected[7:]
    assert records(tfsnap.TFRecordDataset(files[0])) == expected[:7]


@pytest.mark.parametrize("global_seed, seed", [(None, 3), (5, None), (5, 3)])
def test_shuffled_names_give_stocks_order_in_each_epoch(global_seed, seed, files):
    def epochs(list_files, read):
        tf.random.set_seed(global_seed)
        dataset = read(list_files(files[0].replace("00000", "*"), seed=seed).repeat(2).skip(1))
        return [records(dataset) for _ in range(3)]

    def interleaved(names):
        return names.interleave(tf.data.TFRecordDataset, 3, 2, AUTOTUNE)

    try:
        expected = epochs(Dataset.list_files, tf.data.TFRecordDataset)
        assert epochs(Dataset.list_files, tfsnap.TFRecordDataset) == expected
        assert epochs(tfsnap.Dataset.list_files, tfsnap.TFRecordDataset) == expected
        assert epochs(tfsnap.Dataset.list_files, interleaved) == epochs(
            Dataset.list_files, interleaved
        )
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize("package", [tfsnap, npsnap])
def test_only_what_needs_an_index_builds_one(package, files, index):
    before, dataset = contents(Path(files[0]).parent), package.TFRecordDataset(files)
    assert len(list(dataset.shuffle(5).take(3))) == 3 and "part-00000" in repr(dataset)
    assert dataset.cardinality() == dataset.global_shuffle(1).batch(2).cardinality() == -2
    assert not index.exists()
    assert len(dataset) == 33 and len(dataset.batch(5)) == 7
    built = {file: file.stat().st_mtime_ns for file in index.iterdir()}
    assert len(built) == len(files) and len(package.TFRecordDataset(files)) == 33
    assert built == {file: file.stat().st_mtime_ns for file in index.iterdir()}
    assert before == contents(Path(files[0]).parent)


@pytest.mark.parametrize("reads", [None, 3])
def test_it_is_a_source_like_a_snapshot(reads, files, index):
    expected = records(tf.data.TFRecordDataset(files, num_parallel_reads=reads))
    ours = tfsnap.TFRecordDataset(files, num_parallel_reads=reads)
    assert [ours[n].numpy() for n in range(-33, 33)] == expected * 2
    assert records(ours.select([5, 30])) == [expected[5], expected[30]]
    shuffled = ours.global_shuffle(1)
    first, second = records(shuffled), records(shuffled)
    assert first != second and sorted(first) == sorted(second) == sorted(expected)
    assert records(npsnap.TFRecordDataset(files).global_shuffle(1)) == first
    train, held_out = map(records, ours.split([2 / 3, 1 / 3]))
    assert (len(train), len(held_out)) == (22, 11) and sorted(train + held_out) == sorted(expected)
    mixed = tfsnap.mix([ours.take(3).repeat(), shuffled.at_epoch(0)], [1, 1]).take(20)
    assert [each for each in records(mixed) if each in first[:10]][-3:] != []
    assert records(pickle.loads(pickle.dumps(shuffled))) == first


def test_a_split_of_shuffled_files_keeps_its_sides_and_has_new_orders(files, index):
    names = tfsnap.Dataset.list_files(files[0].replace("00000", "*"))
    train, _ = tfsnap.TFRecordDataset(names).split([0.8, 0.2])
    first, second = records(train), records(train)
    in_order = records(tfsnap.TFRecordDataset(files).split([0.8, 0.2])[0])
    assert first != second and sorted(first) == sorted(second) == sorted(in_order)


PIPELINES = {
    "in order": lambda read, names: read(names(False)),
    "turns": lambda read, names: read(names(True), num_parallel_reads=3).shuffle(7),
    "autotune": lambda read, names: read(names(True), num_parallel_reads=AUTOTUNE).repeat(2),
    "global": lambda read, names: read(names(True)).global_shuffle(2),
}


@pytest.mark.parametrize(
    "name, compression", [*((name, None) for name in PIPELINES), ("turns", "GZIP")]
)
def test_a_state_restores_on_any_number_of_hosts(name, compression, tmp_path, index):
    pattern = write_records(tmp_path / "data", COUNTS, compression)[0].replace("00000", "*")

    def make():
        def read(names, **options):
            return tfsnap.TFRecordDataset(names, compression, **options)

        return PIPELINES[name](read, lambda shuffle: tfsnap.Dataset.list_files(pattern, shuffle))

    check_resumes_on_other_hosts(make)
    check_restores_at_every_step(lambda: iter(make().batch(9).host_shard(0, 1)), tmp_path)


def test_a_state_goes_from_one_package_to_the_other(files):
    def make(package):
        return iter(package.TFRecordDataset(files, num_parallel_reads=2).shuffle(6, seed=1))

    first, second = make(tfsnap), make(npsnap)
    for _ in range(11):
        next(first)
    second.load_state_dict(first.get_state())
    assert records(second) == records(first)


@pytest.mark.parametrize("shuffles", [False, True])
def test_a_copy_takes_a_state_and_a_rewritten_file_does_not(shuffles, files, tmp_path, index):
    def make(names):
        dataset = tfsnap.TFRecordDataset(names)
        return iter(dataset.global_shuffle(1) if shuffles else dataset)

    first = make(files)
    next(first), next(first)
    state, rest = first.get_state(), records(first)
    copy = make(sorted(shutil.copytree(tmp_path / "data", tmp_path / "copy").iterdir()))
    copy.set_state(state)
    assert records(copy) == rest

    times = os.stat(files[2])
    write_records(tmp_path / "data", COUNTS, make=lambda n: b"RECORD %d" % n)
    os.utime(files[2], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert all(each.startswith(b"RECORD") for each in records(make(files)))
    with pytest.raises(tf.errors.FailedPreconditionError, match="other TFRecord files"):
        make(files).set_state(state)


def test_compressed_files_refuse_random_access_and_show_the_save(tmp_path, save):
    files = write_records(tmp_path / "data", COUNTS, "GZIP")
    dataset = tfsnap.TFRecordDataset(files, "gzip")
    for use in (dataset.global_shuffle, lambda: dataset[0], lambda: len(dataset)):
        with pytest.raises(TypeError, match=r"GZIP.*distributed_save\(tfsnap.TFRecordDataset"):
            use()
    npsnap.save(npsnap.TFRecordDataset(files, "GZIP"), tmp_path / "np").wait()
    assert (
        records(tfsnap.load(save(dataset)))
        == records(tfsnap.load(tmp_path / "np"))
        == records(dataset)
    )


def test_files_are_saved_in_parallel_and_in_any_order(files, save, index):
    many = save(tfsnap.TFRecordDataset(files * 3).map(tf.strings.upper))
    assert parts_of(many) > 1 and len(tfsnap.load(many)) == 99
    shuffled = tfsnap.TFRecordDataset(files).global_shuffle(1)
    assert records(tfsnap.load(save(shuffled))) == records(shuffled)


@pytest.mark.parametrize("damage", ["cut", "length", "payload"])
def test_damage_names_the_file_and_the_offset(damage, files, index):
    file, offset = Path(files[2]), 3 * (16 + len(b"record 7"))
    if damage == "cut":
        file.write_bytes(file.read_bytes()[: offset + 14])
    else:
        flip_bit(file, offset + (1 if damage == "length" else 14))
    dataset, where = tfsnap.TFRecordDataset(files), f"{file} is damaged: at byte {offset}"
    iterator = iter(dataset)
    assert len(list(itertools.islice(iterator, 10))) == 10
    for use in (
        lambda: next(iterator),
        lambda: len(dataset),
        lambda: list(dataset.global_shuffle()),
    ):
        with pytest.raises(tf.errors.DataLossError, match=where):
            use()
    with pytest.raises(npsnap.errors.DataLossError, match=where):
        list(npsnap.TFRecordDataset(files))
    assert records(dataset.ignore_errors()) == records(
        tf.data.TFRecordDataset(files).ignore_errors()
    )


def test_mistakes_get_their_remedies(files, tmp_path):
    Path(files[0]).write_bytes(gzip.compress(Path(files[0]).read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match="compression_type"):
        list(tfsnap.TFRecordDataset(files))
    with pytest.raises(tf.errors.NotFoundError, match="list_files"):
        list(tfsnap.TFRecordDataset(tmp_path / "*.tfrecord"))
    with pytest.raises(ValueError, match="GZIP"):
        tfsnap.TFRecordDataset(files, "snappy")
    with pytest.raises(npsnap.errors.InvalidArgumentError, match="No files matched"):
        npsnap.Dataset.list_files(tmp_path / "*/nothing*")


def test_a_damaged_or_unwritable_index_is_built_again(files, tmp_path):
    folder, expected = tmp_path / "index", records(tf.data.TFRecordDataset(files))
    assert len(npsnap.TFRecordDataset(files, index=folder)) == 33
    for position, file in zip((0, 20, 45, -1, 9, 50), folder.iterdir(), strict=True):
        flip_bit(file, position)
    for place in (folder, Path(files[0]) / "no folder"):
        assert npsnap.TFRecordDataset(files, index=place)[[*range(33)]].tolist() == expected


def test_the_index_is_small_and_keeps_its_format(tmp_path):
    golden = ROOT / "tests/golden/v3/records"
    assert len(npsnap.TFRecordDataset(golden / "records.tfrecord", index=tmp_path / "a")) == 90
    (built,) = (tmp_path / "a").iterdir()
    assert built.read_bytes() == (golden / "records.index").read_bytes()
    iterator = iter(
        npsnap.TFRecordDataset(golden / "records.tfrecord", index=tmp_path / "a").global_shuffle(1)
    )
    notes = json.loads((golden / "notes.json").read_text())
    iterator.load_state_dict(notes["state"])
    assert [int(each.split()[0]) for each in iterator] == notes["rest"]
    large = write_records(tmp_path / "large", [40_000], make=lambda n: bytes(100))
    assert len(npsnap.TFRecordDataset(large, index=tmp_path / "b")) == 40_000
    assert sum(map(len, contents(tmp_path / "b").values())) < os.path.getsize(large[0]) / 1000


@pytest.mark.slow
def test_many_ranks_build_each_index_once(tmp_path, processes):
    files = write_records(tmp_path / "data", [300] * 40, make=lambda n: bytes(5000))
    code = """
    import glob, os, sys, npsnap
    files = sorted(glob.glob(sys.argv[1] + "/data/*"))
    print(len(npsnap.TFRecordDataset(files, index=sys.argv[1] + "/index")))
    print(sorted(os.stat(f).st_ino for f in glob.glob(sys.argv[1] + "/index/*.index")))
    """
    ranks = [processes.script(code, tmp_path, header="") for _ in range(4)]
    (output,) = set(map(processes.finish, ranks))  # A second build would have made another inode.
    assert output.startswith("12000\n") and len(os.listdir(tmp_path / "index")) == len(files)


def test_head_shows_examples_decoded(tmp_path, save, processes):
    example = tf.train.Example()
    example.features.feature["name"].bytes_list.value.append("café".encode())
    example.features.feature["ids"].int64_list.value.extend([3, -1])
    example.features.feature["score"].float_list.value.append(0.5)
    (file,) = write_records(tmp_path / "data", [3], make=lambda n: example.SerializeToString())
    line = "Example{'ids': [ 3, -1], 'name': ['café'], 'score': [0.5]}\n"
    for path in (file, save(tfsnap.TFRecordDataset(file))):
        assert processes.finish(processes.start("-m", "npsnap", "head", "-n2", path)) == line * 2
