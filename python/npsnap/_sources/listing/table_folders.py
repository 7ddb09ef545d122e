"""Folders whose log says which of their files count. The others hold deleted or repeated rows."""

import bisect
import collections
import contextlib
import importlib.util
import json
import os
import re

from npsnap._base import errors
from npsnap._fs import files
from npsnap._sources.formats.file import Constant
from npsnap._sources.listing.partitions import table_root
from npsnap._sources.listing.patterns import Tree

# A table's files, with the constants that its log gives them. None leaves those to their paths.
Current = dict[str, tuple[Constant, ...] | None]

_NOT_ALLOWED = (PermissionError, errors.PermissionDeniedError)  # Above what the user has named.
_EXPORT = "Write its rows to a new folder of Parquet files, with the program that made it."
_STALE = "Its folder also holds rows that were deleted or replaced."


def _s3_options(tree: Tree, log: str) -> dict[str, str]:
    """`deltalake` has an S3 client of its own, which is to go where boto3 goes, with its keys."""
    from npsnap._fs import s3, s3_connection  # They need boto3.

    for name in tree.entries(log).files[:1]:
        s3.read(f"{log}/{name}", 0, 1)
    if not (access := s3_connection.current().access(log.split("/")[2])):
        return {}
    url, region, key, secret, token, payer, _ = access
    options = {
        "aws_endpoint_url": url.rstrip("/"),
        "aws_virtual_hosted_style_request": "true",  # The URL has the bucket in it.
        "aws_allow_http": "true",
        "aws_region": region or "us-east-1",
        "aws_access_key_id": key,
        "aws_secret_access_key": secret,
        "aws_session_token": token,
        "aws_skip_signature": "" if key else "true",
        "aws_request_payer": "true" if payer else "",
    }
    return {name: value for name, value in options.items() if value}


def _of_delta(tree: Tree, folder: str) -> Current:
    if not all(map(importlib.util.find_spec, ("deltalake", "pyarrow"))):
        raise ImportError(
            f"{folder!r} is a Delta table. {_STALE} To read only the current ones, run "
            "`pip install deltalake pyarrow`."
        )
    import deltalake
    import pyarrow.dataset

    options = None if files.is_local(folder) else _s3_options(tree, f"{folder}/_delta_log")
    try:
        table = deltalake.DeltaTable(files.as_path(folder or "."), storage_options=options)
        dataset = table.to_pyarrow_dataset()
    except deltalake.exceptions.DeltaError as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        raise ValueError(f"Cannot read the Delta table {folder!r}: {cause}. {_EXPORT}") from error
    current: Current = {}
    for fragment in dataset.get_fragments():
        # A column that was added after the file was written is null in it.
        values = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        constants = (Constant(f.name, values.get(f.name), f.type) for f in dataset.schema)
        current[os.path.join(folder, fragment.path)] = tuple(constants)
    return current


def _of_datasets(folder: str, names: list[str]) -> Current:
    """`datasets` keeps the results of `map` and the like beside the rows."""
    if "state.json" not in names:
        names = [name for name in names if re.fullmatch(r"(?!cache-).*\.arrow", name)]
    else:
        state = os.path.join(folder, "state.json")
        try:
            names = [
                each["filename"] for each in json.loads(files.read(state) or "")["_data_files"]
            ]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{state!r} is damaged: it lists no files. Copy it again.") from None
    return {os.path.join(folder, name): None for name in names}


def _current(tree: Tree, folder: str) -> Current | None:
    """None if it is a plain folder."""
    names, folders = tree.entries(folder)
    if "_delta_log" in folders:
        return _of_delta(tree, folder)
    if "dataset_info.json" in names and any(name.endswith(".arrow") for name in names):
        return _of_datasets(folder, names)
    is_hudi = any(name.startswith(".hoodie") for name in names + folders)
    log = tree.entries(os.path.join(folder, "metadata")).files if "metadata" in folders else []
    is_iceberg = all(any(part in name for name in log) for part in (".metadata.json", ".avro"))
    if is_hudi or is_iceberg:
        raise ValueError(
            f"{folder!r} belongs to {'a Hudi' if is_hudi else 'an Iceberg'} table, whose log "
            f"`from_files` cannot read. {_STALE} {_EXPORT}"
        )
    return None


