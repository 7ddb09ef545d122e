"""The columns that a table keeps in the names of its folders, as in `t/label=3/a.parquet`.

pyarrow's own discovery would read `01` as 1, and JSON Lines needs no pyarrow.
"""

import os
import re
import urllib.parse
from collections.abc import Sequence

from npsnap._sources.formats.file import Constant

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")

Partition = dict[str, str | None]


def _is_partition(name: str) -> bool:
    return "=" in name[1:]


def table_root(folder: str) -> str:
    """The folder, or for a partition the one that holds all the partitions."""
    while _is_partition(os.path.basename(folder)):
        folder = os.path.dirname(folder)
    return folder


def partition_of(path: str, root: str | None) -> Partition:
    """`root` is the folder in which the search for the file began, if there was one."""
    folder = os.path.dirname(path)
    names = folder.removeprefix(table_root(folder if root is None else root)).split("/")
    pairs = (map(urllib.parse.unquote, name.split("=", 1)) for name in names if _is_partition(name))
    return {key: None if value == _NULL else value for key, value in pairs}


def as_constants(partitions: Sequence[Partition]) -> list[tuple[Constant, ...]]:
    """Each file gets every column. A column whose values are all whole numbers holds integers."""
    keys = dict.fromkeys(key for partition in partitions for key in partition)
    holds_integers = {
        key: all(p.get(key) is None or _INTEGER.fullmatch(p[key] or "") for p in partitions)
        for key in keys
    }

    def constant(key: str, value: str | None) -> Constant:
        if holds_integers[key]:
            return Constant(key, None if value is None else int(value), "int64")
        return Constant(key, value, "string")

    return [tuple(constant(key, partition.get(key)) for key in keys) for partition in partitions]
