"""The physical limit: npsnap's files, checksummed on all cores and not decoded."""

import concurrent.futures
import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from npsnap._native import build


@functools.cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).resolve().with_suffix(".cc")
    libraries = build.system_libraries() or build.tensorflows_libraries()
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-O2", "-w", "-shared", "-fPIC", f"-I{source.parents[2]}", source]
        command += [*libraries.compile, *libraries.link]
        subprocess.run([*command, "-o", f"{folder}/limit.so"], check=True)
        library = ctypes.CDLL(f"{folder}/limit.so")
    library.read_file.restype = library.write_file.restype = ctypes.c_int64
    return library


class Limit:
    """Has the part of a contender's methods that makes sense for it."""

    def __init__(self, path: Path, _: Path):
        self._path, self._library = path, _library()
        self._threads = concurrent.futures.ThreadPoolExecutor(os.cpu_count())
        self._files: dict[bytes, bytes] = {}
        self._checksums: list[int] = []

    def clear(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
        self._path.mkdir()
        files = [file for file in self._path.with_name("Npsnap").rglob("*") if file.is_file()]
        self._files = {
            bytes(self._path / str(n)): file.read_bytes() for n, file in enumerate(files)
        }

    def write(self) -> None:
        def write_file(name: bytes, data: bytes) -> int:
            return self._library.write_file(name, data, ctypes.c_int64(len(data)))

        self._checksums = list(self._threads.map(write_file, self._files, self._files.values()))
        assert min(self._checksums) >= 0

    def release(self) -> None:
        """It holds no file open."""

    def read(self, _: bool) -> None:
        assert list(self._threads.map(self._library.read_file, self._files)) == self._checksums