def _around(root: str) -> list[str]:
    """The folders above `root` that may be its table's. Iceberg keeps its files in `data`."""
    top = table_root(root)
    above = [top, os.path.dirname(top)] if os.path.basename(top) == "data" else [top]
    return [folder for folder in above if folder != root]


def _folders_of(paths: list[str], root: str) -> list[str]:
    folders = {root}
    for folder in map(os.path.dirname, paths):
        while folder not in folders and len(folder) > len(root):
            folders.add(folder)
            folder = os.path.dirname(folder)
    return sorted(folders)


def _tables_around(tree: Tree, root: str) -> dict[str, Current | None]:
    tables = {}
    for folder in _around(root):
        with contextlib.suppress(*_NOT_ALLOWED):
            tables[folder] = _current(tree, folder)
    return tables


def as_in_its_table(tree: Tree, root: str) -> str:
    """The folder, by its real path if only that shows the table that it is a part of."""
    if not files.is_local(root):
        return root
    real = os.path.realpath(root)
    hides = {os.path.realpath(folder) for folder in _around(root)} != set(_around(real))
    in_table = hides and any(found is not None for found in _tables_around(tree, real).values())
    return real if in_table else root


def current_files(tree: Tree, root: str, paths: list[str]) -> Current:
    """Those of the `paths`, which were found below `root`, that no table has left behind.

    They are sorted.
    """
    found: Current = dict.fromkeys(paths)
    if dictionary := next((p for p in paths if os.path.basename(p) == "dataset_dict.json"), None):
        folder = os.path.dirname(dictionary)
        splits = sorted(os.path.join(folder, name) for name in tree.entries(folder).folders)
        raise ValueError(f"{folder!r} holds the splits of a dataset. Choose among {splits}.")
    tables = _tables_around(tree, root) | {f: _current(tree, f) for f in _folders_of(paths, root)}
    for folder, current in tables.items():
        if current is None:
            continue
        _check_present(tree, folder, root, current)
        inside = os.path.join(folder, "")
        for at in range(bisect.bisect_left(paths, inside), len(paths)):
            if not (path := paths[at]).startswith(inside):
                break
            if path in current:
                found[path] = current[path]
            else:
                found.pop(path, None)
    if paths and not found:
        raise ValueError(f"The files in {root!r} hold none of their table's current rows.")
    return found


def named_files(paths: list[str]) -> Current:
    """The same for files that the user has named, as `Path.rglob` may have. None is left out."""
    found: Current = dict.fromkeys(paths)
    by_root = collections.defaultdict(list)
    for path in paths:
        by_root[table_root(os.path.dirname(path))].append(path)

    def delta_at(root: str) -> Current | None:
        with contextlib.suppress(*_NOT_ALLOWED):
            if files.is_folder(os.path.join(root, "_delta_log")):
                return _of_delta(Tree(), root)
        return None

    tables = files.map_io(delta_at, list(by_root), local=all(map(files.is_local, by_root)))
    for (root, names), current in zip(by_root.items(), tables, strict=True):
        for name in names if current is not None else ():
            if not current or name not in current:
                raise ValueError(
                    f"{name!r} is no current file of the Delta table {root!r}, so its rows were "
                    "deleted or replaced. Pass the table's folder."
                )
            found[name] = current[name]
    return found


def _check_present(tree: Tree, table: str, root: str, current: Current) -> None:
    listed: dict[str, set[str]] = {}
    for path in current:
        folder, name = os.path.split(path)
        if not path.startswith(os.path.join(table, "")) or "://" in path.removeprefix(table):
            raise ValueError(f"The table {table!r} has a file elsewhere, {path!r}. {_EXPORT}")
        if path.startswith(os.path.join(root, "")):
            if folder not in listed:
                listed[folder] = set(tree.entries(folder).files)
            if name not in listed[folder]:
                message = f"The table {table!r} lacks its file {path!r}. Copy the table again."
                raise errors.make(errors.NotFoundError, message)
