"""All that a save writes in a snapshot's folder, and in which order.

A coordinator can be stopped between any two calls, be replaced, and wake up later. So whatever it
publishes, it first writes in its staging folder, then checks that the log is still its own, and
then moves into place. A successor empties that folder before it commits anything, and so a move
that comes too late finds nothing to move.
"""

import contextlib
import os
import secrets
from collections.abc import Mapping, Sequence

from npsnap._base import errors, timing
from npsnap._format import skipped
from npsnap._format.commit_log import LogReader, log_path
from npsnap._format.lease import Lease, LeaseWatch
from npsnap._format.plan import CLAIM, Commit, Plan
from npsnap._format.snapshot import encode_error, is_finished
from npsnap._fs import files
from npsnap._fs.file_system import FILES, FileSystem

_IO_ERRORS = (OSError, errors.Error)


class FencedError(Exception):
    """Another coordinator has taken the log over, or the snapshot has been deleted."""


class SaveIsRunningError(errors.AlreadyExistsError):
    """The snapshot has this very plan, and a coordinator that is alive."""


def _in_use(root: str, by: str, kind: type = errors.AlreadyExistsError) -> errors.Error:
    return errors.make(kind, f"Cannot save to {root}: {by}.")


def check_unused(root: str) -> None:
    """Refuses a path that has anything but the litter of file managers and file systems."""
    if files.exists(root) and not files.is_folder(root):
        raise _in_use(root, "it is a file. Choose another path")
    names = [
        n for n in files.names_in(root) if n[0] != "." and n not in ("lost+found", "Thumbs.db")
    ]
    if FILES.is_listed(f"{root}/tfsnap/plan"):
        raise _in_use(
            root, "it has a snapshot. Pass resume=True to go on with it, or overwrite=True"
        )
    if set(names) - {"tfsnap"}:
        raise _in_use(root, f"it has {min(names)!r} in it. Choose a new or an empty folder")


def remove_leftovers(root: str, fs: FileSystem = FILES) -> None:
    """Makes DONE durable, and removes what only a running save needs, as far as it can."""
    with contextlib.suppress(PermissionError):
        fs.sync(root)  # Whoever made DONE may not have lived to do this.
    with contextlib.suppress(*_IO_ERRORS):
        left = fs.names_in(f"{root}/tfsnap")
        # The pipeline may embed its source data, which must not travel with the snapshot.
        for name in (name for name in ("pipeline", "lease") if name in left):
            fs.remove(f"{root}/tfsnap/{name}")
        if "staging" in left:
            fs.remove_folder(f"{root}/tfsnap/staging")


