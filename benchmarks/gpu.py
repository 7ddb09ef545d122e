"""Training on a GPU: steps that a snapshot feeds, against batches that are on the device already.

    python benchmarks/gpu.py

It needs JAX and PyTorch with their GPU support, and about 1 GB in the temporary folder.
"""

import os

os.environ.update(
    NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", XLA_PYTHON_CLIENT_PREALLOCATE="false"
)

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch
from absl import app

import tfsnap
from harness import medians, report, saved

STEPS, WIDTH, LAYERS = 100, 1024, 4
# The batch size, and how many of a row's numbers make one input of the model.
SHAPES = {"tokens": (32, 1), "images": (256, 768)}


class Trainer(NamedTuple):
    """Residual layers of 1,024 by 4,096 in bfloat16, over each token or each patch of pixels."""

    to_device: Callable[[np.ndarray], Any]
    train: Callable[[Iterable[Any]], None]


def _weights(inputs: int) -> list[np.ndarray]:
    shapes = [(inputs, WIDTH), *[(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * LAYERS]
    return [np.random.default_rng(0).normal(0, 0.01, shape) for shape in shapes]


def _loss(weights: list[Any], inputs: Any, relu: Callable[[Any], Any]) -> Any:
    hidden = inputs.reshape(-1, len(weights[0])) / 50_000 @ weights[0]
    for up, down in zip(weights[1::2], weights[2::2], strict=True):
        hidden = hidden + relu(hidden @ up) @ down
    return (hidden**2).mean()


def on_jax(inputs: int) -> Trainer:
    start = [jnp.asarray(values, jnp.bfloat16) for values in _weights(inputs)]

    @jax.jit
    def step(weights: list[jax.Array], batch: jax.Array) -> list[jax.Array]:
        gradients = jax.grad(_loss)(weights, batch.astype(jnp.bfloat16), jax.nn.relu)
        return jax.tree.map(lambda weight, gradient: weight - 1e-3 * gradient, weights, gradients)

    def train(batches: Iterable[jax.Array]) -> None:
        weights = start
        for batch in batches:
            weights = step(weights, batch)
        jax.block_until_ready(weights)

    return Trainer(lambda batch: jax.device_put(batch, jax.devices("gpu")[0]), train)


def on_torch(inputs: int) -> Trainer:
    weights = [
        torch.tensor(values, dtype=torch.bfloat16, device="cuda", requires_grad=True)
        for values in _weights(inputs)
    ]
    optimizer = torch.optim.SGD(weights, lr=1e-3)

    def train(batches: Iterable[torch.Tensor]) -> None:
        for batch in batches:
            optimizer.zero_grad()
            _loss(weights, batch.bfloat16(), torch.relu).backward()
            optimizer.step()
        torch.cuda.synchronize()

    return Trainer(
        lambda batch: torch.from_numpy(batch).pin_memory().cuda(non_blocking=True), train
    )


def compare(what: str, trainer: Trainer, batches: tf.data.Dataset) -> None:
    def fed() -> Iterable[Any]:
        return map(trainer.to_device, batches.as_numpy_iterator())

    on_device = list(fed())
    trainer.train(on_device)
    read, held = medians(lambda: trainer.train(fed()), lambda: trainer.train(on_device))
    report(
        f"{what}, in steps of {held / STEPS * 1e3:.0f} ms: fed by a shuffle, against batches on "
        "the device",
        f"{held / read:.2f}x",
    )


def main(_: list[str]) -> None:
    tf.config.set_visible_devices([], "GPU")
    with tempfile.TemporaryDirectory(prefix="tfsnap-bench-") as folder:
        for name, (batch, inputs) in SHAPES.items():
            rows = tfsnap.load(saved(Path(folder), name)).global_shuffle(1).repeat()
            for framework, make in {"JAX": on_jax, "PyTorch": on_torch}.items():
                compare(f"{framework} on {name}", make(inputs), rows.batch(batch).take(STEPS))


if __name__ == "__main__":
    app.run(main)
