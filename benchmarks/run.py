"""Measures tfsnap beside stock TensorFlow, and prints a Markdown table.

    python benchmarks/run.py [SECTION ...]

It needs about 10 GB in the temporary folder, and what `make bench` installs.
"""

import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", CUDA_VISIBLE_DEVICES="")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tempfile
from pathlib import Path

from absl import app

import cluster
import everyday
import language
import object_store
import pipelines
import preprocessing
import reading
import scale
import training
import without_tensorflow
import writing

SECTIONS = {
    section.__name__: section
    for section in (
        everyday.everyday,
        everyday.everyday_peers,
        everyday.everyday_memory,
        pipelines.pipelines,
        pipelines.restore_late,
        language.splitting,
        language.packing,
        language.packing_at_scale,
        reading.training,
        training.backups,
        training.augmentation,
        reading.points,
        reading.restore,
        reading.combine,
        without_tensorflow.pillow,
        without_tensorflow.footprint,
        writing.save,
        writing.ragged,
        writing.costly,
        preprocessing.tokenize,
        preprocessing.tokenize_memory,
        preprocessing.plain_python,
        writing.follow,
        writing.slices,
        reading.shuffle,
        scale.tenfold,
        scale.chunks,
        cluster.coordination,
        cluster.simulated,
        object_store.s3,
        object_store.gcs,
    )
}


def main(argv: list[str]) -> None:
    if set(argv[1:]) - set(SECTIONS):
        raise app.UsageError(f"The sections are: {', '.join(SECTIONS)}.")
    print("| Measure | Result | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="tfsnap-bench-") as folder:
        for name in argv[1:] or SECTIONS:
            SECTIONS[name](Path(folder))


if __name__ == "__main__":
    app.run(main)
