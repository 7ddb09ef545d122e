"""A short run of random_pipelines.py, and each dataset op by itself."""

import contextlib

import pytest
import tensorflow as tf

import dataset_ops
import tfsnap
from dataset_ops import SOURCES, STEPS, UNUSABLE
from random_pipelines import Generator, StockFails, check_restore, check_save, numbers


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    dataset_ops.write_files(folder)
    return folder


def test_the_generator_has_every_dataset_op():
    assert dataset_ops.all_dataset_ops() - {*SOURCES, *STEPS} == UNUSABLE


@pytest.mark.parametrize("op", [*SOURCES, *STEPS])
def test_each_op_is_saved_as_stock_gives_it(op, files, save):
    def build():
        g = Generator(1, files)
        return g, SOURCES[op](3, g) if op in SOURCES else STEPS[op](tf.data.Dataset.range(20), 3, g)

    (_, stock), (_kept, ours) = build(), build()
    assert numbers(tfsnap.load(save(ours))) == numbers(stock) != []


def count_compared(check, seeds, *arguments):
    compared = 0
    for seed in seeds:
        with contextlib.suppress(StockFails):
            check(seed, *arguments)
            compared += 1
    return compared


@pytest.mark.parametrize("check", [check_save, check_restore])
@pytest.mark.long
def test_random_pipelines(check, files):
    assert count_compared(check, range(20), files) >= 16


def test_random_pipelines_on_a_cluster(files, cluster):
    assert count_compared(check_save, range(20, 28), files, cluster.address) >= 6


def test_files_can_be_read_before_a_step_that_serialises_its_input(files, save, tmp_path):
    (tmp_path / "lines").write_text("a\nb\n")
    lines = tf.data.Dataset.from_tensors(str(tmp_path / "lines")).flat_map(tf.data.TextLineDataset)
    assert len(tfsnap.load(save(lines.snapshot(str(tmp_path / "stock"))))) == 2
    check_save(1207, files)
