"""`npsnap.save`. Its coordinator is tfsnap's, whose logic tests/support/simulation covers."""

import json

import numpy as np
import pytest
from numpy_support import lists, rows, saved, script, started, wait_until

import npsnap
from npsnap import errors

# It logs each call, and holds the last quarter back until the gate is open.
SAVE = """
import os, time
path, gate, log = sys.argv[1:]

def slow(n):
    while n >= 3000 and not os.path.exists(gate):
        time.sleep(0.01)
    with open(log, "a") as file:
        print(n, file=file)
    return n

job = npsnap.save(npsnap.from_sequence(range(4000), slow), path, resume=True)
print("begun", flush=True)
job.wait()
"""


@pytest.fixture
def command(tmp_path):
    return script(tmp_path, SAVE), tmp_path / "s", tmp_path / "gate", tmp_path / "log"


def test_a_killed_save_is_resumed_under_a_reader_and_keeps_its_work(command):
    _, path, gate, log = command
    with started(*command):
        reader = iter(npsnap.load(path, wait=True, timeout=100))
        first = [next(reader) for _ in range(1000)]
    log.write_text("")
    gate.touch()
    with started(*command) as again:
        assert again.wait(100) == 0, again.stderr.read()
    assert lists([*first, *reader]) == list(range(4000))
    assert len(log.read_text().split()) < 3500


def test_several_callers_make_one_snapshot_though_the_first_dies(command):
    _, path, gate, _ = command
    with started(*command) as first:
        assert first.stdout.readline()
        with started(*command) as second, started(*command) as third:
            assert second.stdout.readline() and third.stdout.readline()
            first.kill()
            gate.touch()
            assert (second.wait(100), third.wait(100)) == (0, 0), second.stderr.read()
    assert lists(npsnap.load(path)) == list(range(4000))


def test_records_of_files_are_saved_in_order_and_a_changed_file_is_noticed(tmp_path):
    def write(name, numbers):
        (tmp_path / name).write_text("".join(json.dumps({"n": n}) + "\n" for n in numbers))

    def save(**options):
        source = npsnap.from_files(tmp_path / "*.jsonl", lambda r: np.arange(r["n"] % 4 + 1))
        npsnap.save(source, tmp_path / "s", resume=True, metadata={"a": 1}, **options).wait()
        return npsnap.load(tmp_path / "s")

    write("a.jsonl", range(500))
    write("b.jsonl", range(500, 900))
    assert lists(save()) == [list(range(n % 4 + 1)) for n in range(900)]
    assert save().metadata == {"a": 1}
    write("b.jsonl", range(10))
    with pytest.raises(errors.FailedPreconditionError, match=r"b\.jsonl"):
        save()
    assert len(save(overwrite=True)) == 510


def test_bad_inputs_fail_the_save_unless_they_are_allowed(tmp_path):
    source = npsnap.from_sequence(range(1000), lambda n: n + 0 // (n % 400 - 399))
    with pytest.raises(errors.InvalidArgumentError, match="ZeroDivisionError"):
        npsnap.save(source, tmp_path / "s", max_errors=1).wait()
    job = npsnap.save(source, tmp_path / "s", resume=True, max_errors=2)
    job.wait()
    assert lists(npsnap.load(tmp_path / "s")) == [n for n in range(1000) if n % 400 != 399]
    assert job.progress().skipped == 2


def test_a_used_folder_and_other_data_are_refused(tmp_path):
    path = saved(tmp_path / "s", np.arange(10))
    with pytest.raises(errors.AlreadyExistsError):
        saved(path, np.arange(10))
    with pytest.raises(errors.FailedPreconditionError):
        saved(path, np.arange(1, 11), resume=True)
    assert lists(npsnap.load(saved(path, np.arange(10), resume=True))) == list(range(10))
    assert lists(npsnap.load(saved(path, [5], overwrite=True))) == [5]


def test_a_save_is_safe_from_later_changes_to_its_arrays(tmp_path):
    array = np.ones((20_000, 100), np.int32)
    job = npsnap.save(npsnap.Dataset.from_tensor_slices(array), tmp_path / "s")
    array[:] = 0
    wait_until(job.done)
    assert sum(batch.sum() for batch in npsnap.load(tmp_path / "s").batch(999)) == array.size


def test_a_loaded_dataset_is_saved_again_but_not_over_itself(tmp_path):
    path = saved(tmp_path / "s", npsnap.Ragged.from_rows([range(n % 9) for n in range(10_000)]))
    for number, dataset in enumerate(
        (npsnap.load(path).global_shuffle(1), npsnap.load(path).pack_examples(32).take(99))
    ):
        npsnap.save(dataset, tmp_path / str(number)).wait()
        assert rows(npsnap.load(tmp_path / str(number))) == rows(dataset.at_epoch(0))
    with pytest.raises(ValueError, match="its own source"):
        npsnap.save(npsnap.load(path).take(5), path, overwrite=True)
    with pytest.raises(ValueError, match="endless"):
        npsnap.save(npsnap.load(path).repeat(), tmp_path / "endless")
    assert len(npsnap.load(path)) == 10_000


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ([[1], [2, 3]], "Ragged.from_rows"),
        (([1], [2, 3]), "one number of rows"),
        (np.array([None]), "only strings"),
        (npsnap.Ragged(np.arange(3), np.array([0, 4])), "row splits"),
        (np.array(["2020-01-01"], "datetime64[D]"), "datetime64"),
    ],
)
def test_arrays_that_no_snapshot_holds_are_refused(arrays, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        npsnap.Dataset.from_tensor_slices(arrays)
