"""Prints the stacks of all threads, also native ones and those of children, when a test hangs."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import fork_server

_BEFORE_TIMEOUT = 0.7  # Of pytest-timeout's limit, at which it ends the process.


def all_stacks(pids):
    pystack = Path(sys.executable).with_name("pystack")
    if not pystack.exists():
        return "pystack is not installed."
    commands = ([pystack, "remote", "--native-all", "--no-color", str(pid)] for pid in pids)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 60}
    return "\n".join(subprocess.run(command, check=False, **options).stdout for command in commands)


def _report(test, output):
    children = [child.pid for child in psutil.Process().children(recursive=True)]
    forked = [process.pid for process in fork_server.started if process.returncode is None]
    stacks = all_stacks([os.getpid(), *children, *forked])
    os.write(output, f"\n{test} hangs. The stacks are:\n{stacks}\n".encode())


@pytest.fixture(scope="session")
def real_stderr(pytestconfig):
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        return os.dup(2)


@pytest.fixture(autouse=True)
def stacks_of_a_hang(request, real_stderr):
    seconds = _BEFORE_TIMEOUT * float(request.config.getini("timeout"))
    timer = threading.Timer(seconds, _report, [request.node.nodeid, real_stderr])
    timer.daemon = True
    timer.start()
    yield
    timer.cancel()
