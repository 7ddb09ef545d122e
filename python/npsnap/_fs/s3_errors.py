"""Tells what kind of failure boto3 has raised, and what the user can do about it."""

import botocore.exceptions as botocore_errors

from npsnap._base import errors
from npsnap._fs.s3_connection import Connection, SettingError

_BROKEN = (
    botocore_errors.ConnectionError,
    botocore_errors.HTTPClientError,
    botocore_errors.IncompleteReadError,
)
# These come with the status 400. The reply to a HEAD has no body, and so no other code than that.
_STALE_TOKEN = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "400")


def status(error: BaseException) -> int:
    if not isinstance(error, botocore_errors.ClientError):
        return 0
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _code(error: Exception) -> str:
    if not isinstance(error, botocore_errors.ClientError):
        return ""
    return str(error.response.get("Error", {}).get("Code"))


def _region(error: Exception) -> str:
    if not isinstance(error, botocore_errors.ClientError):
        return ""
    headers = error.response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return str(headers.get("x-amz-bucket-region", ""))


def is_transient(error: Exception) -> bool:
    number = status(error)  # 409 means that another write is in flight.
    busy = number in (408, 409, 429) or (number >= 500 and number != 501)
    return busy or isinstance(error, _BROKEN) or _code(error) == "RequestTimeout"


def is_refusal(error: Exception) -> bool:
    """Whether other credentials might succeed."""
    return status(error) in (401, 403) or _code(error) in _STALE_TOKEN


def _remedy_for_refusal(connection: Connection | None) -> str:
    if connection and connection.is_anonymous:
        return " boto3 has found no AWS credentials, so this was asked anonymously. Give it some."
    remedy = " Check the AWS credentials and the bucket's policy."
    if connection and not connection.payer:
        remedy += " If the bucket is requester-pays, set AWS_REQUEST_PAYER=requester."
    return remedy


def explained(path: str, error: Exception, connection: Connection | None) -> Exception:
    """Our error for it."""
    kind: type[errors.Error]
    if isinstance(error, botocore_errors.ParamValidationError) or _code(error) == "NoSuchBucket":
        return errors.make(
            errors.InvalidArgumentError,
            f"{path} names no bucket that exists, or no key. Check it, and AWS_ENDPOINT_URL.",
        )
    if isinstance(error, FileNotFoundError) or status(error) == 404:
        kind, remedy = errors.NotFoundError, ""
    elif isinstance(error, SettingError):
        kind, remedy = errors.FailedPreconditionError, ""
    elif status(error) == 301:
        kind = errors.FailedPreconditionError
        remedy = (
            f" The bucket is in {_region(error) or 'another region'}. Unset AWS_ENDPOINT_URL, or "
            "name the endpoint there."
        )
    elif is_refusal(error):
        kind, remedy = errors.PermissionDeniedError, _remedy_for_refusal(connection)
    else:
        kind = errors.UnavailableError
        remedy = " Check the path and AWS_ENDPOINT_URL, and try again."
    return errors.make(kind, f"{path}: {str(error).rstrip('.')}.{remedy}")