class Committer:
    """Writes a snapshot's folder on behalf of its one owner.

    Log files are numbered, and each is created only if it is absent. So of two committers, only
    one can create the next file. The other gets FencedError.
    """

    def __init__(
        self,
        root: str,
        plan: Plan,
        contents: Mapping[str, bytes],
        *,
        new: bool,
        fs: FileSystem = FILES,
        watch: LeaseWatch | None = None,
        even_if_finished: bool = False,
    ):
        """Takes a snapshot over, or starts it if it is `new`.

        Args:
            root: The snapshot's folder.
            plan: Its plan.
            contents: What must be there before the log begins, by path within the folder.
            new: Whether to write the plan, which claims the path.
            fs: The file system, with its clock.
            watch: If the caller has been watching the lease.
            even_if_finished: For a caller that is going to delete it.

        Raises:
            SaveIsRunningError: Another coordinator is at work on this plan, or has finished it.
            errors.AlreadyExistsError: Another plan has just been written.
        """
        self.root, self.plan, self.fs = root, plan, fs
        self._owner = secrets.randbits(64)
        self.staging = self._staging_of(self._owner)
        log = LogReader(root, plan, fs)
        self.commits: list[Commit] = []
        if new:
            fs.make_folder(f"{root}/tfsnap")
            if not fs.create(f"{root}/tfsnap/plan", plan.encode()):
                raise _in_use(root, "another save has just begun there. Choose another path")
        else:
            self._read_abandoned(log, watch)
            # A lease also lapses when its save is finished, and then all staging folders go.
            if not even_if_finished and is_finished(root, fs):
                raise self._running("another save has just finished it")
        self._plan_file = fs.read_expected(f"{root}/tfsnap/plan")
        self._next_log = log.next_number
        self.lease = Lease(root, fs)
        try:
            self._claim(contents, log)
            self.skipped = {} if new else skipped.read_by_part(root, fs)
        except BaseException as error:
            with contextlib.suppress(*_IO_ERRORS):
                self.lease.release(remove=not isinstance(error, FencedError))
            if isinstance(error, FencedError):
                raise self._running("another save has just resumed it") from None
            raise

    def _staging_of(self, owner: int) -> str:
        return f"{self.root}/tfsnap/staging/{owner:016x}"

    def _running(self, who: str) -> errors.Error:
        return _in_use(self.root, f"{who}. Pass resume=True to join it", SaveIsRunningError)

    def _read_abandoned(self, log: LogReader, watch: LeaseWatch | None) -> None:
        if not watch and not self.fs.has_file(log_path(self.root, 0)):
            # A save that has only just written its plan has no lease yet.
            self.fs.clock.sleep(timing.LEASE_RENEWAL)
        watch = watch or LeaseWatch(self.root, self.fs)
        if holder := watch.await_holder():
            raise self._running(f"process {holder['pid']} on {holder['host']} is saving there")
        self.commits = log.read_on()
        # A rival writes its lease before its claim. So if that claim is in what has just been read,
        # this notices it, and if it comes later, only one of the two claims is created.
        if not watch.has_lapsed():
            raise self._running("another save has just resumed it")

    def _claim(self, contents: Mapping[str, bytes], log: LogReader) -> None:
        root, fs = self.root, self.fs
        for folder in ("chunks", "tfsnap/index", "tfsnap/log"):
            fs.make_folder(f"{root}/{folder}")
        sizes = {f"{root}/chunks/{c.name}": c.stored_bytes for c in self.commits if c.elements}
        fs.for_each(lambda path: self._check_is_there(path, sizes[path]), [*zip(sizes)])
        for name, data in contents.items():
            # The pipeline's functions and limits may be new.
            if (
                self._next_log == 0
                or name in ("tfsnap/pipeline", "tfsnap/code")
                or not fs.has_file(f"{root}/{name}")
            ):
                fs.replace(f"{root}/{name}", data)
        # The log too, since a claim must not outlast a file before it that was never synced.
        for folder in (f"{root}/tfsnap/log", f"{root}/tfsnap", root):
            fs.sync(folder)
        with contextlib.suppress(PermissionError):
            fs.sync(os.path.dirname(root))
        if log.is_torn:
            # Whoever finds it torn writes these same bytes, and then competes for the next file.
            fs.replace(log_path(root, self._next_log), self.plan.encode_commits(b"LG", []))
            self._next_log += 1
        self._append([Commit(CLAIM, content_hash=self._owner)])

        earlier = {f"{owner:016x}" for owner in log.owners}
        for name in sorted(earlier.intersection(fs.names_in(f"{root}/tfsnap/staging"))):
            self._remove_staging(f"{root}/tfsnap/staging/{name}")
        fs.remove(f"{root}/ERROR")
        fs.make_folder(self.staging)
        fs.write(f"{self.staging}/open", b"open", durable=False)
        # A successor from before this folder was made has not emptied it.
        self.check_fence(surely=True)

    def _check_is_there(self, data: str, size: int) -> None:
        """The rest of a save is wasted on a snapshot that has lost a committed file."""
        index = f"{self.root}/tfsnap/index/{os.path.basename(data)}"
        if (self.fs.stamp(data) or [-1])[0] != size:
            raise errors.damaged(data, "is missing, or is not the size that the log says")
        if not (self.fs.stamp(index) or [0])[0]:
            raise errors.damaged(index, "is missing or empty")

    def _remove_staging(self, folder: str) -> None:
        """Fails if a file stays. Writers may still add others, which nobody will publish."""
        self.fs.remove(f"{folder}/open")
        self.fs.for_each(self.fs.remove, [(f"{folder}/{n}",) for n in self.fs.names_in(folder)])
        self.fs.remove_folder(folder)

    def _append(self, commits: Sequence[Commit]) -> None:
        data = self.plan.encode_commits(b"LG", commits)
        if not self.fs.create(log_path(self.root, self._next_log), data):
            raise FencedError
        self._next_log += 1

    def check_fence(self, *, surely: bool = False) -> None:
        """Raises FencedError, or the error that keeps it from telling.

        Only with `surely`, which lists the log, can no cached lookup mislead it.
        """
        fs, path = self.fs, log_path(self.root, self._next_log)
        if fs.read(f"{self.root}/tfsnap/plan") != self._plan_file:
            raise FencedError
        if (fs.is_listed(path) if surely else fs.has_file(path)) and not self._is_own(path):
            raise FencedError

    def is_surely_fenced(self) -> bool:
        try:
            with contextlib.suppress(*_IO_ERRORS):
                self.check_fence(surely=True)
        except FencedError:
            return True
        return False

    def _is_own(self, path: str) -> bool:
        """Whether a log file is the last, and from an append of ours that has reported an error."""
        try:
            found = self.plan.decode_commits(self.fs.read_expected(path) or b"", b"LG", path)
        except errors.DataLossError:
            found = None
        is_ours = found is None or (bool(found) and found[0].part != CLAIM)
        return is_ours and not self.fs.is_listed(log_path(self.root, self._next_log + 1))

    def _publish(self, moves: Sequence[tuple[str, str]]) -> None:
        """Moves files from staging, and makes that durable."""
        self.fs.for_each(
            self.fs.move, [(f"{self.staging}/{name}", f"{self.root}/{to}") for name, to in moves]
        )
        for folder in sorted({os.path.dirname(f"{self.root}/{to}") for _, to in moves}):
            self.fs.sync(folder)

    def commit(
        self, staged: Sequence[tuple[str, Commit]], left_out: Mapping[int, list[skipped.Skipped]]
    ) -> None:
        """Publishes chunks, by their names in staging, and then logs them.

        `left_out` has the parts whose skipped inputs have changed, with all of those.
        """
        moves = []
        for part, inputs in left_out.items():
            self.fs.write(f"{self.staging}/skipped-{part}", skipped.encode(inputs))
            moves.append((f"skipped-{part}", f"{skipped.FOLDER}/{part}"))
        for name, commit in staged:
            if commit.elements:
                moves.append((f"{name}.index", f"tfsnap/index/{commit.name}"))
                moves.append((f"{name}.data", f"chunks/{commit.name}"))
        self.check_fence()
        if left_out:
            self.fs.make_folder(f"{self.root}/{skipped.FOLDER}")
            self.fs.sync(f"{self.root}/tfsnap")
        self._publish(moves)
        commits = [commit for _, commit in staged]
        self._append(commits)
        self.commits += commits
        self.skipped.update(left_out)

    def discard(self, names: Sequence[str]) -> None:
        """Only to make room, since the staging folder goes in the end."""
        paths = [(f"{self.staging}/{n}{suffix}",) for n in names for suffix in (".data", ".index")]
        with contextlib.suppress(*_IO_ERRORS):
            self.fs.for_each(self.fs.remove, paths)

    def stop_writers(self) -> None:
        with contextlib.suppress(*_IO_ERRORS):
            self.fs.remove(f"{self.staging}/open")

    def _unlogged(self) -> list[tuple[str]]:
        """The chunks that a coordinator has published and not lived to log.

        They can be removed only once the log is whole. Until then a successor may commit a chunk
        of the same name.
        """
        logged = {commit.name for commit in self.commits if commit.elements}
        return [
            (f"{self.root}/{folder}/{name}",)
            for folder in ("chunks", "tfsnap/index")
            for name in self.fs.names_in(f"{self.root}/{folder}")
            if name.startswith("chunk_") and name not in logged
        ]

    def finish(self) -> None:
        fs, unlogged = self.fs, self._unlogged()
        chunks = sorted(commit for commit in self.commits if commit.elements)
        fs.write(f"{self.staging}/manifest", self.plan.encode_commits(b"MF", chunks))
        fs.write(f"{self.staging}/DONE", b"")
        self.check_fence(surely=True)
        fs.for_each(fs.remove, unlogged)
        # Stock's reader takes every file there for a chunk. A predecessor may have removed some.
        fs.sync(f"{self.root}/chunks")
        self._publish([("manifest", "tfsnap/manifest")])
        fs.move(f"{self.staging}/DONE", f"{self.root}/DONE")
        self.lease.release(remove=False)
        remove_leftovers(self.root, fs)

    def close(self, error: errors.Error | None) -> None:
        """Lets go of an unfinished snapshot, and tells its readers of `error`.

        Unless it is sure that it has no successor, it touches only its own staging folder.
        """
        fs, is_ours = self.fs, False
        with contextlib.suppress(FencedError, *_IO_ERRORS):
            # First, since on a full disk this makes room for the error.
            self._remove_staging(self.staging)
            self.check_fence(surely=True)
            is_ours = True
            if error is not None and not fs.is_listed(f"{self.root}/DONE"):
                fs.make_folder(self.staging)
                fs.write(f"{self.staging}/ERROR", encode_error(error))
                is_ours = False
                self.check_fence(surely=True)
                is_ours = True
                self._publish([("ERROR", "ERROR")])
        with contextlib.suppress(*_IO_ERRORS):
            self.lease.release(remove=is_ours)
            fs.remove_folder(self.staging)
