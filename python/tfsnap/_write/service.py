"""Asks a tf.data service dispatcher how it is. Stock's own calls retry for an hour, silently."""

import grpc
from google.protobuf import empty_pb2, unknown_fields

from npsnap._base import errors

REACH_S = 10  # For a dispatcher that should be up already.
_GET_WORKERS = "/tensorflow.data.DispatcherService/GetWorkers"


def as_address(address: object) -> str:
    """`host:port`, from that or from a dispatcher's `target`."""
    if isinstance(address, bytes):
        address = address.decode()
    if not isinstance(address, str):
        raise TypeError(f"`data_service_address` must be a string or None; got {address!r}.")
    text = address.strip().removeprefix("grpc://").rstrip("/")
    host, _, port = text.rpartition(":")
    if not host or "://" in host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(
            f"{address!r} is no dispatcher's address. Use host:port or grpc://host:port, or None "
            "to save on threads."
        )
    return text


def count_workers(address: str, timeout: float) -> int:
    """How many workers the dispatcher knows of; some may have died.

    Raises:
        tf.errors.UnavailableError: No dispatcher has answered within `timeout` seconds.
    """
    options = [("grpc.max_reconnect_backoff_ms", 500), ("grpc.use_local_subchannel_pool", 1)]
    try:
        with grpc.insecure_channel(address, options) as channel:
            reply = channel.unary_unary(_GET_WORKERS)(b"", timeout=timeout, wait_for_ready=True)
    except grpc.RpcError as error:
        raise errors.make(
            errors.UnavailableError,
            f"No tf.data service dispatcher answers at {address} ({error.code().name}). Check "
            "the address, and start one with `tfsnap dispatcher`.",
        ) from None
    return len(unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(reply)))
