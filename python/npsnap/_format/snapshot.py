"""What a snapshot's small files say about it, in our layout and in both of stock's."""

import dataclasses
import re
import zlib

from npsnap._base import errors
from npsnap._format import protos
from npsnap._format.commit_log import log_path
from npsnap._format.plan import Plan, read_plan
from npsnap._fs import files
from npsnap._fs.file_system import FILES, FileSystem
from npsnap._plan import nests

SPEC_FILE, METADATA_FILE = "dataset_spec.pb", "snapshot.metadata"
DELETER_FILE = "tfsnap/deleter"  # The lease of a caller that overwrites the snapshot.
OURS, STOCK_DISTRIBUTED, STOCK_SAVED = "tfsnap", "stock distributed_save", "stock Dataset.save"
MARKS = ("tfsnap/plan", METADATA_FILE)  # The files that change when a snapshot is replaced.
_RUN_ID, _FINALIZED = 2, 1000  # In the metadata of a `Dataset.save`.


@dataclasses.dataclass(frozen=True)
class Snapshot:
    root: str
    layout: str
    encoded_spec: bytes | None  # None for an old `Dataset.save`, which stored none.
    compression: str | None  # None where it is not recorded.
    plan: Plan | None = None

    @property
    def identity(self) -> str:
        """What tells it from a snapshot that overwrites it."""
        return _identity(self.plan)

    @property
    def spec_path(self) -> str:
        return f"{self.root}/{METADATA_FILE if self.layout == STOCK_DISTRIBUTED else SPEC_FILE}"

    def with_namedtuples(self, spec: nests.Spec) -> nests.Spec:
        """Its decoded spec, with the user's own classes."""
        return nests.with_namedtuples(spec, self.plan.namedtuples) if self.plan else spec

    def is_finished(self) -> bool:
        if self.layout != STOCK_SAVED:
            return files.exists(f"{self.root}/DONE")
        metadata = files.read(f"{self.root}/{METADATA_FILE}") or b""
        return bool(dict(protos.fields(metadata)).get(_FINALIZED))


def _identity(plan: Plan | None) -> str:
    return plan.identity.hex() if plan else "stock"


def is_replaced(root: str, identity: str) -> bool:
    """Whether the snapshot with that identity has gone, or is going."""
    return files.has_file(f"{root}/{DELETER_FILE}") or _identity(read_plan(root)) != identity


def stock_files(encoded_spec: bytes, compression: str) -> dict[str, bytes]:
    """The files by which stock TensorFlow knows a distributed snapshot, in writing order."""
    metadata = protos.as_text(element_spec=encoded_spec, compression=compression.encode())
    return {SPEC_FILE: encoded_spec, METADATA_FILE: metadata}


def _open_ours(root: str) -> Snapshot:
    plan = read_plan(root)
    if plan is None:
        raise errors.damaged(f"{root}/tfsnap/plan", "is missing")
    contents = {}
    for name in (SPEC_FILE, METADATA_FILE):
        data = FILES.read_expected(f"{root}/{name}")
        if data is None or zlib.crc32(data) != plan.checksums[name]:
            cause = "is missing" if data is None else "is damaged: it differs from the plan"
            raise errors.damaged(f"{root}/{name}", cause)
        contents[name] = data
    return Snapshot(root, OURS, contents[SPEC_FILE], plan.compression, plan)


def open_snapshot(root: str) -> Snapshot | None:
    """The snapshot at `root`, or None if none has begun there."""
    if files.has_file(log_path(root, 0)) or files.has_file(f"{root}/tfsnap/manifest"):
        return _open_ours(root)
    path = f"{root}/{METADATA_FILE}"
    data = files.read(path)
    # Our plan is written first, so with it this is one of ours that is starting.
    if data is None or FILES.is_listed(f"{root}/tfsnap/plan"):
        if not files.has_file(f"{root}/DONE"):
            return None
        if data is None and (data := FILES.read_expected(path)) is None:
            raise errors.damaged(path, "is missing")
        if FILES.is_listed(f"{root}/tfsnap/plan"):
            return _open_ours(root)
    try:
        if data.startswith((b"element_spec", b"compression")):
            found = protos.from_text(data)
            compression = found.get("compression", b"").decode()
            return Snapshot(root, STOCK_DISTRIBUTED, found.get("element_spec", b""), compression)
        if not dict(protos.fields(data)).get(_RUN_ID):
            raise ValueError("it names no run")
    except ValueError as error:
        raise errors.damaged(path, "is damaged: it does not parse") from error
    return Snapshot(root, STOCK_SAVED, files.read(f"{root}/{SPEC_FILE}"), None)


def snapshot_not_found(root: str) -> errors.Error:
    return errors.make(
        errors.NotFoundError,
        f"There is no snapshot at {root}. Check the path, or pass wait=True to wait for a "
        "save to begin.",
    )


_CODE_NAMES = {
    kind.error_code: re.sub(r"\B(?=[A-Z])", "_", kind.__name__.removesuffix("Error")).upper()
    for kind in errors.BY_CODE.values()
}


def encode_error(error: errors.Error) -> bytes:
    message = error.message.encode(errors="backslashreplace")
    return protos.as_text(code=_CODE_NAMES[error.error_code], message=message)


def is_finished(root: str, fs: FileSystem = FILES) -> bool:
    """Whether a save of ours has ended well."""
    return fs.has_file(f"{root}/DONE") and fs.is_listed(f"{root}/tfsnap/manifest")


def read_error(root: str, fs: FileSystem = FILES) -> errors.Error | None:
    """The error that the save to `root` has ended with, if it has."""
    data = fs.read(f"{root}/ERROR")
    if data is None:
        return None
    try:
        status = protos.from_text(data)
    except ValueError:
        status = {"message": data}
    code = next((n for n, name in _CODE_NAMES.items() if name.encode() == status.get("code")), 0)
    message = status.get("message", b"").decode(errors="replace")
    return errors.from_code(code, f"The save to {root} has failed: {message}")
