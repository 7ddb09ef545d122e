"""A short run of random_reads.py."""

import pytest

import random_reads
import tfsnap


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("random_reads") / "rows"
    tfsnap.distributed_save(random_reads.source(), path).wait(120)
    return path


@pytest.mark.parametrize("seed", range(60))
def test_a_pipeline_gives_what_stocks_gives(seed, path):
    random_reads.check_equals_stock(seed, path)


@pytest.mark.parametrize("seed", range(30))
def test_a_pipeline_resumes_on_any_number_of_hosts(seed, path):
    random_reads.check_resumes(seed, path)


def test_functions_give_what_stocks_give_and_most_run_on_batches(path):
    assert sum(random_reads.check_function(seed, path) for seed in range(60)) > 50
