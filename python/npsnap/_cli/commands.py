"""What the command line's commands do."""

import argparse
import importlib
import importlib.util
import json
from collections.abc import Iterable
from typing import Any

from npsnap._base import errors
from npsnap._cli import inspection
from npsnap._cli.text import element_text, printable, say
from npsnap._fs import files
from npsnap._read.records import TFRecordDataset


def _inspect_snapshot(arguments: argparse.Namespace) -> int:
    root = files.as_path(arguments.path)
    if arguments.watch:
        inspection.watch(root)
    facts = inspection.inspect(root)
    print(json.dumps(facts) if arguments.json else inspection.as_text(facts))
    return int(arguments.watch and facts["state"] != "finished")


def _head(arguments: argparse.Namespace) -> int:
    path, count = files.as_path(arguments.path), arguments.count
    if files.exists(path) and not files.is_folder(path):
        elements: Iterable[Any] = TFRecordDataset(path, arguments.compression_type).take(count)
    else:  # Not `load`, which refuses a failed save; what that has committed is still worth seeing.
        elements = inspection.first_elements(path, count)
    for element in elements:
        print(element_text(element), flush=True)
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    root = files.as_path(arguments.path)
    problems = inspection.verify(root, progress=not arguments.noprogress)
    for problem in problems:
        print(printable(problem))
    if not problems:
        layout = inspection.inspect(root)["format"]
        print(f"{printable(root)} is whole, by all the checks of its format: {layout}.")
    return int(bool(problems))


def run(arguments: argparse.Namespace) -> int:
    """Runs a command, and turns a mistake or a failure into a message and an exit code."""
    own = {"inspect": _inspect_snapshot, "head": _head, "verify": _verify}
    try:
        if arguments.command not in own:
            return int(importlib.import_module("tfsnap._cli.commands").run(arguments))
        has_other_scheme = "://" in arguments.path.removeprefix("file://").removeprefix("s3://")
        if has_other_scheme and importlib.util.find_spec("tensorflow"):
            importlib.import_module("tfsnap")  # For TensorFlow's file systems.
        return own[arguments.command](arguments)
    except BrokenPipeError:
        raise
    except (errors.Error, ValueError, OSError) as error:
        say(errors.describe(error))
        return 1
