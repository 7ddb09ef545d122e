"""Packed rows train as their examples do one by one."""

import numpy as np
import pytest
import torch
from ranks import VOCABULARY, small_llama

import npsnap
from npsnap.huggingface import model_inputs


def loss_and_gradients(model, batches):
    model.zero_grad()
    tokens = sum(int((batch["labels"][:, 1:] != -100).sum()) for batch in batches)
    loss = sum(model(**batch, num_items_in_batch=tokens).loss for batch in batches)
    loss.backward()
    return loss.detach(), [each.grad.clone() for each in model.parameters()]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("masked_by", ["labels", "loss_mask"])
def test_the_loss_and_the_gradients_are_those_of_the_unpacked_examples(
    attention, masked_by, tmp_path
):
    rng = np.random.default_rng(0)
    tokens = [rng.integers(0, VOCABULARY, rng.integers(1, 12), np.int32) for _ in range(19)]
    masks = [np.arange(len(each)) >= rng.integers(3) for each in tokens]
    labels = [np.where(mask, each, -100) for each, mask in zip(tokens, masks, strict=True)]
    columns = {"input_ids": tokens, masked_by: labels if masked_by == "labels" else masks}
    rows = {name: npsnap.Ragged.from_rows(each) for name, each in columns.items()}
    npsnap.save(npsnap.Dataset.from_tensor_slices(rows), tmp_path / "rows").wait()

    packed = [*map(model_inputs, npsnap.load(tmp_path / "rows").pack_examples(23).batch(3))]
    alone = [
        {"input_ids": torch.tensor(a[None]).long(), "labels": torch.tensor(b[None]).long()}
        for a, b in zip(tokens, labels, strict=True)
    ]
    model = small_llama(attention)
    expected = loss_and_gradients(model, alone)
    torch.testing.assert_close(loss_and_gradients(model, packed), expected, atol=1e-5, rtol=1e-4)
    joined = [{name: batch[name] for name in ("input_ids", "labels")} for batch in packed]
    assert abs(loss_and_gradients(model, joined)[0] - expected[0]) > 1e-3


def test_flash_attention_gets_the_bounds_of_all_rows_with_padding_as_one_example():
    batch = {"tokens": [[7] * 5] * 2, "segment_ids": [[1, 1, 2, 0, 0], [1] * 5]}
    inputs = model_inputs(batch | {"positions": [[0, 1, 0, 0, 0], [0, 1, 2, 3, 4]]})
    assert inputs["cu_seq_lens_q"].tolist() == [0, 2, 3, 5, 10] and inputs["max_length_k"] == 5
    assert inputs["cu_seq_lens_k"].dtype == torch.int32 and "attention_mask" not in inputs
    with pytest.raises(ValueError, match="pack_examples"):
        model_inputs(batch)
