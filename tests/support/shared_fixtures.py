"""The fixtures that all the tests can use. conftest.py loads them."""

import itertools

import pytest
import tensorflow as tf

import tfsnap
from common import Processes

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)


@pytest.fixture(scope="session")
def cluster():
    with tfsnap.LocalCluster(num_workers=2) as running:
        yield running


@pytest.fixture(params=["threads", "cluster"])
def address(request):
    return request.getfixturevalue("cluster").address if request.param == "cluster" else None


@pytest.fixture
def save(tmp_path):
    """Saves a dataset to a new path, and returns that."""
    numbers = itertools.count()

    def save(dataset, address=None, compression="AUTO"):
        path = tmp_path / f"snapshot{next(numbers)}"
        tfsnap.distributed_save(dataset, path, address, compression).wait(120)
        return path

    return save


@pytest.fixture(scope="session")
def hundred(tmp_path_factory):
    """A snapshot of range(100), which no test changes."""
    path = tmp_path_factory.mktemp("shared") / "hundred"
    tfsnap.distributed_save(tf.data.Dataset.range(100), path).wait(120)
    return path


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.kill_all()
