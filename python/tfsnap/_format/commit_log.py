"""Reads the log: numbered files of commits, which grow in number while a save runs."""

import tensorflow as tf

from tfsnap._base import errors
from tfsnap._format.plan import CLAIM, Commit, Plan
from tfsnap._fs import files


def log_path(root: str, number: int) -> str:
    return f"{root}/tfsnap/log/{number:08d}"


def read_log(root: str, plan: Plan, first: int = 0) -> tuple[list[Commit], int]:
    """The commits in the log from file `first` on, and the number of the next file.

    A damaged last file was torn as it was written, and counts as not there.
    """
    commits: list[Commit] = []
    number = first
    while True:
        path = log_path(root, number)
        try:
            found = plan.read_commits(path, b"LG")
        except tf.errors.DataLossError:
            found = None
        if found is None:
            if not files.exists(log_path(root, number + 1)):
                return commits, number
            found = plan.read_commits(path, b"LG")
            if found is None:
                raise errors.damaged(path, "is missing")
        commits += [commit for commit in found if commit.part != CLAIM]
        number += 1
