"""Fuzzes each parser with libFuzzer, under ASan and UBSan. It needs clang and its runtimes."""

import argparse
import concurrent.futures
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/fuzz"
CORE = runpy.run_path(str(ROOT / "tests/core/run.py"))
FLAGS = ["-std=c++17", "-O1", "-gline-tables-only", "-pthread", "-fno-sanitize-recover=all"]
FLAGS += ["-fsanitize=fuzzer-no-link,address,undefined"]


def build(compiler: str, jobs: int) -> list[str]:
    """Makes the fuzzer and a corpus for each target, and gives the targets' names."""
    if not shutil.which(compiler):
        sys.exit(f"{compiler} was not found. On Debian: apt install clang libclang-rt-dev")
    tools = CORE["toolchain"]([compiler, *FLAGS], WORK)
    main = ROOT / "tests/fuzz/seeded_run.cc"
    units = CORE["core_units"]() | {"main": [main]}
    units["targets"] = sorted(set(main.parent.glob("*.cc")) - {main})
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        objects = dict(zip(units, pool.map(tools.build, units, units.values()), strict=True))
    seeded = tools.link("seeded", list(objects.values()))
    del objects["main"]
    tools.link("fuzzer", ["-fsanitize=fuzzer", *objects.values()])
    return subprocess.check_output([seeded, WORK], text=True).split()


def fuzz(target: str, seconds: int) -> bool:
    log = WORK / f"{target}.log"
    command = ["./fuzzer", target, f"-max_total_time={seconds}", "-timeout=10", "-max_len=2048"]
    command += [f"-artifact_prefix={target}-", "-close_fd_mask=2"]  # Silences the core's log.
    command += ["-entropic=0"]  # That schedule takes most of the time where much code runs.
    environment = os.environ | CORE["OPTIONS"] | {"TFSNAP_FUZZ_TARGET": target}
    with log.open("w") as file:
        result = subprocess.run(command, cwd=WORK, env=environment, stderr=file, check=False)
    done = not result.returncode and re.search(r"#.*DONE.*", log.read_text(errors="replace"))
    print(f"{target}: {done[0] if done else f'FAILED, see {log}'}", flush=True)
    return bool(done)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="for each parser")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--compiler", default="clang++")
    parser.add_argument("--target", action="append", help="default: all")
    arguments = parser.parse_args()
    try:
        targets = build(arguments.compiler, arguments.jobs)
    except CORE["Failure"] as failure:
        sys.exit(str(failure))
    if not set(arguments.target or ()) <= set(targets):
        parser.error(f"the targets are {', '.join(targets)}")
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda t: fuzz(t, arguments.seconds), arguments.target or targets))
    sys.exit(not all(passed))
