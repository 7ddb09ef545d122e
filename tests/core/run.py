"""Checks the core's boundaries, and runs its tests under the sanitizers. It needs no TensorFlow.

Any warning, failed test or sanitizer's report is a failure.
"""

import argparse
import concurrent.futures
import hashlib
import os
import re
import runpy
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
CORE = ROOT / "core"
WORK = ROOT / "build/core-tests"
PACKAGES = "g++ pkg-config libabsl-dev libsnappy-dev zlib1g-dev libcurl4-openssl-dev libgtest-dev"

# A folder includes only itself and those before it. A test may include any.
FOLDERS = (
    "base order format images standalone sources view fetch decode stream write helpers s3 testing"
)

_FOREIGN = re.compile(
    r"(?i:tensorflow)|\b(?:tsl|xla|XLA|tstring|Eigen|protobuf)\b|\bTF_|\btf::|\.pb\.h"
    r"|\b(?:kernels|binding|ops)/"
)
_STORED_NAME = ("core/standalone/variants.cc", '"tensorflow::Tensor"')

# Optimisation would add more to the builds than it would take from the runs.
_FLAGS = ["-std=c++17", "-O0", "-g1", "-pthread", "-Wall", "-Wextra", "-Werror"]
SANITIZERS = {
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}
# These replace the caller's own, which could turn a report into a success.
OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=1:detect_stack_use_after_return=1",
    "LSAN_OPTIONS": "",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:second_deadlock_stack=1",
}
_LONGEST_RUN = 300  # Seconds, after which a program is taken to hang.


class Failure(Exception):
    """Its text is all that the user needs."""


class Toolchain(NamedTuple):
    """A compiler with its flags, and the folder for what it makes."""

    compile: list[str]
    libraries: list[str]
    folder: Path

    def build(self, unit: str, sources: Sequence[Path]) -> Path:
        """Compiles some files as one, unless nothing that they may include has changed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        target, record = self.folder / f"{unit}.o", self.folder / f"{unit}.digest"
        command = [*self.compile, *(f"-include{file}" for file in sources)]
        command += ["-xc++", "-c", os.devnull, f"-o{target}"]
        folders = [CORE / name for name in FOLDERS.split() if name != "testing"]
        if any(file.parent.name in ("testing", "fuzz") or _is_test(file) for file in sources):
            folders += [CORE / "testing", ROOT / "tests/fuzz"]
        digest = hashlib.sha256(repr(command).encode())
        for file in (*sources, *files_in(folders, "*.h")):
            digest.update(file.read_bytes())
        if not (target.exists() and record.exists() and record.read_text() == digest.hexdigest()):
            record.unlink(missing_ok=True)
            call(f"Compiling {self.folder.name}/{unit}", command)
            record.write_text(digest.hexdigest())
        return target

    def link(self, name: str, inputs: Sequence[Path | str]) -> Path:
        program = self.folder / name
        command = [*self.compile, *map(str, inputs), *self.libraries, f"-o{program}"]
        call(f"Linking {self.folder.name}/{name}", command)
        return program


def toolchain(compiler: list[str], folder: Path) -> Toolchain:
    build = runpy.run_path(str(ROOT / "python/npsnap/_native/build.py"))
    if not (libraries := build["system_libraries"]()):
        raise Failure(f"The core's libraries are missing. On Debian: apt install {PACKAGES}")
    return Toolchain([*compiler, f"-I{ROOT}", *libraries.compile], libraries.link, folder)


def call(what: str, command: Sequence[str | Path], timeout: float | None = None) -> str:
    start = time.monotonic()
    try:
        result = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | OPTIONS,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        output = (error.output or b"").decode(errors="replace")
        raise Failure(f"{output}\n{what} has not ended after {timeout} s.") from None
    output = result.stdout.decode(errors="replace")
    if result.returncode:
        raise Failure(f"{output}\n{what} has failed.")
    print(f"{what}: {time.monotonic() - start:.0f} s", flush=True)
    return output


def files_in(folders: Sequence[Path], pattern: str) -> list[Path]:
    return [file for folder in folders for file in sorted(folder.rglob(pattern))]


def _is_test(file: Path) -> bool:
    return file.stem.endswith("_test")


def core_units() -> dict[str, list[Path]]:
    """The core in the units that it is shipped in, and the tests' host."""
    units = runpy.run_path(str(ROOT / "build_config.bzl"))["CORE_UNITS"]
    units |= {"host": ["core/standalone", "core/testing"]}
    return {
        unit: [f for f in files_in([ROOT / name for name in names], "*.cc") if not _is_test(f)]
        for unit, names in units.items()
    }


