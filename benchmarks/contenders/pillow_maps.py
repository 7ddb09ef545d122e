"""One augmentation with Pillow, under npsnap, PyTorch's DataLoader and Grain.

Each is imported only in its own process. `epoch` gives a shuffled epoch of batches, and reads them.
"""

import io
import itertools
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from contenders.base import touch

BATCH = 32


def augment(jpeg: bytes) -> np.ndarray:
    """Decodes, crops at random, resizes to 224 by 224, and flips half of the pictures."""
    image = Image.open(io.BytesIO(jpeg))
    side = random.randint(160, min(image.size))
    left, top = (random.randint(0, size - side) for size in image.size)
    image = image.resize(
        (224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)
    )
    return np.array(
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
    )


class _Map:
    _batches: Iterable[Any]

    def epoch(self, count: int) -> None:
        rows = 0
        for batch in itertools.islice(self._batches, count // BATCH):
            touch(batch)
            rows += len(batch)
        assert rows == count, f"{rows} rows instead of {count}"


class Npsnap(_Map):
    def __init__(self, path: Path, jpegs: list[bytes]):
        import npsnap

        npsnap.save(npsnap.Dataset.from_tensor_slices(jpegs), path).wait()
        self._batches = npsnap.load(path).global_shuffle(1).map(augment).batch(BATCH)


class _Augmented(list[bytes]):
    def __getitem__(self, index: Any) -> Any:
        return augment(super().__getitem__(index))


class DataLoader(_Map):
    """It has the files in memory, and keeps its workers from epoch to epoch."""

    def __init__(self, _: Path, jpegs: list[bytes]):
        from torch.utils import data

        self._batches = data.DataLoader(
            _Augmented(jpegs), BATCH, True, num_workers=os.cpu_count(), persistent_workers=True
        )


class GrainThreads(_Map):
    def __init__(self, path: Path, jpegs: list[bytes]):
        import grain
        from array_record.python.array_record_module import ArrayRecordWriter

        file = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
        for jpeg in jpegs:
            file.write(jpeg)
        file.close()
        rows = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path))
        self._batches = self._read(grain, rows.shuffle(1).map(augment))

    def _read(self, grain: Any, rows: Any) -> Iterable[Any]:
        return rows.to_iter_dataset().batch(BATCH)


class GrainProcesses(GrainThreads):
    """One iterator goes on through all epochs, since a new one would start new processes."""

    def _read(self, grain: Any, rows: Any) -> Iterable[Any]:
        from absl import flags

        flags.FLAGS.mark_as_parsed()
        batches = rows.repeat().to_iter_dataset(grain.ReadOptions(0, 0)).batch(BATCH)
        return iter(batches.mp_prefetch(grain.MultiprocessingOptions(os.cpu_count())))
