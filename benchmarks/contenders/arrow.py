"""Lance, Hugging Face datasets and a loader over those, which all read Arrow tables."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import datasets
import lance
import numpy as np
import pyarrow as pa
from torchdata.stateful_dataloader import StatefulDataLoader

from contenders.base import Contender, resumer_of_loader
from workloads import Columns

datasets.disable_progress_bars()


def _as_table(columns: Columns) -> pa.Table:
    """Tensors of one shape are flat lists of a fixed size, which both read fastest."""

    def array(column: Any) -> pa.Array:
        if isinstance(column, list) or column.ndim == 1:
            return pa.array(column)
        return pa.FixedSizeListArray.from_arrays(column.reshape(-1), column[0].size)

    return pa.table({key: array(column) for key, column in columns.items()})


def _as_arrays(table: Any) -> Columns:
    """What a training step takes: one array for each column, and for ragged rows a pair."""

    def values(column: Any) -> Any:
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if pa.types.is_fixed_size_list(column.type):
            return column.flatten().to_numpy().reshape(len(column), -1)
        if pa.types.is_list(column.type):
            return column.flatten().to_numpy(), column.offsets.to_numpy()
        return column.to_numpy(zero_copy_only=False)

    return {key: values(table[key]) for key in table.column_names}


class _Table(Contender):
    def columns_of(self, batch: Any) -> Columns:
        def rows(values: Any) -> Any:
            if not isinstance(values, tuple):
                return values
            return np.split(values[0], values[1][1:-1] - values[1][0])

        return {key: rows(values) for key, values in batch.items()}

    def row_of(self, element: Any) -> Columns:
        return {key: rows[0] for key, rows in self.columns_of(element).items()}


class _Indexable:
    def __init__(self, take: Callable[[Any], Any]):
        self._take = take

    def __getitem__(self, index: Any) -> Columns:
        return _as_arrays(self._take(index))


class Lance(_Table):
    """It scans in order, and shuffles by taking a permutation's rows, as its samplers do."""

    def writer(self, columns: Columns) -> Callable[[], Any]:
        return functools.partial(lance.write_dataset, _as_table(columns), self.path)

    def setups(self) -> Sequence[Any]:
        """The batches that one call takes."""
        return [1, 16]

    def batches(self, shuffled: bool, first: int = 0) -> Any:
        dataset, size, at_once = lance.dataset(self.path), self.batch, self.setup

        class Epoch:
            def __iter__(_) -> Iterator[Columns]:
                if not shuffled:
                    yield from map(_as_arrays, dataset.to_batches(batch_size=size))
                    return
                order = np.random.default_rng(1).permutation(dataset.count_rows())
                for start in range(first * size, len(order), size * at_once):
                    taken = dataset.take(order[start : start + size * at_once])
                    for at in range(0, len(taken), size):
                        yield _as_arrays(taken.slice(at, size))

        return Epoch()

    def indexable(self) -> Any:
        dataset = lance.dataset(self.path)
        return _Indexable(lambda i: dataset.take([i] if isinstance(i, int) else i))

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        expected = next(itertools.islice(self.batches(shuffled=True), steps, None))
        return lambda: next(iter(self.batches(True, steps))), expected


class HuggingFace(_Table):
    """Its files are mapped into memory, and the "arrow" format hands out slices of them."""

    def writer(self, columns: Columns) -> Callable[[], Any]:
        return functools.partial(datasets.Dataset(_as_table(columns)).save_to_disk, self.path)

    def setups(self) -> Sequence[Any]:
        """A shuffle of the indices, or of an iterable's shards and a buffer."""
        return ["indices", "iterable"]

    def _opened_as(self, shuffled: bool) -> Any:
        dataset = datasets.load_from_disk(os.fspath(self.path))
        if shuffled and self.setup == "iterable":
            shards = dataset.to_iterable_dataset(num_shards=64)
            return shards.shuffle(seed=1, buffer_size=10_000).with_format("arrow")
        return (dataset.shuffle(1, keep_in_memory=True) if shuffled else dataset).with_format(
            "arrow"
        )

    def batches(self, shuffled: bool) -> Any:
        dataset, size = self._opened_as(shuffled), self.batch

        class Epoch:
            def __iter__(_) -> Iterator[Columns]:
                return map(_as_arrays, dataset.iter(size))

        return Epoch()

    def indexable(self) -> Any:
        return _Indexable(self._opened_as(shuffled=False).__getitem__)

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        """Only the shuffle of indices resumes exactly."""
        self.setup, rows = "indices", slice(steps * self.batch, (steps + 1) * self.batch)
        expected = next(itertools.islice(self.batches(shuffled=True), steps, None))
        return lambda: _as_arrays(self._opened_as(shuffled=True)[rows]), expected


class _Batches:
    """For a DataLoader, which fetches a batch's rows with one call."""

    def __init__(self, dataset: Any):
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitems__(self, indices: list[int]) -> Columns:
        return _as_arrays(self._dataset[indices])


class Stateful(HuggingFace):
    """torchdata's StatefulDataLoader, over the files of `datasets`."""

    def setups(self) -> Sequence[Any]:
        """Worker processes."""
        return [0, os.cpu_count()]

    def batches(self, shuffled: bool) -> StatefulDataLoader:
        return StatefulDataLoader(
            _Batches(self._opened_as(shuffled=False)),
            self.batch,
            shuffle=shuffled,
            num_workers=self.setup,
            collate_fn=dict,
        )

    def indexable(self) -> None:
        """It has no index of its own."""

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        return resumer_of_loader(lambda: self.batches(shuffled=True), steps)
