"""Builds the two native libraries, and ships their sources for when TensorFlow changes.

TFSNAP_TENSORFLOW chooses what the package has:

    1         The default. It depends on TensorFlow, and has the op library.
    0         It has only npsnap's module.
    optional  For a wheel. It has the op library if TensorFlow is there, and never depends on it.
"""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
MODE = os.environ.get("TFSNAP_TENSORFLOW") or "1"
DEPENDENCIES = ["numpy", "backports.zstd; python_version < '3.14'", "cloudpickle", "tqdm"]
# These two are as in pyproject.toml.
OLDEST, TOO_NEW = (2, 17), (2, 23)
NANOBIND = "nanobind>=3.1,<4"
# TensorFlow has several distributions, such as tensorflow-cpu, and takes seconds to import.
PRINT_DISTRIBUTION = (
    "from importlib import metadata; "
    "name = min(metadata.packages_distributions()['tensorflow']); "
    "print(name, metadata.version(name))"
)


def import_build() -> ModuleType:
    spec = importlib.util.spec_from_file_location("native", ROOT / "python/npsnap/_native/build.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


build = import_build()


class TensorFlow(NamedTuple):
    distribution: str
    python: list[str]  # The command of the Python that has it. Empty if pip will replace it.


@functools.cache
def installed_tensorflow() -> TensorFlow:
    """That of the Python that is being installed into.

    pip builds with that Python, and hides its packages by variables that -E ignores. Other
    installers build with another, so configure.sh can name it.
    """
    configured = ROOT / ".tf_configure.python"
    named = [configured.read_text().strip()] if configured.exists() else []
    for python in filter(shutil.which, [sys.executable, *named]):
        found = subprocess.run(
            [python, "-E", "-c", PRINT_DISTRIBUTION], capture_output=True, text=True, check=False
        )
        if found.returncode:
            continue
        name, version = found.stdout.split()[-2:]
        if OLDEST <= tuple(map(int, version.split(".")[:2])) < TOO_NEW:
            return TensorFlow(name, [python, "-E"])
        # Two distributions would overwrite each other's files, so this one is upgraded.
        is_cpu = name.replace("_", "-") == "tensorflow-cpu"
        return TensorFlow(name if is_cpu else "tensorflow", [])
    return TensorFlow("tensorflow", [])


def tensorflow_requirement() -> str:
    return "{}>={}.{},<{}.{}".format(installed_tensorflow().distribution, *OLDEST, *TOO_NEW)


def dependencies() -> list[str]:
    if MODE != "1":
        return DEPENDENCIES
    try:
        has_libraries = build.system_libraries()
    except build.BuildError:  # With no compiler, an sdist can still be made.
        has_libraries = False
    # A module on TensorFlow's copies is compiled again when TensorFlow changes.
    return [*DEPENDENCIES, tensorflow_requirement(), *([] if has_libraries else [NANOBIND])]


def build_dependencies() -> list[str]:
    return [tensorflow_requirement()] if MODE == "1" and not installed_tensorflow().python else []


def build_libraries(packages: Path) -> None:
    if MODE != "1" and not build.system_libraries():
        raise build.BuildError(build.NEEDS_LIBRARIES)
    python = [] if MODE == "0" else installed_tensorflow().python
    objects = ROOT / "build/objects"
    build.build(build.MODULE, ROOT, packages / "npsnap/_core.so", objects, python=python)
    if MODE == "1" or python:
        build.build(build.OPS, ROOT, packages / "tfsnap/_tfsnap_ops.so", objects, python=python)


class BuildWithLibraries(build_py):
    def run(self) -> None:
        packages = ROOT / "python" if self.editable_mode else Path(self.build_lib).resolve()
        if not self.editable_mode:
            for name in ("npsnap", "tfsnap"):  # setuptools keeps what an earlier build has left.
                shutil.rmtree(packages / name, ignore_errors=True)
            for source in build.source_files(ROOT):
                target = packages / "npsnap/_native/sources" / source.relative_to(ROOT)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
        super().run()
        try:
            build_libraries(packages)
        except build.BuildError as error:
            # In an editable install, setuptools would turn any other exception into a warning.
            raise SystemExit(str(error)) from None


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


if MODE not in ("0", "1", "optional"):
    raise SystemExit(f"TFSNAP_TENSORFLOW is {MODE!r}. Set it to 0, 1 or optional.")

setup(
    cmdclass={"build_py": BuildWithLibraries},
    distclass=NativeDistribution,
    install_requires=dependencies(),
    setup_requires=build_dependencies(),
)
