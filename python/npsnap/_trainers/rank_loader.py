"""The loader that `TrainerMixin` gives a Trainer."""

from typing import Any

import torch

from npsnap._trainers import collating
from npsnap._trainers.batches import count_rows, is_filler
from npsnap._trainers.loader import Loader
from npsnap._trainers.model_inputs import IGNORED, model_inputs

_MOST_RANKS = 2**31 - 1


class RankLoader(Loader):
    """It knows how many rows each batch had before it was collated."""

    def __init__(self, batches: Any, collate: collating.Collate, place: tuple[int, int]):
        super().__init__(batches, collate)
        self._given_place, self.rows = place, list[int]()

    def _place(self) -> tuple[int, int]:
        return self._given_place

    def _prepared(self, share: Any) -> Any:
        self.rows.append(count_rows(share))
        batch = super()._prepared(share)
        labels = batch.get("labels") if is_filler(batch) and isinstance(batch, dict) else None
        if labels is not None and labels.ndim > 1 and not labels.is_floating_point():
            batch["labels"] = torch.full_like(labels, IGNORED)  # Trainer counts the other tokens.
        return batch

    def has_length(self) -> bool:
        return self._has_length()

    def count(self, epoch: int) -> int:
        """The batches of an epoch. The last of very many shares has no rows, and so reads none."""
        if self.has_length():
            return len(self)
        counting = RankLoader(self._batches, model_inputs, (_MOST_RANKS - 1, _MOST_RANKS))
        counting.set_epoch(epoch)
        return sum(1 for _ in counting._begin())
