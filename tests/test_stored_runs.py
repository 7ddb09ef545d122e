"""Runs and saves that a release has left half done go on as they did under that release."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import stored_runs
import tfsnap
from stored_runs import EPOCH_LENGTHS, ITERATORS, PIPELINES, SAVES
from support import chunk_files, ints
from tfsnap._write.save import resume_stored

RELEASES = sorted(Path(__file__).parent.glob("golden/*/runs"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.parent.name)
def release(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


@pytest.fixture
def notes(release):
    return json.loads((release / "notes.json").read_text())


def test_there_is_a_release_to_compare_with():
    assert RELEASES


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("kind", ITERATORS)
def test_three_epochs_keep_their_orders(kind, name, notes):
    for case, lengths in EPOCH_LENGTHS.items():
        assert stored_runs.three_epochs(kind, name, lengths) == notes[f"order {kind} {name} {case}"]


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("kind", ITERATORS)
def test_a_checkpoint_goes_on(kind, name, notes):
    assert stored_runs.after_restore(kind, name) == notes[f"restore {kind} {name}"]


def test_a_saved_model_goes_on(release, notes):
    model = tf.saved_model.load(release / "saved_model")
    for name in PIPELINES:
        assert stored_runs.from_saved_model(model, name) == notes[f"saved_model {name}"]


@pytest.mark.parametrize("name", PIPELINES)
def test_keras_keeps_its_orders_and_goes_on_from_a_backup(name, release, notes, tmp_path):
    assert stored_runs.fit(name, tmp_path / "new") == notes[f"fit {name}"]
    assert stored_runs.fit(name, tmp_path / "new", steps_per_epoch=2) == notes[f"fit {name} break"]

    copy = shutil.copytree(release / "backups" / name, tmp_path / "copy/backups" / name)
    (tmp_path / "copy/rows").symlink_to(release / "rows")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path / "copy")
        # The backup is from after 28 examples, so a run from the start would stop at 4.
        assert stored_runs.fit(name, copy, stop_after=4) == notes[f"fit {name}"]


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
