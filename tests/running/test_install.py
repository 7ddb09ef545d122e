"""An install depends on the right TensorFlow. After that changes, the import rebuilds once, or says
what to do. Real installs take minutes, so those are in `.ci/`."""

import importlib.metadata
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import npsnap
import tfsnap
from common import ROOT
from npsnap._native import build, module

pytestmark = pytest.mark.slow

IMPORT = "print(tfsnap.op_library_path())"
IMPORT_MODULE = """
import sys
from npsnap._native import module
assert "tensorflow" not in sys.modules
print(module.PATH)
"""
OWN_NEEDS = {"backports.zstd", "cloudpickle", "numpy", "tqdm"}
NO_LIBRARIES = {"PKG_CONFIG_LIBDIR": os.devnull, "PKG_CONFIG_PATH": ""}


def script(file, text):
    file.write_text(f"#!/bin/bash\n{text}\n")
    file.chmod(0o755)
    return str(file)


def run(*command, **environment):
    """In a new interpreter, which has not imported TensorFlow."""
    return subprocess.run(
        ["env", *map(str, command)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.fixture
def environment(tmp_path):
    """Installed packages whose op library is for another TensorFlow, and would not load."""
    site = tmp_path / "site"
    for package in (npsnap, tfsnap):
        shutil.copytree(Path(package.__file__).parent, site / package.__name__)
    for source in build.source_files(ROOT):
        target = site / "npsnap/_native/sources" / source.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (site / "tfsnap/_tfsnap_ops.so").write_text("not a library")
    (site / "tfsnap/_tfsnap_ops.json").write_text('{"tensorflow": "another"}')
    return os.environ | {
        "PYTHONPATH": str(site),
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }


def test_processes_that_start_together_rebuild_once_outside_the_package(
    environment, processes, tmp_path
):
    # The build itself is what made the real library, so this compiler only hands that over.
    compiler = script(
        tmp_path / "compiler",
        f"""if [ "$1" = -shared ]; then
          sleep 2; echo linked >> "{tmp_path}/links"
          cp "{tfsnap.op_library_path()}" "${{@: -1}}"
        fi""",
    )
    # This one claims to fit, and still does not load.
    (tmp_path / "site/tfsnap/_tfsnap_ops.json").write_text(
        json.dumps({"tensorflow": build.tensorflow_build(build.tensorflow_framework())})
    )
    before = sorted((tmp_path / "site").rglob("*"))
    started = [processes.script(IMPORT, env=environment | {"CXX": compiler}) for _ in range(2)]
    (library,) = set(map(processes.finish, started))
    assert library.startswith(str(tmp_path / "cache"))
    assert (tmp_path / "links").read_text() == "linked\n"
    assert sorted((tmp_path / "site").rglob("*")) == before


def test_an_interrupted_build_goes_on_and_leaves_nothing_behind(environment, processes, tmp_path):
    log, stopped = tmp_path / "calls", tmp_path / "stopped"
    compiler = script(
        tmp_path / "compiler",
        f"""if [ "$1" = -shared ]; then exec cp "{tfsnap.op_library_path()}" "${{@: -1}}"; fi
        target="${{@: -1}}"; target="${{target#-o}}"
        mktemp; echo "x: /dev/null" > "${{target%.o}}.d"; touch "$target"
        if [ "$(wc -l < {log})" -ge 2 ] && [ ! -e {stopped} ]; then
          touch {stopped}; kill -KILL $PPID; exit 1
        fi
        echo "$target" >> {log}""",
    )
    log.touch(), (tmp_path / "tmp").mkdir()
    one_at_a_time = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    options = {
        "env": environment | {"CXX": compiler, "TMPDIR": str(tmp_path / "tmp")},
        "header": one_at_a_time + "import tfsnap\n",
    }
    processes.finish(processes.script(IMPORT, **options), status=-signal.SIGKILL)
    second = processes.script(IMPORT, **options)
    library = Path(processes.finish(second).strip())
    compiled = log.read_text().splitlines()
    assert len(compiled) == len(set(compiled)) > 2
    assert f"compiled {len(compiled)} of {len(compiled)}" in second.log.read_text()
    left = {file.name for file in library.parent.iterdir()}
    assert left == {"lock", library.name, build.record_path(library).name}
    assert not list((tmp_path / "tmp").glob("tmp.*"))


def test_a_missing_compiler_or_cache_is_explained(environment, processes):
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


@pytest.mark.long
def test_a_module_on_another_tensorflow_is_rebuilt_without_importing_that(environment, tmp_path):
    (tmp_path / "site/npsnap/_core.json").write_text('{"tensorflow": "another"}')
    compiler = script(
        tmp_path / "compiler", f'[ "$1" != -shared ] || cp "{module.PATH}" "${{@: -1}}"'
    )
    environment |= NO_LIBRARIES | {"CXX": compiler}
    done = run(sys.executable, "-c", IMPORT_MODULE, **environment)
    assert done.stdout.startswith(str(tmp_path / "cache")), done.stderr
    record = build.record_path(Path(done.stdout.strip()))
    assert json.loads(record.read_text())["tensorflow"]


def test_on_tensorflows_copies_the_core_is_compiled_once_for_both(monkeypatch, tmp_path):
    compiler = script(
        tmp_path / "compiler",
        f"""target="${{@: -1}}"; target="${{target#-o}}"
        echo "x: /dev/null" > "${{target%.o}}.d"; touch "$target"
        echo "$target" >> {tmp_path}/calls""",
    )
    for name, value in (NO_LIBRARIES | {"CXX": compiler}).items():
        monkeypatch.setenv(name, value)
    for kind in (build.MODULE, build.OPS):
        build.build(kind, ROOT, tmp_path / f"{kind}.so", tmp_path / "objects")
    made = [Path(line).name for line in (tmp_path / "calls").read_text().splitlines()]
    assert "stream.o" in made and len(made) == len(set(made))


def test_tensorflows_python_headers_serve_only_for_their_own_version(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "none"))
    header = tmp_path / "include/external/python/patchlevel.h"
    header.parent.mkdir(parents=True)
    header.write_text(f'#define PY_VERSION  "3.{sys.version_info.minor}.0"')
    assert build._python_headers(tmp_path / "framework.so") == header.parent
    header.write_text('#define PY_VERSION  "3.1.0"')
    with pytest.raises(build.BuildError, match="apt install python3-dev"):
        build._python_headers(tmp_path / "framework.so")


@pytest.fixture
def bare_python(tmp_path):
    """An environment with no packages."""
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path / "venv/bin/python"


def test_tfsnap_without_tensorflow_says_what_to_install(bare_python):
    site = str(Path(tfsnap.__file__).parents[1])
    errors = run(bare_python, "-c", "import tfsnap", PYTHONPATH=site).stderr
    (advice,) = re.findall(r"pip install '(.*?)'", errors)
    assert f'tensorflow = ["{advice}"]' in (ROOT / "pyproject.toml").read_text()


@pytest.fixture
def run_setup(bare_python, tmp_path):
    """Runs `setup.py` as pip does, with setuptools in a variable. It prints what it needs."""
    for name in ("setup.py", "python/npsnap/_native/build.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def run_setup(installed=None, then="", **environment):
        if installed:
            name, version = installed.split()
            (site,) = tmp_path.glob("venv/lib/*/site-packages")
            (info := site / f"{name}-{version}.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
            (info / "top_level.txt").write_text("tensorflow\n")
        code = (
            "import json, runpy, setuptools; setuptools.setup = lambda **given: "
            "print(json.dumps([given['install_requires'], given['setup_requires']])); "
            f"setup = runpy.run_path({str(tmp_path / 'setup.py')!r}); {then}"
        )
        fixed = {"PYTHONPATH": sysconfig.get_path("purelib"), "TFSNAP_TENSORFLOW": ""}
        return run(bare_python, "-c", code, **fixed | environment)

    return run_setup


def names(requirements):
    return {Requirement(each).name for each in requirements}


@pytest.mark.parametrize(
    ("installed", "mode", "to_run", "to_build"),
    [
        (None, "", {"tensorflow", "nanobind"}, {"tensorflow"}),
        ("tensorflow 2.17.1", "", {"tensorflow", "nanobind"}, set()),
        ("tensorflow_cpu 2.20.0", "", {"tensorflow_cpu", "nanobind"}, set()),
        ("tensorflow_cpu 2.15.0", "", {"tensorflow_cpu", "nanobind"}, {"tensorflow_cpu"}),
        ("tensorflow 2.17.1", "0", set(), set()),
        (None, "optional", set(), set()),
    ],
)
def test_an_install_keeps_the_tensorflow_that_is_there(
    run_setup, installed, mode, to_run, to_build
):
    done = run_setup(installed, TFSNAP_TENSORFLOW=mode, **NO_LIBRARIES)
    assert list(map(names, json.loads(done.stdout))) == [OWN_NEEDS | to_run, to_build]
    if not installed:  # It then names only what pyproject.toml names too.
        for each in json.loads(done.stdout)[0][len(OWN_NEEDS) :]:
            assert f'"{each}"' in (ROOT / "pyproject.toml").read_text()


def test_the_systems_libraries_spare_nanobind(run_setup, tmp_path):
    script(tmp_path / "pkg-config", "")
    done = run_setup(CXX="true", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert names(json.loads(done.stdout)[0]) == OWN_NEEDS | {"tensorflow"}


def test_an_install_without_tensorflow_names_the_packages_that_it_lacks(run_setup):
    then = "setup['build_libraries'](None)"
    done = run_setup("tensorflow 2.17.1", then, TFSNAP_TENSORFLOW="0", **NO_LIBRARIES)
    command = re.search(r"apt install [\w -]+", done.stderr.splitlines()[-1])[0]
    assert command in (ROOT / "docs/install.md").read_text()


def test_the_steps_with_no_deps_install_all_that_is_needed():
    needs = map(Requirement, importlib.metadata.requires("tensorflow"))
    brought = {need.name for need in needs if not need.marker or need.marker.evaluate()}
    page = (ROOT / "docs/install.md").read_text()
    steps = re.search(r"`pip install ([^`]*)`, then\s`pip install --no-deps", page)
    assert set(steps[1].split()) == (OWN_NEEDS | {"nanobind"}) - brought
