"""Reads the log: numbered files of commits, which grow in number while a save runs."""

import collections

from npsnap._base import errors
from npsnap._format.plan import CLAIM, Commit, Plan
from npsnap._fs.file_system import FILES, FileSystem


def log_path(root: str, number: int) -> str:
    return f"{root}/tfsnap/log/{number:08d}"


class LogReader:
    def __init__(self, root: str, plan: Plan, fs: FileSystem = FILES):
        self._root, self._plan, self._fs = root, plan, fs
        self.next_number = 0
        self.is_torn = False  # Whether the file with that number is there, but damaged.
        self.owners: list[int] = []  # The coordinators that have claimed the log.
        self._chunks: collections.Counter[int] = collections.Counter()

    def _next_file(self) -> list[Commit] | None:
        """A damaged last file was torn as it was written, and counts as not there."""
        path = log_path(self._root, self.next_number)
        data = self._fs.read(path)
        self.is_torn = False
        try:
            if data is not None:
                return self._plan.decode_commits(data, b"LG", path)
        except errors.DataLossError:
            self.is_torn = True
        if not self._fs.has_file(log_path(self._root, self.next_number + 1)):
            return None
        if (data := self._fs.read_expected(path)) is None:
            raise errors.damaged(path, "is missing")
        return self._plan.decode_commits(data, b"LG", path)

    def read_on(self) -> list[Commit]:
        """The commits since the last call."""
        commits: list[Commit] = []
        while (found := self._next_file()) is not None:
            for commit in found:
                if commit.part == CLAIM:
                    self.owners.append(commit.content_hash)
                    continue
                if commit.elements and commit.number != self._chunks[commit.part]:
                    path = log_path(self._root, self.next_number)
                    raise errors.damaged(path, "does not go on from the files before it")
                self._chunks[commit.part] += commit.elements > 0
                commits.append(commit)
            self.next_number += 1
        return commits


def read_log(root: str, plan: Plan) -> list[Commit]:
    return LogReader(root, plan).read_on()
