"""Turns what `from_files` is given into its files, each with what its reader must know."""

import importlib.util
import os
from typing import Any, NamedTuple

from npsnap._base import errors
from npsnap._base.log import logger
from npsnap._fs import files
from npsnap._sources.formats import detection
from npsnap._sources.formats.detection import Format
from npsnap._sources.formats.file import Constant, File
from npsnap._sources.listing import partitions, patterns, table_folders


class _Found(NamedTuple):
    name: str
    root: str | None  # Where the search for it began, if the user has not named it.
    constants: tuple[Constant, ...] | None = None  # From a table's log.


def _search(root: str, parts: list[str]) -> list[_Found]:
    tree = patterns.Tree()
    root = table_folders.as_in_its_table(tree, root)
    names, folders = tree.match(root, parts)
    # Folders count if nothing else matches, or by their name: Spark's `a.parquet` is one.
    for folder in [f for f in folders if not names or detection.format_by_name(f)]:
        names += tree.match(folder, patterns.EVERYTHING).files
    current = table_folders.current_files(tree, root, sorted(set(names)))
    return [_Found(name, root, constants) for name, constants in current.items()]


def _expand(given: Any) -> list[_Found]:
    whole = files.as_path(given)
    if not files.is_local(whole) and not whole.startswith("s3://"):
        raise ValueError(f"`from_files` reads local files and s3:// paths; got {whole!r}.")
    is_relative = isinstance(given, str | os.PathLike) and whole == os.path.abspath(given)
    name = os.path.normpath(given) if is_relative else whole
    if not files.exists(name):
        found = _search(*patterns.split(name))
    elif files.is_folder(name):
        found = _search(name, patterns.EVERYTHING)
    else:
        found = [_Found(name, None)]
    if not found:
        raise errors.make(errors.NotFoundError, f"No file matches {name!r}. Check the path.")
    return found


def _describe(
    name: str, constants: tuple[Constant, ...], columns: list[str] | None
) -> tuple[Format, File]:
    path = files.in_folder(files.working_folder(), name)
    kind, magic = detection.detect(name, path)
    file = File(name, path, magic, 0, constants=constants)
    if kind is Format.JSON_LINES:
        return kind, file._replace(size=(files.stamp(path) or [0])[0])
    if not importlib.util.find_spec("pyarrow"):
        raise ImportError(f"Reading {name!r} needs pyarrow. Run `pip install pyarrow`.")
    from npsnap._sources.formats import arrow_ipc, csv_file, parquet, table

    module = {Format.PARQUET: parquet, Format.ARROW: arrow_ipc, Format.CSV: csv_file}[kind]
    try:
        return kind, module.describe(file, columns)
    except table.READ_ERRORS as error:
        raise ValueError(str(table.unreadable(error, repr(name)))) from None


def _with_csv_types(described: list[tuple[Format, File]]) -> list[File]:
    result = [file for _, file in described]
    if places := [i for i, (kind, _) in enumerate(described) if kind is Format.CSV]:
        from npsnap._sources.formats import csv_file  # It needs pyarrow.

        typed, warnings = csv_file.with_types([result[i] for i in places])
        for i, file in zip(places, typed, strict=True):
            result[i] = file
        for warning in warnings:
            logger.warning("tfsnap: %s", warning)
    return result


def list_files(given: Any, columns: list[str] | None) -> list[File]:
    """In the order given. The files of one pattern or folder are in the order of their names."""
    if isinstance(given, str | bytes | os.PathLike):
        given = [given]
    elif isinstance(given, set | frozenset) or not hasattr(given, "__len__"):
        given = sorted(given)  # Such as `Path.glob`'s, whose order is the disk's.
    paths = list(given)
    is_local = not any("://" in str(path) for path in paths)
    found = [each for some in files.map_io(_expand, paths, local=is_local) for each in some]
    if not found:
        raise ValueError("The list of files is empty.")
    named = table_folders.named_files([each.name for each in found if each.root is None])
    logged = [each.constants or named.get(each.name) for each in found]
    by_path = partitions.as_constants(
        [
            {} if constants else partitions.partition_of(each.name, each.root)
            for each, constants in zip(found, logged, strict=True)
        ]
    )

    def describe(i: int) -> tuple[Format, File]:
        return _describe(found[i].name, logged[i] or by_path[i], columns)

    return _with_csv_types(files.map_io(describe, range(len(found)), local=is_local))
