"""The commands that run a server or a stored pipeline."""

import argparse
import contextlib
import functools
import os
import signal
import socket
import sys
import threading
from typing import Any

import tensorflow as tf

from npsnap._cli.text import say
from npsnap._fs import files
from tfsnap._base import tf_private
from tfsnap._base.shared_code import with_our_errors
from tfsnap._from_python import allow_python
from tfsnap._write import servers, service
from tfsnap._write.save import resume_stored


def _interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _serve(server: Any, host: str, *, until_stdin_closes: bool = False) -> int:
    with contextlib.suppress(KeyboardInterrupt):
        print(f"{host}:{tf_private.port_of(server)}", flush=True)
        sys.stdin.buffer.read() if until_stdin_closes else threading.Event().wait()
    sys.stderr.flush()
    # A server's own stop waits for its peers, which may be gone. Saves expect servers to vanish.
    os._exit(0)


def _dispatcher(arguments: argparse.Namespace) -> int:
    _interrupt_on_sigterm()
    return _serve(servers.dispatcher(arguments.port), arguments.host or socket.gethostname())


def _worker(arguments: argparse.Namespace) -> int:
    _interrupt_on_sigterm()
    address = service.as_address(arguments.dispatcher)
    allow_python(from_anybody=arguments.allow_python)
    for library in arguments.load_op_library:
        tf.load_op_library(os.path.abspath(library))
    try:
        service.count_workers(address, service.REACH_S)
    except tf.errors.UnavailableError:
        say(f"waiting up to a minute for a dispatcher at {address}.")
        service.count_workers(address, 60)
    host = arguments.host or socket.gethostname()
    server = servers.worker(address, arguments.port, host)
    return _serve(server, host, until_stdin_closes=arguments.stop_with_stdin)


def _resume(arguments: argparse.Namespace) -> int:
    _interrupt_on_sigterm()
    root = files.as_path(arguments.path)
    address = None if arguments.dispatcher is None else service.as_address(arguments.dispatcher)
    allow_python(from_anybody=True)
    announce = functools.partial(say, f"running the pipeline stored in {root}.")
    job = resume_stored(root, address, announce, arguments.max_errors)
    try:
        job.wait(progress=not arguments.noprogress)
    finally:
        job.cancel()
    say(f"{root} is finished, with {job.progress().elements:,} elements.")
    return 0


@with_our_errors()
def run(arguments: argparse.Namespace) -> int:
    commands = {"dispatcher": _dispatcher, "worker": _worker, "resume": _resume}
    return commands[arguments.command](arguments)
