"""What `from_sequence` and `from_files` make of their arguments, in either package."""

import hashlib
import itertools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from npsnap._base import arguments
from npsnap._base.log import logger
from npsnap._format.snapshot import MARKS, open_snapshot
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Schema
from npsnap._sources import fields, launch
from npsnap._sources.calls import Work
from npsnap._sources.code_hash import code_hash, strings_in
from npsnap._sources.dataset_rows import DatasetRows
from npsnap._sources.fields import Layout
from npsnap._sources.function_hash import function_hash
from npsnap._sources.inputs import Items
from npsnap._sources.listing.file_list import list_files
from npsnap._sources.records import Records

Function = Callable[[Any], Any]
_LONGEST_PATH = 4096


class Source(NamedTuple):
    work: Work
    identity: Any  # A resume needs the same.
    code: str  # A resume looks for other code, as stored_code.py has it.
    files: list[str]
    portions: list[tuple[int, int]]  # The first that reads each file, and the one after the last.


class Job(NamedTuple):
    """A source that is ready for helpers."""

    packed: bytes  # As helper.py describes it.
    layout: Layout
    portion_count: int
    elements: int | None
    num_processes: int  # 0 for one on each core.
    identity: str
    code: str
    files: list[str]
    portions: list[tuple[int, int]]


def _snapshots_read(function: Any) -> list[str]:
    """The plan of each snapshot that a function seems to load, as far as its closure shows."""
    strings = strings_in(function)
    paths = [s for s in strings if 0 < len(s) < _LONGEST_PATH] if "load" in strings else []
    return [plan for path in paths if os.path.isfile(plan := f"{path}/tfsnap/plan")]


def as_job(source: Source, schema: Schema, num_processes: int | None) -> Job:
    """Without a `schema`, it tries the function."""
    work = source.work
    launch.check_not_in_helper("from_sequence or from_files")
    if work.function is not None and not callable(work.function):
        raise TypeError(f"`fn` must be a function or None; got {type(work.function).__name__}.")
    most = (
        0 if num_processes is None else arguments.integer("num_processes", num_processes, 1, 4096)
    )
    packed = launch.pack(work)
    if schema is None:
        layout, is_repeatable = launch.run_trial(packed)
        if not is_repeatable:
            logger.warning(
                "tfsnap: the function has given other results for the same input. If it keeps "
                "state, such as a count or the rows it has seen, note that each helper process has "
                "its own copy of that, and sees only some of the inputs."
            )
    else:
        layout = Layout(fields.of_schema(schema), one_each=False, is_given=True)
    if not schemas.leaves(layout.structure):
        raise ValueError("The elements have no tensor. Return or choose at least one column.")
    plans = _snapshots_read(work.function)
    return Job(
        launch.with_layout(packed, layout),
        layout,
        work.inputs.portions,
        work.inputs.count if layout.one_each or work.function is None else None,
        most,
        hashlib.sha256(repr((source.identity, work.batch_size)).encode()).hexdigest(),
        source.code,
        source.files + plans,
        source.portions + [(0, work.inputs.portions)] * len(plans),
    )


def _batch_size(batch_size: Any, fn: Function | None) -> int | None:
    size = None if batch_size is None else arguments.integer("batch_size", batch_size, 1, 2**31)
    return size if fn else None


def _by_position(items: Any) -> Any:
    """A table's own index takes a column's name or a row's label."""
    if hasattr(items, "iloc"):
        return items.to_dict("records") if hasattr(items, "columns") else items.to_list()
    if hasattr(items, "to_pylist"):
        return items.to_pylist()
    kind = type(items)
    has_index = hasattr(kind, "__len__") and hasattr(kind, "__getitem__")
    if not has_index or isinstance(items, str | bytes | Mapping) or hasattr(items, "element_spec"):
        raise TypeError(
            f"`items` must be a sequence, with a length and an index; got {kind.__name__}. Pass a "
            "list, or for a dataset use its `map`."
        )
    return items


def _content(items: Any) -> Any:
    """What is in a sequence, if that is plain data; else None."""
    if isinstance(items, range):
        return items
    if isinstance(items, np.ndarray) and items.dtype != object:
        as_bytes = np.ascontiguousarray(items).view(np.uint8)
        return items.shape, hashlib.sha256(as_bytes.data).hexdigest()
    try:
        return json.dumps(items, default=os.fspath) if isinstance(items, list | tuple) else None
    except (TypeError, ValueError):
        return None


def of_rows(
    kind: type[DatasetRows],
    rows: Any,
    paths: list[str],
    steps: str,
    fn: Function | None,
    batch_size: Any,
) -> Source:
    """For a dataset from `load`, which reads `paths`. `steps` is the fingerprint of its steps."""
    size = _batch_size(batch_size, fn)
    inputs = kind(rows, size or 1)
    snapshots = [found.identity for found in map(open_snapshot, paths) if found]
    marks = [f"{path}/{name}" for path in paths for name in MARKS]
    return Source(
        Work(inputs, fn, size),
        (len(rows), snapshots, steps),
        f"{code_hash(fn)} {function_hash(fn)}",
        marks,
        [(0, inputs.portions)] * len(marks),
    )


def check_has_positions(rows: Any) -> None:
    try:
        rows[[]]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"`from_sequence` needs a dataset whose rows have an index. {error} Or do that step's "
            "work in `fn`."
        ) from None
    if rows.cardinality() < 0:
        raise ValueError(
            "`from_sequence` needs to know the dataset's length. Wait for its save to finish, and "
            "leave out any endless `repeat`."
        )


def of_items(items: Any, fn: Function | None, batch_size: Any) -> Source:
    size = _batch_size(batch_size, fn)
    items = _by_position(items)
    inputs, content = Items(items, size or 1), _content(items)
    is_list = isinstance(items, list | tuple) and content is not None
    paths = {
        number: os.fspath(item)
        for number, item in enumerate(items if is_list else ())
        if isinstance(item, str | os.PathLike) and len(str(item)) < _LONGEST_PATH
    }
    if not any(map(os.path.isfile, itertools.islice(paths.values(), 16))):
        paths = {}
    opaque = items if content is None else None
    portions = [inputs.portion_of(number) for number in paths]
    return Source(
        Work(inputs, fn, size),
        (len(items), content),
        f"{code_hash((fn, opaque))} {function_hash(fn, data=opaque)}",
        list(paths.values()),
        [(portion, portion + 1) for portion in portions],
    )


def of_files(
    files: Any, fn: Function | None, columns: Sequence[str] | None, batch_size: Any
) -> Source:
    keys = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if keys is not None and not (keys and all(isinstance(key, str) for key in keys)):
        raise ValueError(f"`columns` must be a list of names, or None for all; got {columns!r}.")
    keys, size = keys and list(dict.fromkeys(keys)), _batch_size(batch_size, fn)
    inputs = Records(list_files(files, keys), keys, size)
    names = [file.name for file in inputs.files]
    return Source(
        Work(inputs, fn, size),
        (list(map(os.path.normpath, names)), inputs.firsts, keys),
        f"{code_hash(fn)} {function_hash(fn)}",
        names,
        list(itertools.pairwise(inputs.firsts)),
    )
