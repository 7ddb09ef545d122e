"""Seeded schedules of faults. From the tests folder:

python -m simulation.schedules --count=100000
"""

import argparse
import collections
import logging
import random
import sys
import traceback

import tensorflow as tf

from simulation.disk import Faults
from simulation.save import Save
from simulation.world import SECOND

_FAULTS_END = 20  # Seconds.
_THEN_ENDS_WITHIN = 400


def _pick(rng, things, is_fit=lambda thing: not thing.is_dead):
    fit = list(filter(is_fit, things))
    return [rng.choice(fit)] if fit else []


def _harm_a_worker(save, workers):
    rng, now = save.world.rng, save.world.now
    until = now + rng.choice([1, 4, 12, 10**6]) * SECOND
    for worker in _pick(rng, workers):
        match rng.randrange(7):
            case 0:
                worker.is_dead = True
            case 1:
                worker.dies_on_taking = True
            case 2:
                worker.paused_until = until
            case 3:
                worker.sick_until = until
            case 4:
                worker.blind_until = until
            case 5:
                worker.lossy_until = now + 5 * SECOND
            case 6:
                for attempt in worker.attempts[: rng.randint(1, 3)]:
                    attempt.is_stuck = True


def _faults_of_a_script(rng):
    def sometimes(value):
        return value * (rng.random() < 0.4)

    return Faults(
        seconds=sometimes(0.03 * SECOND),
        stale_for=sometimes(rng.choice([5, 60]) * SECOND),
        delay=sometimes(0.05),
        pause=sometimes(0.015),
        kill=sometimes(0.01),
        error=sometimes(0.01),
        tears=rng.random() < 0.15,
    )


def _harm_anything(save):
    rng, world = save.world.rng, save.world
    match rng.randrange(10):
        case 0:
            for script in _pick(rng, save.scripts):
                script.kill()
        case 1:
            for script in _pick(rng, save.scripts):
                script.paused_until = world.now + rng.choice([3, 12, 30]) * SECOND
        case 2:
            for script in _pick(rng, save.scripts, lambda s: s.caller and not s.is_dead):
                script.caller.cancel(by_exit=rng.random() < 0.5)
        case 3:
            save.lose_power()
            save.add_script(_faults_of_a_script(rng))
        case 4:
            save.cluster.restart_dispatcher(rng.uniform(0, 8) * SECOND)
        case 5 | 6:
            save.add_script(_faults_of_a_script(rng))
        case _:
            _harm_a_worker(save, save.cluster.workers)


def check(seed):
    """Runs one schedule. Returns what has happened in it, for counting."""
    rng = random.Random(seed)
    sizes = [rng.choice([0, 3, 9, 20]) for _ in range(rng.randint(1, 6))]
    options = {"is_bucket": rng.random() < 0.4, "spare_parts": rng.choice([0, 0, 3])}
    # A third of the schedules harm only some workers, and then the first caller must succeed.
    only_workers = seed % 3 == 0
    with Save(seed, sizes, **options) as save:
        world, cluster = save.world, save.cluster
        workers = [cluster.add_worker(rng.randint(1, 2)) for _ in range(rng.randint(1, 3))]
        save.add_follower(Faults(stale_for=rng.choice([0, 5, 60]) * SECOND))
        if only_workers:
            cluster.add_worker(1)
            first = save.add_script(Faults(seconds=rng.choice([0, 0.1]) * SECOND))
        for _ in range(0 if only_workers else rng.randint(1, 3)):
            world.after(rng.random() * SECOND, lambda: save.add_script(_faults_of_a_script(rng)))
        for _ in range(rng.randint(1, 6)):
            world.after(
                _FAULTS_END * rng.random() ** 2 * SECOND,
                lambda: _harm_a_worker(save, workers) if only_workers else _harm_anything(save),
            )
        world.run(_FAULTS_END * SECOND, lambda: any(s.has_succeeded for s in save.scripts))

        world.is_calm, was_calm_at = True, world.now
        if not only_workers:
            cluster.add_worker(2)
        save.run(_THEN_ENDS_WITHIN)
        assert all(script.is_dead for script in save.scripts), "The save has not ended."
        assert not only_workers or first.has_succeeded, first.error
        errors = [script.error for script in save.scripts if script.error]
        assert not any(isinstance(error, tf.errors.DataLossError) for error in errors), errors
        if not any(script.has_succeeded for script in save.scripts):
            # Faults that were due when the last script ended must not reach the next one.
            world.run(max(was_calm_at, _FAULTS_END * SECOND))
            cluster.add_worker(2)
            save.run(_THEN_ENDS_WITHIN)
            last = save.add_script()
            save.run(_THEN_ENDS_WITHIN)
            assert last.has_succeeded, last.error
        save.check_finished()
        save.disk.lose_power()
        save.check_finished()
        return [
            *(type(error).__name__ for error in errors),
            *["several callers"] * (len(save.scripts) > 1),
            *["several writer jobs"] * (cluster.jobs_started > 1),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--first_seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    outcomes = collections.Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        try:
            outcomes.update([*check(seed), "passed"])
        except Exception as error:
            outcomes["failed"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"Seed {seed} fails at `{place.line}`: {str(error)[:300]}", flush=True)
    print(dict(outcomes))
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main())
