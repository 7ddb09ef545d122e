"""What only npsnap does: Python functions in a reader, and a small process."""

import contextlib
import functools
import subprocess
import sys
from pathlib import Path

import npsnap
from contenders.numpy_snapshots import in_memory
from contenders.remote import Remote
from harness import medians, report, versus, workload

_READER = """
import re, sys, npsnap
for batch in npsnap.load(sys.argv[1]).batch(256):
    batch["tokens"].max()
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def pillow(folder: Path) -> None:
    jpegs, remotes = workload("jpegs").columns["jpeg"], []
    with contextlib.ExitStack() as stack:
        for name in ("Npsnap", "DataLoader", "GrainThreads", "GrainProcesses"):
            remote = Remote("pillow_maps", name, sys.executable, folder)
            remotes.append(stack.enter_context(contextlib.closing(remote)))
            remote.call("begin", folder / f"pillow-{name}", jpegs)
            remote.call("epoch", len(jpegs))  # Which starts its processes.
        epochs = (functools.partial(each.call, "epoch", len(jpegs)) for each in remotes)
        ours, loader, *grain = medians(*epochs)
    report("A map with Pillow, against DataLoader", versus(ours, loader))
    report("The same, against Grain's threads or processes", versus(ours, min(grain)))


def footprint(folder: Path) -> None:
    def python(code: str, *arguments: Path) -> bytes:
        return subprocess.check_output([sys.executable, "-c", code, *arguments])

    programs = "import numpy", "import npsnap; npsnap.load"  # A name is imported at its first use.
    numpy, ours = medians(*(functools.partial(python, code) for code in programs))
    report("Importing npsnap and `load`, against NumPy", f"{ours / numpy:.2f}x the time")
    npsnap.save(in_memory(workload("tokens").columns), folder / "footprint").wait()
    peak = int(python(_READER, folder / "footprint")) / 1000
    report("Peak memory of a process that reads tokens in order", f"{peak:.0f} MB")
