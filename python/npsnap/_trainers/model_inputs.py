"""`npsnap.huggingface.model_inputs`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

IGNORED = -100  # A label that takes no part in a loss.
MASKS = ("loss_mask", "assistant_masks", "completion_mask")


def is_packed(columns: Any) -> bool:
    return isinstance(columns, Mapping) and {"segment_ids", "positions"} <= columns.keys()


def _columns(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Sequence) and batch and all(map(is_packed, batch)):
        return {key: np.stack([row[key] for row in batch]) for key in batch[0]}
    if not is_packed(batch) or not {"input_ids", "tokens"} & batch.keys():
        found = sorted(batch) if isinstance(batch, Mapping) else type(batch).__name__
        raise ValueError(
            "`model_inputs` takes a batch from `pack_examples` or `pack`, with the tokens under "
            f'"input_ids" or "tokens"; got {found}.'
        )
    columns: Mapping[str, Any] = batch
    return columns


def model_inputs(packed_batch: Any) -> dict[str, Any]:
    """The inputs with which a causal language model keeps a packed row's examples apart.

    >>> from npsnap.huggingface import model_inputs
    >>> batch = next(iter(npsnap.load(sequences).pack_examples(8).batch(1)))
    >>> inputs = model_inputs(batch)  # Of [1, 2, 3], [4, 5], [6].
    >>> inputs["position_ids"].tolist(), inputs["labels"].tolist()
    ([[0, 1, 2, 0, 1, 0, 0, 1]], [[-100, 2, 3, -100, 5, -100, -100, -100]])

    Args:
        packed_batch: From `pack_examples` or `pack`, or a list of such rows. The tokens are under
            "input_ids" or "tokens". They are the labels too, unless it has "labels". Tokens whose
            "loss_mask", "assistant_masks" or "completion_mask" is 0 take no part in the loss.

    Returns:
        What to call the model with. Add no `attention_mask`: it would join the examples.
    """
    batch = _columns(packed_batch)

    def column(name: str) -> torch.Tensor:
        values = batch[name]
        values = (
            values
            if isinstance(values, torch.Tensor)
            else torch.from_numpy(np.array(values, np.int64))
        )
        return torch.atleast_2d(values.long())

    tokens = column("input_ids" if "input_ids" in batch else "tokens")
    is_padding, positions = column("segment_ids") == 0, column("positions")
    positions = torch.where(is_padding, is_padding.cumsum(1) - 1, positions)  # One more example.
    is_ignored = is_padding | (positions == 0)  # The token before that is another example's.
    for name in batch.keys() & MASKS:
        is_ignored |= column(name) == 0
    labels = column("labels") if "labels" in batch else tokens
    starts = torch.nonzero(positions.flatten() == 0).flatten()
    bounds = torch.cat([starts, starts.new_tensor([positions.numel()])]).int()
    longest = int(bounds.diff().max()) if len(starts) else 0
    return {
        "input_ids": tokens,
        "position_ids": positions,
        "labels": labels.masked_fill(is_ignored, IGNORED),
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": False,  # With a cache, the model ignores where examples begin.
    }
