"""The callers of a save under seeded faults, in simulated time."""

import logging

import pytest
import tensorflow as tf

from npsnap._commit.committer import Committer, FencedError
from simulation import schedules
from simulation.disk import Faults, Mount
from simulation.save import ROOT, Save
from simulation.world import SECOND


@pytest.fixture
def quiet():
    logging.disable(logging.WARNING)
    yield
    logging.disable(logging.NOTSET)


def test_any_schedule_of_faults_ends_in_the_right_snapshot(quiet):
    happened = {what for seed in range(300) for what in schedules.check(seed)}
    assert {"several callers", "several writer jobs", "CancelledError", "UnknownError"} <= happened


@pytest.mark.parametrize(
    "seed", [1153, 2231, 16695, 32706, 33320, 44203, 51794, 53181, 64460, 72794]
)
def test_rare_schedules_that_a_long_run_has_found(seed, quiet):
    assert schedules.check(seed) is not None


@pytest.mark.parametrize(
    ("owner", "method"), [(Mount, "sync"), (Committer, "check_fence"), (Committer, "_unlogged")]
)
def test_the_schedules_notice_a_step_that_is_left_out(owner, method, monkeypatch, quiet):
    monkeypatch.setattr(owner, method, lambda *_, **__: [])
    with pytest.raises((AssertionError, tf.errors.DataLossError)):
        for seed in range(1, 3000, 3):
            schedules.check(seed)


def run_until(save, condition, seconds=300):
    """Returns the simulated seconds that it took."""
    start = save.world.now
    save.world.run(start + seconds * SECOND, condition)
    assert condition()
    return (save.world.now - start) / SECOND


def started(save, workers, faults=None, threads=1):
    workers = [save.cluster.add_worker(threads) for _ in range(workers)]
    script = save.add_script(faults)
    run_until(save, lambda: all(worker.attempts for worker in workers))
    return script, workers


def test_slow_commits_do_not_delay_noticing_a_dead_worker():
    with Save(1, [400] * 4, is_bucket=True, chunk_chance=1) as save:
        _, workers = started(save, 4, Faults(seconds=0.1 * SECOND))  # A commit is six calls.
        save.world.run(save.world.now + 3 * SECOND)
        workers[0].is_dead = True
        assert 5 < run_until(save, lambda: save.cluster.jobs_started == 2) < 9


def test_a_caller_that_wakes_takes_no_worker_for_dead():
    with Save(2, [100] * 4) as save:
        script, workers = started(save, 2)
        script.paused_until = save.world.now + 130 * SECOND
        for worker in workers:
            worker.paused_until = script.paused_until + SECOND
        save.run(400)
        assert script.has_succeeded and save.cluster.jobs_started == 1
        save.check_finished()


def test_the_part_that_readers_wait_for_gets_the_first_second_attempt(caplog):
    with Save(3, [60] * 8, chunk_chance=0) as save:
        script, (stuck,) = started(save, 1, threads=8)
        for attempt in stuck.attempts:
            attempt.is_stuck = True
        idle = save.cluster.add_worker(8)
        assert 19 < run_until(save, lambda: idle.attempts) < 23
        assert [attempt.part for attempt in idle.attempts] == [0]
        assert "part 0 of" in caplog.text and "on the worker on host 0" in caplog.text
        save.run(100)
        assert script.has_succeeded
        save.check_finished()


def test_the_error_of_a_superseded_attempt_counts_for_nothing():
    with Save(4, [200] * 2) as save:
        script, (sleeper, _) = started(save, 2)
        sleeper.paused_until, sleeper.wakes_with_error = save.world.now + 10 * SECOND, True
        save.run(200)
        assert script.has_succeeded and not sleeper.wakes_with_error


def test_an_error_in_the_data_fails_at_once():
    with Save(5, [50] * 4) as save:
        script, _ = started(save, 3)
        save.cluster.bad_element = 1, 0
        assert run_until(save, lambda: script.error) < 1
        assert isinstance(script.error, tf.errors.InvalidArgumentError)
        assert save.cluster.jobs_started == 1


@pytest.mark.parametrize(("fault", "least", "most"), [("sick", 5, 15), ("blind", 75, 90)])
@pytest.mark.parametrize("workers", [1, 3])
def test_a_save_ends_if_no_worker_is_well(workers, fault, least, most):
    with Save(6, [9] * 20, chunk_chance=1) as save:
        for _ in range(workers):
            setattr(save.cluster.add_worker(2), f"{fault}_until", float("inf"))
        script = save.add_script()
        assert least < run_until(save, lambda: script.error) < most
        assert "the worker on host" in script.error.message


def test_a_part_that_kills_its_workers_is_blamed():
    with Save(7, [9]) as save:
        script = save.add_script()
        for _ in range(8):
            worker = save.cluster.add_worker(1)
            run_until(save, lambda worker=worker: worker.attempts)
            worker.is_dead = True
        run_until(save, lambda: script.error)
        assert "8 workers in a row" in script.error.message


def test_a_committer_that_cannot_tell_whether_it_is_fenced_touches_nothing_of_others():
    with Save(8, [900]) as save:
        faults = Faults()
        old, _ = started(save, 1, faults)
        old.paused_until = save.world.now + 30 * SECOND
        new = save.add_script()
        save.world.run(old.paused_until - SECOND)
        (staging,) = save.disk.folders[f"{ROOT}/tfsnap/staging"]
        faults.error = 0.5
        run_until(save, lambda: old.is_dead or save.world.now > 60 * SECOND)
        assert not save.disk.get(f"{ROOT}/ERROR")
        assert save.disk.get(f"{ROOT}/tfsnap/staging/{staging}/open") and not new.is_dead


def test_a_fenced_committer_does_not_finish(tmp_path):
    with Save(9, [0]) as save:
        plan = save.new_plan()
    old = Committer(str(tmp_path), plan, {}, new=True)
    old.lease.release(remove=True)
    Committer(str(tmp_path), plan, {}, new=False).close(None)
    (tmp_path / old.staging).mkdir()  # As on an object store, where any key can be written.
    with pytest.raises(FencedError):
        old.finish()
    assert not (tmp_path / "DONE").exists()


def test_none_of_2000_workers_is_taken_for_dead_while_commits_are_slow(caplog):
    with Save(10, [40] * 4000, is_bucket=True, chunk_chance=0.01) as save:
        script, _ = started(save, 2000, Faults(seconds=0.05 * SECOND))
        save.run(200)
        assert script.has_succeeded and save.cluster.jobs_started == 1
        assert "lost" not in caplog.text


def test_a_sick_worker_does_not_fail_the_save_while_a_well_one_is_paused():
    with Save(7, [60] * 4) as save:
        script, (sick, well) = started(save, 2)
        sick.sick_until, well.paused_until = float("inf"), save.world.now + 25 * SECOND
        save.run(400)
        assert script.has_succeeded
        save.check_finished()
