"""The coordinator's hold on a snapshot's folder: all that is written there, and in which order."""

import contextlib
import secrets
import time
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfsnap import _errors, _files, _format, _lease, _snapshot
from tfsnap._format import Commit, Plan


class FencedError(Exception):
    """Another coordinator has taken the log over."""


def _in_use(root: str, by: str) -> tf.errors.OpError:
    return _errors.make(tf.errors.AlreadyExistsError, f"Cannot save to {root}: {by}.")


def cancelled(root: str) -> tf.errors.OpError:
    return _errors.make(
        tf.errors.CancelledError, f"The save to {root} was cancelled. Go on with resume=True."
    )


def check_unused(root: str) -> None:
    """Refuses a path that has anything but the litter of file managers and file systems."""
    if _files.exists(root) and not tf.io.gfile.isdir(root):
        raise _in_use(root, "it is a file. Choose another path")
    names = [
        n for n in _files.names_in(root) if n[0] != "." and n not in ("lost+found", "Thumbs.db")
    ]
    if _files.exists(f"{root}/tfsnap/plan"):
        raise _in_use(root, "it has a snapshot. Pass resume=True to go on with it, or delete it")
    if set(names) - {"tfsnap"}:
        raise _in_use(root, f"it has {min(names)!r} in it. Choose a new or an empty folder")


def is_finished(root: str) -> bool:
    return _files.exists(f"{root}/DONE") and _files.exists(f"{root}/tfsnap/manifest")


