"""Batches for PyTorch, with one state for all ranks."""

from npsnap._trainers.batches import is_filler
from npsnap._trainers.loader import Loader

__all__ = ["Loader", "is_filler"]
