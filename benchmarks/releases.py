"""Times pipelines in this checkout and in the one that `--release` names, which take turns."""

import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

import language
import pipelines
import tfsnap
import training
from harness import REPEATS, report, saved, workload
from workloads import WORKLOADS

RELEASE = flags.DEFINE_string("release", "", "A checkout in which `make library` has run.")
ITERATORS = {"iter": iter, "ResumableIterator": tfsnap.ResumableIterator}
LEAST_SECONDS = 0.2  # Of one turn, which has several epochs if they are shorter.


def _cases(folder: Path) -> dict[str, Callable[[], tfsnap.Dataset]]:
    def load(name: str) -> tfsnap.Dataset:
        return tfsnap.load(saved(folder, name, pipelines.SOURCES.get(name)))

    def examples() -> tfsnap.Dataset:
        return tfsnap.load(language.examples(folder)).take(100_000)

    def mixed() -> tfsnap.Dataset:
        quarters = (load("rows").skip(n * 50_000).take(50_000).global_shuffle(1) for n in range(4))
        return tfsnap.mix(quarters, [1] * 4).batch(256)

    cases = {name: lambda c=case: c.steps(load(c.data)) for name, case in pipelines.CASES.items()}
    for name in WORKLOADS:
        cases[f"{name} in order"] = lambda n=name: load(n).batch(workload(n).batch)
        cases[f"{name} shuffled"] = lambda n=name: (
            load(n).global_shuffle(1).batch(workload(n).batch)
        )
    return cases | {
        "augmentation": lambda: training.augmented(load("fashion")),
        "a mix of 4": mixed,
        "a split": lambda: load("rows").split([0.9, 0.1])[0].global_shuffle(1).batch(256),
        "a share": lambda: load("tokens").global_shuffle(1).batch(256).host_shard(0, 4),
        "pack": lambda: examples().pack(1024).batch(32),
        "pack_examples": lambda: examples().global_shuffle(1).pack_examples(2048).batch(32),
        "batch_by_tokens": lambda: examples().global_shuffle(1).batch_by_tokens(8192),
    }


def serve(folder: str) -> None:
    """Answers each line with the seconds of an epoch, up to its last batch, and its batches."""
    dataset_of = functools.lru_cache(1)(lambda name: _cases(Path(folder))[name]())
    for line in sys.stdin:
        name, kind = line.rstrip("\n").split("\t")
        dataset, times = dataset_of(name), []
        while sum(times) < LEAST_SECONDS:
            start = time.perf_counter()
            iterator = ITERATORS[kind](dataset)
            batches = sum(1 for _ in iterator)
            times.append(time.perf_counter() - start)
            del iterator
        print(statistics.median(times), batches, flush=True)


def _turn(contender: subprocess.Popen[str], name: str, kind: str) -> tuple[float, int]:
    assert contender.stdin and contender.stdout
    print(name, kind, sep="\t", file=contender.stdin, flush=True)
    seconds, batches = contender.stdout.readline().split()
    return float(seconds), int(batches)


def _speed(contenders: list[subprocess.Popen[str]], name: str, kind: str) -> float:
    """The second's, against the first's. A first turn warms them up."""
    _, *turns = ([_turn(each, name, kind) for each in contenders] for _ in range(REPEATS.value + 1))
    (_, theirs), (_, ours) = turns[0]
    assert abs(theirs - ours) <= theirs / 100, f"They have given {theirs} and {ours} batches."
    return statistics.median(theirs / ours for (theirs, _), (ours, _) in turns)


def releases(folder: Path) -> None:
    if not RELEASE.value or not Path(RELEASE.value, "python/tfsnap/_tfsnap_ops.so").exists():
        raise app.UsageError("Pass --release, with a checkout in which `make library` has run.")
    here = Path(__file__).absolute().parent
    contenders = [
        subprocess.Popen(
            [sys.executable, "-c", "import releases, sys; releases.serve(sys.argv[1])", folder],
            cwd=here,
            env=os.environ | {"PYTHONPATH": str(Path(checkout, "python").absolute())},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for checkout in (RELEASE.value, here.parent)
    ]
    for name in _cases(folder):
        speeds = (f"{_speed(contenders, name, kind):.2f}x under `{kind}`" for kind in ITERATORS)
        report(f"`{name}`, against the other release", ", ".join(speeds))
    for contender in contenders:
        contender.communicate()
