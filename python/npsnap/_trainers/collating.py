"""From a dataset of rows to what a Trainer's `data_collator` takes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import transformers

from npsnap._base.arrays import Ragged
from npsnap._plan import schema as schemas
from npsnap._plan.schema import Schema
from npsnap._trainers.batches import count_rows
from npsnap._trainers.model_inputs import is_packed, model_inputs

Collate = Callable[[Any], Any]


def batched(rows: Any, schema: Schema, size: int, drops: bool) -> Any:
    are_alike = all(leaf.has_one_shape for leaf in schemas.leaves(schema) if schemas.is_dense(leaf))
    return (rows.batch if are_alike else rows.ragged_batch)(size, drop_remainder=drops)


def _as_value(value: Any) -> Any:
    """As the `datasets` library gives it, for which collators are written."""
    if isinstance(value, Ragged):
        return value.to_list()
    if isinstance(value, bytes):
        return value
    return value.tolist() if value.ndim < 2 or value.dtype == object else value


def _rows(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        columns = {key: _rows(part) for key, part in batch.items()}
        return [{key: rows[n] for key, rows in columns.items()} for n in range(count_rows(batch))]
    if isinstance(batch, tuple) and not isinstance(batch, Ragged):
        return list(zip(*map(_rows, batch), strict=True))
    return [*map(_as_value, batch.rows() if isinstance(batch, Ragged) else batch)]


def _keeps_apart(inputs: Mapping[str, Any], share: dict[str, np.ndarray]) -> bool:
    if "position_ids" not in inputs or "attention_mask" in inputs:
        return False
    examples = ((share["positions"] == 0) & (share["segment_ids"] > 0)).sum()
    return bool((np.asarray(inputs["position_ids"]) == 0).sum() >= examples)


def check_takes_positions(model: Any) -> None:
    """Only by those does a model of Transformers tell the examples of a packed row apart."""
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # Of PEFT's.
    is_known = isinstance(model, transformers.PreTrainedModel)
    if is_known and "position_ids" not in inspect.signature(model.forward).parameters:
        raise ValueError(
            f"{type(model).__name__} takes no `position_ids`, so the examples of a packed row "
            "would attend to each other. Leave the packing out, or use `batch_by_tokens`."
        )


def on_shares(collator: Collate, schema: Schema) -> Collate:
    """The collator as a function of a rank's share."""

    def collate(share: dict[str, np.ndarray]) -> Any:
        inputs = collator(_rows(share))
        if is_packed(schema) and not _keeps_apart(inputs, share):
            raise ValueError(
                "The rows are packed, and with this `data_collator` their examples would attend to "
                "each other. Leave it out, or have it call `npsnap.huggingface.model_inputs`."
            )
        return inputs

    return model_inputs if collator is model_inputs else collate
