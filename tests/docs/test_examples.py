"""The examples run to their own checks."""

import re
from pathlib import Path

import pytest

import fork_server
from common import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def example(processes):
    return lambda name, *flags, **options: processes.finish(
        processes.start(ROOT / "examples" / name, *flags, **options)
    )


def test_training_while_saving(example):
    output = example("train_while_saving.py", "--steps=60", "--files=150")
    first, last = map(float, re.search(r"fell from (\S+) to (\S+)", output).groups())
    assert last < first - 1 and "The first batch came after" in output


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)
def test_fashion_mnist(example, tmp_path):
    output = example("fashion_mnist.py", "--epochs=1", f"--output={tmp_path / 'out'}")
    assert float(re.search(r"accuracy (\S+)%", output)[1]) > 75


def test_augmented_images(example, tmp_path):
    output = example("augmented_images.py", f"--output={tmp_path / 'out'}")
    assert float(re.search(r"accuracy (\S+)%", output)[1]) > 90
    assert "decoding only the crop" in output


def test_a_killed_host_resumes_on_three(example):
    assert "Every example was seen once" in example("multi_host.py")


def test_a_mixture_on_jax(example):
    # Importing TensorFlow fixes Keras's backend, so this takes a server of its own.
    with fork_server.running(KERAS_BACKEND="jax") as environment:
        assert "saw the same tokens" in example("mixture_jax.py", env=environment)


def test_tokenising_goes_on_after_a_kill(processes):
    output = processes.finish(processes.start(ROOT / "examples/tokenize_jsonl.py"))
    total, first, second, last = re.findall(r"([\d,]+) documents", output)
    assert first == "0" != second and last == total and "1 bad line" in output


def test_fine_tuning_resumes_on_other_hosts(example):
    output = example("fine_tune.py")
    first, *_, last = map(float, re.findall(r"loss is (\d+\.\d+)", output))
    assert last < first / 2 and "the same batches" in output
