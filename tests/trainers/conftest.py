"""These tests run in an environment of their own, which has no TensorFlow: `make test-trainers`."""

import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", CUDA_VISIBLE_DEVICES="")
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_HUB_DISABLE_TELEMETRY="1")

import pytest

pytest.register_assert_rewrite("ranks")
