"""litData, which runs in an environment of its own, with PyTorch."""

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import litdata
from torch.utils.data import default_collate

from contenders.base import Contender, resumer_of_loader
from workloads import Columns

warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def _row(columns: Columns, index: int) -> Columns:
    # A NumPy scalar would be pickled; an array has a fast serialiser.
    row = {key: column[index] for key, column in columns.items()}
    return {key: v.reshape(1) if getattr(v, "ndim", 1) == 0 else v for key, v in row.items()}


def _tokens(columns: Columns, index: int) -> Any:
    return columns["tokens"][index]


def _as_lists(rows: list[Columns]) -> Columns:
    # A string comes as a memoryview, which cannot leave a worker process.
    return {
        key: [bytes(row[key]) if isinstance(value, memoryview) else row[key] for row in rows]
        for key, value in rows[0].items()
    }


class LitData(Contender):
    keeps_order = False

    def _loader(self) -> Any:
        """Rows of tokens have a loader of their own."""
        if list(self.sample) != ["tokens"] or self.variable:
            return None
        return litdata.TokensLoader(len(self.sample["tokens"]))

    def columns_of(self, batch: Any) -> Columns:
        return batch if isinstance(batch, dict) else {"tokens": batch}

    row_of = columns_of

    def writer(self, columns: Columns) -> Callable[[], Any]:
        return lambda: litdata.optimize(
            functools.partial(_tokens if self._loader() else _row, columns),
            list(range(self.count)),
            str(self.path),
            chunk_bytes="64MB",
            num_workers=os.cpu_count(),
            item_loader=self._loader(),
            start_method="fork",
            verbose=False,
        )

    def setups(self) -> Sequence[Any]:
        """Worker processes."""
        return [0, os.cpu_count()]

    def batches(self, shuffled: bool) -> litdata.StreamingDataLoader:
        return litdata.StreamingDataLoader(
            litdata.StreamingDataset(str(self.path), item_loader=self._loader(), shuffle=shuffled),
            batch_size=self.batch,
            num_workers=self.setup,
            collate_fn=_as_lists if self.variable else None,
        )

    def indexable(self) -> Any:
        return litdata.StreamingDataset(str(self.path), item_loader=self._loader())

    def rows_at(self, source: Any, indices: list[int]) -> Any:
        rows = [source[index] for index in indices]
        return _as_lists(rows) if self.variable else default_collate(rows)

    def resumer(self, steps: int) -> tuple[Callable[[], Any], Any]:
        return resumer_of_loader(lambda: self.batches(shuffled=True), steps)
