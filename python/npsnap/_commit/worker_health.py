"""Tells an error in the data from one that is a worker's, and when no worker is left to try."""

import collections

from npsnap._base import errors, timing
from npsnap._commit import receipts
from npsnap._commit.receipts import Receipt

# Every worker would get these from the same element. Any other error may come from one host's
# disks, memory, network or credentials.
_OF_DATA = {
    errors.InvalidArgumentError.error_code,
    errors.OutOfRangeError.error_code,
    errors.DataLossError.error_code,
    errors.FailedPreconditionError.error_code,
    errors.AlreadyExistsError.error_code,
}
_FREE_FAILURES, _LEAST_TRIES = 16, 3


class WorkerHealth:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.heard: dict[int, float] = {}
        self.failing: dict[int, float] = {}  # Since when, if that was after the last commit.
        self._failures: collections.Counter[tuple[int, int]] = collections.Counter()
        self._missed_file: dict[int, int] = {}  # By part, the last worker that missed a file.

    def name(self, writer: int | None) -> str:
        return f"the worker on {self.names[writer]}" if writer in self.names else "a worker"

    def count(self, now: float) -> int:
        """The workers that were heard lately."""
        self.heard = {w: t for w, t in self.heard.items() if now - t < timing.WRITERS_SILENT}
        return len(self.heard)

    def is_of_data(self, failure: Receipt) -> bool:
        if failure.kind != receipts.FAILED:
            return False
        if failure.error_code != errors.NotFoundError.error_code:
            return failure.error_code in _OF_DATA
        # One host may have lost a mount. If two miss the file, it is not there.
        return self._missed_file.setdefault(failure.part, failure.writer) != failure.writer

    def fails_for_good(self, failure: Receipt, now: float) -> bool:
        """Notes a failure. Returns whether the worker has had enough tries, with no commit."""
        is_blind = failure.kind == receipts.SEES_NO_STAGING
        since = self.failing.setdefault(failure.writer, now)
        patience = timing.STALE_LOOKUP if is_blind else timing.ALL_WORKERS_FAIL
        if self.names.keys() - self.failing.keys():  # It may be idle, or paused for a while.
            patience = timing.WELL_WORKER_AWAY
        tries = sum(n for (_, writer), n in self._failures.items() if writer == failure.writer)
        return now - since >= patience and (is_blind or tries >= _LEAST_TRIES)

    def blames_part(self, failure: Receipt) -> bool:
        """A sick worker that takes a part again and again says nothing new about it at first."""
        self._failures[failure.part, failure.writer] += 1
        return not 1 < self._failures[failure.part, failure.writer] <= _FREE_FAILURES

    def committed(self, part: int) -> None:
        self.failing.clear()
        self._missed_file.pop(part, None)
