"""Augmentations with Pillow, under npsnap, PyTorch's DataLoader and Grain.

Each is imported only in its own process. `epoch` gives a shuffled epoch of batches, and reads them.
"""

import io
import itertools
import math
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from contenders.base import touch

MEAN, STD = np.float32([123.68, 116.78, 103.94]), np.float32([58.39, 57.12, 57.38])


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


def _normalised(pixels: np.ndarray) -> np.ndarray:
    """With whole lines for operands, since NumPy is slow along an axis of three."""
    pixels = pixels[:, ::-1] if random.random() < 0.5 else pixels
    lines, width = pixels.astype(np.float32).reshape(len(pixels), -1), pixels.shape[1]
    lines -= np.tile(MEAN, width)
    lines /= np.tile(STD, width)
    return lines.reshape(pixels.shape)


def imagenet(jpeg: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(jpeg))
    area, aspect = random.uniform(0.08, 1) * math.prod(image.size), random.uniform(0.75, 1.33)
    width = min(int(math.sqrt(area * aspect)), image.width)
    height = min(int(math.sqrt(area / aspect)), image.height)
    left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
    box = left, top, left + width, top + height
    return _normalised(np.asarray(image.resize((224, 224), Image.Resampling.BILINEAR, box)))


def resized(jpeg: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(jpeg)).resize((224, 224), Image.Resampling.BILINEAR)
    return np.divide(np.asarray(image), 255, dtype=np.float32)


def cifar(pixels: Any) -> np.ndarray:
    padded = np.zeros((40, 40, 3), np.uint8)
    padded[4:36, 4:36] = np.frombuffer(pixels, np.uint8).reshape(32, 32, 3)
    top, left = random.randint(0, 8), random.randint(0, 8)
    return _normalised(padded[top : top + 32, left : left + 32])


RECIPES = {each.__name__: each for each in (augment, imagenet, resized, cifar)}


class _Map:
    def __init__(self, path: Path, pictures: Any, recipe: str = "augment", batch: int = 32):
        self._function, self._batch = RECIPES[recipe], batch
        self._batches = self._open(path, list(map(bytes, pictures)))

    def _open(self, path: Path, pictures: list[bytes]) -> Iterable[Any]:
        raise NotImplementedError

    def epoch(self, count: int) -> None:
        rows = 0
        for batch in itertools.islice(self._batches, math.ceil(count / self._batch)):
            touch(batch)
            rows += len(batch)
        assert count <= rows < count + self._batch, f"{rows} rows instead of {count}"


class Npsnap(_Map):
    def _open(self, path: Path, pictures: list[bytes]) -> Iterable[Any]:
        import npsnap

        npsnap.save(npsnap.Dataset.from_tensor_slices(pictures), path).wait()
        return npsnap.load(path).global_shuffle(1).map(self._function).batch(self._batch)


class _Mapped:
    def __init__(self, pictures: list[bytes], function: Any):
        self._pictures, self._function = pictures, function

    def __len__(self) -> int:
        return len(self._pictures)

    def __getitem__(self, index: int) -> Any:
        return self._function(self._pictures[index])


class DataLoader(_Map):
    """It has the files in memory, and keeps its workers from epoch to epoch."""

    def _open(self, path: Path, pictures: list[bytes]) -> Iterable[Any]:
        from torch.utils import data

        rows = _Mapped(pictures, self._function)
        return data.DataLoader(
            rows, self._batch, True, num_workers=os.cpu_count(), persistent_workers=True
        )


class GrainThreads(_Map):
    def _open(self, path: Path, pictures: list[bytes]) -> Iterable[Any]:
        import grain
        from array_record.python.array_record_module import ArrayRecordWriter

        file = ArrayRecordWriter(str(path), "group_size:1")
        for picture in pictures:
            file.write(picture)
        file.close()
        rows = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path))
        return self._read(grain, rows.shuffle(1).map(self._function))

    def _read(self, grain: Any, rows: Any) -> Iterable[Any]:
        return rows.to_iter_dataset().batch(self._batch)


class GrainProcesses(GrainThreads):
    """One iterator goes on through all epochs, since a new one would start new processes."""

    def _read(self, grain: Any, rows: Any) -> Iterable[Any]:
        from absl import flags

        flags.FLAGS.mark_as_parsed()
        batches = rows.repeat().to_iter_dataset(grain.ReadOptions(0, 0)).batch(self._batch)
        return iter(batches.mp_prefetch(grain.MultiprocessingOptions(os.cpu_count())))
