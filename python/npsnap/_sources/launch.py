"""Packs a function for helper processes."""

import contextlib
import io
import marshal
import os
import pickle
import signal
import socket
import subprocess
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle

from npsnap._base import errors, processes
from npsnap._fs import files
from npsnap._sources import wire
from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import Layout
from npsnap._sources.helper import Setting
from npsnap._sources.seeding import is_generator
from npsnap._sources.trial import Trial

_PROGRAM = (
    f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; "
    "from npsnap._sources.helper import main; del sys.path[0]; main()"
)
# With one hash seed, sets have the same order in every helper.
_SETTINGS = {"PYTHONHASHSEED": "0", processes.HELPER: "1", **processes.NO_GPUS}
# glibc would give the buffers of each picture back to the system, and fault them in for the next.
_SETTINGS |= {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
# `env` would take a path with "=" in it for one more setting.
COMMAND = ["env", *map("=".join, _SETTINGS.items()), "sh", "-c", 'exec "$0" "$@"']
COMMAND += [sys.executable, "-u", "-c", _PROGRAM]


class _Pickler(cloudpickle.Pickler):
    generators: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # Cloudpickle drops the file name of tracebacks.
            return marshal.loads, (marshal.dumps(value),)
        if is_generator(value):
            self.generators.append(value)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    """Two pickles: of the value, and of the random generators in it."""
    out = io.BytesIO()
    pickler = _Pickler(out)
    pickler.generators = []
    try:
        pickler.dump(value)
    except Exception as error:
        raise TypeError(
            "The function and its inputs must be pickled to reach the helper processes, and that "
            f"has failed: {errors.describe(error)}. Make such an object, be it an open file, a "
            "lock or a TensorFlow resource, inside the function."
        ) from error
    pickler.dump(pickler.generators)  # As the same objects that the function has.
    return out.getvalue()


def setting() -> bytes:
    folder = files.working_folder()
    path = [os.path.join(folder, entry) for entry in sys.path if isinstance(entry, str)]
    return pickle.dumps(tuple(Setting(sys.version_info[:2], path, folder)))


def pack(work: Any) -> bytes:
    """A job, as helper.py describes it, without its layout."""
    return setting() + pickled(work)


def check_not_in_helper(call: str) -> None:
    if processes.HELPER in os.environ:
        raise RuntimeError(
            f"A helper process is importing a module that calls {call}. Move that call under "
            '`if __name__ == "__main__":`, or the function to another module.'
        )


def with_layout(packed: bytes, layout: Layout | None) -> bytes:
    return packed + pickle.dumps(layout)


def _ask_helper(job: bytes) -> tuple[tuple[int, bytes] | None, int]:
    """Its one reply, and its exit status."""
    ours, theirs = socket.socketpair()
    lifeline, held = os.pipe()
    with contextlib.ExitStack() as stack:
        channel = stack.enter_context(contextlib.closing(wire.Channel(ours.detach())))
        stack.callback(os.close, held)
        with theirs, open(lifeline):
            descriptors = [theirs.fileno(), lifeline]
            process = subprocess.Popen(
                [*COMMAND, *map(str, descriptors)], pass_fds=descriptors, start_new_session=True
            )
        reply = None
        try:
            with contextlib.suppress(ConnectionError):
                channel.send_job(job)
                reply = channel.read_message()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return reply, process.returncode


def run_trial(packed: bytes) -> Trial:
    reply, status = _ask_helper(with_layout(packed, None))
    if reply is None:
        raise errors.make(
            errors.AbortedError,
            f"The helper process that ran the function on its first inputs has ended with status "
            f"{status}. Look for a crash in the function, or a lack of memory.",
        )
    kind, body = reply
    if kind == wire.FAILURE:
        raise errors.from_code(wire.INT.unpack_from(body)[0], body[wire.INT.size :].decode())
    outcome = pickle.loads(body)
    if isinstance(outcome, UnfitError):
        raise ValueError(f"Cannot infer the spec, as `output_signature` would give it: {outcome}.")
    return outcome
