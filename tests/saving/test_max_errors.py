"""Inputs that raise are left out and recorded, and no others."""

import json

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, chunk_files, costly_identity, ints, parts_of
from npsnap._cli import inspection
from npsnap._format.skipped import read_skipped

BAD = (7, 8, 41)
GOOD = [n for n in range(60) if n not in BAD]


def checked(n):
    with tf.control_dependencies([tf.debugging.assert_none_equal(n, tf.constant(BAD, tf.int64))]):
        return costly_identity(n)


def parsed():
    texts = ["bad" if n in BAD else str(n) for n in range(60)]
    return Dataset.from_tensor_slices(texts).map(lambda text: tf.strings.to_number(text, tf.int64))


def in_python(n):
    return {True: n}[int(n) not in BAD]


SOURCE = Dataset.range(60)
PIPELINES = {
    "map": (lambda: SOURCE.map(checked, 2).prefetch(2), GOOD),
    "batch": (
        lambda: SOURCE.map(checked).batch(4),
        [[n for n in GOOD if n // 4 == k] for k in range(15)],
    ),
    "one part": (
        lambda: (
            SOURCE.map(checked).unique().batch(19).apply(tf.data.experimental.assert_cardinality(4))
        ),
        [GOOD[:19], GOOD[19:38], GOOD[38:]],
    ),
    "in the source": (lambda: parsed().take(99).map(costly_identity), GOOD),
    "batch in the source": (
        lambda: parsed().batch(3).take(99).map(costly_identity).unbatch(),
        GOOD,
    ),
    "zip": (lambda: Dataset.zip(SOURCE.map(checked), SOURCE), [[n, n] for n in GOOD]),
    "py_function": (lambda: SOURCE.map(lambda n: tf.py_function(in_python, [n], tf.int64)), GOOD),
    "after Python": (lambda: tfsnap.from_sequence(range(60)).map(checked), GOOD),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_only_the_inputs_that_raise_are_left_out(name, tmp_path):
    make, want = PIPELINES[name]
    with pytest.raises(tf.errors.OpError, match="max_errors=2"):
        tfsnap.distributed_save(make(), tmp_path / "s", max_errors=2).wait(120)
    job = tfsnap.distributed_save(make(), tmp_path / "s", max_errors=3, resume=True)
    job.wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == want and job.progress().skipped == 3
    if "source" not in name:
        assert [int(s.input.split()[-1]) for s in read_skipped(str(tmp_path / "s"))] == [*BAD]
    assert (parts_of(tmp_path / "s") == 1) == (name in ("one part", "py_function"))


def test_a_corrupt_or_missing_jpeg_costs_only_itself(tmp_path, address):
    paths = [tmp_path / f"{n}.jpg" for n in range(40)]
    for n, path in enumerate(paths):
        path.write_bytes(tf.io.encode_jpeg(tf.zeros([n + 1, 1, 3], tf.uint8)).numpy())
    paths[33].write_bytes(b"no JPEG")
    paths[38].unlink()
    dataset = Dataset.from_tensor_slices(list(map(str, paths)))
    dataset = dataset.map(lambda path: tf.shape(tf.io.decode_jpeg(tf.io.read_file(path)))[0])
    path = tmp_path / "s"
    with pytest.raises(tf.errors.OpError, match=r"(?s)3[38]\.jpg.*max_errors.*resume=True"):
        tfsnap.distributed_save(dataset, path, address).wait(120)
    kept = {file: file.stat().st_ino for file in chunk_files(path)}
    tfsnap.distributed_save(dataset, path, address, resume=True, max_errors=5).wait(120)
    assert ints(tfsnap.load(path)) == [n + 1 for n in range(40) if n not in (33, 38)]
    assert kept and all(file.stat().st_ino == inode for file, inode in kept.items())
    assert tfsnap.distributed_save(dataset, path, resume=True).progress().skipped == 2
    facts = inspection.inspect(str(path))
    assert [json.loads(each["input"]) for each in facts["skipped"]] == [
        str(paths[33]),
        str(paths[38]),
    ]
    assert '33.jpg": Unknown image file format' in inspection.as_text(facts)


@pytest.mark.parametrize("batch_size", [None, 16])
def test_an_input_that_raises_in_python_leaves_nothing_of_itself(batch_size, tmp_path):
    def twice(n):
        yield n
        yield 1 // (n not in (7, 8, 41)) * n

    def batched(numbers):
        return [m for n in numbers for m in twice(n)]

    dataset = tfsnap.from_sequence(
        range(60), batched if batch_size else twice, batch_size=batch_size
    )
    tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=3).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == sorted(GOOD * 2)
    why = "ZeroDivisionError: integer division or modulo by zero"
    assert read_skipped(str(tmp_path / "s")) == [(f"item {n}", why) for n in BAD]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        ConnectionResetError(),
        OSError(5, "I/O"),
        FileNotFoundError(2, "", "/no/mount"),
    ],
    ids=repr,
)
def test_an_error_of_the_host_is_never_skipped(error, tmp_path):
    def fails(n):
        if n == 20:
            raise RuntimeError from error
        return n

    with pytest.raises(tf.errors.UnavailableError, match=type(error).__name__):
        dataset = tfsnap.from_sequence(range(30), fails)
        tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=99).wait(120)


def test_a_lost_folder_is_never_skipped(tmp_path):
    dataset = Dataset.from_tensor_slices([f"{tmp_path}/mount/a"]).map(tf.io.read_file)
    (tmp_path / "mount").mkdir()
    with pytest.raises(tf.errors.NotFoundError):
        tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=9).wait(120)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.from_generator(lambda: [1], output_signature=tf.TensorSpec([], tf.int64)),
        lambda: SOURCE.map(checked).batch(4, drop_remainder=True),
        lambda: Dataset.zip(SOURCE.map(checked).batch(4), SOURCE),
        lambda: SOURCE.flat_map(lambda _: Dataset.range(60).map(checked).batch(4)),
    ],
)
def test_a_pipeline_that_would_lose_good_rows_is_refused(make, tmp_path):
    with pytest.raises(ValueError, match="max_errors"):
        tfsnap.distributed_save(make(), tmp_path / "s", max_errors=9)
    assert not (tmp_path / "s").exists()


def test_a_save_in_which_every_input_fails_is_a_failure(tmp_path, address):
    file, path = str(tmp_path / "a.tfrecord"), tmp_path / "s"

    def write(compression):
        with tf.io.TFRecordWriter(file, compression) as writer:
            writer.write(b"a record")

    def save():
        dataset = tf.data.TFRecordDataset(file)
        tfsnap.distributed_save(dataset, path, address, resume=True, max_errors=10).wait(120)

    write("GZIP")
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"no element.*a\.tfrecord"):
            save()
    with pytest.raises(tf.errors.InvalidArgumentError, match="no element"):
        tfsnap.load(path)
    write("")
    save()
    assert ints(tfsnap.load(path)) == [b"a record"] and not read_skipped(str(path))


def test_one_good_input_after_many_bad_ones_is_a_success(tmp_path):
    def save(good):
        dataset = tfsnap.from_sequence(
            range(20), lambda n: n // (n == good), output_signature=tf.TensorSpec([], tf.int64)
        )
        tfsnap.distributed_save(dataset, tmp_path / "s", resume=True, max_errors=20).wait(120)

    with pytest.raises(tf.errors.InvalidArgumentError, match="20 have raised"):
        save(good=None)
    save(good=19)
    assert ints(tfsnap.load(tmp_path / "s")) == [19]
    assert len(read_skipped(str(tmp_path / "s"))) == 19
