"""Packs a function for helper processes, and says which processes may start those."""

import contextlib
import ctypes
import io
import marshal
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import tensorflow as tf

from tfsnap import _launch
from tfsnap._base import errors
from tfsnap._fs import files
from tfsnap._native.library import op_library_path
from tfsnap._python import wire
from tfsnap._python.calls import Work
from tfsnap._python.failures import UnfitError
from tfsnap._python.fields import Layout
from tfsnap._python.helper import Setting
from tfsnap._python.seeding import is_generator
from tfsnap._python.trial import Trial

TOKEN = secrets.token_hex(16)  # The datasets that have it were made by this process.

_PROGRAM = (
    f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; "
    "from tfsnap._python.helper import main; del sys.path[0]; main()"
)
# With one hash seed, sets have the same order in every helper.
_SETTINGS = {"PYTHONHASHSEED": "0", _launch.HELPER: "1", **_launch.NO_GPUS}
_COMMAND = ["env", *map("=".join, _SETTINGS.items()), sys.executable, "-u", "-c", _PROGRAM]


def allow_python(*, from_anybody: bool) -> None:
    command = os.fsencode("\n".join(_COMMAND))
    ctypes.CDLL(op_library_path()).tfsnap_allow_python(command, TOKEN.encode(), from_anybody)


class _Pickler(cloudpickle.Pickler):
    generators: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # Cloudpickle drops the file name of tracebacks.
            return marshal.loads, (marshal.dumps(value),)
        if is_generator(value):
            self.generators.append(value)
        return super().reducer_override(value)


def pack(work: Work) -> bytes:
    """A job, as helper.py describes it, without its layout."""
    folder, out = files.working_folder(), io.BytesIO()
    path = [os.path.join(folder, entry) for entry in sys.path if isinstance(entry, str)]
    pickle.dump(tuple(Setting(sys.version_info[:2], path, folder)), out)
    pickler = _Pickler(out)
    pickler.generators = []
    try:
        pickler.dump(work)
    except Exception as error:
        raise TypeError(
            "The function and its inputs must be pickled to reach the helper processes, and that "
            f"has failed: {errors.describe(error)}. Make such an object, be it an open file, a "
            "lock or a TensorFlow resource, inside the function."
        ) from error
    pickler.dump(pickler.generators)  # As the same objects that the function has.
    return out.getvalue()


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
                [*_COMMAND, *map(str, descriptors)], pass_fds=descriptors, start_new_session=True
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
            tf.errors.AbortedError,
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
