"""All that a save writes in a snapshot's folder, and in which order."""

import contextlib
import secrets
import time
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfsnap._base import errors, timing
from tfsnap._format.commit_log import log_path, read_log
from tfsnap._format.lease import Lease, live_lease
from tfsnap._format.plan import CLAIM, Commit, Plan, read_plan
from tfsnap._format.snapshot import encode_error
from tfsnap._fs import files


class FencedError(Exception):
    """Another coordinator has taken the log over."""


def _in_use(root: str, by: str) -> tf.errors.OpError:
    return errors.make(tf.errors.AlreadyExistsError, f"Cannot save to {root}: {by}.")


def cancelled_error(root: str) -> tf.errors.OpError:
    return errors.make(
        tf.errors.CancelledError, f"The save to {root} was cancelled. Go on with resume=True."
    )


def check_unused(root: str) -> None:
    """Refuses a path that has anything but the litter of file managers and file systems."""
    if files.exists(root) and not tf.io.gfile.isdir(root):
        raise _in_use(root, "it is a file. Choose another path")
    names = [
        n for n in files.names_in(root) if n[0] != "." and n not in ("lost+found", "Thumbs.db")
    ]
    if files.exists(f"{root}/tfsnap/plan"):
        raise _in_use(root, "it has a snapshot. Pass resume=True to go on with it, or delete it")
    if set(names) - {"tfsnap"}:
        raise _in_use(root, f"it has {min(names)!r} in it. Choose a new or an empty folder")


def is_finished(root: str) -> bool:
    return files.exists(f"{root}/DONE") and files.exists(f"{root}/tfsnap/manifest")


