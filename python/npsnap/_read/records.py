"""`npsnap.TFRecordDataset`."""

from typing import Any

from npsnap._engine.host import NumPyHost
from npsnap._open import record_files
from npsnap._read.dataset import Dataset, pipeline_of
from npsnap._read.load import Path


def TFRecordDataset(
    filenames: Any,
    compression_type: str | None = None,
    buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    *,
    index: Path | None = None,
    cache: Path | None = None,
    cache_bytes: int | None = None,
) -> Dataset:
    """The records of TFRecord files, as bytes, in the order of `tf.data.TFRecordDataset`.

    Reading in order starts at once. `len`, indexing, `global_shuffle` and `split` need each file's
    index, which is built at their first use and kept for later runs. The files are only read.

    >>> records = npsnap.TFRecordDataset(record_files, index=folder / "indexes")
    >>> len(records), records[4]
    (6, b'record 4')

    Args:
        filenames: A path, a list of them, or a dataset of them, as from `Dataset.list_files`.
        compression_type: None, "GZIP" or "ZLIB". Compressed files can only be read in order.
        buffer_size: The bytes to ask a store for at once, if more than 4 MiB.
        num_parallel_reads: How many files take turns, a record at a time. By default, one.
        index: The folder for the indexes. By default it is `~/.cache/tfsnap/indexes`.
        cache: A local folder that keeps what is read, as for `load`.
        cache_bytes: The most that this folder may hold.

    Raises:
        npsnap.errors.DataLossError: While reading: a record is cut short or damaged.
    """
    how = record_files.reading(
        compression_type, buffer_size, num_parallel_reads, index, cache, cache_bytes
    )
    names = pipeline_of(filenames) if isinstance(filenames, Dataset) else None
    if names and names.share:
        raise TypeError("The names are a host's share. Use `host_shard` on batches of the records.")
    plan = names.plan if names else record_files.listed(filenames)
    return Dataset(record_files.records(plan, how, NumPyHost()))
