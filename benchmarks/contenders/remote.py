"""Starts a contender's process, calls it, and watches what it uses."""

import contextlib
import os
import pickle
import re
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

_QUIET = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}


class Remote:
    """A contender's process."""

    def __init__(self, module: str, name: str, python: str, folder: Path):
        self.name = name
        self._process = subprocess.Popen(
            [python, "-m", "contenders", module, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[1],
            env=os.environ | _QUIET | {"TMPDIR": str(folder)},
        )

    def close(self) -> None:
        self._process.communicate()

    def call(self, method: str, *arguments: Any) -> tuple[float, Any]:
        """The seconds that a method takes, and its result."""
        assert self._process.stdin and self._process.stdout
        pickle.dump((method, arguments), self._process.stdin)
        self._process.stdin.flush()
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise SystemExit(f"{self.name} has failed in `{method}`.") from None

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        root, total = psutil.Process(self._process.pid), 0.0
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                total += measure(process)
        return total

    def cpu_seconds(self) -> float:
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def _megabytes(self) -> float:
        def own(process: psutil.Process) -> float:
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", text))) / 1000

        return self._sum(own)

    def extra_megabytes(self, method: str, *arguments: Any) -> float:
        """The most memory above idle that it and its children hold during a call."""
        self.call("release")
        samples, done = [self._megabytes()], threading.Event()

        def sample() -> None:
            while not done.wait(0.02):
                samples.append(self._megabytes())

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        self.call(method, *arguments)
        done.set()
        sampler.join()
        return max(samples) - samples[0]
