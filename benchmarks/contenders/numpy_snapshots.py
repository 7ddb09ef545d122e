"""npsnap, with its default settings."""

from collections.abc import Callable
from typing import Any

import npsnap
from contenders.base import Contender
from workloads import Columns


def in_memory(columns: Columns) -> npsnap.SourceDataset:
    def stored(column: Any) -> Any:
        is_ragged = isinstance(column, list) and not isinstance(column[0], bytes)
        return npsnap.Ragged.from_rows(column) if is_ragged else column

    return npsnap.Dataset.from_tensor_slices({key: stored(c) for key, c in columns.items()})


class Npsnap(Contender):
    syncs = True

    def writer(self, columns: Columns) -> Callable[[], Any]:
        dataset = in_memory(columns)
        return lambda: npsnap.save(dataset, self.path).wait()

    def batches(self, shuffled: bool) -> npsnap.Dataset:
        dataset = npsnap.load(self.path)
        return (dataset.global_shuffle(1) if shuffled else dataset).batch(self.batch)

    def columns_of(self, batch: Any) -> Columns:
        return {key: c.rows() if isinstance(c, npsnap.Ragged) else c for key, c in batch.items()}

    def indexable(self) -> Any:
        return npsnap.load(self.path)

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        iterator = iter(self.batches(shuffled=True))
        for _ in range(steps):
            next(iterator)
        state = iterator.state_dict()

        def resume() -> Any:
            restored = iter(self.batches(shuffled=True))
            restored.load_state_dict(state)
            return next(restored)

        return resume, next(iterator)
