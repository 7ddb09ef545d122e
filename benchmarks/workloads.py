"""The data that the benchmarks read and write, in NumPy alone, so that every peer can take it."""

import collections
import gzip
import io
import re
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# A column is an array with a row for each element, or a list of strings or of vectors.
Columns = dict[str, Any]


class Workload(NamedTuple):
    columns: Columns
    batch: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(next(iter(self.columns.values())))


def rows() -> Workload:
    rng, n = np.random.default_rng(0), 200_000
    columns = {
        "dense": rng.random((n, 13), np.float32),
        "id": np.arange(n),
        "label": rng.random(n, np.float32),
        "sparse": rng.integers(0, 1 << 40, (n, 26)),
    }
    return Workload(columns, 256)


def tokens() -> Workload:
    ids = np.random.default_rng(0).integers(0, 50_000, (40_000, 1024), np.int32)
    return Workload({"tokens": ids}, 256)


def images() -> Workload:
    pixels = np.random.default_rng(0).integers(0, 256, (2_000, 224, 224, 3), np.uint8)
    return Workload({"image": pixels}, 32)


def strings() -> Workload:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 512, 100_000)
    return Workload({"text": [rng.integers(32, 127, n, np.uint8).tobytes() for n in lengths]}, 256)


def ragged() -> Workload:
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 512, 50_000)
    return Workload({"tokens": [rng.integers(0, 50_000, n, np.int32) for n in lengths]}, 256)


def text() -> Workload:
    """Python's standard library as words and symbols, numbered by frequency, in rows of 256."""
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    source = b"\n".join(file.read_bytes() for file in files if "site-packages" not in file.parts)
    words = re.findall(rb"\w+|\S", source)
    ids = {word: n for n, (word, _) in enumerate(collections.Counter(words).most_common())}
    stream = np.array([ids[word] for word in words[: len(words) // 256 * 256]], np.int32)
    return Workload({"tokens": stream.reshape(-1, 256)}, 256)


def fashion() -> Workload:
    """Fashion-MNIST's training set, by Zalando Research, under the MIT licence."""

    def read(name: str, header: int) -> np.ndarray:
        file = FASHION_MNIST / f"train-{name}-ubyte.gz"
        if not file.exists():
            raise SystemExit(f"{file} is missing. Install dataset-fashion-mnist.")
        return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header).copy()

    pixels = read("images-idx3", 16).reshape(-1, 28, 28)
    return Workload({"image": pixels, "label": read("labels-idx1", 8).astype(np.int64)}, 256)


def sentences() -> Workload:
    rng, n = np.random.default_rng(0), 100_000
    lengths = np.clip(rng.lognormal(np.log(68), 0.45, n).astype(int), 1, 400)
    tokens = [rng.integers(1, 50_000, length, np.int32) for length in lengths]
    return Workload({"tokens": tokens, "label": rng.integers(0, 2, n)}, 128)


def jpegs() -> Workload:
    """Smooth random pictures of 320 by 256 pixels, with some noise."""
    from PIL import Image

    rng, files = np.random.default_rng(0), []
    for _ in range(4_000):
        smooth = Image.fromarray(rng.integers(0, 240, (16, 20, 3), np.uint8)).resize((320, 256))
        with io.BytesIO() as file:
            Image.fromarray(smooth + rng.integers(0, 16, (256, 320, 1), np.uint8)).save(
                file, "jpeg"
            )
            files.append(file.getvalue())
    return Workload({"jpeg": files, "label": rng.integers(0, 1000, len(files))}, 32)


FOR_PIPELINES = {make.__name__: make for make in (sentences, jpegs)}
WORKLOADS = {make.__name__: make for make in (rows, tokens, images, strings, ragged, text, fashion)}