class Committer:
    """Writes a snapshot's folder on behalf of its one owner.

    Log files are numbered, and each is created only if it is absent. So of two committers, only
    one can create the next file. The other gets FencedError, and must write nothing more.
    """

    def __init__(self, root: str, plan: Plan, contents: Mapping[str, bytes], *, new: bool):
        """Takes a snapshot over, or starts it if it is `new`.

        Args:
            root: The snapshot's folder.
            plan: Its plan.
            contents: What must be there before the log begins, by path within the folder.
            new: Whether to write the plan, which claims the path.
        """
        self.root, self.plan = root, plan
        self._owner = secrets.randbits(64)
        self.staging = f"{root}/tfsnap/staging/{self._owner:016x}"
        if new:
            files.make_folder(f"{root}/tfsnap")
            if not files.create(f"{root}/tfsnap/plan", plan.encode()):
                raise _in_use(root, "another save has just begun there. Choose another path")
        else:
            self._check_abandoned()
        self.lease = Lease(root)
        try:
            self._claim(contents)
        except BaseException as error:
            self.lease.release(remove=not isinstance(error, FencedError))
            if isinstance(error, FencedError):
                raise _in_use(root, "another save has just resumed it. Let that finish") from None
            raise

    def _check_abandoned(self) -> None:
        if not files.exists(log_path(self.root, 0)):
            # A save that has only just written its plan has no lease yet.
            time.sleep(timing.LEASE_RENEWAL)
        if holder := live_lease(self.root):
            raise _in_use(
                self.root,
                f"process {holder['pid']} on {holder['host']} is saving there. Wait for it, or "
                "stop it",
            )

    def _claim(self, contents: Mapping[str, bytes]) -> None:
        root = self.root
        for folder in ("chunks", "tfsnap/index", "tfsnap/log"):
            files.make_folder(f"{root}/{folder}")
        self.commits, self._next_log = read_log(root, self.plan)
        chunks = [commit for commit in self.commits if commit.elements]
        files.map_io(self._check_is_there, chunks, local=files.is_local(root))
        for name, data in contents.items():
            if self._next_log == 0 or not files.exists(f"{root}/{name}"):
                files.replace(f"{root}/{name}", data)
        for folder in (f"{root}/tfsnap", root):
            files.sync(folder)
        claim = log_path(root, self._next_log)
        try:
            self.plan.read_commits(claim, b"LG")
        except tf.errors.DataLossError:
            files.remove(claim)
        self._append([Commit(CLAIM, content_hash=self._owner)])

        # With its staging gone, an earlier coordinator that wakes can publish nothing more.
        files.remove_folder(f"{root}/tfsnap/staging")
        for name in ("DONE", "ERROR"):
            files.remove(f"{root}/{name}")
        logged = {commit.name for commit in self.commits}
        for folder in ("chunks", "tfsnap/index"):
            for name in set(files.names_in(f"{root}/{folder}")) - logged:
                if name.startswith("chunk_"):
                    files.remove(f"{root}/{folder}/{name}")
        files.make_folder(self.staging)
        files.write(f"{self.staging}/open", b"open", durable=False)

    def _check_is_there(self, chunk: Commit) -> None:
        """The rest of a save is wasted on a snapshot that has lost a committed file."""
        data, index = (
            f"{self.root}/{folder}/{chunk.name}" for folder in ("chunks", "tfsnap/index")
        )
        if (files.stamp(data) or [-1])[0] != chunk.stored_bytes:
            raise errors.damaged(data, "is missing, or is not the size that the log says")
        if not (files.stamp(index) or [0])[0]:
            raise errors.damaged(index, "is missing or empty")

    def _append(self, commits: Sequence[Commit]) -> None:
        data = self.plan.encode_commits(b"LG", commits)
        if not files.create(log_path(self.root, self._next_log), data):
            raise FencedError
        self._next_log += 1

    def is_fenced(self) -> bool:
        """Whether the snapshot has a later coordinator, or has been deleted."""
        try:
            ours = read_plan(self.root) == self.plan
            path = log_path(self.root, self._next_log)
            later = self.plan.read_commits(path, b"LG") if ours else None
        except (OSError, tf.errors.OpError):
            return False
        return not ours or bool(later and later[0].part == CLAIM)

    def commit(self, staged: Sequence[tuple[str, Commit]]) -> None:
        """Publishes chunks, by their names in staging, and then logs them."""
        moves = []
        for name, commit in staged:
            if commit.elements:
                moves.append((f"{name}.index", f"tfsnap/index/{commit.name}"))
                moves.append((f"{name}.data", f"chunks/{commit.name}"))
        files.map_io(
            lambda move: files.move(f"{self.staging}/{move[0]}", f"{self.root}/{move[1]}"),
            moves,
            local=files.is_local(self.root),
        )
        for folder in ("chunks", "tfsnap/index") if moves else ():
            files.sync(f"{self.root}/{folder}")
        commits = [commit for _, commit in staged]
        self._append(commits)
        self.commits += commits

    def discard(self, name: str) -> None:
        for suffix in (".data", ".index"):
            files.remove(f"{self.staging}/{name}{suffix}")

    def stop_writers(self) -> None:
        with contextlib.suppress(OSError, tf.errors.OpError):
            files.remove(f"{self.staging}/open")

    def finish(self) -> None:
        root = self.root
        chunks = sorted(commit for commit in self.commits if commit.elements)
        files.replace(f"{root}/tfsnap/manifest", self.plan.encode_commits(b"MF", chunks))
        # The pipeline may embed its source data, which must not travel with the snapshot.
        files.remove(f"{root}/tfsnap/pipeline")
        files.remove_folder(f"{root}/tfsnap/staging")
        files.sync(f"{root}/tfsnap")
        files.write(f"{root}/DONE", b"")
        files.sync(root)
        with contextlib.suppress(OSError, tf.errors.OpError):  # The snapshot is whole anyway.
            self.lease.release(remove=True)

    def close(self, error: tf.errors.OpError | None) -> None:
        """Lets go of an unfinished snapshot, and tells its readers of `error`."""
        fenced = self.is_fenced()
        # First, since on a full disk this makes room for the error.
        files.remove_folder(self.staging if fenced else f"{self.root}/tfsnap/staging")
        with contextlib.suppress(OSError, tf.errors.OpError):
            try:
                if error is not None and not fenced:
                    files.replace(f"{self.root}/ERROR", encode_error(error))
            finally:
                self.lease.release(remove=not fenced)
