"""Compiles the op library, or npsnap's module.

It imports nothing from the package, so `setup.py` and `make` can run it as a file:

    python build.py {ops,module} SOURCE_ROOT LIBRARY OBJECT_FOLDER
"""

import concurrent.futures
import functools
import importlib.util
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

OPS, MODULE = "ops", "module"
# pkg-config adds the parts of Abseil that these need.
_ABSEIL = "cleanup flat_hash_map inlined_vector statusor str_format strings time".split()
_PROBE = """
#include <absl/status/status.h>
#include <curl/curl.h>
#include <snappy.h>
#include <zlib.h>
int main() {
  return absl::ErrnoToStatus(snappy::MaxCompressedLength(*zlibVersion()), curl_version()).ok();
}
"""
_PRINT_FLAGS = """
import json, tensorflow as tf
config = tf.sysconfig
print(json.dumps([config.get_lib(), config.get_compile_flags(), config.get_link_flags()]))
"""
# A process may have the op library too, with its own copy of the core.
_EXPORTS = "{ global: PyInit_*; tfsnap_*; local: *; };"
NEEDS_LIBRARIES = (
    "npsnap must be compiled, and needs Abseil, snappy, zlib and curl with their headers. On "
    "Debian: apt install libabsl-dev libsnappy-dev zlib1g-dev libcurl4-openssl-dev pkg-config."
)


class BuildError(ImportError):
    """A library could not be built."""


class Libraries(NamedTuple):
    """Where Abseil, snappy, zlib and curl come from."""

    compile: list[str]
    link: list[str]
    framework: Path | None = None  # TensorFlow's library, if they are its copies.


def _framework_in(folder: Path) -> Path | None:
    return next(folder.glob("libtensorflow_framework.so.*"), None)


def tensorflow_framework() -> Path | None:
    """The library that has TensorFlow's copies. This does not import TensorFlow."""
    spec = importlib.util.find_spec("tensorflow")
    return _framework_in(Path(spec.origin).parent) if spec and spec.origin else None


def tensorflow_build(framework: Path | None) -> str | None:
    """Tells a TensorFlow from other releases, and from other builds of its own."""
    if not framework:
        return None
    with framework.open("rb") as file:  # It begins with the addresses of its symbols.
        return f"{framework.stat().st_size:x}-{zlib.crc32(file.read(1 << 16)):x}"


@functools.cache
def _ask_tensorflow(python: tuple[str, ...]) -> tuple[str, list[str], list[str]]:
    """Its folder, and its flags for compiling and linking. npsnap must not import it for that."""
    if not python and (tf := sys.modules.get("tensorflow")):
        config = tf.sysconfig
        return config.get_lib(), config.get_compile_flags(), config.get_link_flags()
    ours = {} if python else {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*(python or [sys.executable]), "-c", _PRINT_FLAGS]
    asked = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | ours
    )
    if asked.returncode:
        raise BuildError(f"{command[0]} cannot import TensorFlow:\n{asked.stderr[-3000:]}")
    return json.loads(asked.stdout.splitlines()[-1])


def tensorflows_libraries(python: Sequence[str] = (), includes: Sequence[str] = ()) -> Libraries:
    folder, given, link = _ask_tensorflow(tuple(python))
    flags = []
    for flag in given:
        folders = [".", *includes]
        flags += [f"-isystem{Path(flag[2:], f)}" for f in folders] if flag[:2] == "-I" else [flag]
    return Libraries(flags, link, _framework_in(Path(folder)))


