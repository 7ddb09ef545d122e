"""Starts Python programs by forking a process that has already imported TensorFlow.

That import takes seconds, and the tests start dozens of processes. After `install`, a `Popen` of a
script or of `python -m tfsnap` is such a fork, in this process and in those that it starts. That
covers the processes that tfsnap, the examples and pytest-xdist start too.

The server has run no op, so a child has no state that a new interpreter would lack. It imports
tfsnap itself, and exits through the interpreter's own shutdown, with its exit hooks. What
TensorFlow reads from the environment as it is imported stays as it was in the server.
"""

import contextlib
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile

# The path of the server's socket. Leave it out of `env` for a new interpreter.
VARIABLE = "TFSNAP_TEST_FORK_SERVER"
_XDIST = ["-u", "-c"]  # How pytest-xdist starts its workers.
started = []


class Forked:
    """The part of `subprocess.Popen` that tfsnap, its examples and its tests use."""

    def __init__(self, args, stdin=None, stdout=None, stderr=None, env=None, text=False, **options):
        self.args, self.returncode = args, None
        self.stdin = self.stdout = None
        with contextlib.ExitStack() as theirs:

            def their_end(number, stream):
                if stream is None:
                    return number
                if stream == subprocess.DEVNULL:
                    stream = theirs.enter_context(open(os.devnull, "r+b"))
                elif stream == subprocess.PIPE:
                    reader, writer = os.pipe()
                    if number == 0:
                        self.stdin, stream = os.fdopen(writer, "wb"), os.fdopen(reader)
                    else:
                        self.stdout = os.fdopen(reader, "r" if text else "rb")
                        stream = os.fdopen(writer, "wb")
                    theirs.enter_context(stream)
                return stream.fileno()

            streams = [their_end(*each) for each in enumerate([stdin, stdout, stderr])]
            status, their_status = os.pipe()
            theirs.callback(os.close, their_status)
            server = theirs.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            server.connect((env or os.environ)[VARIABLE])
            request = [list(map(str, args[1:])), dict(env or os.environ), os.getcwd(), options]
            socket.send_fds(server, [json.dumps(request).encode()], [*streams, their_status])
        self._status = os.fdopen(status, "rb", buffering=0)
        self.pid = int(self._status.readline())
        started.append(self)

    def _collect(self, timeout):
        if self.returncode is None and select.select([self._status], [], [], timeout)[0]:
            with self._status:
                self.returncode = int(self._status.readline())
        return self.returncode

    def poll(self):
        return self._collect(0)

    def wait(self, timeout=None):
        if self._collect(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, input=None, timeout=None):
        """Only for no input, and output that fits in a pipe."""
        assert input is None
        if self.stdin:
            self.stdin.close()
        self.wait(timeout)
        with self.stdout or contextlib.nullcontext():
            return self.stdout and self.stdout.read(), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


_COMMANDS = ["-m", "tfsnap"], ["-m", "npsnap"]


class _Popen(subprocess.Popen):
    def __new__(cls, args, *more, **options):
        if not more and VARIABLE in (options.get("env") or os.environ):
            words = list(map(str, args[:3]))
            is_ours = words[1:] in (*_COMMANDS, _XDIST) or "".join(words[1:2]).endswith(".py")
            if words[0] == sys.executable and is_ours:
                return Forked(args, **options)
        return object.__new__(cls)


def without_server(**changes):
    """An environment in which a process, and those that it starts, are new interpreters."""
    return {name: value for name, value in os.environ.items() if name != VARIABLE} | changes


def install():
    subprocess.Popen = _Popen


@contextlib.contextmanager
def running(**variables):
    """Runs a server, and gives the environment whose processes are its forks.

    The server also ends if this process is killed, since its input then closes.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
    ):
        listener.bind(f"{folder}/forks")
        listener.listen(64)
        server = subprocess.Popen(
            [sys.executable, __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=without_server(**variables),
            pass_fds=[listener.fileno()],
        )
        listener.close()
        with server:
            try:
                yield without_server(**variables, **{VARIABLE: f"{folder}/forks"})
            finally:
                server.kill()


def _serve(listener):
    """Returns only in a child, with its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that no zombie is left.
    while True:
        if 0 in select.select([0, listener], [], [])[0]:
            os._exit(0)
        with listener.accept()[0] as connection:
            request, descriptors, _, _ = socket.recv_fds(connection, 1 << 20, 4)
        if os.fork() == 0:
            break
        for descriptor in descriptors:
            os.close(descriptor)

    # Only a parent can learn an exit status, so this process stays to report its child's.
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    *streams, status = descriptors
    if child := os.fork():
        for descriptor in streams:
            os.close(descriptor)
        with contextlib.suppress(BrokenPipeError):  # Nobody waits for a detached child.
            os.write(status, b"%d\n" % child)
            os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in descriptors:
        os.close(descriptor)
    return json.loads(request)


def _become(arguments, environment, folder, options):
    if options.pop("start_new_session", False):
        os.setsid()
    assert not options, options
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    install()
    is_module = arguments[0] == "-m"
    python_path = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:1] = [folder if is_module else os.path.dirname(arguments[0]), *python_path]
    sys.dont_write_bytecode = "PYTHONDONTWRITEBYTECODE" in environment
    sys.orig_argv = [sys.executable, *arguments]
    if is_module:
        sys.argv = ["-m", *arguments[2:]]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[:2] == _XDIST:
        sys.argv = ["-c"]
        exec(arguments[2], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        # Unlike under `runpy`, the script's globals live until the interpreter exits, as usual.
        main = sys.modules["__main__"] = type(sys)("__main__")
        main.__file__ = arguments[0]
        with open(arguments[0]) as script:
            code = compile(script.read(), arguments[0], "exec")
        exec(code, vars(main))


if __name__ == "__main__":
    import tensorflow  # noqa: F401

    gc.freeze()  # Or each full collection would go through all of TensorFlow's objects.
    _become(*_serve(socket.socket(fileno=int(sys.argv[1]))))
