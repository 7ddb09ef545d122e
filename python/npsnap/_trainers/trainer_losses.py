"""The part of `TrainerMixin` by which each row counts once, though shares differ in size."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from accelerate.utils import recursively_apply

from npsnap._trainers.rank_loader import RankLoader


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Unlike a method of the mixin's, this also comes before one of the user's subclass."""
    earlier = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier) if earlier else delattr(owner, name)


class CountingRowsOnce:
    args: Any
    control: Any
    accelerator: Any

    _loader: RankLoader | None = None  # Of the training data, if that is ours.
    _weights: list[float]  # For the losses of the batches of this step.

    def _place(self) -> tuple[int, int, bool]:
        """The index of this process's share, their count, and whether no earlier one has it."""
        trainer: Any = self
        alike = trainer.get_tp_size() * trainer.get_cp_size() * trainer.get_sp_size()
        index, within = divmod(self.args.process_index, alike)
        return index, self.args.world_size // alike, within == 0

    def _rows_of_all(self, rows: list[int]) -> torch.Tensor:
        """For each process, the rows in those of its batches. Each share counts once."""
        own = torch.tensor([rows], device=self.args.device) * self._place()[2]
        return self.accelerator.gather(own).cpu()

    def get_batch_samples(self, *args: Any, **keywords: Any) -> tuple[list[Any], Any]:
        batches, tokens = super().get_batch_samples(*args, **keywords)  # type: ignore[misc]
        if self._loader:
            rows, self._loader.rows = self._loader.rows, []
            self.control.should_epoch_stop |= not batches
            self._weights = [float(count > 0) for count in rows]
            if tokens is None and batches and self.args.world_size > 1:
                # The loss is a mean over this rank's rows, and the gradient one over the ranks.
                totals = self._rows_of_all(rows).sum(0).tolist()
                self._weights = [
                    n * self._place()[1] / total for n, total in zip(rows, totals, strict=True)
                ]
        return batches, tokens

    def _with_loss(self, change: Callable[[torch.Tensor, Any], torch.Tensor]) -> Any:
        """`change` gets each loss, and the number of tokens by which that was divided, if any."""
        original = self.compute_loss  # type: ignore[attr-defined]

        def compute_loss(*args: Any, **keywords: Any) -> Any:
            result, tokens = original(*args, **keywords), keywords.get("num_items_in_batch")
            if isinstance(result, tuple):
                return change(result[0], tokens), *result[1:]
            return change(result, tokens)

        return _replaced(self, "compute_loss", compute_loss)

    def training_step(self, *args: Any, **keywords: Any) -> Any:
        weight = self._weights.pop(0) if self._loader and self._weights else 1
        with self._with_loss(lambda loss, _: (loss if weight else loss.nan_to_num()) * weight):
            return super().training_step(*args, **keywords)  # type: ignore[misc]

    def evaluation_loop(self, dataloader: Any, *args: Any, **keywords: Any) -> Any:
        if not isinstance(dataloader, RankLoader):
            return super().evaluation_loop(dataloader, *args, **keywords)  # type: ignore[misc]
        if self.args.batch_eval_metrics:
            raise ValueError("`batch_eval_metrics` does not work with this dataset. Leave it out.")
        dataloader.set_epoch(0)
        counts: list[list[int]] = []  # For each batch, the rows of each process.

        def current() -> list[int]:
            while len(counts) < len(dataloader.rows):
                counts.append(self._rows_of_all([dataloader.rows[len(counts)]])[:, 0].tolist())
            return counts[-1]

        def gather_rows(tensor: torch.Tensor) -> torch.Tensor:
            rows, tensor = current(), torch.atleast_1d(tensor)
            padded = tensor[torch.arange(max(rows)).clamp(max=len(tensor) - 1)]
            parts = self.accelerator.gather(padded).split(max(rows))
            return torch.cat([part[:count] for part, count in zip(parts, rows, strict=True)])

        def of_whole_batch(loss: torch.Tensor, tokens: Any) -> torch.Tensor:
            """A loss that is divided by all ranks' tokens is right only as their mean."""
            is_part = tokens is not None and self.args.average_tokens_across_devices
            return self.accelerator.gather(loss.reshape(1)).mean() if is_part else loss

        gather = lambda data: recursively_apply(gather_rows, data)  # noqa: E731
        with _replaced(self, "gather_function", gather), self._with_loss(of_whole_batch):
            output = super().evaluation_loop(dataloader, *args, **keywords)  # type: ignore[misc]
        total = int(self._rows_of_all([sum(dataloader.rows)]).sum())
        return output._replace(num_samples=total)