def system_libraries() -> Libraries | None:
    """None unless the system has them all, with their headers."""

    def abseil(option: str) -> list[str]:
        command = ["pkg-config", option, *(f"absl_{name}" for name in _ABSEIL)]
        return shlex.split(subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL))

    try:
        found = Libraries(abseil("--cflags"), [*abseil("--libs"), "-lsnappy", "-lz", "-lcurl"])
        command = [*_compiler(), "-std=c++17", *_from_environment("CXXFLAGS"), *found.compile]
        command += ["-xc++", "-", *_from_environment("LDFLAGS"), *found.link, "-o", os.devnull]
        subprocess.run(command, input=_PROBE, text=True, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return found


def _python_headers(framework: Path | None) -> Path:
    """Debian has them in a package of their own, so the copy in TensorFlow serves if need be."""
    own = Path(sysconfig.get_path("include"))
    if (own / "Python.h").exists():
        return own
    version = rf'#define PY_VERSION\s+"3\.{sys.version_info.minor}\.'
    for file in framework.parent.glob("include/external/**/patchlevel.h") if framework else ():
        if re.search(version, file.read_text()):
            return file.parent
    raise BuildError(
        f"npsnap must be compiled, and {own} has no Python.h. On Debian: apt install python3-dev."
    )


def _for_binding(framework: Path | None) -> tuple[list[str], Path]:
    """The flags for the headers of Python, NumPy and nanobind, and nanobind's source."""
    try:
        import nanobind
        import numpy as np
    except ImportError as error:
        raise BuildError(f"npsnap must be compiled. Run `pip install {error.name}`.") from None

    source = Path(nanobind.source_dir())
    folders = (
        _python_headers(framework),
        np.get_include(),
        nanobind.include_dir(),
        source.parent / "ext/robin_map/include",
    )
    return [f"-isystem{folder}" for folder in folders], source / "nb_combined.cpp"


def _from_environment(name: str) -> list[str]:
    return shlex.split(os.environ.get(name, ""))


def _compiler() -> list[str]:
    compiler = _from_environment("CXX") or ["c++"]
    if not shutil.which(compiler[0]):
        raise BuildError(
            f"tfsnap must be compiled for this environment, and the C++ compiler {compiler[0]!r} "
            "was not found. Install one (on Debian: apt install g++), or name it in CXX."
        )
    return compiler


def _config(root: Path) -> dict[str, Any]:
    return runpy.run_path(str(root / "build_config.bzl"))


def _files_in(root: Path, folders: list[str], pattern: str) -> list[Path]:
    found = (file for folder in folders for file in sorted((root / folder).rglob(pattern)))
    return [file for file in found if not file.stem.endswith("_test")]


def source_files(root: Path) -> list[Path]:
    """All that a build reads under `root`."""
    config = _config(root)
    units = config["CORE_UNITS"] | config["OP_UNITS"] | config["MODULE_UNITS"]
    folders = [folder for unit in units.values() for folder in unit]
    sources = (*_files_in(root, folders, "*.cc"), *_files_in(root, folders, "*.h"))
    return [root / "build_config.bzl", *sources]


def record_path(library: Path) -> Path:
    """The file that says which TensorFlow `library` needs, if any."""
    return library.with_suffix(".json")


def _run(command: list[str], folder: Path, locks: Sequence[int]) -> None:
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
        env=os.environ | {"TMPDIR": str(folder)},  # For what a compiler leaves if it is killed.
        pass_fds=locks,
    )
    if result.returncode:
        raise BuildError(f"{shlex.join(command)}\nfailed:\n{result.stderr[-6000:]}")
    sys.stderr.write(result.stderr)


def _is_fresh(target: Path, command: list[str]) -> bool:
    """Whether an object file is from this command, and newer than all that it was made of."""
    try:
        rule = target.with_suffix(".d").read_text().replace("\\\n", " ")
        built = target.stat().st_mtime_ns
        return target.with_suffix(".command").read_text() == repr(command) and all(
            Path(name).stat().st_mtime_ns < built
            for name in shlex.split(rule.partition(": ")[2])
            if name != os.devnull
        )
    except FileNotFoundError:
        return False


