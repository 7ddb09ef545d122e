"""What a release has stored opens in every later one, and a seed keeps its order."""

import shutil

import stored_data
import stored_pools
import stored_streams
import stored_training
import tfsnap
from common import GOLDEN, ints, rows


def test_version_1_opens():
    stored_data.check(GOLDEN / "v1")


def test_version_2_opens():
    stored_streams.check(GOLDEN / "v2")
    stored_pools.check(GOLDEN / "v2/pools", has_todays_pools=False)


def test_version_3_keeps_its_pools():
    stored_pools.check(GOLDEN / "v3/pools")


def test_a_stored_log_is_followed(tmp_path):
    path = shutil.copytree(GOLDEN / "v1/snappy", tmp_path / "s")
    for name in ("DONE", "tfsnap/manifest"):
        (path / name).unlink()
    assert rows(tfsnap.load(path, timeout=1).take(12)) == rows(stored_data.source())


def test_a_seed_keeps_its_order(hundred):
    dataset = tfsnap.load(hundred)
    assert ints(dataset.global_shuffle(42).repeat(2)[[0, 1, 2, 100]]) == [0, 92, 34, 46]
    assert ints(dataset.repeat(99).with_index().global_shuffle(-1)[[0, 1, 9899]][1]) == [25, 68, 41]


def test_augmented_training_goes_on():
    stored_training.check(GOLDEN / "v2/training", has_todays_draws=False)
    stored_training.check(GOLDEN / "v3/training")
