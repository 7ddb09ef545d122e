"""`npsnap.save`."""

import hashlib
import secrets
from typing import Any

from npsnap._commit import source_files
from npsnap._commit.job import SaveJob
from npsnap._commit.pipeline import PlannedSave
from npsnap._commit.start import Options, OtherPipelineError, Start
from npsnap._engine import specs
from npsnap._format.plan import Choices, Plan, compression_name
from npsnap._fs import files
from npsnap._read.dataset import Dataset, pipeline_of
from npsnap._read.load import Path
from npsnap._write.loaded import Loaded
from npsnap._write.pipeline import LocalWriters, SourcePipeline
from npsnap._write.source_dataset import MOST_PARTS, Description, SourceDataset


def _choose(description: Description) -> Choices:
    seed, inputs = secrets.randbits(62), description.inputs
    if inputs is None:
        return Choices(seed, 1, None, None, 1, 1)
    return Choices(seed, 1, 1, inputs, 1, max(min(inputs, description.parts, MOST_PARTS), 1))


class _SourceStart(Start):
    def __init__(self, source: SourceDataset, root: str, options: Options):
        super().__init__(root, source.element_spec, options)
        self._source = source

    def _plan(self, earlier: Plan | None, *, finished: bool) -> PlannedSave:
        description = self._source._describe()
        fingerprint = hashlib.sha256(repr(description.identity).encode()).hexdigest()
        if earlier and earlier.fingerprint != fingerprint:
            listed = [name for name, _, _ in description.files]
            causes = (
                source_files.what_differs(self._root, listed),
                "it was begun with other inputs or steps",
            )
            raise OtherPipelineError("; ".join(filter(None, causes)))
        choices = earlier.choices if earlier else _choose(description)
        pipeline = SourcePipeline(self._source._for_core(choices.seed + 1), description)
        count = self._source.cardinality()
        return PlannedSave(pipeline, choices, fingerprint, [], count if count >= 0 else None)

    def _launch(
        self, plan: Plan, pipeline: SourcePipeline, contents: dict[str, bytes], new: bool
    ) -> SaveJob:
        return self._on_thread(plan, contents, LocalWriters(pipeline), new)


def save(
    dataset: SourceDataset | Dataset,
    path: Path,
    compression: str | None = "AUTO",
    *,
    resume: bool = False,
    overwrite: bool = False,
    max_errors: int = 0,
    metadata: Any = None,
) -> SaveJob:
    """Starts to write `dataset` as a snapshot, on all of this machine's cores, and returns at once.

    `load` can read the snapshot while it is written, and so can tfsnap. Stock TensorFlow can once
    it is finished. A process that ends normally waits for its saves.

    >>> npsnap.save(npsnap.from_sequence(range(5), lambda n: n * n), folder / "saved").wait()
    >>> [int(n) for n in npsnap.load(folder / "saved")]
    [0, 1, 4, 9, 16]

    Args:
        dataset: From `from_files`, `from_sequence` or `Dataset.from_tensor_slices`, or a finite
            one from `load`.
        path: A new or empty folder; local or on S3.
        compression: "AUTO", which is snappy, or None, "snappy", "gzip" or "zlib".
        resume: Whether to go on with an earlier save to `path`, or to join one that is running.
        overwrite: Whether to replace a snapshot at `path`. With `resume`, only one that does not
            match the dataset is replaced.
        max_errors: How many inputs may be left out because they raise an error.
        metadata: A JSON value to store, which `load(path).metadata` gives back.

    Raises:
        TypeError: The elements cannot be stored.
        ValueError: The dataset is endless, or an argument is wrong.
        npsnap.errors.AlreadyExistsError: `path` is in use.
        npsnap.errors.FailedPreconditionError: `path` has a save of another dataset.
    """
    if not isinstance(dataset, SourceDataset | Dataset):
        raise TypeError(
            f"`dataset` must be one of npsnap's; got {type(dataset).__name__}. Make one with "
            "from_files, from_sequence or Dataset.from_tensor_slices."
        )
    root, compression = files.as_path(path), compression_name(compression)
    source = Loaded(pipeline_of(dataset)) if isinstance(dataset, Dataset) else dataset
    spec = specs.encode(source.element_spec)
    options = Options.of(compression, spec, resume, overwrite, max_errors, metadata)
    return _SourceStart(source, root, options).start()
