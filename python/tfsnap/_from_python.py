"""`tfsnap.from_sequence` and `tfsnap.from_files`."""

import ctypes
import itertools
import os
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._sources import fields, launch, source
from npsnap._sources.dataset_rows import DatasetRows
from npsnap._sources.source import Function, Source
from tfsnap._base import specs, tf_private
from tfsnap._base.global_seed import global_seed
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._graph.fingerprint import fingerprint
from tfsnap._graph.graph import Graph
from tfsnap._native.library import op_library_path, ops
from tfsnap._read.dataset import pipeline_of

_TOKEN = secrets.token_hex(16)  # The datasets that have it were made by this process.


def allow_python(*, from_anybody: bool) -> None:
    """Lets the kernels start helpers."""
    command = os.fsencode("\n".join(launch.COMMAND))
    ctypes.CDLL(op_library_path()).tfsnap_allow_python(command, _TOKEN.encode(), from_anybody)


class _TensorRows(DatasetRows):
    def _plain(self, row: Any) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, tf.RaggedTensor):
                return value.to_list()
            return value.numpy() if isinstance(value, tf.Tensor) else value

        return tf.nest.map_structure(plain, row)


def _sent_as(spec: tf.TypeSpec) -> Any:
    """A helper sends a ragged tensor as its flat values and its row splits."""
    levels = spec.ragged_rank if isinstance(spec, tf.RaggedTensorSpec) else 0
    if not levels:
        return tf.TensorSpec(spec.shape, spec.dtype)
    values = tf.TensorSpec([None, *spec.shape[levels + 1 :]], spec.dtype)
    return values, *[tf.TensorSpec([None], tf.int64)] * levels


def _assembled(sent: tf.data.Dataset, spec: Spec) -> tf.data.Dataset:
    def assemble(*parts: Any) -> Any:
        tensors: Iterator[tf.Tensor] = iter(tf_private.leaves(parts))

        def leaf(wanted: tf.TypeSpec) -> Any:
            values = next(tensors)
            if not isinstance(wanted, tf.RaggedTensorSpec) or not wanted.ragged_rank:
                return values
            levels = itertools.islice(tensors, wanted.ragged_rank)
            splits = [tf.cast(level, wanted.row_splits_dtype) for level in levels]
            return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)

        return tf_private.map_leaves(leaf, spec)

    mapped = sent.map(tf_private.unconverted(assemble))
    return VariantDataset(tf_private.variant_of(mapped), spec, [mapped])


def _dataset(inputs: Source, signature: Spec, num_processes: int | None) -> tf.data.Dataset:
    spec = tuple(signature) if isinstance(signature, list) else signature
    job = source.as_job(inputs, None if spec is None else specs.as_schema(spec), num_processes)
    spec = specs.as_spec(fields.as_schema(job.layout.structure)) if spec is None else spec
    sent = tf_private.map_leaves(_sent_as, spec)
    allow_python(from_anybody=False)
    portions, seed = tf.data.Dataset.range(job.portion_count), global_seed()
    with tf.device("CPU:0"):
        variant = ops.tfsnap_python_dataset(
            tf_private.variant_of(portions),
            job.identity,
            [
                tf.constant(np.frombuffer(job.packed, np.uint8)),
                tf.constant(list(map(os.fsencode, job.files)), tf.string),
                tf.constant(np.reshape(job.portions, (len(job.files), 2)), tf.int64),
            ],
            token=_TOKEN,
            code_hash=job.code,
            seed=0 if seed is None else seed % 2**62 + 1,
            cardinality=int(tf.data.UNKNOWN_CARDINALITY) if job.elements is None else job.elements,
            num_processes=job.num_processes,
            **specs.output_attrs(sent),
        )
    dataset = VariantDataset(variant, sent, [portions])
    is_ragged = any(isinstance(leaf, tf.RaggedTensorSpec) for leaf in tf_private.leaves(spec))
    return _assembled(dataset, spec) if is_ragged else dataset


@tf_private.unconverted
def from_sequence(
    items: Any,
    fn: Function | None = None,
    *,
    batch_size: int | None = None,
    output_signature: Spec = None,
    num_processes: int | None = None,
) -> tf.data.Dataset:
    """A dataset of what a Python function makes of each item, computed in helper processes.

    >>> words = tfsnap.from_sequence(["a b", "c"], lambda text: iter(text.split()))
    >>> list(words.as_numpy_iterator())
    [b'a', b'b', b'c']

    Args:
        items: Anything with a length and an index, such as a list of paths, a PyTorch dataset
            or a loaded snapshot.
        fn: Returns one element for an item, or yields any number. None takes the item as it is.
        batch_size: If given, `fn` takes the columns of that many items, and returns columns.
        output_signature: The elements' spec. Without it, `fn` is tried on the first items.
        num_processes: The most helpers for each iterator or worker. None gives one a core.

    Raises:
        TypeError: The function or the items cannot be pickled.
        ValueError: The spec cannot be inferred.
        tf.errors.InvalidArgumentError: The function has raised for all the first items.
    """
    if not (pipeline := pipeline_of(items)):
        items = items.numpy() if isinstance(items, tf.Tensor) else items
        return _dataset(source.of_items(items, fn, batch_size), output_signature, num_processes)
    source.check_has_positions(items)
    steps = fingerprint(Graph.of(tf_private.variant_of(items)), set()).whole
    rows = source.of_rows(_TensorRows, items, pipeline.paths, steps, fn, batch_size)
    is_as_stored = output_signature is None and fn is None
    return _dataset(rows, items.element_spec if is_as_stored else output_signature, num_processes)


@tf_private.unconverted
def from_files(
    files: Any,
    fn: Function | None = None,
    *,
    columns: Sequence[str] | None = None,
    batch_size: int | None = None,
    output_signature: Spec = None,
    num_processes: int | None = None,
) -> tf.data.Dataset:
    """The same as `from_sequence`, over the records of Parquet, Arrow, CSV and JSON Lines files.

    >>> _ = (folder / "a.jsonl").write_text('{"text": "hi"}\\n{"text": "there"}')
    >>> lengths = tfsnap.from_files(folder / "*.jsonl", lambda record: len(record["text"]))
    >>> [int(n) for n in lengths]
    [2, 5]

    Args:
        files: A path, a pattern or a folder, or a list of those; local or on S3. CSV and JSON
            Lines may be compressed with gzip or zstd. All but JSON Lines need `pyarrow`.
        fn: Takes a record, as a dict. It returns one element, or yields any number.
        columns: The keys to read, if not all. One such as "image.bytes" reaches into a struct.
        batch_size: If given, `fn` takes a dict of lists for up to that many records, and returns
            columns.
        output_signature: The elements' spec. Without it, `fn` is tried on the first records.
        num_processes: The most helpers for each iterator or worker. None gives one a core.

    Raises:
        tf.errors.NotFoundError: No file matches.
        ValueError: A file is of another format, is damaged or ambiguous, or lacks a column.
    """
    inputs = source.of_files(files, fn, columns, batch_size)
    return _dataset(inputs, output_signature, num_processes)
