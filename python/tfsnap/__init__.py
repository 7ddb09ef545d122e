"""Fast tf.data snapshots that are readable while they are written, with exact resume."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from npsnap import __version__ as __version__
from npsnap._base import processes

__all__ = [
    "Dataset",
    "LocalCluster",
    "ResumableIterator",
    "SaveJob",
    "TFRecordDataset",
    "append_slices",
    "distribute",
    "distributed_save",
    "export_batch",
    "from_files",
    "from_sequence",
    "load",
    "make_saveable_from_iterator",
    "merge_appended_slices",
    "mix",
    "op_library_path",
    "restore_iterator",
    "run_steps",
    "serialize_iterator",
]

if not importlib.util.find_spec("tensorflow"):
    raise ImportError(
        "tfsnap needs TensorFlow. Run `pip install 'tensorflow>=2.17,<2.23'`, or import npsnap, "
        "which reads and writes the same snapshots without it.",
        name="tensorflow",
    )

# TensorFlow takes seconds to import, so a helper does that only if the user's function needs it.
if TYPE_CHECKING or not processes.is_helper():
    from npsnap._commit.job import SaveJob
    from tfsnap._base import shared_code as _shared_code  # noqa: F401
    from tfsnap._from_python import from_files, from_sequence
    from tfsnap._fs import schemes as _schemes  # noqa: F401
    from tfsnap._graph.export import export_batch
    from tfsnap._native.library import op_library_path
    from tfsnap._read.dataset import Dataset
    from tfsnap._read.load import load
    from tfsnap._read.mix import mix
    from tfsnap._read.records import TFRecordDataset
    from tfsnap._read.resumable import ResumableIterator
    from tfsnap._read.serialize import (
        make_saveable_from_iterator,
        restore_iterator,
        serialize_iterator,
    )
    from tfsnap._slices import append_slices, merge_appended_slices
    from tfsnap._train.distribute import distribute
    from tfsnap._train.run_steps import run_steps
    from tfsnap._write.cluster import LocalCluster
    from tfsnap._write.save import distributed_save

if TYPE_CHECKING:
    from tfsnap import keras as keras
else:

    def __getattr__(name: str) -> Any:
        if name == "keras":
            return importlib.import_module("tfsnap.keras")
        if name in __all__:
            importlib.import_module("tensorflow")
            return vars(importlib.reload(importlib.import_module(__name__)))[name]
        raise AttributeError(f"module 'tfsnap' has no attribute {name!r}")
