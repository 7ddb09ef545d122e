"""Measures tfsnap and npsnap beside their peers, and prints a Markdown table.

    python benchmarks/run.py [SECTION ...]

It needs about 10 GB in the temporary folder, and what `make bench` installs. `--helpfull` lists the
flags of the sections.
"""

import os

os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", CUDA_VISIBLE_DEVICES="")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import subprocess
import sys
import tempfile
from pathlib import Path

from absl import app

import chat
import cluster
import everyday
import language
import object_store
import peers
import pipelines
import preprocessing
import reading
import records
import releases
import scale
import training
import without_tensorflow
import writing
from harness import PEERS_PYTHON

SECTIONS = {
    section.__name__: section
    for section in (
        everyday.everyday,
        everyday.everyday_peers,
        everyday.everyday_memory,
        records.records,
        records.many_files,
        records.windows,
        chat.chat,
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
        peers.peers,
        releases.releases,
    )
}


_VERSIONS = """
from importlib.metadata import distributions
named = "tensorflow keras numpy grain array_record torch torchdata datasets trl"
named += " litdata pylance zephon"
found = {each.name.replace("-", "_"): each.version for each in distributions()}
print(*(f"{name} {found[name]}" for name in named.split() if name in found), sep=", ")
"""


def main(argv: list[str]) -> None:
    if set(argv[1:]) - set(SECTIONS):
        raise app.UsageError(f"The sections are: {', '.join(SECTIONS)}.")
    for python in (sys.executable, PEERS_PYTHON.value):
        subprocess.run([python, "-c", _VERSIONS], check=True)
    print("\n| Measure | Result |\n|---|---|")
    by_default = [name for name in SECTIONS if name != "releases"]  # Which needs another checkout.
    with tempfile.TemporaryDirectory(prefix="tfsnap-bench-") as folder:
        for name in argv[1:] or by_default:
            SECTIONS[name](Path(folder))


if __name__ == "__main__":
    app.run(main)
