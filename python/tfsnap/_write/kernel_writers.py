"""The writers of a tf.data pipeline: jobs of the tf.data service, or threads of this process."""

import threading
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from npsnap._commit import source_files
from npsnap._commit.committer import Committer
from npsnap._commit.writer_threads import Receipts, WriterThreads
from npsnap._commit.writers import ChangedSources
from tfsnap._base import tf_private
from tfsnap._base.shared_code import with_our_errors
from tfsnap._base.variant_dataset import apply_op, unoptimized
from tfsnap._native.library import ops
from tfsnap._write import service
from tfsnap._write.pipeline import RECEIPTS, WritePipeline

_GATHER_S = 0.01  # Bounds the calls a second, however many workers there are.


class KernelWriters(WriterThreads):
    """Implements `Writers`. `keep` is the user's dataset, whose Python callbacks die with it."""

    def __init__(self, pipeline: WritePipeline, address: str | None, keep: object):
        super().__init__()
        self.address, self.max_errors = address, pipeline.max_errors
        # A pipeline that cannot be cut may call Python or change variables, and on threads two
        # attempts would share those.
        self.can_repeat = bool(address or pipeline.source)
        self._given = self._pipeline = pipeline
        self._keep = keep

    def open(self, committer: Committer) -> ChangedSources:
        self._staging, self._plan = committer.staging, committer.plan
        changed = source_files.changed_since_start(committer, self._given)
        if self.address:
            with with_our_errors():
                self._pipeline = self._given.for_workers(self._staging)
        return changed

    @with_our_errors()
    def start(self, tasks: Sequence[Sequence[int]]) -> int:
        def run(job_id: int) -> Receipts:
            writer = self._pipeline.writer(self._staging, self._plan, job_id, tasks)
            return _receipts(job_id, writer, self.address)

        return self._start(run)

    def check_dispatcher(self) -> None:
        assert self.address
        with with_our_errors():
            service.count_workers(self.address, timeout=1)


def _receipts(job_id: int, writer: tf.data.Dataset, address: str | None) -> Receipts:
    with tf.device("CPU:0"):
        if address:
            iterator = _join_job(job_id, address, writer)
        else:
            iterator = iter(unoptimized(_gathered(writer)))
        try:
            for encoded in iterator:
                yield encoded.numpy()
                if address:
                    time.sleep(_GATHER_S)
        finally:
            del iterator  # Which stops the writer.


def _join_job(job_id: int, address: str, writer: tf.data.Dataset) -> tf.data.Iterator:
    """Starts the job, and returns an iterator over its receipts.

    The dispatcher answers a job's first client only once it has told every worker that it
    has ever known, which takes for ever if one is frozen or its host is gone. It answers a
    second client at once.
    """
    dataset_id = tf.data.experimental.service.register_dataset(f"grpc://{address}", writer, None)
    outcomes: list[Any] = []
    answered = threading.Event()

    def ask(outcomes: list[Any]) -> None:
        try:
            with tf.device("CPU:0"):
                receipts = _read_from_service(address, dataset_id, f"tfsnap-{job_id:x}")
                outcomes.append(iter(unoptimized(receipts)))
        except Exception as error:
            outcomes.append(error)
        answered.set()

    for patience in (0.5, None):
        threading.Thread(target=ask, args=(outcomes,), name="tfsnap-join", daemon=True).start()
        if answered.wait(patience):
            break
    outcome = outcomes.pop(0)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _gathered(receipts: tf.data.Dataset) -> tf.data.Dataset:
    return apply_op(ops.tfsnap_gather_receipts_dataset, receipts, RECEIPTS)


def _read_from_service(address: str, dataset_id: tf.Tensor, job: str) -> tf.data.Dataset:
    """Reads a job with dynamic sharding, from many workers at once."""
    receipts = tf_private.from_dataset_id(
        tf.data.experimental.service.ShardingPolicy.DYNAMIC,
        f"grpc://{address}",
        dataset_id,
        RECEIPTS,
        job_name=job,
        # Each is a thread that polls the workers in turn, and that a frozen worker holds up.
        max_outstanding_requests=32,
        task_refresh_interval_hint_ms=50,
        data_transfer_protocol="grpc",
    )
    return _gathered(receipts)
