"""What sets tfsnap's own processes apart: those of the command line, and the helpers."""

import os
import sys

HELPER = "TFSNAP_HELPER"  # Set in the environment of a helper process.
# They have this in their environment too, so that the GPUs' memory is left to the trainer.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


def is_helper() -> bool:
    return HELPER in os.environ and "tensorflow" not in sys.modules