def crossings() -> Iterator[str]:
    """Each line of the core that names a host, or includes a later folder."""
    order = FOLDERS.split()
    for file in (*files_in([CORE], "*.h"), *files_in([CORE], "*.cc")):
        name, folder = str(file.relative_to(ROOT)), file.relative_to(CORE).parts[0]
        if folder not in order:
            yield f"{name}: its folder has no place in FOLDERS, in tests/core/run.py"
            continue
        allowed = order if _is_test(file) else order[: order.index(folder) + 1]
        for number, line in enumerate(file.read_text().splitlines(), 1):
            checked = line.replace(_STORED_NAME[1], "") if name == _STORED_NAME[0] else line
            if found := _FOREIGN.search(checked):
                yield f"{name}:{number}: the core must not name {found[0]!r}"
            included = re.match(r'\s*#\s*include\s*["<](?:core/([^/]+)|\.\.)/', line)
            if included and included[1] not in allowed:
                yield f"{name}:{number}: core/{folder} may include only {', '.join(allowed)}"


def _googletest() -> list[str]:
    try:
        found = subprocess.check_output(["pkg-config", "--cflags", "--libs", "gtest_main"])
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise Failure(f"GoogleTest is missing. On Debian: apt install {PACKAGES}") from None
    return shlex.split(found.decode())


def check(sanitizers: Sequence[str], jobs: int, pattern: str) -> None:
    if crossed := list(crossings()):
        raise Failure("\n".join(crossed))
    googletest, core = _googletest(), core_units()
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    plain = toolchain([*compiler, *_FLAGS], WORK)
    programs = {
        "tests": [file for file in files_in([CORE], "*.cc") if _is_test(file)],
        "fuzz": files_in([ROOT / "tests/fuzz"], "*.cc"),
    }
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        objects: dict[tuple[Path, str], concurrent.futures.Future[Path]] = {}
        runs = []

        def link_and_run(tools: Toolchain, name: str) -> None:
            inputs = [objects[tools.folder, unit].result() for unit in (name, *core)]
            program = tools.link(name, [*inputs, *googletest] if name == "tests" else inputs)
            options = [f"--gtest_filter={pattern}"] if name == "tests" else []
            output = call(f"Running {tools.folder.name}/{name}", [program, *options], _LONGEST_RUN)
            if name == "tests" and not re.search(r"\[  PASSED  \] [1-9]", output):
                raise Failure(f"{output}\nNo test has run.")
            print(f"  {output.splitlines()[-1]}", flush=True)

        for sanitizer in sanitizers:
            flags = [*plain.compile, *SANITIZERS[sanitizer]]
            tools = Toolchain(flags, plain.libraries, WORK / sanitizer)
            # The parsers have no threads.
            names = ["tests", "fuzz"] if sanitizer == "address" and pattern == "*" else ["tests"]
            for unit, sources in ({name: programs[name] for name in names} | core).items():
                objects[tools.folder, unit] = pool.submit(tools.build, unit, sources)
            runs += [(tools, name) for name in names]
        # The pool starts its tasks in order, so none waits for one that has not begun.
        running = [pool.submit(link_and_run, *each) for each in runs]
        failures = dict.fromkeys(str(error) for each in running if (error := each.exception()))
    if failures:
        raise Failure("\n\n".join(failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sanitizer", action="append", choices=SANITIZERS, help="default: both")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--filter", default="*", help="of GoogleTest's; it leaves the fuzzing out")
    arguments = parser.parse_args()
    try:
        check(arguments.sanitizer or list(SANITIZERS), arguments.jobs, arguments.filter)
    except Failure as failure:
        sys.exit(str(failure))
