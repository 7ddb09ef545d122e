"""The job of examples/chat_fine_tune.py, beside `datasets` and TRL's packing."""

import json
import os
import statistics
import subprocess
import sysconfig
from pathlib import Path

import numpy as np

from harness import PEERS_PYTHON, REPEATS, report

_CHATS = 20_000


def _write_chats(path: Path) -> None:
    """Their words are the standard library's, and their lengths are log-normal."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    words = [word for file in files for word in file.read_text(errors="replace").split()]
    rng = np.random.default_rng(0)

    def turn(role: str, median: int) -> dict[str, str]:
        start, size = rng.integers(len(words)), min(rng.lognormal(np.log(median), 0.7), 4 * median)
        return {"role": role, "content": " ".join(words[start : start + 1 + int(size)])}

    with path.open("w") as file:
        for _ in range(_CHATS):
            print(json.dumps({"messages": [turn("user", 15), turn("assistant", 40)]}), file=file)


def chat(folder: Path) -> None:
    root = Path(__file__).absolute().parents[1]
    _write_chats(folder / "chats.jsonl")

    def run(job: str, turn: int) -> list[float]:
        command = [PEERS_PYTHON.value, root / "benchmarks/contenders/chat_jobs.py", job]
        command += [folder / "chats.jsonl", folder / f"{job}-{turn}"]
        paths = {"PYTHONPATH": f"{root / 'python'}:{root / 'examples'}"}
        printed = subprocess.check_output(command, env=os.environ | paths)
        return list(json.loads(printed.splitlines()[-1]))

    turns = [[run(job, turn) for job in ("npsnap", "trl")] for turn in range(REPEATS.value)]
    measures = (
        ("The time to the first step", "{:.1f} s"),
        ("The share of the rows' tokens that is left empty", "{:.2%}"),
        ("The time to resume at nine tenths of an epoch", "{:.2f} s"),
    )
    for n, (what, form) in enumerate(measures):
        ours, theirs = (statistics.median(turn[job][n] for turn in turns) for job in (0, 1))
        report(f"{what}: npsnap, and TRL", f"{form.format(ours)} and {form.format(theirs)}")
