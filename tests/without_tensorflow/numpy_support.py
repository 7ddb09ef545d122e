"""What these tests share. They also run where there is only npsnap, so none imports TensorFlow."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import npsnap

GOLDEN = Path(__file__).parents[1] / "golden"


def saved(path, arrays, **options):
    npsnap.save(npsnap.Dataset.from_tensor_slices(arrays), path, **options).wait()
    return path


def plain(value):
    """An element as data that `==` compares by type, shape and value."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.dtype.name, array.shape, array.tolist()


def rows(elements):
    return [plain(element) for element in elements]


def lists(elements):
    return [np.asarray(element).tolist() for element in elements]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)


def gated(gate, first):
    """A function that gives each number back, but from `first` on only once `gate` exists."""

    def function(n):
        while n >= first and not os.path.exists(gate):
            time.sleep(0.01)
        return n

    return function


@contextlib.contextmanager
def started(*arguments):
    """A new interpreter, and no fork of the tests' server, which has imported TensorFlow."""
    environment = {k: v for k, v in os.environ.items() if k != "TFSNAP_TEST_FORK_SERVER"}
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def script(folder, code):
    file = folder / "program.py"
    file.write_text("import sys, numpy as np, npsnap\n" + textwrap.dedent(code))
    return file


def run(*arguments, status=0):
    """What a program prints, and what it prints as errors."""
    with started(*arguments) as process:
        output, errors = process.communicate(timeout=120)
    assert process.returncode == status, errors
    return output, errors
