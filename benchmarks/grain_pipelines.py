"""The steps of pipelines.py as they are written for Grain, over an ArrayRecord file."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter

from workloads import Columns


def _decode(fixed: np.dtype, variable: dict[str, Any], record: bytes) -> Columns:
    head = np.frombuffer(record, fixed, 1)[0]
    row = {key: head[key] for key in fixed.names or ()}
    for key, sample in variable.items():
        rest = record[fixed.itemsize :]
        row[key] = rest if isinstance(sample, bytes) else np.frombuffer(rest, sample.dtype)
    return row


def source(folder: Path, name: str, columns: Columns) -> grain.MapDataset:
    """A record has the raw bytes of the fixed columns, and then those of the one that is not."""
    variable = {key: column[0] for key, column in columns.items() if isinstance(column, list)}
    fixed = np.dtype([(k, c.dtype, c.shape[1:]) for k, c in columns.items() if k not in variable])
    path = folder / f"{name}.array_record"
    if not path.exists():
        file = ArrayRecordWriter(str(path), "group_size:1")
        for row in zip(*(columns[key] for key in (*(fixed.names or ()), *variable)), strict=True):
            file.write(b"".join(v if isinstance(v, bytes) else v.tobytes() for v in row))
        file.close()
    records = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path))
    return records.map(functools.partial(_decode, fixed, variable))


def iterated(rows: grain.MapDataset, threads: int = 0) -> grain.IterDataset:
    """For small rows Grain is fastest with no threads, which contend for Python's lock."""
    return rows.to_iter_dataset(
        grain.ReadOptions(num_threads=threads, prefetch_buffer_size=16 * threads)
    )


def features(row: Columns) -> Columns:
    return row | {"dense": np.log1p(row["dense"]), "sparse": row["sparse"] % 1000}


def padded(rows: Sequence[Columns]) -> Columns:
    tokens = np.zeros((len(rows), max(len(row["tokens"]) for row in rows)), np.int32)
    for line, row in zip(tokens, rows, strict=True):
        line[: len(row["tokens"])] = row["tokens"]
    return {"tokens": tokens, "label": np.array([row["label"] for row in rows])}


def ragged(rows: Sequence[Columns]) -> Columns:
    return {
        "tokens": np.concatenate([row["tokens"] for row in rows]),
        "lengths": np.array([len(row["tokens"]) for row in rows]),
        "label": np.array([row["label"] for row in rows]),
    }
