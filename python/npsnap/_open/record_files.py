"""From the arguments of `TFRecordDataset` and `list_files` to a plan."""

import fnmatch
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from npsnap._base import arguments, errors
from npsnap._fs import files
from npsnap._open.opening import cache_words
from npsnap._plan.host import Host
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import Shuffle
from npsnap._plan.steps.cycles import AUTOTUNE, Cycle
from npsnap._plan.steps.listed import Listed, as_strings
from npsnap._plan.steps.records import RECORD, Reading, Records, as_record_files

_MOST_READS = 1 << 16


def _as_list(given: Any) -> list[Any]:
    """One name, or any nest or iterable of them."""
    given = arguments.plain(given)
    if isinstance(given, np.ndarray):
        return given.ravel().tolist()
    if isinstance(given, set | frozenset):
        return sorted(given)  # Its own order is another in each process.
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given]
    return [name for each in given for name in _as_list(each)]


def listed(names: Any) -> Listed:
    return Listed(values=as_strings(files.as_path(name).encode() for name in _as_list(names)))


def _matching(pattern: str) -> list[str]:
    if not (wildcard := re.search(r"[*?[]", pattern)):
        return [pattern] if files.exists(pattern) else []
    folder = pattern[: pattern.rfind("/", 0, wildcard.start())]
    part, slash, rest = pattern[len(folder) + 1 :].partition("/")
    part = part.replace("[^", "[!")  # TensorFlow takes both for "none of these".
    found = (f"{folder}/{name}" for name in fnmatch.filter(files.names_in(folder or "/"), part))
    if not slash:
        return list(found)
    folders = filter(files.is_folder, found)
    return [name for each in folders for name in _matching(f"{each}/{rest}")]


def matching(patterns: Any) -> list[bytes]:
    """The files, in the order of their names."""
    given = [*map(files.as_path, _as_list(patterns))]
    if not (names := sorted(os.fsencode(name) for each in given for name in _matching(each))):
        raise errors.make(
            errors.InvalidArgumentError, f"No files matched pattern: {', '.join(given)}"
        )
    return names


def list_files(names: Iterable[bytes], shuffle: Any, seed: Any, host: Host) -> Step:
    plan = Listed(values=as_strings(names))
    if shuffle is not None and not shuffle:
        return plan
    given = {"buffer_size": len(plan.values), "seed": seed, "reshuffle_each_iteration": True}
    return Shuffle.of(plan, host, Call("shuffle", given))


def reading(
    compression: Any,
    buffer_size: Any,
    parallel_reads: Any,
    index: Any,
    cache: Any,
    cache_bytes: Any,
) -> Reading:
    """Checks the arguments."""
    given = arguments.plain(compression) or ""
    name = os.fsdecode(given).strip().upper() if isinstance(given, str | bytes) else None
    if name not in ("", "NONE", "GZIP", "ZLIB"):
        raise ValueError(f'`compression_type` must be None, "GZIP" or "ZLIB"; got {given!r}.')
    if buffer_size is not None:
        buffer_size = arguments.integer("buffer_size", buffer_size, -1, 2**63 - 1)
    if parallel_reads is not None:
        parallel_reads = arguments.integer(
            "num_parallel_reads", parallel_reads, AUTOTUNE, _MOST_READS
        )
    if parallel_reads == 0:
        raise ValueError("`num_parallel_reads` must be None, AUTOTUNE or at least 1; got 0.")
    folder = "" if index is None else files.as_path(index)
    name = "" if name == "NONE" else name
    return Reading(name or "", buffer_size, parallel_reads, folder, cache_words(cache, cache_bytes))


def records(names: Step, how: Reading, host: Host) -> Records:
    if names.schema != RECORD:
        raise TypeError(f"A dataset of file names must give single strings; got {names.schema}.")
    names = as_record_files(names, host)
    reads = how.parallel_reads or 1
    cycle = Cycle(0 if reads == AUTOTUNE else reads, 1, AUTOTUNE)
    return Records(inputs=(names,), counter=cycle.counter(host), cycle=cycle, reading=how)
