"""Snapshots as NumPy arrays, with exact resume on any number of hosts and no TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "Column",
    "Dataset",
    "Iterator",
    "Ragged",
    "SaveJob",
    "SourceDataset",
    "Sparse",
    "TFRecordDataset",
    "errors",
    "from_files",
    "from_sequence",
    "load",
    "mix",
    "save",
]

if TYPE_CHECKING:
    from npsnap import errors
    from npsnap._base.arrays import Ragged, Sparse
    from npsnap._commit.job import SaveJob
    from npsnap._plan.schema import Column
    from npsnap._read.dataset import Dataset
    from npsnap._read.iterator import Iterator
    from npsnap._read.load import load
    from npsnap._read.mix import mix
    from npsnap._read.records import TFRecordDataset
    from npsnap._write.from_python import from_files, from_sequence
    from npsnap._write.save import save
    from npsnap._write.source_dataset import SourceDataset
else:
    # Each is imported at its first use. A reader so does without the writer, and a helper process
    # can set its environment before NumPy reads that.
    _HOMES = {
        "Column": "_plan.schema",
        "Dataset": "_read.dataset",
        "Iterator": "_read.iterator",
        "Ragged": "_base.arrays",
        "SaveJob": "_commit.job",
        "SourceDataset": "_write.source_dataset",
        "Sparse": "_base.arrays",
        "TFRecordDataset": "_read.records",
        "from_files": "_write.from_python",
        "from_sequence": "_write.from_python",
        "load": "_read.load",
        "mix": "_read.mix",
        "save": "_write.save",
    }

    def __getattr__(name: str) -> Any:
        if name in ("errors", "huggingface", "torch"):
            return importlib.import_module(f"npsnap.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'npsnap' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"npsnap.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
