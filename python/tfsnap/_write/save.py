"""`tfsnap.distributed_save`, and resuming from a stored pipeline."""

import functools
import os
import secrets
import zlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from absl import logging

from tfsnap._base import errors, forks, specs, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._format.plan import Plan, compression_name, read_plan
from tfsnap._format.snapshot import is_finished, stock_files
from tfsnap._fs import files, schemes
from tfsnap._write import differences, planner, service, source_files
from tfsnap._write.caller import Caller
from tfsnap._write.committer import Committer, SaveIsRunningError, check_unused, remove_leftovers
from tfsnap._write.detached_job import DetachedJob
from tfsnap._write.job import FinishedJob, SaveJob
from tfsnap._write.kernel_writers import KernelWriters
from tfsnap._write.pipeline import read_stored_pipeline
from tfsnap._write.thread_job import ThreadJob, running_job

_STORED_PIPELINE_BYTES = 16 << 20


@tf_private.unconverted
def distributed_save(
    dataset: tf.data.Dataset,
    path: Any,
    data_service_address: str | None = None,
    compression: str | None = "AUTO",
    *,
    resume: bool = False,
    detach: bool = False,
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

    Returns:
        The job. Inside a graph or a `tf.function`, an operation that starts the save.

    Raises:
        TypeError: The elements cannot be stored.
        ValueError: The dataset is infinite, or an argument is wrong.
        tf.errors.AlreadyExistsError: `path` is in use.
        tf.errors.FailedPreconditionError: `path` has a save of another pipeline.
        tf.errors.UnavailableError: The dispatcher does not answer.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
    codec = compression_name(compression)
    address = None if data_service_address is None else service.as_address(data_service_address)
    spec = specs.encode(dataset.element_spec)

    def start(dataset: tf.data.Dataset, path: Any) -> SaveJob:
        root = files.as_path(path)
        forks.check_can_run("distributed_save")
        begin = functools.partial(_start, dataset, root, address, codec, spec, resume, detach)
        try:
            try:
                return begin()
            except tf.errors.AlreadyExistsError:
                # Of several callers that have found no plan, one has written its own.
                if not resume or read_plan(root) is None:
                    raise
            return begin()
        except OSError as error:
            raise errors.from_os(error, f"Cannot save to {root}.") from error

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
    path = path if tf.is_tensor(path) else files.as_path(path)
    return tf.py_function(start_from_graph, [graph, path], [])


def _refuse(root: str, why: str) -> tf.errors.OpError:
    return errors.make(
        tf.errors.FailedPreconditionError,
        f"Cannot resume the save to {root}: {why}. Run it as it was, or delete the snapshot, or "
        "save to another path.",
    )


def _start(
    dataset: tf.data.Dataset,
    root: str,
    address: str | None,
    compression: str,
    spec: bytes,
    resume: bool,
    detach: bool,
) -> SaveJob:
    schemes.provide("s3")  # For what the pipeline reads.
    plan = read_plan(root) if resume else None
    if plan is None:
        check_unused(root)
    finished = plan is not None and is_finished(root)
    if plan and not finished:
        plan.check_understood(root)
    workers = service.count_workers(address, service.REACH_S) if address and not finished else 0
    for_stock = stock_files(spec, compression)
    checksums = {name: zlib.crc32(data) for name, data in for_stock.items()}
    try:
        planned = planner.plan(dataset, workers, plan)
    except planner.UnsafePlanError:
        raise errors.make(
            tf.errors.FailedPreconditionError,
            f"{root} was begun by an earlier tfsnap, which could lose rows of the shuffled "
            "datasets in this pipeline's elements. Delete the snapshot, and save it anew.",
        ) from None
    except planner.DifferentPipelineError as error:
        assert plan
        if plan.tensorflow == tf.__version__:
            raise _refuse(root, differences.describe(root, error.steps)) from None
        if not finished:
            raise _refuse(root, f"it was begun under TensorFlow {plan.tensorflow}") from None
        logging.warning("%s is from another TensorFlow, so its pipeline is not compared.", root)
        return FinishedJob(root, plan)
    if plan and plan.compression != compression:
        raise _refuse(root, f"it was begun with the compression {plan.compression or None}")
    if plan and plan.checksums != checksums:
        raise _refuse(root, "it was begun with elements of another structure")
    if plan and finished:
        if changed := source_files.changes(root, planned.pipeline.folder)[1]:
            logging.warning("%s is finished, but its source %r has changed.", root, changed[0])
        remove_leftovers(root)
        return FinishedJob(root, plan)
    if plan and not detach and (job := running_job(root, plan)):
        return job

    pipeline = planned.pipeline
    if os.path.realpath(root) in map(os.path.realpath, source_files.snapshots_read(pipeline)):
        raise ValueError(f"Cannot save a dataset onto its own source, {root}. Choose another path.")
    why_local = pipeline.why_local()
    if why_local and detach:
        raise ValueError(f"The save cannot be detached, since {why_local}. Leave `detach` out.")
    if why_local and address:
        logging.warning("tfsnap runs this pipeline here and not on workers, since %s.", why_local)
        address = None
    if address or detach:
        pipeline.check_size(spilling=not detach)
    contents = {
        "tfsnap/sources": source_files.encode(source_files.stamp(pipeline)),
        differences.FILE: differences.encode(planned.steps),
    }
    if detach or (not why_local and pipeline.size() <= _STORED_PIPELINE_BYTES):
        contents["tfsnap/pipeline"] = pipeline.encode()

    new = plan is None
    plan = plan or Plan(
        secrets.token_bytes(16),
        compression,
        len(tf_private.flat_specs(dataset.element_spec)),
        planned.choices,
        planned.fingerprint,
        planned.elements,
        checksums,
        specs.namedtuple_homes(dataset.element_spec),
        tf.__version__,
    )
    if not detach:
        writers = KernelWriters(pipeline, address, dataset)
        return ThreadJob(
            Caller(root, plan, contents | for_stock, writers, new=new, joins=resume), plan
        )
    try:
        Committer(root, plan, contents | for_stock, new=new).close(None)
    except SaveIsRunningError:
        if not resume:
            raise
        if not files.has_file(f"{root}/tfsnap/pipeline"):  # The detached process may take over.
            files.replace(f"{root}/tfsnap/pipeline", contents["tfsnap/pipeline"])
    return DetachedJob(root, plan, address)


def resume_stored(root: str, address: str | None, announce: Callable[[], None]) -> SaveJob:
    """Goes on with a save by running its stored pipeline, from the folder where it was begun."""
    plan = read_plan(root)
    if plan is None:
        raise errors.make(tf.errors.NotFoundError, f"No tfsnap save has begun at {root}.")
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
            tf.errors.FailedPreconditionError,
            f"{root} does not hold its pipeline, which calls Python or is large. Run the script "
            "that began it, with resume=True.",
        )
    if pipeline.needs_folder:
        os.chdir(pipeline.folder)
    if address:
        service.count_workers(address, service.REACH_S)
    writers = KernelWriters(pipeline, address, None)
    return ThreadJob(Caller(root, plan, {}, writers, new=False, joins=True), plan)
