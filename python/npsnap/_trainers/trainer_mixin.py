"""`npsnap.huggingface.TrainerMixin`.

Trainer works out its place from the step and one length for all epochs. The mixin keeps the place
in the checkpoint instead, and gives Trainer each epoch's own length. For that it overrides some of
Trainer's private methods, which are all in this file.
"""

import inspect
import json
import math
from pathlib import Path
from typing import Any

from transformers import Trainer

from npsnap._base.log import logger
from npsnap._plan import compiler
from npsnap._plan.steps import Shuffle
from npsnap._plan.steps.shuffle import GlobalShuffle
from npsnap._trainers import collating
from npsnap._trainers.loader import check_not_shared, pipeline_of
from npsnap._trainers.model_inputs import MASKS, is_packed, model_inputs
from npsnap._trainers.rank_loader import RankLoader
from npsnap._trainers.trainer_losses import CountingRowsOnce

_KEY = "npsnap"  # Among the states of the callbacks, in a checkpoint's trainer_state.json.


class TrainerMixin(CountingRowsOnce):
    """Lets `Trainer` and TRL's `SFTTrainer` take npsnap's and tfsnap's datasets of rows.

    It batches them, applies the `data_collator`, and shares each batch among the processes. A
    checkpoint resumes on the next example, on any number of processes with the same global batch.
    Packed rows need no collator. The rows come in the dataset's order, so shuffle that.

    >>> from transformers import Trainer
    >>> from npsnap.huggingface import TrainerMixin
    >>> class MyTrainer(TrainerMixin, Trainer):
    ...     pass
    """

    state: Any
    data_collator: Any
    eval_dataset: Any
    _saved: dict[str, Any] | None

    def __init__(self, *args: Any, **keywords: Any):
        base: Any = super()
        if not isinstance(self, Trainer) or not hasattr(base, "_run_epoch"):
            raise TypeError(
                "TrainerMixin goes before a Trainer of transformers 5.27 or later, as in "
                "`class MyTrainer(TrainerMixin, Trainer)`."
            )
        given = inspect.signature(base.__init__).bind(*args, **keywords)
        rows = given.arguments.get("train_dataset")
        self._has_own_collator = given.arguments.get("data_collator") is not None
        self._stand_in: Any = None
        if self._is_ours(rows):
            given.arguments["train_dataset"] = self._stand_in = self._stand_in_for(
                rows, given.arguments.get("args")
            )
        base.__init__(*given.args, **given.kwargs)
        if self._stand_in is not None:
            self.train_dataset = rows
        self._lengths: dict[str, int] = {}  # In batches, by their size and the epoch.
        self._first_step = 0  # Of the running epoch.

    @staticmethod
    def _is_ours(dataset: Any) -> bool:
        if hasattr(dataset, "refuse"):  # One of tfsnap's, after a step of stock's.
            dataset.refuse("TrainerMixin")
        return pipeline_of(dataset) is not None

    def _stand_in_for(self, rows: Any, args: Any) -> Any:
        """Trainer wants a length, and TRL an object of the `datasets` library."""
        if not hasattr(super(), "_prepare_dataset"):
            return [None]
        import datasets

        if getattr(args, "packing", False) or getattr(args, "assistant_only_loss", False):
            raise ValueError(
                "TRL does not prepare this dataset, so `packing` and `assistant_only_loss` would "
                'do nothing. Leave them out. Use `pack_examples`, and a column of "labels".'
            )
        return datasets.Dataset.from_dict({"input_ids": [[0]], "labels": [[0]]})

    def _prepare_dataset(self, dataset: Any, *args: Any, **keywords: Any) -> Any:
        if dataset is self._stand_in or self._is_ours(dataset):
            return dataset
        return super()._prepare_dataset(dataset, *args, **keywords)  # type: ignore[misc]

    # Loaders.

    def _collator(self, schema: Any, description: str) -> collating.Collate:
        trainer: Any = self
        if is_packed(schema):  # Trainer would remove the columns that say where examples begin.
            collating.check_takes_positions(trainer.model)
            return collating.on_shares(
                self.data_collator if self._has_own_collator else model_inputs, schema
            )
        columns = set(schema) if isinstance(schema, dict) else set()
        masks = columns.intersection(MASKS)
        reaches_collator = self._has_own_collator and not self.args.remove_unused_columns
        if masks and "labels" not in columns and not reaches_collator:
            raise ValueError(
                f"The column {masks.pop()!r} would be ignored. Use `pack_examples`, or add "
                '"labels" that are -100 where the mask is 0. If your own `data_collator` reads it, '
                "set `remove_unused_columns=False`."
            )
        return collating.on_shares(
            trainer._get_collator_with_removed_columns(self.data_collator, description), schema
        )

    def _loader_of(self, rows: Any, size: int, description: str, drops: bool = False) -> RankLoader:
        pipeline, (index, count, _) = pipeline_of(rows), self._place()
        assert pipeline
        check_not_shared(pipeline, "the trainer")
        plan = pipeline.plan
        batches = (
            rows if plan.batch_levels else collating.batched(rows, plan.schema, size * count, drops)
        )
        return RankLoader(batches, self._collator(plan.schema, description), (index, count))

    def get_train_dataloader(self) -> Any:
        trainer: Any = self
        self._loader = None
        if not (pipeline := pipeline_of(self.train_dataset)):
            return super().get_train_dataloader()  # type: ignore[misc]
        if not any(isinstance(step, Shuffle | GlobalShuffle) for step in pipeline.plan.walk()):
            logger.warning(
                "tfsnap: the trainer takes the rows in the dataset's order, and this one is not "
                "shuffled. Add `global_shuffle(seed)`."
            )
        if self.args.max_steps <= 0 and compiler.is_endless(pipeline.plan, pipeline.host):
            raise ValueError("The dataset is endless. Set `max_steps`, or leave `repeat` out.")
        size, drops = trainer._train_batch_size, self.args.dataloader_drop_last
        self._loader = self._loader_of(self.train_dataset, size, "Training", drops)
        return self._loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        rows = self.eval_dataset if eval_dataset is None else eval_dataset
        rows = self.eval_dataset[rows] if isinstance(rows, str) else rows
        if not self._is_ours(rows):
            return super().get_eval_dataloader(eval_dataset)  # type: ignore[misc]
        return self._loader_of(rows, self.args.eval_batch_size, "Evaluation")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not self._is_ours(test_dataset):
            return super().get_test_dataloader(test_dataset)  # type: ignore[misc]
        return self._loader_of(test_dataset, self.args.eval_batch_size, "Prediction")

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if dataloader is self._loader:
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)  # type: ignore[misc]

    # Epochs and checkpoints.

    def _global_batch(self) -> int:
        trainer: Any = self
        return int(trainer.get_total_train_batch_size(self.args))

    @property
    def _counts_epochs(self) -> bool:
        """With `max_steps`, an epoch of unknown length is not counted, and ends when it does."""
        return bool(self.args.max_steps <= 0 or (self._loader and self._loader.has_length()))

    def _batches_in(self, epoch: int) -> int:
        assert self._loader
        accumulated = self.args.gradient_accumulation_steps
        if not self._counts_epochs:
            return int(self.args.max_steps * accumulated)
        if (key := f"{self._global_batch() // accumulated} {epoch}") not in self._lengths:
            self._lengths[key] = self._loader.count(epoch)
        return self._lengths[key]

    def _steps_in(self, epoch: int) -> int:
        return max(math.ceil(self._batches_in(epoch) / self.args.gradient_accumulation_steps), 1)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **keywords: Any) -> Any:
        """As Trainer's. `resume_from_checkpoint=True` passes over an unfinished checkpoint."""
        checkpoint, self._saved = resume_from_checkpoint, None
        if checkpoint is True:
            checkpoint = _last_whole_checkpoint(self.args.output_dir) or True
        is_path = checkpoint and checkpoint is not True
        if is_path and pipeline_of(self.train_dataset) and not self.args.ignore_data_skip:
            self._saved = _saved_in(checkpoint)
        self._lengths = dict(self._saved["lengths"]) if self._saved else {}
        return super().train(checkpoint, *args, **keywords)  # type: ignore[misc]

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[Any, ...]:
        if dataloader is not self._loader:
            return super().set_initial_training_values(args, dataloader)  # type: ignore[misc]
        steps, epochs, size = args.max_steps, 2**40, self._global_batch()
        if steps <= 0:
            epochs = math.ceil(args.num_train_epochs)
            shares = (min(args.num_train_epochs - epoch, 1) for epoch in range(epochs))
            steps = sum(math.ceil(share * self._steps_in(n)) for n, share in enumerate(shares))
        elif self._counts_epochs:
            epochs = math.ceil(steps / self._steps_in(0))
        first = self._steps_in(0)
        return epochs, first, first * size, steps * size, size, self._batches_in(0), steps

    def _check_steps_are_as_in(self, saved: dict[str, Any]) -> None:
        pipeline = pipeline_of(self.train_dataset)
        is_batched = pipeline and pipeline.plan.batch_levels
        accumulates_alike = saved["accumulated"] == self.args.gradient_accumulation_steps
        if (is_batched or self.args.dataloader_drop_last) and not accumulates_alike:
            raise ValueError(
                f"The checkpoint has `gradient_accumulation_steps={saved['accumulated']}`. That "
                "must stay if the dataset is batched already, or under `dataloader_drop_last`."
            )
        if not is_batched and saved["global_batch"] != self._global_batch():
            raise ValueError(
                f"The checkpoint has a global batch of {saved['global_batch']}, and this run one "
                f"of {self._global_batch()}. Change `per_device_train_batch_size` or "
                "`gradient_accumulation_steps` to match it, or set `ignore_data_skip`."
            )

    def _init_training_state(self, *args: Any) -> tuple[int, int]:
        epoch, batches = super()._init_training_state(*args)  # type: ignore[misc]
        self._first_step = self.state.global_step
        if not (self._loader and (saved := self._saved)):
            return epoch, batches
        self._check_steps_are_as_in(saved)
        self._loader.load_state_dict(saved["loader"])
        epoch, steps = saved["epoch"], saved["steps"]
        if self._loader.epoch > epoch or (self._counts_epochs and steps >= self._steps_in(epoch)):
            epoch, steps = epoch + 1, 0
        self._first_step -= steps
        return epoch, steps * self.args.gradient_accumulation_steps

    def _run_epoch(self, **given: Any) -> None:
        if self._loader:
            self._epoch = epoch = given["epoch"]
            if epoch != given["epochs_trained"]:
                self._first_step = self.state.global_step
            given["steps_in_epoch"] = self._batches_in(epoch)
            given["num_update_steps_per_epoch"] = self._steps_in(epoch)
        super()._run_epoch(**given)  # type: ignore[misc]

    def _save_checkpoint(self, *args: Any, **keywords: Any) -> None:
        if self._loader:
            self.state.stateful_callbacks[_KEY] = {
                "version": 1,
                "loader": self._loader.state_dict(),
                "epoch": self._epoch,
                "steps": self.state.global_step - self._first_step,
                "global_batch": self._global_batch(),
                "accumulated": self.args.gradient_accumulation_steps,
                "lengths": self._lengths,
            }
        super()._save_checkpoint(*args, **keywords)  # type: ignore[misc]


def _trainer_state(checkpoint: str | Path) -> dict[str, Any]:
    """Empty if the checkpoint is unfinished, since Trainer writes this file last."""
    try:
        return dict(json.loads(Path(checkpoint, "trainer_state.json").read_bytes()))
    except (FileNotFoundError, json.JSONDecodeError):
        return {}


def _last_whole_checkpoint(output: str) -> str | None:
    folders = Path(output).glob("checkpoint-*")
    steps = {state["global_step"]: str(f) for f in folders if (state := _trainer_state(f))}
    return steps[max(steps)] if steps else None


def _saved_in(checkpoint: str) -> dict[str, Any]:
    """What the mixin has put into a checkpoint."""
    state = _trainer_state(checkpoint)
    saved: dict[str, Any] | None = (state.get("stateful_callbacks") or {}).get(_KEY)
    if saved is None or saved["version"] != 1:
        raise ValueError(
            f"{checkpoint} does not say where the data goes on. It is unfinished, or from a run "
            "with another dataset or a later release. Resume from another checkpoint, or set "
            "`ignore_data_skip` to begin an epoch anew."
        )
    return saved
