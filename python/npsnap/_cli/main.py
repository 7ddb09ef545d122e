"""The command line's arguments and exit codes. It imports nothing large before a command runs."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable

import npsnap
from npsnap._base import processes

_OPEN_SERVICE = (
    " The tf.data service has no authentication and listens on every interface: whoever reaches "
    "its port can run code as you. Use it on a trusted network only."
)
FAILED, INTERRUPTED = 1, 130


def _number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return number


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tfsnap",
        description="Runs a tf.data service for tfsnap, and looks into snapshots.",
        epilog="Exit codes: 0 for success, 1 for a failure or damage, 2 for wrong usage.",
    )
    parser.add_argument("--version", action="version", version=npsnap.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, more: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary + more)

    dispatcher = command("dispatcher", "Runs a dispatcher, and prints its address.", _OPEN_SERVICE)
    worker = command("worker", "Runs a worker, and prints its address.", _OPEN_SERVICE)
    worker.add_argument("--dispatcher", required=True, help="the dispatcher's host:port")
    worker.add_argument(
        "--load_op_library",
        action="append",
        default=[],
        metavar="FILE",
        help="a library with ops that pipelines use; may be repeated",
    )
    worker.add_argument(
        "--stop_with_stdin", action="store_true", help="stop when standard input closes"
    )
    worker.add_argument(
        "--allow_python",
        action="store_true",
        help="run the functions of from_sequence and from_files",
    )
    for server in (dispatcher, worker):
        server.add_argument("--port", type=_number(0, 65535), default=0, help="default: a free one")
        server.add_argument(
            "--host", help="the name by which others reach this machine; default: its host name"
        )

    inspect = command("inspect", "Shows a snapshot's state, spec, count and size.")
    inspect.add_argument("--json", action="store_true", help="print one JSON object")
    inspect.add_argument("--watch", action="store_true", help="follow a running save to its end")
    head = command("head", "Prints the first elements of a snapshot or of a TFRecord file.")
    head.add_argument("path", help="the snapshot's folder, or the file")
    head.add_argument("--compression_type", help="of a TFRecord file: GZIP or ZLIB; default: none")
    head.add_argument("-n", "--count", type=_number(0, 2**62), default=5, help="default: 5")
    verify = command("verify", "Checks every byte of a snapshot, and lists the damaged files.")
    resume = command(
        "resume",
        "Finishes an interrupted save.",
        " It runs the pipeline that is stored in the snapshot, so use it only on one you trust.",
    )
    resume.add_argument("--dispatcher", help="a dispatcher's host:port; default: use this machine")
    resume.add_argument(
        "--max_errors",
        type=_number(0, 2**62),
        help="how many inputs may be left out because they raise; default: as the save was begun",
    )
    for slow in (verify, resume):
        slow.add_argument("--noprogress", action="store_true", help="show no progress bar")
    for reader in (inspect, verify, resume):
        reader.add_argument("path", help="the snapshot's folder")
    return parser.parse_args(argv[1:])


def _run(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.update(processes.NO_GPUS)
    logging.getLogger("botocore").setLevel(logging.WARNING)
    try:
        from npsnap._cli import commands

        return commands.run(arguments)
    except ImportError as error:
        print(f"tfsnap: {error}", file=sys.stderr)
        return FAILED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return INTERRUPTED


def main() -> None:
    sys.exit(_run(_parse(sys.argv)))
