"""`tfsnap.TFRecordDataset`."""

from typing import Any

import tensorflow as tf

from npsnap._open import record_files
from npsnap._plan.host import LeftToStock
from tfsnap._base import tf_private
from tfsnap._engine.host import TensorFlowHost
from tfsnap._fs import schemes
from tfsnap._read.after_stock import AfterStock
from tfsnap._read.dataset import Dataset, plan_of_values


@tf_private.unconverted
def TFRecordDataset(
    filenames: Any,
    compression_type: Any = None,
    buffer_size: Any = None,
    num_parallel_reads: Any = None,
    name: str | None = None,
    *,
    index: Any = None,
    cache: Any = None,
    cache_bytes: int | None = None,
) -> Dataset:
    """The records of TFRecord files, as `tf.data.TFRecordDataset` gives them, as a tfsnap dataset.

    Reading in order starts at once. `len`, indexing, `global_shuffle` and `split` need each file's
    index, which is built at their first use and kept for later runs. The files are only read.

    >>> records = tfsnap.TFRecordDataset(record_files, index=folder / "indexes")
    >>> len(records), records[4].numpy()
    (6, b'record 4')

    Args:
        filenames: A path, a list of them, or a dataset of them, as from `Dataset.list_files`.
        compression_type: None, "GZIP" or "ZLIB". Compressed files can only be read in order.
        buffer_size: The bytes to ask a store for at once, if more than 4 MiB.
        num_parallel_reads: How many files take turns, a record at a time. By default, one.
        name: As in stock.
        index: The folder for the indexes. By default it is `~/.cache/tfsnap/indexes`.
        cache: A local folder that keeps what is read, as for `load`.
        cache_bytes: The most that this folder may hold.

    Raises:
        tf.errors.DataLossError: While reading: a record is cut short or damaged.
    """
    given = compression_type, buffer_size, num_parallel_reads
    if not tf.executing_eagerly():  # As in the function of an `interleave`.
        schemes.provide("s3")
        return tf.data.TFRecordDataset(filenames, *given, name)
    how = record_files.reading(*given, index, cache, cache_bytes)
    try:
        is_dataset = isinstance(filenames, tf.data.Dataset)
        names = plan_of_values(filenames) if is_dataset else record_files.listed(filenames)
    except LeftToStock as why:
        stock = tf.data.TFRecordDataset(filenames, how.compression, *given[1:], name)
        return AfterStock(stock, [], list, ("TFRecordDataset", "stock's", str(why)))
    return Dataset(record_files.records(names, how, TensorFlowHost()))
