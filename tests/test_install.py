"""After TensorFlow changes, the import rebuilds once, or says what to do."""

import json
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import tfsnap
from support import ROOT
from tfsnap._native import build

pytestmark = pytest.mark.slow

IMPORT = "print(tfsnap.op_library_path())"


@pytest.fixture
def environment(tmp_path):
    """An installed package whose library is for another TensorFlow, and would not load."""
    package = shutil.copytree(
        Path(tfsnap.__file__).parent,
        tmp_path / "site/tfsnap",
        ignore=shutil.ignore_patterns("*.so"),
    )
    for source in build.source_files(ROOT):
        (package / "_sources" / source.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, package / "_sources" / source.relative_to(ROOT))
    (package / "_tfsnap_ops.so").write_text("not a library")
    (package / "_tfsnap_ops.json").write_text('{"tensorflow": "2.0.0"}')
    return os.environ | {
        "PYTHONPATH": str(package.parent),
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }


def test_processes_that_start_together_rebuild_once_outside_the_package(
    environment, processes, tmp_path
):
    # The build itself is what made the real library, so this compiler only hands that over.
    compiler = tmp_path / "compiler"
    compiler.write_text(
        '#!/bin/bash\nif [ "$1" = -shared ]; then\n'
        f'  sleep 2; echo linked >> "{tmp_path}/links"\n'
        f'  cp "{tfsnap.op_library_path()}" "${{@: -1}}"\nfi\n'
    )
    compiler.chmod(0o755)
    # This one claims to fit, and still does not load.
    (tmp_path / "site/tfsnap/_tfsnap_ops.json").write_text(
        json.dumps({"tensorflow": tf.__version__})
    )
    before = sorted((tmp_path / "site").rglob("*"))
    started = [processes.script(IMPORT, env=environment | {"CXX": str(compiler)}) for _ in range(2)]
    (library,) = set(map(processes.finish, started))
    assert library.startswith(str(tmp_path / "cache"))
    assert (tmp_path / "links").read_text() == "linked\n"
    assert sorted((tmp_path / "site").rglob("*")) == before


def test_a_missing_compiler_or_cache_is_explained(environment, processes, tmp_path):
    cases = {
        "apt install g++": {"CXX": "no-such-compiler"},
        "Set XDG_CACHE_HOME": {"XDG_CACHE_HOME": "/proc/none"},
    }
    started = {
        message: processes.script(IMPORT, env=environment | change)
        for message, change in cases.items()
    }
    for message, process in started.items():
        processes.finish(process, status=1)
        assert message in process.log.read_text()
