"""The store for s3://. Its calls are made with boto3 and retried within a bound."""

import contextlib
import functools
import io
import math
import os
import random
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import botocore.exceptions as botocore_errors
from boto3.s3.transfer import TransferConfig

from npsnap._base.log import logger
from npsnap._fs import s3_connection, s3_errors
from npsnap._fs.s3_errors import status

_T = TypeVar("_T")

_PATIENCE_S = 30.0
# Executors refuse work once the interpreter has begun to exit, and a save goes on through that.
_TRANSFER = TransferConfig(
    use_threads=False, multipart_threshold=1 << 30, multipart_chunksize=256 << 20
)
_PIECE = 1 << 20
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d*)")
_jitter = random.SystemRandom()  # Leaves the user's seeded generator alone.
closing = threading.Event()  # Once set, nothing is tried again.


def _client() -> Any:
    return s3_connection.current().client


def _object(path: str) -> dict[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def _pages(path: str, **options: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    bucket, key = _object(path).values()
    prefix = key.rstrip("/") + "/" if key else ""
    paginator = _client().get_paginator("list_objects_v2")
    for page in paginator.paginate(Bucket=bucket, Prefix=prefix, **options):
        yield prefix, page


def _retried(call: Callable[..., _T]) -> Callable[..., _T]:
    """Makes a call that can safely be repeated outlast a fault, and raise our errors."""

    @functools.wraps(call)
    def retried(path: str, *arguments: Any) -> _T:
        deadline, longest, has_new_keys = math.inf, 0.05, False
        while True:
            connection = None
            try:
                connection = s3_connection.current()
                return call(path, *arguments)
            except Exception as error:
                is_stale = s3_errors.is_refusal(error) and not has_new_keys
                if connection and is_stale and not connection.renews_itself:
                    s3_connection.retire(connection)
                    has_new_keys = True
                    continue
                deadline = min(deadline, time.monotonic() + _PATIENCE_S)  # From the first fault.
                again = s3_errors.is_transient(error) and time.monotonic() < deadline
                if not again or closing.wait(_jitter.uniform(0, longest)):
                    raise s3_errors.explained(path, error, connection) from error
            longest = min(2 * longest, 4)

    return retried


def _read_range(path: str, offset: int, size: int) -> tuple[bytes, bool]:
    """The first bytes of a range, and whether the object ends where the reply does.

    A server may answer with another range, or with the whole object.
    """
    bucket, key = _object(path).values()
    try:
        reply = s3_connection.current().get(bucket, key, f"bytes={offset}-{offset + size - 1}")
    except botocore_errors.ClientError as error:
        if status(error) == 416:  # The range starts past the end.
            return b"", True
        raise
    at, reaches_end, pieces = 0, True, []
    with contextlib.closing(reply["Body"]) as body:
        if sent := _CONTENT_RANGE.match(reply.get("ContentRange", "")):
            at, reaches_end = int(sent[1]), int(sent[2]) + 1 >= int(sent[3] or 2**64)
        is_placed = sent or reply["ResponseMetadata"]["HTTPStatusCode"] == 200
        if not is_placed or at > offset:
            raise OSError(f"the server has sent other bytes than those from {offset} on")
        for piece in body.iter_chunks(_PIECE):
            pieces.append(piece[max(offset - at, 0) : offset + size - at])
            if (at := at + len(piece)) >= offset + size:
                break
    return b"".join(pieces), reaches_end


@_retried
def read(path: str, offset: int, size: int) -> bytes:
    """Fewer bytes only at the object's end."""
    data, has_ended = b"", False
    while len(data) < size and not has_ended:
        more, has_ended = _read_range(path, offset + len(data), size - len(data))
        if not more and not has_ended:
            raise OSError("the server has sent no bytes")
        data += more
    return data


def access(path: str) -> str:
    """For core/s3/direct_read.cc, the lines of its Access; nothing if boto3 must read."""
    try:
        return "\n".join(s3_connection.current().access(_object(path)["Bucket"]))
    except Exception:  # A provider of keys may raise anything.
        return ""  # The read then meets the same error, and explains it.


@_retried
def stat(path: str) -> tuple[int, int, bool]:
    """The size, the time in nanoseconds, and whether it is a folder."""
    try:
        if _object(path)["Key"].strip("/"):
            head = _client().head_object(**_object(path))
            return (
                head["ContentLength"],
                int(head["LastModified"].timestamp() * 1e9),
                path.endswith("/"),
            )
    except botocore_errors.ClientError as error:
        if status(error) != 404:
            raise
    # A page may be empty and have a next one, as where many keys were deleted.
    for _, page in _pages(path, MaxKeys=1):
        if page.get("Contents") or not _object(path)["Key"]:
            return 0, 0, True
    raise FileNotFoundError("there is no such object")


@_retried
def names_in(path: str, folders_only: bool = False) -> list[str]:
    return [
        name.removeprefix(prefix)
        for prefix, page in _pages(path, Delimiter="/")
        for name in [item["Key"] for item in page.get("Contents", []) if not folders_only]
        + [item["Prefix"] for item in page.get("CommonPrefixes", [])]
    ]


@_retried
def upload(path: str, descriptor: int) -> None:
    with io.FileIO(os.dup(descriptor)) as spool:
        spool.seek(0)
        _client().upload_fileobj(spool, **_object(path), Config=_TRANSFER)


def _put_if_absent(path: str, data: bytes) -> bool:
    try:
        _client().put_object(**_object(path), Body=data, IfNoneMatch="*")
    except botocore_errors.ClientError as error:
        if status(error) != 412:
            raise
        return False
    return True


@_retried
def _can_create(path: str) -> bool:
    """Some servers ignore the condition of such a write, which only a trial shows."""
    known, bucket = s3_connection.current().creates_if_absent, _object(path)["Bucket"]
    if bucket not in known:
        trial = f"{os.path.dirname(path)}/.trial.{secrets.token_hex(4)}.tmp"
        try:
            _put_if_absent(trial, b"")
            known[bucket] = not _put_if_absent(trial, b"")
        except botocore_errors.ClientError as error:
            if status(error) != 501:
                raise
            known[bucket] = False
        finally:
            with contextlib.suppress(botocore_errors.BotoCoreError, botocore_errors.ClientError):
                _client().delete_object(**_object(trial))
        if not known[bucket]:
            logger.warning(
                "tfsnap: the server of s3://%s does not honour If-None-Match, so two saves that "
                "start on one path at the same moment may mix. Start one at a time, or upgrade "
                "the server.",
                bucket,
            )
    return known[bucket]


@_retried
def _create(path: str, data: bytes) -> bool:
    if _put_if_absent(path, data):
        return True
    # The retry of a request that had succeeded is refused too.
    return bytes(_client().get_object(**_object(path))["Body"].read()) == data


def create(path: str, data: bytes) -> bool | None:
    return _create(path, data) if _can_create(path) else None


@_retried
def write(path: str, data: bytes) -> None:
    _client().upload_fileobj(io.BytesIO(data), **_object(path), Config=_TRANSFER)


def move(path: str, target: str) -> None:
    copy(path, target)
    if path != target:
        delete(path)


def make_folder(path: str) -> None:
    """There are no folders, only keys with slashes."""


@_retried
def copy(path: str, target: str) -> None:
    _client().copy(_object(path), **_object(target), Config=_TRANSFER)


@_retried
def delete(path: str) -> None:
    _client().delete_object(**_object(path))


def _delete_together(bucket: str, keys: list[str]) -> None:
    try:
        reply = _client().delete_objects(
            Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]}
        )
    except botocore_errors.ClientError as error:
        if status(error) not in (400, 501):
            raise
        # This call must have a checksum, and older servers know only the one that boto3 dropped.
        for key in keys:
            _client().delete_object(Bucket=bucket, Key=key)
    else:
        if reply.get("Errors"):
            raise OSError(reply["Errors"][0].get("Message"))


@_retried
def delete_all(path: str) -> None:
    for _, page in _pages(path):
        if keys := [item["Key"] for item in page.get("Contents", [])]:
            _delete_together(_object(path)["Bucket"], keys)
