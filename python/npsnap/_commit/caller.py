"""One caller's part in a save: it coordinates, or it waits for the caller who does."""

import contextlib
from collections.abc import Mapping

from npsnap._base import errors, timing
from npsnap._base.log import logger
from npsnap._commit.committer import Committer, FencedError, SaveIsRunningError
from npsnap._commit.coordinator import Coordinator
from npsnap._commit.writers import Writers
from npsnap._format.commit_log import LogReader
from npsnap._format.committed_parts import CommittedParts, Progress
from npsnap._format.lease import LeaseWatch
from npsnap._format.plan import Plan, read_plan
from npsnap._format.skipped import read_skipped
from npsnap._format.snapshot import is_finished, read_error
from npsnap._fs.file_system import FILES, FileSystem

_BY_EXIT = "cancelled, since its process has ended"
_MAX_FAILED_LOOKS = 10


def cancelled_error(root: str, *, by_exit: bool = False) -> errors.Error:
    how = _BY_EXIT if by_exit else "cancelled"
    return errors.make(
        errors.CancelledError, f"The save to {root} was {how}. Go on with resume=True."
    )


class Caller:
    """Takes the snapshot over, or with `joins`, joins the coordinator that it has.

    The other arguments are those of `Committer`, whose errors it raises.
    """

    def __init__(
        self,
        root: str,
        plan: Plan,
        contents: Mapping[str, bytes],
        writers: Writers,
        *,
        new: bool,
        joins: bool,
        fs: FileSystem = FILES,
    ):
        self.root, self.writers = root, writers
        self._plan, self._contents, self._joins, self._fs = plan, contents, joins, fs
        self._cancelled: errors.Error | None = None
        self._coordinator: Coordinator | None = None
        self._committer: Committer | None = None
        try:
            self._committer = Committer(root, plan, contents, new=new, fs=fs)
        except SaveIsRunningError:
            if not joins:
                raise
        commits = self._committer.commits if self._committer else ()
        self._progress = CommittedParts(plan, commits).progress()

    @property
    def progress(self) -> Progress:
        coordinator = self._coordinator
        return coordinator.progress if coordinator else self._progress

    def cancel(self, *, by_exit: bool = False) -> None:
        """A caller that has only joined the save leaves it. The others take over from an exit."""
        self._cancelled = self._cancelled or cancelled_error(self.root, by_exit=by_exit)
        self.writers.wake()

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise self._cancelled

    def run(self) -> errors.Error | None:
        """Returns once the snapshot is finished, or with the error that has ended this caller."""
        try:
            while committer := self._committer or self._await_owner():
                self._committer = None
                with contextlib.suppress(FencedError):
                    self._coordinate(committer)
                    return None
                if not self._joins:
                    raise self._replaced()
                logger.warning("Another process has taken the save to %s over.", self.root)
        except Exception as error:
            return self._explain(error)
        return None

    def _replaced(self) -> errors.Error:
        return errors.make(
            errors.AbortedError,
            f"The save to {self.root} has stopped: another has taken it over, or the folder has "
            "been deleted.",
        )

    def _explain(self, error: Exception) -> errors.Error:
        if isinstance(error, errors.Error):
            return error.with_traceback(None)
        if not isinstance(error, OSError):
            logger.exception("The coordinator of %s has failed.", self.root)
        return errors.from_os(error, f"Mend that, and save to {self.root} again with resume=True.")

    def _coordinate(self, committer: Committer) -> None:
        coordinator = Coordinator(committer, self.writers, self._check_cancelled)
        self._coordinator = coordinator
        try:
            coordinator.run()
            committer.finish()
        except Exception as raised:
            self.writers.join()  # So that no writer is still filling the staging folder.
            # A successor makes calls fail, by emptying the staging folder.
            is_fenced = isinstance(raised, FencedError) or committer.is_surely_fenced()
            error = None if is_fenced else self._explain(raised)
            committer.close(error)
            raise error or FencedError from None
        finally:
            self._progress, self._coordinator = coordinator.progress, None

    def _await_owner(self) -> Committer | None:
        """Follows another's save. Returns None once it is finished, or takes it over."""
        root, fs = self.root, self._fs
        log, committed = LogReader(root, self._plan, fs), CommittedParts(self._plan)
        watch, failed_looks = None, 0
        # A lease that is missing for a moment is no reason to take over.
        earliest = fs.clock.now() + timing.LEASE_EXPIRY
        while True:
            self._check_cancelled()
            try:
                watch = watch or LeaseWatch(root, fs)
                has_lapsed, finished = watch.has_lapsed(), is_finished(root, fs)
                if (has_lapsed or finished) and read_plan(root, fs) != self._plan:
                    break
                if list(map(committed.add, log.read_on())):
                    self._progress = committed.progress(len(read_skipped(root, fs)))
                if finished:
                    fs.sync(root)  # The owner may not live to do it.
                    return None
                error = read_error(root, fs) if has_lapsed else None
                failed_looks = 0
            except (OSError, errors.UnavailableError):
                if (failed_looks := failed_looks + 1) >= _MAX_FAILED_LOOKS:
                    raise
                log, committed = LogReader(root, self._plan, fs), CommittedParts(self._plan)
                has_lapsed, error = False, None
            if error and _BY_EXIT not in error.message:
                raise error
            if has_lapsed and (error or fs.clock.now() >= earliest):
                with contextlib.suppress(SaveIsRunningError):
                    return Committer(
                        root, self._plan, self._contents, new=False, fs=fs, watch=watch
                    )
            fs.clock.sleep(timing.LEASE_RENEWAL)
        raise self._replaced()
