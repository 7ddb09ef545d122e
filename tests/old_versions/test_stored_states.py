"""What each release has saved in the middle of an epoch goes on with exactly the rest of that."""

import collections
import functools
import json
import os
import shutil

import pytest
import tensorflow as tf

import stored_states
import tfsnap
from common import GOLDEN
from stored_runs import HERE
from stored_states import KINDS, seen

VERSIONS = sorted(int(path.parent.name[1:]) for path in GOLDEN.glob("v*/states"))
# These have one order in every epoch.
STEADY = ("in order", "pack", "cache")


@functools.cache
def notes_of(version):
    return json.loads((GOLDEN / f"v{version}/states/notes.json").read_text())


def each(*prefixes, having="rest"):
    """A case for each of the notes whose key has such a prefix."""
    return [
        pytest.param(version, prefix, key[len(prefix) + 1 :], id=f"v{version}-{key}")
        for version in VERSIONS
        for key, note in notes_of(version).items()
        for prefix in prefixes
        if key.removeprefix(f"{prefix} ") in stored_states.pipelines_of(version)
        and key.startswith(prefix)
        if not having or having in note
    ]


@pytest.fixture(autouse=True)
def _in_its_folder(request, monkeypatch):
    monkeypatch.chdir(GOLDEN / f"v{request.node.callspec.params['version']}/states")


def check_rest(version, kind, name, iterator, begin_epoch=None):
    note, rest = notes_of(version)[f"{kind} {name}"], seen(iterator)
    if (version, name) == (2, "draws choose") and kind in (
        "iter",
        "under stock",
        "replayed",
        "replayed share",
    ):
        # Those drew stock's random numbers, which no state holds. The pipeline has two passes.
        counts = collections.Counter(" ".join(note["before"] + rest).split())
        assert len(counts) > 7 and max(counts.values()) <= 2
        return
    if (version, name) == (2, "draws") and "share" in kind and kind != "replayed share":
        # Its map after `batch` now sees the global batch, which hosts then divide otherwise.
        batches = notes_of(version)[f"resumable {name}"]["rest"]
        for ours, theirs, batch in zip(rest, note["rest"], batches, strict=True):
            assert len(ours.split()) == len(theirs.split())
            assert {str(int(n) % 100) for n in ours.split()} < set(batch.split())
    else:
        assert rest == note["rest"]
    # Stock's zip had read to its end and dropped its inputs, and with them the epoch's number.
    if begin_epoch and name not in STEADY and (version, kind, name) != (1, "under stock", "zip"):
        assert seen(begin_epoch()) not in (
            note["earlier"],
            (note["before"] + rest)[: stored_states.MOST],
        )


def epochs_of(version, kind, name):
    return KINDS[kind](stored_states.pipelines_of(version)[name]())


def restore(iterator, key):
    tf.train.Checkpoint(**{key: iterator}).read(
        "checkpoint"
    ).expect_partial().assert_existing_objects_matched()
    return iterator


def some(cases):
    """A fifth of them, spread over kinds and pipelines. TFSNAP_ALL_STATES asks for all."""
    kinds, names = (sorted({case.values[n] for case in cases}) for n in (1, 2))

    def is_chosen(version, kind, name):
        return (version + kinds.index(kind) + names.index(name)) % 5 == 0

    return [
        case for case in cases if os.environ.get("TFSNAP_ALL_STATES") or is_chosen(*case.values)
    ]


@pytest.mark.parametrize("version, kind, name", some(each(*KINDS)))
def test_a_checkpoint(version, kind, name):
    begin_epoch = epochs_of(version, kind, name)
    check_rest(version, kind, name, restore(begin_epoch(), f"{kind} {name}"), begin_epoch)


@pytest.mark.parametrize(
    "version, kind, name", some(each("numpy", "resumable share", "distribute", having="state"))
)
def test_a_state_as_plain_data(version, kind, name):
    begin_epoch = epochs_of(version, kind, name)
    iterator = begin_epoch()
    iterator.set_state(notes_of(version)[f"{kind} {name}"]["state"])
    check_rest(version, kind, name, iterator, begin_epoch)


@pytest.mark.parametrize("version, kind, name", some(each("iter", "noisy share")))
def test_a_restored_iterator_can_be_saved_again(version, kind, name, tmp_path):
    first = restore(epochs_of(version, kind, name)(), f"{kind} {name}")
    path = tf.train.Checkpoint(data=first).write(tmp_path / "again")
    second = epochs_of(version, kind, name)()
    tf.train.Checkpoint(data=second).read(path).assert_consumed()
    check_rest(version, kind, name, second)


@pytest.mark.parametrize("version, kind, name", each("iter", having="serialized"))
def test_a_serialized_iterator(version, kind, name):
    iterator = epochs_of(version, kind, name)()
    tfsnap.restore_iterator(
        iterator, bytes.fromhex(notes_of(version)[f"{kind} {name}"]["serialized"])
    )
    check_rest(version, kind, name, iterator)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_saved_model(version):
    module = tf.saved_model.load("saved_model")

    def steps(step):
        while True:
            try:
                yield {"n": step()}
            except tf.errors.OutOfRangeError:
                return

    rests = {key: seen(steps(step)) for key, step in module.steps.items()}
    assert rests == {
        key: note["rest"]
        for key, note in notes_of(version).items()
        if key.startswith("saved_model")
    }


@pytest.mark.parametrize("version, kind, name", each("fit", having=None))
def test_a_keras_backup(version, kind, name, tmp_path):
    backup = shutil.copytree(f"{HERE}/backups/{name}", tmp_path / "backup")
    trained = stored_states.fit(stored_states.pipelines_of(version)[name](), backup)
    assert trained == notes_of(version)[f"fit {name}"]
