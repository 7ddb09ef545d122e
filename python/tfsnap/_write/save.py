"""`tfsnap.distributed_save`, and resuming from a stored pipeline."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from npsnap._base import errors
from npsnap._commit.caller import Caller
from npsnap._commit.committer import remove_leftovers
from npsnap._commit.job import FinishedJob, SaveJob
from npsnap._commit.start import MismatchError, Options, checked
from npsnap._commit.thread_job import ThreadJob
from npsnap._format.plan import compression_name, read_plan
from npsnap._format.snapshot import is_finished
from npsnap._fs import files
from tfsnap._base import forks, specs, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._fs import schemes
from tfsnap._write import service, stock_errors
from tfsnap._write.kernel_writers import KernelWriters
from tfsnap._write.pipeline import read_stored_pipeline
from tfsnap._write.start import GraphStart


@tf_private.unconverted
def distributed_save(
    dataset: tf.data.Dataset,
    path: Any,
    data_service_address: str | None = None,
    compression: str | None = "AUTO",
    *,
    resume: bool = False,
    detach: bool = False,
    overwrite: bool = False,
    max_errors: int = 0,
    metadata: Any = None,
) -> SaveJob:
    """Starts to write `dataset` as a snapshot, in parallel, and returns at once.

    The snapshot equals `list(dataset)`, and `load` can read it while it is written. A process
    that ends normally waits for its saves.

    >>> squares = tf.data.Dataset.range(5).map(lambda x: x * x)
    >>> tfsnap.distributed_save(squares, folder / "squares").wait()
    >>> [int(x) for x in tfsnap.load(folder / "squares")]
    [0, 1, 4, 9, 16]

    Args:
        dataset: A finite dataset.
        path: A new or empty folder, which all workers see under the same name.
        data_service_address: A dispatcher's `host:port`, or None to use this process's threads.
        compression: "AUTO", which is snappy, or None, "snappy", "gzip" or "zlib".
        resume: Whether to go on with an earlier save to `path`, or to join one that is running.
        detach: Whether to coordinate from a process of its own, which outlives this one.
        overwrite: Whether to replace a snapshot at `path`. With `resume`, only one that does not
            match the pipeline is replaced.
        max_errors: How many inputs may be left out because they raise an error.
        metadata: A JSON value to store, which `load(path).metadata` gives back.

    Returns:
        The job. Inside a graph or a `tf.function`, an operation that starts the save.

    Raises:
        TypeError: The elements cannot be stored.
        ValueError: The dataset is infinite, or an argument is wrong.
        tf.errors.AlreadyExistsError: `path` is in use.
        tf.errors.FailedPreconditionError: `path` has a save of another pipeline.
        tf.errors.UnavailableError: The dispatcher does not answer.
    """
    with stock_errors.also_as(AttributeError):
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
    with stock_errors.also_as(ValueError):
        address = None if data_service_address is None else service.as_address(data_service_address)
    with stock_errors.also_as(None if isinstance(compression, str | bytes) else TypeError):
        compression = compression_name(compression)
    if tf.executing_eagerly() or not tf.is_tensor(path):
        with stock_errors.also_as(stock_errors.for_path(path)):
            path = files.as_path(path)
    spec = specs.encode(dataset.element_spec)
    options = Options.of(compression, spec, resume, overwrite, max_errors, metadata)

    def start(dataset: tf.data.Dataset, path: Any) -> SaveJob:
        root = files.as_path(path)
        forks.check_can_run("distributed_save")
        return GraphStart(dataset, root, options, address, bool(detach)).start()

    if tf.executing_eagerly():
        return start(dataset, path)

    def start_from_graph(graph: tf.Tensor, path: tf.Tensor) -> None:
        variant = tf.raw_ops.DatasetFromGraph(graph_def=graph)
        start(VariantDataset(variant, dataset.element_spec), path)

    # Serialised, because a session's tables and variables are not visible to eager ops.
    graph = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf_private.variant_of(dataset),
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE.value,
    )
    return tf.py_function(start_from_graph, [graph, path], [])


def resume_stored(
    root: str, address: str | None, announce: Callable[[], None], max_errors: int | None = None
) -> SaveJob:
    """Goes on with a save by running its stored pipeline, from the folder where it was begun."""
    plan = read_plan(root)
    if plan is None:
        raise errors.make(errors.NotFoundError, f"No tfsnap save has begun at {root}.")
    if is_finished(root):
        remove_leftovers(root)
        return FinishedJob(root, plan)
    plan.check_understood(root)
    if files.exists(f"{root}/tfsnap/pipeline"):
        announce()
    schemes.provide("s3")
    pipeline = read_stored_pipeline(root)
    if pipeline is None and is_finished(root):  # Just now, by another process.
        return FinishedJob(root, plan)
    if pipeline is None:
        raise errors.make(
            errors.FailedPreconditionError,
            f"{root} does not hold its pipeline, which calls Python or is large. Run the script "
            "that began it, with resume=True.",
        )
    if pipeline.needs_folder:
        os.chdir(pipeline.folder)
    if address:
        service.count_workers(address, service.REACH_S)
    if max_errors is not None:
        pipeline = dataclasses.replace(pipeline, max_errors=max_errors)
    try:
        pipeline = checked(root, plan, pipeline, finished=False, may_replace=False)
    except MismatchError as mismatch:
        raise mismatch.as_refusal(root) from None
    writers = KernelWriters(pipeline, address, None)
    return ThreadJob(Caller(root, plan, {}, writers, new=False, joins=True), plan)
