"""The writers of a tf.data pipeline: jobs of the tf.data service, or threads of this process."""

import contextlib
import queue
import secrets
import threading
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import apply_op, unoptimized
from tfsnap._fs import files
from tfsnap._native.library import ops
from tfsnap._write import service, source_files
from tfsnap._write.committer import Committer
from tfsnap._write.pipeline import RECEIPTS, WritePipeline
from tfsnap._write.receipts import Receipt
from tfsnap._write.writers import ChangedSources, WriterEvent

_STOP_S = 5.0
_GATHER_S = 0.01  # Bounds the calls a second, however many workers there are.


class KernelWriters:
    """Implements `Writers`. `keep` is the user's dataset, whose Python callbacks die with it."""

    def __init__(self, pipeline: WritePipeline, address: str | None, keep: object):
        self.address, self.max_errors = address, pipeline.max_errors
        # A pipeline that cannot be cut may call Python or change variables, and on threads two
        # attempts would share those.
        self.can_repeat = bool(address or pipeline.source)
        self._given = self._pipeline = pipeline
        self._keep = keep
        self._inbox: queue.SimpleQueue[WriterEvent | None] = queue.SimpleQueue()
        self._jobs: dict[int, _WriterJob] = {}
        self._stopped: list[_WriterJob] = []

    def open(self, committer: Committer) -> ChangedSources:
        root, self._staging = committer.root, committer.staging
        self._plan = committer.plan
        stamps, changed = (
            source_files.changes(root, self._given.folder) if committer.commits else ({}, [])
        )
        by_part = source_files.parts_that_read(self._given, committer.plan.choices, changed)
        if self.address:
            self._pipeline = self._given.for_workers(self._staging)

        def accept() -> None:
            if changed:
                files.replace(f"{root}/tfsnap/sources", source_files.encode(stamps))

        return ChangedSources(by_part, accept)

    def start(self, tasks: Sequence[Sequence[int]]) -> int:
        job_id = secrets.randbits(63)
        writer = self._pipeline.writer(self._staging, self._plan, job_id, tasks)
        self._jobs[job_id] = _WriterJob(job_id, writer, self.address, self._inbox)
        return job_id

    def stop(self, job_id: int) -> None:
        job = self._jobs.pop(job_id)
        job.stopped = True
        self._stopped = [old for old in self._stopped if old.thread.is_alive()] + [job]

    def events(self, timeout: float) -> list[WriterEvent]:
        taken = []
        with contextlib.suppress(queue.Empty):
            taken.append(self._inbox.get(timeout=timeout))
        taken += [self._inbox.get() for _ in range(self._inbox.qsize())]
        return [event for event in taken if event]

    def wake(self) -> None:
        self._inbox.put(None)

    def check_dispatcher(self) -> None:
        assert self.address
        service.count_workers(self.address, timeout=1)

    def join(self) -> None:
        deadline = time.monotonic() + _STOP_S
        while self._stopped:
            self._stopped.pop().thread.join(max(deadline - time.monotonic(), 0))


class _WriterJob:
    """Reads receipts on a thread of its own, so that nothing here can hang the coordinator."""

    def __init__(
        self,
        job_id: int,
        writer: tf.data.Dataset,
        address: str | None,
        inbox: "queue.SimpleQueue[WriterEvent | None]",
    ):
        self._id, self._address, self._inbox = job_id, address, inbox
        self._writer: tf.data.Dataset | None = writer
        self.stopped = False
        self.thread = threading.Thread(target=self._run, name="tfsnap-receipts", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        error = None
        try:
            with tf.device("CPU:0"):
                self._read()
        except Exception as raised:
            error = raised.with_traceback(None)  # The frames would keep the writer running.
        self._inbox.put(WriterEvent(self._id, [], ended=True, error=error))

    def _join_job(self, address: str, writer: tf.data.Dataset) -> tf.data.Iterator:
        """Starts the job, and returns an iterator over its receipts.

        The dispatcher answers a job's first client only once it has told every worker that it
        has ever known, which takes for ever if one is frozen or its host is gone. It answers a
        second client at once.
        """
        dataset_id = tf.data.experimental.service.register_dataset(
            f"grpc://{address}", writer, None
        )
        outcomes: list[Any] = []
        answered = threading.Event()

        def ask(outcomes: list[Any]) -> None:
            try:
                with tf.device("CPU:0"):
                    receipts = _read_from_service(address, dataset_id, f"tfsnap-{self._id:x}")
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

    def _read(self) -> None:
        writer, self._writer = self._writer, None
        if self._address:
            iterator = self._join_job(self._address, writer)
        else:
            iterator = iter(unoptimized(_gathered(writer)))
        for encoded in iterator:
            if self.stopped:
                return
            # A restarted dispatcher reuses ids, so another job's receipts can arrive.
            receipts = [r for r in map(Receipt.parse, encoded.numpy()) if r.job_id == self._id]
            if receipts:
                self._inbox.put(WriterEvent(self._id, receipts))
            if self._address:
                time.sleep(_GATHER_S)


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
