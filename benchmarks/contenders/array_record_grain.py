"""Grain over an ArrayRecord file of raw bytes, which are decoded a batch at a time."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import grain
import numpy as np
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter

from contenders.base import Contender
from workloads import Columns

flags.FLAGS.mark_as_parsed()


def _layout(sample: Columns) -> np.dtype:
    return np.dtype([(key, value.dtype, value.shape) for key, value in sample.items()])


def _decode(sample: Columns, variable: bool, records: Sequence[bytes]) -> Columns:
    if not variable:
        table = np.frombuffer(b"".join(records), _layout(sample))
        return {key: table[key] for key in sample}
    ((key, value),) = sample.items()
    if isinstance(value, bytes):
        return {key: list(records)}
    return {key: [np.frombuffer(record, value.dtype) for record in records]}


class Grain(Contender):
    def writer(self, columns: Columns) -> Callable[[], Any]:
        def write() -> None:
            self.path.mkdir()
            file = ArrayRecordWriter(str(self.path / "data"), "group_size:1")
            for row in zip(*columns.values(), strict=True):
                file.write(b"".join(v if isinstance(v, bytes) else v.tobytes() for v in row))
            file.close()

        return write

    def setups(self) -> Sequence[Any]:
        """Threads and processes."""
        return [(0, 0), (os.cpu_count(), 0), (16, 0), (0, os.cpu_count())]

    def _source(self) -> grain.MapDataset:
        return grain.MapDataset.source(grain.sources.ArrayRecordDataSource(self.path / "data"))

    def batches(self, shuffled: bool) -> grain.IterDataset:
        threads, processes = self.setup
        source = self._source().shuffle(1) if shuffled else self._source()
        decode = functools.partial(_decode, self.sample, self.variable)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        dataset = source.batch(self.batch, batch_fn=decode).to_iter_dataset(options)
        return dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=processes))

    def indexable(self) -> Any:
        self._records = grain.sources.ArrayRecordDataSource(self.path / "data")
        return self._source().map(lambda record: _decode(self.sample, self.variable, [record]))

    def rows_at(self, source: Any, indices: list[int]) -> Any:
        return _decode(self.sample, self.variable, self._records.__getitems__(indices))

    def row_of(self, element: Any) -> Columns:
        return {key: column[0] for key, column in element.items()}

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        iterator = iter(self.batches(shuffled=True))
        for _ in range(steps):
            next(iterator)
        state = iterator.get_state()

        def resume() -> Any:
            restored = iter(self.batches(shuffled=True))
            restored.set_state(state)
            return next(restored)

        return resume, next(iterator)
