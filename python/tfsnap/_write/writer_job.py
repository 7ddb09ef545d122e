"""Has writers work through some parts: as one job of the tf.data service, or on local threads."""

import functools
import queue
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import iterator_on, unoptimized
from tfsnap._write.pipeline import RECEIPTS
from tfsnap._write.receipts import Receipt


class WriterEvent(NamedTuple):
    """Receipts that have come in, or the end of a writer job."""

    job: "WriterJob"
    receipts: list[Receipt]
    ended: bool = False
    error: Exception | None = None


@functools.cache
def _next_receipts() -> Any:
    """A function rather than an op, because only a function's call can be cancelled."""

    def get_next(resource: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        receipts = iterator_on(resource, RECEIPTS).get_next_as_optional()
        none = tf.constant([], tf.string)
        return receipts.has_value(), tf.cond(receipts.has_value(), receipts.get_value, lambda: none)

    with tf.device("CPU:0"):
        return tf.function(get_next, autograph=False).get_concrete_function(
            tf.TensorSpec([], tf.resource)
        )


class WriterJob:
    """Reads receipts on a thread of its own, so that nothing here can hang the coordinator."""

    def __init__(
        self,
        parts: list[int],
        writer: Callable[[int], tf.data.Dataset],
        address: str | None,
        inbox: "queue.SimpleQueue[WriterEvent | None]",
    ):
        self.id = secrets.randbits(63)
        self.parts = parts  # Ascending, which is the order that they are handed out in.
        self.last_started = -1
        self.heard = time.monotonic()
        self._dataset: tf.data.Dataset | None = writer(self.id)
        self._address, self._inbox = address, inbox
        self._cancellation = tf_private.CancellationManager()
        self._thread = threading.Thread(target=self._run, name="tfsnap-receipts", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._cancellation.start_cancel()

    def join(self, timeout: float) -> bool:
        self._thread.join(max(timeout, 0))
        return not self._thread.is_alive()

    def _run(self) -> None:
        error = None
        try:
            with tf.device("CPU:0"):
                self._read()
        except Exception as raised:
            error = raised.with_traceback(None)  # The frames would keep the writer running.
        self._inbox.put(WriterEvent(self, [], ended=True, error=error))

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
                    job = f"tfsnap-{self.id:x}"
                    receipts = _read_from_service(address, dataset_id, RECEIPTS, job)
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
        writer, self._dataset = self._dataset, None
        if self._address:
            iterator = self._join_job(self._address, writer)
        else:
            iterator = iter(unoptimized(writer))
        get_next = tf_private.cancelable(self._cancellation, _next_receipts())
        while not self._cancellation.is_cancelled:
            more, encoded = get_next(tf_private.iterator_resource(iterator))
            if not more:
                return
            receipts = map(Receipt.parse, encoded.numpy())
            # A restarted dispatcher reuses ids, so another job's receipts can arrive.
            self._inbox.put(WriterEvent(self, [r for r in receipts if r.job_id == self.id]))


def _read_from_service(
    address: str, dataset_id: tf.Tensor, spec: Spec, job: str
) -> tf.data.Dataset:
    """Reads a job with dynamic sharding, from many workers at once."""
    return tf_private.from_dataset_id(
        tf.data.experimental.service.ShardingPolicy.DYNAMIC,
        f"grpc://{address}",
        dataset_id,
        spec,
        job_name=job,
        # Each is a thread that polls the workers in turn, and that a frozen worker holds up.
        max_outstanding_requests=32,
        task_refresh_interval_hint_ms=50,
        data_transfer_protocol="grpc",
    )
