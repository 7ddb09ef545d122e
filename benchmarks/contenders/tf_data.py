"""tfsnap, stock TensorFlow's snapshots, and TFRecord files of tf.train.Example."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfsnap
from contenders.base import Contender
from workloads import Columns

AUTOTUNE = tf.data.AUTOTUNE
_SHUFFLE_BUFFER = 10_000


def in_memory(columns: Columns) -> tf.data.Dataset:
    """The columns as a dataset of dicts, or of bare tensors if there is only one."""
    column, *others = columns.values()
    if others:
        return tf.data.Dataset.from_tensor_slices(columns)
    if not isinstance(column, list) or isinstance(column[0], bytes):
        return tf.data.Dataset.from_tensor_slices(column)
    lengths = [len(row) for row in column]
    return tf.data.Dataset.from_tensor_slices(
        tf.RaggedTensor.from_row_lengths(np.concatenate(column), lengths)
    )


def in_order(chunks: tf.data.Dataset) -> tf.data.Dataset:
    return chunks.flat_map(lambda chunk: chunk)


class _TfData(Contender):
    def columns_of(self, batch: Any) -> Columns:
        def rows(tensor: Any) -> Any:
            if isinstance(tensor, tf.RaggedTensor):
                return np.split(tensor.values.numpy(), tensor.row_splits.numpy()[1:-1])
            return tensor.numpy()

        named = batch if isinstance(batch, dict) else dict.fromkeys(self.sample, batch)
        return {key: rows(tensor) for key, tensor in named.items()}

    row_of = columns_of

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        iterator = iter(self.batches(shuffled=True))
        for _ in range(steps):
            next(iterator)
        saved = tf.train.Checkpoint(iterator=iterator).write(f"{self.path}-checkpoint")

        def resume() -> Any:
            restored = iter(self.batches(shuffled=True))
            tf.train.Checkpoint(iterator=restored).read(saved).assert_consumed()
            return next(restored)

        return resume, next(iterator)


class Tfsnap(_TfData):
    syncs = True

    def writer(self, columns: Columns) -> Callable[[], Any]:
        dataset = in_memory(columns)
        return lambda: tfsnap.distributed_save(dataset, self.path).wait()

    def batches(self, shuffled: bool) -> tf.data.Dataset:
        dataset = tfsnap.load(self.path)
        return (dataset.global_shuffle(1) if shuffled else dataset).batch(self.batch)

    def indexable(self) -> Any:
        return tfsnap.load(self.path)

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        """With a state as plain data, as Grain and litData have."""
        iterator = tfsnap.ResumableIterator(self.batches(shuffled=True))
        for _ in range(steps):
            next(iterator)
        state = iterator.get_state()

        def resume() -> Any:
            restored = tfsnap.ResumableIterator(self.batches(shuffled=True))
            restored.set_state(state)
            return next(restored)

        return resume, next(iterator)


class Stock(_TfData):
    """Writes with `Dataset.save`. It may also read tfsnap's copy, a distributed snapshot."""

    keeps_order = False

    def writer(self, columns: Columns) -> Callable[[], Any]:
        dataset = in_memory(columns)
        return lambda: dataset.save(str(self.path))

    def setups(self) -> Sequence[Any]:
        readers = ("saved", "distributed", "distributed, in order")
        return list(itertools.product(readers, (None, AUTOTUNE)))

    def batches(self, shuffled: bool) -> tf.data.Dataset:
        reader, calls = self.setup
        path = self.path if reader == "saved" else self.path.with_name("Tfsnap")
        reader_func = in_order if "order" in reader else None
        dataset = tf.data.Dataset.load(str(path), reader_func=reader_func)
        if shuffled:
            dataset = dataset.shuffle(_SHUFFLE_BUFFER, seed=1)
        return dataset.batch(self.batch, num_parallel_calls=calls).prefetch(AUTOTUNE)


class TfRecord(_TfData):
    """Each column is a feature of raw bytes, the form that `parse_example` reads fastest."""

    keeps_order = False
    _SHARDS = 8

    def writer(self, columns: Columns) -> Callable[[], Any]:
        def write() -> None:
            self.path.mkdir()
            for shard, part in enumerate(np.array_split(range(self.count), self._SHARDS)):
                with tf.io.TFRecordWriter(str(self.path / str(shard))) as file:
                    for i in part:
                        example = tf.train.Example()
                        for key, column in columns.items():
                            value = column[i] if self._is_text(key) else column[i].tobytes()
                            example.features.feature[key].bytes_list.value.append(value)
                        file.write(example.SerializeToString())

        return write

    def _is_text(self, key: str) -> bool:
        return isinstance(self.sample[key], bytes)

    def setups(self) -> Sequence[Any]:
        return list(itertools.product((None, AUTOTUNE), (None, 4 << 20)))

    def _decode(self, key: str, encoded: tf.Tensor) -> Any:
        sample = self.sample[key]
        if self._is_text(key):
            return encoded
        if not self.variable:
            return tf.reshape(tf.io.decode_raw(encoded, sample.dtype), [-1, *sample.shape])
        values = tf.io.decode_raw(tf.strings.reduce_join(encoded), sample.dtype)
        lengths = tf.strings.length(encoded) // sample.itemsize
        return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)

    def batches(self, shuffled: bool) -> tf.data.Dataset:
        def parse(records: tf.Tensor) -> dict[str, Any]:
            features = dict.fromkeys(self.sample, tf.io.FixedLenFeature([], tf.string))
            parsed = tf.io.parse_example(records, features)
            return {key: self._decode(key, encoded) for key, encoded in parsed.items()}

        reads, buffer = self.setup
        files = tf.data.Dataset.list_files(f"{self.path}/*", shuffle=shuffled, seed=1)
        records = tf.data.TFRecordDataset(files, buffer_size=buffer, num_parallel_reads=reads)
        if shuffled:
            records = records.shuffle(_SHUFFLE_BUFFER, seed=1)
        return records.batch(self.batch).map(parse, AUTOTUNE).prefetch(AUTOTUNE)
