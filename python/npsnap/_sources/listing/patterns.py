"""Finds the files in a folder or of a pattern, by one walk on a disk and on S3."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from npsnap._fs import files

EVERYTHING = ["**", "*"]
_NOTES = re.compile(
    r"(readme|licen[sc]e|notice|copying|changelog|citation)(\.(txt|cff|html|pdf))?"
    r"|.*\.(md|rst|py|ipynb|sh|ya?ml|crc|md5|sha256)|dataset_infos?\.json"
    r"|thumbs\.db|desktop\.ini|.*\$folder\$|~\$.*",
    re.I | re.S,
)


class Entries(NamedTuple):
    files: list[str]
    folders: list[str]


def _list(folder: str) -> Entries:
    if not files.is_local(folder):
        from npsnap._fs import s3  # It needs boto3.

        names = [name for name in s3.names_in(folder) if name.strip("/")]
        return Entries([n for n in names if n[-1] != "/"], [n[:-1] for n in names if n[-1] == "/"])
    found = Entries([], [])
    try:
        with os.scandir(folder or ".") as entries:
            for entry in entries:
                if not entry.is_dir():
                    found.files.append(entry.name)
                elif not (entry.is_symlink() and _leads_back(entry.path)):
                    found.folders.append(entry.name)
    except (FileNotFoundError, NotADirectoryError):
        pass
    return found


def _leads_back(link: str) -> bool:
    """Whether it is a link to a folder that the walk is within."""
    target, folder = os.path.realpath(link), os.path.abspath(link)
    while folder != (folder := os.path.dirname(folder)):
        if os.path.realpath(folder) == target:
            return True
    return False


class Tree:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listed: dict[str, Entries] = {}

    def entries(self, folder: str) -> Entries:
        if folder not in self._listed:
            self._listed[folder] = _list(folder)
        return self._listed[folder]

    def match(self, root: str, parts: list[str]) -> Entries:
        """The paths below `root` that a pattern matches, which is given by its parts."""
        found = Entries([], [])
        level = {(root, 0)}
        while level:
            files.map_io(self.entries, list({f for f, _ in level}), local=files.is_local(root))
            level = {each for place in level for each in self._step(*place, parts, found)}
        return Entries(sorted(set(found.files)), sorted(set(found.folders)))

    def _step(
        self, folder: str, at: int, parts: list[str], found: Entries
    ) -> Iterator[tuple[str, int]]:
        """Adds a folder's matches to `found`, and gives the places at which to go on."""
        part, entries = parts[at], self.entries(folder)

        def matching(names: list[str], are_files: bool = False) -> list[str]:
            chosen = [part] if part in names else [n for n in names if _fits(n, part, are_files)]
            return [os.path.join(folder, name) for name in chosen]

        if part == "**":
            yield folder, at + 1
            yield from ((path, at) for path in matching(entries.folders))
        elif at + 1 == len(parts):
            found.files.extend(matching(entries.files, are_files=True))
            found.folders.extend(matching(entries.folders))
        elif part in (os.curdir, os.pardir):
            yield os.path.join(folder, part), at + 1
        else:
            yield from ((path, at + 1) for path in matching(entries.folders))


def _fits(name: str, part: str, is_file: bool) -> bool:
    """Spark and the like keep their own things under names that begin with `.` or `_`."""
    # `*.gz` means `_a.gz` too.
    is_hidden = name[0] == "." or (name[0] == "_" and not ("." in part if is_file else "=" in name))
    if is_hidden and name[0] != part[0]:
        return False
    if not is_file:
        return name != "lost+found" and fnmatch.fnmatchcase(name, part)
    return not _NOTES.fullmatch(name) and fnmatch.fnmatchcase(name, _any_case(part))


@functools.cache
def _any_case(part: str) -> str:
    """Makes `*.jsonl` match `A.JSONL`."""

    def either(extension: re.Match[str]) -> str:
        return re.sub("[a-zA-Z]", lambda c: f"[{c[0].lower()}{c[0].upper()}]", extension[0])

    return re.sub(r"(\.\w+)+$", either, part)


def split(pattern: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the parts from there."""
    root = os.path.dirname(re.split(r"[*?[]", pattern)[0])
    parts = [part for part in pattern.removeprefix(root).split("/") if part]
    return root, [*parts, "*"] if parts[-1:] == ["**"] else parts
