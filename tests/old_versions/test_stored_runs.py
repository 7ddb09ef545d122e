"""Runs and saves that a release has left half done go on, and lose or repeat nothing."""

import json
import re
import shutil
from collections import Counter
from itertools import chain
from pathlib import Path

import pytest
import tensorflow as tf

import stored_runs
import tfsnap
from common import GOLDEN, chunk_files, ints
from stored_runs import EPOCH_LENGTHS, ITERATORS, PIPELINES, SAVES
from tfsnap._write.save import resume_stored

RELEASES = sorted(GOLDEN.glob("*/runs"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.parent.name)
def release(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


@pytest.fixture
def notes(release):
    return json.loads((release / "notes.json").read_text())


def test_there_is_a_release_to_compare_with():
    assert RELEASES


def global_batches(epoch):
    return [sorted(set(re.findall(r"\b\d+", step))) for step in epoch]


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.long
def test_each_kind_has_the_orders_that_plain_iteration_had(kind, name, notes):
    """A replay of stock's steps has orders of its own."""
    like = kind if name == "no_snapshot" else "iter"
    for case, lengths in EPOCH_LENGTHS.items():
        if case != "whole" and name == "shuffle_repeat":
            continue  # A `break` has left some passes out.
        epochs = stored_runs.three_epochs(kind, name, lengths)
        assert epochs[0] == notes[f"order {kind} {name} {case}"][0]
        for ours, whole, length in zip(
            epochs, notes[f"order {like} {name} whole"], lengths, strict=True
        ):
            assert global_batches(ours) == global_batches(whole[:length])


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("kind", ITERATORS)
def test_a_checkpoint_ends_its_epoch_and_goes_on_with_a_new_one(kind, name, notes):
    rest, following = stored_runs.after_restore(kind, name)
    earlier = notes[f"order {kind} {name} whole"][:2]
    assert rest == notes[f"restore {kind} {name}"][0]
    # In that one, stock's prefetch had read to the end and dropped the shuffle with its count.
    assert following not in earlier or (kind, name) == ("resumable", "all")
    assert Counter(chain(*global_batches(following))) == Counter(chain(*global_batches(earlier[0])))


def test_a_saved_model_goes_on(release, notes):
    model = tf.saved_model.load(release / "saved_model")
    for name in PIPELINES:
        assert stored_runs.from_saved_model(model, name) == notes[f"saved_model {name}"]


@pytest.mark.parametrize("name", PIPELINES)
def test_keras_goes_on_from_a_backup(name, release, notes, tmp_path):
    expected = notes[f"fit {name}"].split()
    size = len(expected) // 3
    assert stored_runs.fit(name, tmp_path / "new").split()[:size] == expected[:size]

    copy = shutil.copytree(release / "backups" / name, tmp_path / "copy/backups" / name)
    (tmp_path / "copy/rows").symlink_to(release / "rows")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "copy")
        # The backup is from after 28 examples, so a run from the start would stop at 4.
        trained = stored_runs.fit(name, copy, stop_after=4).split()
    assert trained[: 2 * size] == expected[: 2 * size]
    last = trained[2 * size :]
    assert sorted(last) == sorted(expected[:size]) and last not in (
        trained[:size],
        trained[size:-size],
    )


@pytest.mark.parametrize("by", ["script", "command"])
@pytest.mark.parametrize("name", SAVES)
def test_an_unfinished_save_is_resumed(name, by, release, notes, tmp_path, monkeypatch):
    path = shutil.copytree(release / "saves" / name, tmp_path / "s")
    kept = {file: file.stat().st_ino for file in chunk_files(path)}
    monkeypatch.chdir(tmp_path)
    for file, text in (stored_runs.TEXTS | {"gate": ""}).items():
        Path(file).write_text(text)
    if by == "script":
        tfsnap.distributed_save(SAVES[name](), path, resume=True).wait(120)
    else:
        resume_stored(str(path), None, lambda: None).wait(120)
    assert ints(tfsnap.load(path)) == notes[f"save {name}"]
    assert kept and all(file.stat().st_ino == inode for file, inode in kept.items())
