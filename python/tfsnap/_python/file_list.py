"""Finds the files that `from_files` is given, and what is in them."""

import glob
import importlib.util
import os
import re
from typing import Any

import tensorflow as tf

from tfsnap._base import errors
from tfsnap._fs import files
from tfsnap._python import records
from tfsnap._python.records import File


def _any_case(pattern: str) -> str:
    """Makes `*.jsonl` match `A.JSONL`."""

    def either(extension: re.Match[str]) -> str:
        return re.sub("[a-zA-Z]", lambda c: f"[{c[0].lower()}{c[0].upper()}]", extension[0])

    return re.sub(r"(\.\w+)+$", either, pattern)


def _in_folder(folder: str) -> list[str]:
    """Spark and the like put their own notes in files that begin with a dot or an underscore."""
    found = []
    for name in files.names_in(folder):
        if name and not name.startswith((".", "_")):
            path = os.path.join(folder, name)
            found += _in_folder(path) if tf.io.gfile.isdir(path) else [path]
    return found


def _expand(given: Any) -> list[str]:
    whole = files.as_path(given)
    if not files.is_local(whole) and not whole.startswith("s3://"):
        raise ValueError(f"`from_files` reads local files and s3:// paths; got {whole!r}.")
    is_relative = isinstance(given, str | os.PathLike) and whole == os.path.abspath(given)
    name = os.fspath(given) if is_relative else whole
    if files.exists(name):
        found = _in_folder(name) if tf.io.gfile.isdir(name) else [name]
    elif files.is_local(name):
        found = list(filter(os.path.isfile, glob.glob(_any_case(name), recursive=True)))
    else:
        found = tf.io.gfile.glob(_any_case(name))
    if not found:
        raise errors.make(tf.errors.NotFoundError, f"No file matches {name!r}. Check the path.")
    return sorted(found)


def list_files(given: Any, columns: list[str] | None) -> list[File]:
    """In the order given. The files of one pattern or folder are in the order of their names."""
    if isinstance(given, str | bytes | os.PathLike):
        given = [given]
    elif isinstance(given, set | frozenset) or not hasattr(given, "__len__"):
        given = sorted(given)  # Such as `Path.glob`'s, whose order is the disk's.
    paths = list(given)
    is_local = not any("://" in str(path) for path in paths)
    names = [name for found in files.map_io(_expand, paths, local=is_local) for name in found]
    if not names:
        raise ValueError("The list of files is empty.")

    def describe(name: str) -> File:
        path = files.in_folder(files.working_folder(), name)
        kind = records.format_of(path)
        if kind in (records.PARQUET, records.ZSTD) and not importlib.util.find_spec("pyarrow"):
            raise ImportError(f"Reading {name!r} needs pyarrow. Install tfsnap[arrow].")
        if kind != records.PARQUET:
            return File(name, path, kind, (files.stamp(path) or [0])[0])
        from tfsnap._python import parquet

        return parquet.describe(name, path, columns)

    return files.map_io(describe, names, local=is_local)
