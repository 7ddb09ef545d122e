"""A relative path in a pipeline means what it meant in the caller, at the call."""

import os
import threading
from pathlib import Path

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints, rows
from tfsnap._write.save import resume_stored

Lines = tf.data.TextLineDataset
NAMES = [f"s{k}.txt" for k in range(9)]


@pytest.fixture
def other(tmp_path, monkeypatch, cluster):
    """Goes into a folder of files, and gives another with other files of the same names."""
    for name, offset in (("other", 1000), ("here [*]", 0)):
        (tmp_path / name / "sub").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        for k, file in enumerate(NAMES):
            Path(file).write_text(f"{offset + k}\n{offset + 10 + k}")
            Path("sub", f"{offset + k}.txt").write_text(f"{offset + k}")
        Path("list").write_text("\n".join(NAMES[::-1] if offset else NAMES))
        list(Dataset.range(offset, offset + 5).cache("cache"))
    return tmp_path / "other"


def matching(pattern):
    return Dataset.from_tensors(pattern).flat_map(lambda p: Dataset.list_files(p, shuffle=False))


def table():
    whole, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    filled = tf.lookup.TextFileInitializer("list", tf.string, whole, tf.int64, number)
    return Dataset.from_tensor_slices(NAMES).map(tf.lookup.StaticHashTable(filled, -1).lookup)


PIPELINES = {
    "lines": lambda: Lines(NAMES),
    "csv": lambda: tf.data.experimental.CsvDataset(NAMES, [tf.int64]),
    "names stay relative": lambda: Dataset.from_tensor_slices(NAMES).map(
        lambda f: (f, tf.io.read_file(f))
    ),
    "computed": lambda: Dataset.range(9).map(
        lambda k: tf.io.read_file(tf.strings.format("s{}.txt", k))
    ),
    "read from a file": lambda: Lines("list").flat_map(Lines),
    "pattern": lambda: matching("s?.txt").map(lambda f: (f, tf.io.read_file(f))),
    "pattern with no wildcard": lambda: matching("s1.txt"),
    "pattern in a folder": lambda: matching("./sub/../su*/*.txt"),
    "nested": lambda: Dataset.from_tensor_slices([Lines(f) for f in NAMES]).flat_map(lambda d: d),
    "cache": lambda: Dataset.range(3).cache("cache"),
    "table": table,
}


@pytest.mark.parametrize("name", PIPELINES)
def test_neither_a_worker_nor_a_chdir_changes_which_files_are_read(name, other, address, tmp_path):
    expected = rows(PIPELINES[name]())
    job = tfsnap.distributed_save(PIPELINES[name](), tmp_path / "s", address)
    os.chdir(other)
    job.wait(120)
    assert rows(tfsnap.load(tmp_path / "s")) == expected != []


def test_a_stored_pipeline_is_resumed_in_its_own_folder(other, tmp_path):
    def dataset():
        return Dataset.zip(table(), Dataset.from_tensor_slices(NAMES).map(tf.io.read_file))

    expected, last = rows(dataset()), Path(NAMES[-1]).absolute()
    hidden = last.rename(tmp_path / "hidden")
    with pytest.raises(tf.errors.NotFoundError):
        tfsnap.distributed_save(dataset(), tmp_path / "s").wait(120)
    hidden.rename(last)
    os.chdir(other)
    resume_stored(str(tmp_path / "s"), None, lambda: None).wait(120)
    assert rows(tfsnap.load(tmp_path / "s")) == expected


def test_python_code_fails_only_if_the_folder_has_changed(other, tmp_path):
    here, moved = os.getcwd(), threading.Event()

    def generate():
        moved.wait(60)
        yield Path("s0.txt").read_text()

    dataset = Dataset.from_generator(generate, output_signature=tf.TensorSpec([], tf.string))
    job = tfsnap.distributed_save(dataset, tmp_path / "s")
    os.chdir(other)
    moved.set()
    with pytest.raises(tf.errors.FailedPreconditionError, match=rf"started in the folder.*{other}"):
        job.wait(120)
    os.chdir(here)
    tfsnap.distributed_save(dataset, tmp_path / "s", resume=True).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == [b"0\n10"]


def test_an_unknown_reader_fails_on_a_worker_elsewhere_only_with_a_relative_path(
    other, cluster, save
):
    def names(pattern):
        variant = tf.raw_ops.MatchingFilesDataset(patterns=[pattern])
        return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))

    with pytest.raises(tf.errors.FailedPreconditionError, match="start any workers in that folder"):
        save(names("s*.txt"), cluster.address)
    assert len(tfsnap.load(save(names(f"{other}/s*.txt"), cluster.address))) == 9
    assert len(tfsnap.load(save(names("s*.txt")))) == 9


@pytest.mark.parametrize("detach", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_table_keeps_what_it_was_filled_with_in_an_earlier_folder(
    detach, other, cluster, tmp_path
):
    dataset = table()
    os.chdir(other)
    tfsnap.distributed_save(dataset, tmp_path / "s", cluster.address, detach=detach).wait(120)
    assert ints(tfsnap.load(tmp_path / "s")) == list(range(9))


def test_a_computed_path_in_an_unknown_reader_fails_on_a_worker_elsewhere(other, cluster, save):
    def from_database(name):
        return tf.data.experimental.SqlDataset("sqlite", name + ".db", "select 1", (tf.int32,))

    with pytest.raises(tf.errors.FailedPreconditionError, match="start any workers in that folder"):
        save(Dataset.from_tensors("d").flat_map(from_database), cluster.address)


@pytest.mark.parametrize("second", ["c", "./c"])
def test_two_datasets_in_one_cache_file_are_refused(second, other, save):
    with pytest.raises(ValueError, match="same file"):
        save(Dataset.range(9).cache("c").take(2).concatenate(Dataset.range(10, 13).cache(second)))
