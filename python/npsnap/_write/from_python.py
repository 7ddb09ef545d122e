"""`npsnap.from_sequence` and `npsnap.from_files`."""

import os
from collections.abc import Sequence
from typing import Any

from npsnap._engine import specs
from npsnap._native.module import core
from npsnap._read.dataset import Dataset, pipeline_of
from npsnap._sources import fields, launch, source
from npsnap._sources.dataset_rows import DatasetRows
from npsnap._sources.source import Function, Source
from npsnap._write.loaded import fingerprint
from npsnap._write.source_dataset import Description, SourceDataset

# A resume computes the unfinished parts again from their starts, so those stay small.
_LEAST_PARTS, _PARTS_FOR_A_CORE, _MOST_PORTIONS_IN_A_PART = 64, 8, 16


class _Computed(SourceDataset):
    def __init__(self, inputs: Source, signature: Any, num_processes: int | None):
        schema = None if signature is None else specs.as_schema(signature)
        self._job = source.as_job(inputs, schema, num_processes)
        super().__init__(fields.as_schema(self._job.layout.structure), self._job.elements)

    def _describe(self) -> Description:
        job = self._job
        wanted = (
            _PARTS_FOR_A_CORE * core.usable_cores(),
            job.portion_count // _MOST_PORTIONS_IN_A_PART,
        )
        return Description(
            job.identity,
            job.portion_count,
            max(_LEAST_PARTS, *wanted),
            tuple((name, *place) for name, place in zip(job.files, job.portions, strict=True)),
            (job.code,),
            has_helpers=True,
            threads=job.num_processes,
        )

    def _for_core(self, seed: int) -> "core.Source":
        job, command = self._job, list(map(os.fsencode, launch.COMMAND))
        sent = fields.as_sent(job.layout.structure)
        return core.portion_source(
            command, job.packed, sent, job.portion_count, seed, job.num_processes
        )


def from_sequence(
    items: Any,
    fn: Function | None = None,
    *,
    batch_size: int | None = None,
    output_signature: Any = None,
    num_processes: int | None = None,
) -> SourceDataset:
    """A dataset of what a Python function makes of each item, computed in helper processes.

    >>> list(npsnap.from_sequence(["a b", "c"], lambda text: iter(text.split())))
    [b'a', b'b', b'c']

    Args:
        items: Anything with a length and an index, such as a list of paths, a PyTorch dataset
            or a loaded snapshot.
        fn: Returns one element for an item, or yields any number. None takes the item as it is.
        batch_size: If given, `fn` takes the columns of that many items, and returns columns.
        output_signature: The elements' spec, as dicts and tuples of `Column`. Without it, `fn` is
            tried on the first items.
        num_processes: The most helpers. None gives one a core.

    Raises:
        TypeError: The function or the items cannot be pickled.
        ValueError: The spec cannot be inferred.
        npsnap.errors.InvalidArgumentError: The function has raised for all the first items.
    """
    if not isinstance(items, Dataset):
        return _Computed(source.of_items(items, fn, batch_size), output_signature, num_processes)
    source.check_has_positions(items)
    pipeline = pipeline_of(items)
    rows = source.of_rows(DatasetRows, items, pipeline.paths, fingerprint(pipeline), fn, batch_size)
    is_as_stored = output_signature is None and fn is None
    return _Computed(rows, items.element_spec if is_as_stored else output_signature, num_processes)


def from_files(
    files: Any,
    fn: Function | None = None,
    *,
    columns: Sequence[str] | None = None,
    batch_size: int | None = None,
    output_signature: Any = None,
    num_processes: int | None = None,
) -> SourceDataset:
    """The same as `from_sequence`, over the records of Parquet, Arrow, CSV and JSON Lines files.

    >>> _ = (folder / "b.jsonl").write_text('{"text": "hi"}\\n{"text": "there"}')
    >>> [int(n) for n in npsnap.from_files(folder / "b.jsonl", lambda record: len(record["text"]))]
    [2, 5]

    Args:
        files: A path, a pattern or a folder, or a list of those; local or on S3. CSV and JSON
            Lines may be compressed with gzip or zstd. All but JSON Lines need `pyarrow`.
        fn: Takes a record, as a dict. It returns one element, or yields any number.
        columns: The keys to read, if not all. One such as "image.bytes" reaches into a struct.
        batch_size: If given, `fn` takes a dict of lists for up to that many records, and returns
            columns.
        output_signature: The elements' spec. Without it, `fn` is tried on the first records.
        num_processes: The most helpers. None gives one a core.

    Raises:
        npsnap.errors.NotFoundError: No file matches.
        ValueError: A file is of another format, is damaged or ambiguous, or lacks a column.
    """
    inputs = source.of_files(files, fn, columns, batch_size)
    return _Computed(inputs, output_signature, num_processes)
