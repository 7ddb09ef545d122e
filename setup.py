"""Builds the op library, and ships its sources for when TensorFlow changes."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "python/tfsnap/_native/build.py"


class BuildWithOps(build_py):
    def run(self) -> None:
        super().run()
        package = ROOT / "python/tfsnap" if self.editable_mode else Path(self.build_lib, "tfsnap")
        for source in (
            [] if self.editable_mode else runpy.run_path(str(BUILD))["source_files"](ROOT)
        ):
            target = package / "_sources" / source.relative_to(ROOT)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        # configure.sh names the Python whose TensorFlow is in use. Its -E keeps pip's out.
        configured = ROOT / ".tf_configure.python"
        named = configured.read_text().strip() if configured.exists() else ""
        python = [named, "-E"] if shutil.which(named) else [sys.executable]
        library, objects = package / "_tfsnap_ops.so", ROOT / "build/objects"
        run_build = f"import runpy; runpy.run_path({str(BUILD)!r}, run_name='__main__')"
        built = subprocess.run([*python, "-c", run_build, ROOT, library, objects], check=False)
        if built.returncode:
            # In an editable install, setuptools would turn any other exception into a warning.
            raise SystemExit("The op library could not be built.")


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_py": BuildWithOps}, distclass=NativeDistribution)
