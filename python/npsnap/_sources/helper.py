"""A helper process. Its arguments are the descriptors of its socket and of its lifeline.

It first gets a *job*: a pickle of `Setting`, one of the work and its random generators, and one of
the layout. With a layout it serves portions. Without one it runs a trial, and replies with that. If
the work is a reader's functions, it serves their calls.
"""

import contextlib
import faulthandler
import fcntl
import gc
import io
import os
import pickle
import signal
import sys
import tempfile
from typing import IO, Any, NamedTuple

from npsnap._sources import failures, wire
from npsnap._sources.failures import PortionError, UnfitError

# There is a helper for each core, so libraries must not start a thread for each core too.
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}


class Setting(NamedTuple):
    """What the function's imports and relative paths meant in the caller."""

    python: tuple[int, int]
    path: list[str]
    folder: str


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The stored pipeline of an unfinished save of format version 2 has the older name."""
        return super().find_class(module.replace("tfsnap._python.", "npsnap._sources.", 1), name)


def unpickled(file: IO[bytes]) -> tuple[Any, list[Any]]:
    """What `launch.pickled` has written: a value, and its generators."""
    unpickler = _Unpickler(file)
    return unpickler.load(), unpickler.load()


def _end_with_parent(lifeline: int) -> None:
    """Has the system kill this process group when the pipe closes, whatever we are doing then."""
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _enter(setting: Setting) -> None:
    if setting.python != sys.version_info[:2]:
        raise ImportError("The function is from Python {}.{}. Use that here.".format(*setting[0]))
    sys.path[:] = dict.fromkeys(setting.path + sys.path)
    if os.path.isdir(setting.folder):
        os.chdir(setting.folder)
    else:  # In a deleted folder a relative path fails, where elsewhere it could find another file.
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)


def _fail(channel: wire.Channel, code: int, text: str) -> None:
    channel.send(wire.FAILURE, (0, 0), [wire.INT.pack(code), wire.utf8(text)])


def _work(channel: wire.Channel) -> None:
    job = io.BytesIO(channel.read_job())
    try:
        _enter(Setting(*pickle.load(job)))
        # These import NumPy, which must find the environment set.
        from npsnap._sources import code_hash, portions, reader_calls, seeding, trial

        work, generators = unpickled(job)
        is_readers = isinstance(work, reader_calls.Functions)
        generators += work.load(unpickled) if is_readers else []
        seeder = seeding.Seeder(generators + code_hash.users_generators(), by_state=not is_readers)
    except Exception as error:
        return _fail(
            channel,
            failures.UNAVAILABLE,
            "A helper process cannot load the function or its inputs. Each module that they use "
            f"must be there to import on this host. {failures.describe(error)}",
        )
    if is_readers:
        return work.serve(channel, seeder)
    layout = _Unpickler(job).load()
    job.close()
    if layout is None:
        try:
            outcome = trial.run_trial(work, seeder)
        except UnfitError as error:
            outcome = error  # type: ignore[assignment]
        return channel.send(wire.END, (0, 0), [pickle.dumps(outcome)])
    server = portions.PortionServer(channel, work, layout, seeder)
    while request := channel.read_request():
        try:
            server.serve(request)
        except PortionError:
            raise
        except Exception as error:
            raise PortionError("Reading the inputs", error) from None


def main() -> None:
    descriptor, lifeline = map(int, sys.argv[1:])
    _end_with_parent(lifeline)
    os.set_inheritable(descriptor, False)
    # A child that kept the socket open would hide this process's death.
    os.register_at_fork(after_in_child=lambda: os.dup2(0, descriptor, inheritable=False))
    os.environ.update(_ENVIRONMENT | os.environ)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # For a function that hangs.
    sys.argv[1:] = []
    gc.set_threshold(10_000)  # Or it collects within each batch, and walks all the lists in it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A worker's standard output may be a pipe that nobody reads.
    channel = wire.Channel(descriptor)
    with contextlib.suppress(ConnectionError):
        try:
            _work(channel)
        except Exception as error:
            failure = error if isinstance(error, PortionError) else PortionError("A helper", error)
            _fail(channel, failure.code, str(failure))