def _plan(
    kind: str, root: Path, python: Sequence[str]
) -> tuple[Libraries, dict[str, list[str]], list[str]]:
    """The libraries, the compiler's arguments for each unit, and the linker's."""
    config = _config(root)
    libraries = system_libraries() if kind == MODULE else None
    if kind == MODULE and not (libraries or python or tensorflow_framework()):
        raise BuildError(f"{NEEDS_LIBRARIES} Or install TensorFlow, whose copies then serve.")
    libraries = libraries or tensorflows_libraries(python, config["INCLUDES"])

    def arguments(options: list[str], files: list[Path]) -> list[str]:
        flags = [f"-I{root}", *config["COPTS"], *options, *libraries.compile]
        return [*flags, *_from_environment("CXXFLAGS"), *(f"-include{file}" for file in files)]

    def units(name: str, options: list[str]) -> dict[str, list[str]]:
        return {
            unit: arguments(options, _files_in(root, folders, "*.cc"))
            for unit, folders in config[name].items()
        }

    # On TensorFlow's copies, both libraries link the same objects of the core.
    core = units("CORE_UNITS", config["OP_COPTS" if libraries.framework else "MODULE_COPTS"])
    if kind == OPS:
        return libraries, units("OP_UNITS", config["OP_COPTS"]) | core, config["LINKOPTS"]
    headers, nanobind = _for_binding(libraries.framework or tensorflow_framework())
    options = [*config["MODULE_COPTS"], *headers]
    own = units("MODULE_UNITS", options) | core | {"nanobind": arguments(options, [nanobind])}
    return libraries, own, ["-shared", "-pthread"]  # Python has the symbols that are missing.


def build(
    kind: str,
    root: Path,
    library: Path,
    objects: Path,
    *,
    locks: Sequence[int] = (),
    python: Sequence[str] = (),
) -> None:
    """Builds the sources under `root` into `library`, which appears whole or not at all.

    Args:
        kind: OPS or MODULE.
        root: The folder with `build_config.bzl`.
        library: The file to make.
        objects: Where the object files stay, so that the next build can go on from them. Only one
            build at a time may use it.
        locks: Descriptors that the compilers are to hold, since they may outlive this process.
        python: The command of the Python whose TensorFlow to use, if that is not this one.
    """
    compiler = _compiler()
    libraries, units, link = _plan(kind, root, python)
    tensorflow = tensorflow_build(libraries.framework)
    folder = objects / (f"tensorflow-{tensorflow}" if tensorflow else "system")
    folder.mkdir(parents=True, exist_ok=True)
    if kind == MODULE:
        (folder / "exports").write_text(_EXPORTS)
        link = [*link, "-Xlinker", f"--version-script={folder / 'exports'}"]

    def compile_unit(unit: str) -> None:
        target, finished = folder / f"{unit}.o", folder / f"{unit}.command"
        command = [*compiler, *units[unit], "-MMD", "-xc++", "-c", os.devnull, f"-o{target}"]
        if not _is_fresh(target, command):
            finished.unlink(missing_ok=True)
            _run(command, folder, locks)
            finished.write_text(repr(command))

    start = time.monotonic()
    pool = concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        compiling = [pool.submit(compile_unit, unit) for unit in units]
        for count, each in enumerate(concurrent.futures.as_completed(compiling), 1):
            each.result()
            seconds = time.monotonic() - start
            print(f"tfsnap: compiled {count} of {len(units)} ({seconds:.0f} s).", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    linked, compiled = folder / library.name, [str(folder / f"{unit}.o") for unit in units]
    link = [*link, *compiled, *_from_environment("LDFLAGS"), *libraries.link, "-o", str(linked)]
    _run([*compiler, *link], folder, locks)
    library.parent.mkdir(parents=True, exist_ok=True)
    # A process that has loaded the old library must keep its file.
    moved = shutil.move(linked, library.with_suffix(f".{os.getpid()}.so"))
    os.replace(moved, library)
    record_path(library).write_text(json.dumps({"tensorflow": tensorflow}))


if __name__ == "__main__":
    try:
        build(sys.argv[1], *(Path(argument).absolute() for argument in sys.argv[2:]))
    except BuildError as error:
        sys.exit(str(error))