class Store:
    """Whoever creates the next file of the log owns the snapshot."""

    def __init__(self, root: str, plan: Plan, files: Mapping[str, bytes], *, new: bool):
        """Takes a snapshot over, or starts it if it is `new`.

        Args:
            root: The snapshot's folder.
            plan: Its plan.
            files: What must be there before the log begins, by path within the folder.
            new: Whether to write the plan, which claims the path.
        """
        self.root, self.plan = root, plan
        self._owner = secrets.randbits(64)
        self.staging = f"{root}/tfsnap/staging/{self._owner:016x}"
        if new:
            _files.make_folder(f"{root}/tfsnap")
            if not _files.create(f"{root}/tfsnap/plan", plan.encode()):
                raise _in_use(root, "another save has just begun there. Choose another path")
        else:
            self._check_abandoned()
        self.lease = _lease.Lease(root)
        try:
            self._claim(files)
        except BaseException as error:
            self.lease.release(remove=not isinstance(error, FencedError))
            if isinstance(error, FencedError):
                raise _in_use(root, "another save has just resumed it. Let that finish") from None
            raise

    def _check_abandoned(self) -> None:
        if not _files.exists(_format.log_path(self.root, 0)):
            time.sleep(1)  # A save that has only just written its plan has no lease yet.
        if holder := _lease.holder(self.root):
            raise _in_use(
                self.root,
                f"process {holder['pid']} on {holder['host']} is saving there. Wait for it, or "
                "stop it",
            )

    def _claim(self, files: Mapping[str, bytes]) -> None:
        root = self.root
        for folder in ("chunks", "tfsnap/index", "tfsnap/log"):
            _files.make_folder(f"{root}/{folder}")
        self.commits, self._next_log = _format.read_log(root, self.plan)
        chunks = [commit for commit in self.commits if commit.elements]
        _files.map_io(self._check_is_there, chunks, local=_files.is_local(root))
        for name, data in files.items():
            if self._next_log == 0 or not _files.exists(f"{root}/{name}"):
                _files.replace(f"{root}/{name}", data)
        for folder in (f"{root}/tfsnap", root):
            _files.sync(folder)
        claim = _format.log_path(root, self._next_log)
        try:
            self.plan.read_commits(claim, b"LG")
        except tf.errors.DataLossError:
            _files.remove(claim)
        self._append([Commit(_format.CLAIM, content_hash=self._owner)])

        # With its staging gone, an earlier coordinator that wakes can publish nothing more.
        _files.remove_folder(f"{root}/tfsnap/staging")
        for name in ("DONE", "ERROR"):
            _files.remove(f"{root}/{name}")
        logged = {commit.name for commit in self.commits}
        for folder in ("chunks", "tfsnap/index"):
            for name in set(_files.names_in(f"{root}/{folder}")) - logged:
                if name.startswith("chunk_"):
                    _files.remove(f"{root}/{folder}/{name}")
        _files.make_folder(self.staging)
        _files.write(f"{self.staging}/open", b"open", durable=False)

    def _check_is_there(self, chunk: Commit) -> None:
        """The rest of a save is wasted on a snapshot that has lost a committed file."""
        data, index = (
            f"{self.root}/{folder}/{chunk.name}" for folder in ("chunks", "tfsnap/index")
        )
        if (_files.stamp(data) or [-1])[0] != chunk.stored_bytes:
            raise _errors.damaged(data, "is missing, or is not the size that the log says")
        if not (_files.stamp(index) or [0])[0]:
            raise _errors.damaged(index, "is missing or empty")

    def _append(self, commits: Sequence[Commit]) -> None:
        data = self.plan.encode_commits(b"LG", commits)
        if not _files.create(_format.log_path(self.root, self._next_log), data):
            raise FencedError
        self._next_log += 1

    def is_fenced(self) -> bool:
        """Whether the snapshot has a later coordinator, or has been deleted."""
        try:
            ours = _format.read_plan(self.root) == self.plan
            path = _format.log_path(self.root, self._next_log)
            later = self.plan.read_commits(path, b"LG") if ours else None
        except (OSError, tf.errors.OpError):
            return False
        return not ours or bool(later and later[0].part == _format.CLAIM)

    def commit(self, staged: Sequence[tuple[str, Commit]]) -> None:
        """Publishes chunks, by their names in staging, and then logs them."""
        moves = []
        for name, commit in staged:
            if commit.elements:
                moves.append((f"{name}.index", f"tfsnap/index/{commit.name}"))
                moves.append((f"{name}.data", f"chunks/{commit.name}"))
        _files.map_io(
            lambda move: _files.move(f"{self.staging}/{move[0]}", f"{self.root}/{move[1]}"),
            moves,
            local=_files.is_local(self.root),
        )
        for folder in ("chunks", "tfsnap/index") if moves else ():
            _files.sync(f"{self.root}/{folder}")
        commits = [commit for _, commit in staged]
        self._append(commits)
        self.commits += commits

    def discard(self, name: str) -> None:
        for suffix in (".data", ".index"):
            _files.remove(f"{self.staging}/{name}{suffix}")

    def stop_writers(self) -> None:
        with contextlib.suppress(OSError, tf.errors.OpError):
            _files.remove(f"{self.staging}/open")

    def finish(self) -> None:
        root = self.root
        chunks = sorted(commit for commit in self.commits if commit.elements)
        _files.replace(f"{root}/tfsnap/manifest", self.plan.encode_commits(b"MF", chunks))
        # The pipeline may embed its source data, which must not travel with the snapshot.
        _files.remove(f"{root}/tfsnap/pipeline")
        _files.remove_folder(f"{root}/tfsnap/staging")
        _files.sync(f"{root}/tfsnap")
        _files.write(f"{root}/DONE", b"")
        _files.sync(root)
        with contextlib.suppress(OSError, tf.errors.OpError):  # The snapshot is whole anyway.
            self.lease.release(remove=True)

    def close(self, error: tf.errors.OpError | None) -> None:
        """Lets go of an unfinished snapshot, and tells its readers of `error`."""
        fenced = self.is_fenced()
        # First, since on a full disk this makes room for the error.
        _files.remove_folder(self.staging if fenced else f"{self.root}/tfsnap/staging")
        with contextlib.suppress(OSError, tf.errors.OpError):
            try:
                if error is not None and not fenced:
                    _files.replace(f"{self.root}/ERROR", _snapshot.encode_error(error))
            finally:
                self.lease.release(remove=not fenced)
