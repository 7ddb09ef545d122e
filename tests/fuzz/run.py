"""Fuzzes each parser with libFuzzer, under ASan and UBSan. It needs clang and its runtimes."""

import argparse
import concurrent.futures
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/fuzz"
TARGETS = ("records", "blocks", "tensors", "manifests", "checkpoints", "frames", "layouts")
SOURCES = (
    *sorted(ROOT.glob("kernels/format/*.cc")),
    *(f"kernels/common/{name}.cc" for name in ("buffer_pool", "ctrl_c", "files", "unbuffered_gcs")),
    *(f"kernels/read/snapshot/{name}.cc" for name in ("chunk", "chunk_file", "disk_cache")),
    "core/base/open_file.cc",
    "core/decode/column.cc",
    "core/decode/fixed_layout.cc",
    *sorted(ROOT.glob("kernels/read/decode/stack_*.cc")),
    "tests/fuzz/parsers.cc",
)


def build(compiler):
    folders = [".", *runpy.run_path(str(ROOT / "build_config.bzl"))["INCLUDES"]]
    command = [compiler, "-O1", "-gline-tables-only", "-w", "-DNDEBUG", f"-I{ROOT}"]
    command += [f"-isystem{tf.sysconfig.get_include()}/{folder}" for folder in folders]
    command += [*tf.sysconfig.get_compile_flags(), "-fno-sanitize-recover=all"]
    command += ["-fsanitize=fuzzer-no-link,address,undefined", "-fno-sanitize=vptr"]
    unit = [f"-include{source}" for source in SOURCES]
    subprocess.run([*command, *unit, "-xc++", "-c", os.devnull, "-oparsers.o"], check=True)
    link = ["parsers.o", *tf.sysconfig.get_link_flags(), f"-Wl,-rpath,{tf.sysconfig.get_lib()}"]
    subprocess.run([*command, "-fsanitize=fuzzer", *link, "-ofuzzer"], check=True)
    subprocess.run([*command, ROOT / "tests/fuzz/seeded_run.cc", *link, "-oseeded"], check=True)


def fuzz(target, seconds):
    Path(target).mkdir(exist_ok=True)
    # TensorFlow has no sanitiser, and shares containers with the code that has.
    options = {"TFSNAP_FUZZ_TARGET": target, "ASAN_OPTIONS": "detect_container_overflow=0"}
    environment = os.environ | options
    subprocess.run(["./seeded", target], env=environment, check=True)
    command = ["./fuzzer", target, f"-max_total_time={seconds}", "-timeout=10", "-max_len=2048"]
    with open(f"{target}.log", "w") as log:
        status = subprocess.run(command, env=environment, stderr=log, check=False).returncode
    done = re.search(r"#.*DONE.*", Path(f"{target}.log").read_text(errors="replace"))
    print(f"{target}: {done[0] if done and not status else f'FAILED, see {WORK}/{target}.log'}")
    return status == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="for each parser")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--compiler", default="clang++")
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    os.chdir(WORK)
    build(arguments.compiler)
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda t: fuzz(t, arguments.seconds), arguments.target or TARGETS))
    sys.exit(not all(passed))
