"""More data, and more chunks."""

import dataclasses
import os
import shutil
from pathlib import Path

import tensorflow as tf

import tfsnap
from harness import MAIN, medians, memory, report, saved, seconds, workload
from npsnap._commit.committer import Committer
from npsnap._format.commit_log import read_log
from npsnap._format.plan import read_plan
from npsnap._format.snapshot import METADATA_FILE, SPEC_FILE

# The best of three runs, so that the small one is not mostly start-up.
_TIMED = """
import os, shutil
source, path, times, batch = *sys.argv[1:3], *map(int, sys.argv[3:])
taken = []
for _ in range(3):
    {prepare}
    start = time.perf_counter()
    {code}
    taken.append(time.perf_counter() - start)
print(min(taken))
"""
_READ = "for _ in dataset.batch(batch): pass"
_SHUFFLED = "tfsnap.ResumableIterator(tfsnap.load(path).global_shuffle(1).batch(batch))"
_STEPS = {
    "save": (
        "shutil.rmtree(path, True); os.sync(); dataset = tfsnap.load(source).repeat(times)",
        "tfsnap.distributed_save(dataset, path).wait()",
    ),
    "open": ("pass", "next(iter(tfsnap.load(path).batch(batch)))"),
    "read": ("dataset = tfsnap.load(path)", _READ),
    "shuffle": ("dataset = tfsnap.load(path).global_shuffle(1)", _READ),
    "restore": (
        f"old = {_SHUFFLED}; state = old.get_state(); del old; "
        "state['examples'] = len(tfsnap.load(path)) // batch * 9 // 10 * batch",
        f"new = {_SHUFFLED}; new.set_state(state); next(new)",
    ),
}


def tenfold(folder: Path) -> None:
    for name in MAIN:
        source, batch = saved(folder, name), workload(name).batch
        paths = {times: folder / f"{name}-{times}" for times in (1, 10)}
        for what, (prepare, code) in _STEPS.items():
            script = _TIMED.format(prepare=prepare, code=code)
            (short, few), (long, many) = (
                memory(script, source, path, times, batch) for times, path in paths.items()
            )
            result = f"{long / short:.1f}x the time ({long:.3f} s); {few:.0f} and {many:.0f} MB"
            report(f"Ten times the {name}, against once: {what}", result)
        for path in paths.values():
            shutil.rmtree(path)


def chunks(folder: Path) -> None:
    """Commits copies of one chunk, as a coordinator does, with a reader following."""
    small = saved(folder, "one", lambda: tf.data.Dataset.from_tensors(7))
    plan, root = read_plan(small), str(folder / "many")
    (commit,) = (c for c in read_log(small, plan) if c.elements)
    data, index = (Path(small, d, commit.name).read_bytes() for d in ("chunks", "tfsnap/index"))
    names = (SPEC_FILE, METADATA_FILE)
    files = {name: Path(small, name).read_bytes() for name in names}
    committer = Committer(root, dataclasses.replace(plan, elements=None), files, new=True)

    def add(count: int) -> None:
        numbers = range(len(committer.commits), len(committer.commits) + count)
        for n in numbers:
            Path(committer.staging, f"{n}.data").write_bytes(data)
            Path(committer.staging, f"{n}.index").write_bytes(index)
        committer.commit([(f"{n}", commit._replace(number=n, flags=0)) for n in numbers], {})

    def poll() -> float:
        follower = iter(tfsnap.load(root).skip(len(committer.commits) - 1))
        next(follower)
        return sorted((add(1), seconds(lambda: next(follower)))[1] for _ in range(21))[10]

    add(10)
    early = poll()
    while len(committer.commits) < 100_000:
        add(1000)
    late = poll()
    committer.finish()
    os.sync()
    few, many = medians(*(lambda p=path: next(iter(tfsnap.load(p))) for path in (small, root)))
    extra = memory("next(iter(tfsnap.load(sys.argv[1])))", root)[0]
    report(
        "Open 100,000 chunks and read an element, against one chunk",
        f"{many - few:.2f} s more; {extra:.0f} MB; a manifest of "
        f"{Path(root, 'tfsnap/manifest').stat().st_size / 1e6:.1f} MB",
    )
    report(
        "A follower's step to a new chunk, after 10 chunks and after 100,000",
        f"{early * 1e3:.2f} ms and {late * 1e3:.2f} ms",
    )
