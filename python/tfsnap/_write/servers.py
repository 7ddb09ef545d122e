"""A tf.data service dispatcher or worker that has tfsnap's ops and short heartbeats."""

import os
import socket
from typing import Any

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._fs import schemes
from tfsnap._native import library  # noqa: F401  The servers need the ops.

_service = tf.data.experimental.service
_HEARTBEAT_MS = 200


def _check_free(port: int) -> None:
    """gRPC would share a port with another server, and each would get some of the calls."""
    try:
        socket.create_server(("", port)).close()
    except OSError as error:
        raise OSError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another."
        ) from None


def dispatcher(port: int) -> Any:
    _check_free(port)
    schemes.provide("s3")
    # It needs no journal: a save submits its open parts again after a restart.
    return _service.DispatchServer(
        tf_private.DispatcherConfig(
            port=port,
            protocol="grpc",
            # Or a worker would keep the threads and the memory of each job that was stopped.
            gc_dynamic_sharding_jobs=True,
            job_gc_check_interval_ms=1000,
            job_gc_timeout_ms=2000,
            worker_timeout_ms=30_000,
        )
    )


def worker(dispatcher_address: str, port: int, host: str) -> Any:
    """Returns once the dispatcher has the worker. Clients reach it at `host`."""
    _check_free(port)
    schemes.provide("s3")
    return _service.WorkerServer(
        _service.WorkerConfig(
            dispatcher_address,
            worker_address=f"{host}:%port%",
            port=port,
            heartbeat_interval_ms=_HEARTBEAT_MS,
        )
    )
