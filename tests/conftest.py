import contextlib
import os
import tempfile

import pytest

import fork_server

pytest.register_assert_rewrite("common")

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", CUDA_VISIBLE_DEVICES="")
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"  # Some tests read the warnings.
os.environ["TFSNAP_TIME_SCALE"] = "0.25"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # Its graph passes slow down every small function.

# Dropping an iterator wakes stock's autotuner before telling it to stop. If it takes the core at
# once, it sleeps again, for seconds. Under this policy a thread that wakes does not take the core.
os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pytest_configure(config):
    is_worker = hasattr(config, "workerinput")
    if not is_worker:
        stack = contextlib.ExitStack()
        os.environ["XDG_CACHE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(stack.enter_context(fork_server.running()))
        config.add_cleanup(stack.close)
    fork_server.install()
    # A process that only hands tests out to others is spared the import of TensorFlow.
    if is_worker or not getattr(config.option, "numprocesses", None):
        config.pluginmanager.import_plugin("shared_fixtures")
        config.pluginmanager.import_plugin("hangs")
