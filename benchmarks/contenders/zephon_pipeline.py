"""Zephon, over Parquet shards with an index. Its docs advise iterating the pipeline itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zephon
from zephon.build_index import build_index

from contenders.base import Contender
from workloads import Columns

_SHARDS = 8


class Zephon(Contender):
    keeps_order = False

    def writer(self, columns: Columns) -> Callable[[], Any]:
        """Values are raw bytes, since Zephon would make a Python list of a list column."""
        raw = {
            key: [v if isinstance(v, bytes) else v.tobytes() for v in c]
            for key, c in columns.items()
        }
        table, size = pa.table(raw), -(-self.count // _SHARDS)

        def write() -> None:
            self.path.mkdir()
            for shard in range(_SHARDS):
                pq.write_table(table.slice(shard * size, size), self.path / f"{shard}.parquet")
            build_index("parquet", self.path, progress=False)

        return write

    def setups(self) -> Sequence[Any]:
        """The size of a chunk of work. The default would leave out the rows of the last one."""
        return [self.count // _SHARDS]

    def _pipeline(self, shuffled: bool) -> Any:
        source = zephon.StaticMixtureWorkSource(
            [zephon.Dataset.from_path("data", os.fspath(self.path))],
            {"data": 1.0},
            chunk_size=self.setup,
            seed=1,
            shuffle_shards=shuffled,
            shuffle_within_shard=shuffled,
        )
        return zephon.Pipeline(source).batch(self.batch, drop_last=False)

    def _decoded(self, key: str, values: list[bytes]) -> Any:
        sample = self.sample[key]
        if isinstance(sample, bytes):
            return values
        if self.variable:
            return [np.frombuffer(value, sample.dtype) for value in values]
        return np.frombuffer(b"".join(values), sample.dtype).reshape(-1, *sample.shape)

    def _collated(self, batch: Any) -> Columns:
        rows = [record.payload for record in batch.records]
        return {key: self._decoded(key, [row[key] for row in rows]) for key in self.sample}

    def batches(self, shuffled: bool) -> Any:
        class Epoch:
            def __iter__(_) -> Iterator[Columns]:
                return map(self._collated, self._pipeline(shuffled))

        return Epoch()

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        pipeline = self._pipeline(shuffled=True)
        iterator = iter(pipeline)
        for _ in range(steps):
            next(iterator)
        state = pipeline.checkpoint()

        def resume() -> Any:
            restored = self._pipeline(shuffled=True)
            restored.restore(state)
            return self._collated(next(iter(restored)))

        return resume, self._collated(next(iterator))
