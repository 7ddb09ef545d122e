"""boto3's client for this process, and how the kernels can make the same requests."""

import os
import re
import threading
import urllib.parse
from typing import Any, NamedTuple

import boto3
import botocore
import botocore.config
import botocore.credentials
import botocore.httpsession
import botocore.session

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=.*?/\d{8}/([^/]+)/s3/aws4_request")


class SettingError(ValueError):
    """The environment has a value that makes no sense."""


class _Route(NamedTuple):
    url: str  # Up to the key.
    region: str


def _optional_checksums() -> dict[str, str]:
    """From 1.36 on, boto3 sends checksums that older servers reject. Our files have their own."""
    known = botocore.config.Config.OPTION_DEFAULTS
    options = ("request_checksum_calculation", "response_checksum_validation")
    return {
        name: "when_required"
        for name in options
        if name in known and f"AWS_{name.upper()}" not in os.environ
    }


def _payer() -> str:
    """It costs the user money, so it is never assumed. boto3 has no setting for it."""
    payer = os.environ.get("AWS_REQUEST_PAYER", "")
    if payer not in ("", "requester"):
        raise SettingError(f"AWS_REQUEST_PAYER is {payer!r}. Set it to 'requester', or unset it")
    return payer


class Connection:
    """The settings and the credentials, as they were when it was made. Thread-safe."""

    def __init__(self) -> None:
        session = boto3.Session()
        self.payer = _payer()
        self._credentials = session.get_credentials()
        self.is_anonymous = self._credentials is None
        # boto3's own retries end within a second, share one quota, and miss a body that breaks off.
        config = botocore.config.Config(
            **_optional_checksums(),
            **({"signature_version": botocore.UNSIGNED} if self.is_anonymous else {}),
            max_pool_connections=64,
            connect_timeout=10,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 1},
        )
        # S3_ENDPOINT is tensorflow-io's name for it.
        endpoint = None if os.environ.get("AWS_ENDPOINT_URL") else os.environ.get("S3_ENDPOINT")
        self.client = session.client("s3", endpoint_url=endpoint or None, config=config)
        self.client.meta.events.register("before-call.s3", self._name_payer)
        self.client.meta.events.register("before-send.s3.GetObject", self._note_request)
        self._certificates = (
            botocore.session.get_session().get_config_variable("ca_bundle")
            or os.environ.get("REQUESTS_CA_BUNDLE")
            or botocore.httpsession.get_cert_path(True)
        )
        self._last = threading.local()
        self._routes: dict[str, _Route] = {}
        self.creates_if_absent: dict[str, bool] = {}  # By bucket, once that has been tried.

    @property
    def renews_itself(self) -> bool:
        """So do the keys of a role. Those from a file or the environment are read only once."""
        return isinstance(self._credentials, botocore.credentials.RefreshableCredentials)

    def _name_payer(self, params: dict[str, Any], **_: Any) -> None:
        if self.payer:
            params["headers"]["x-amz-request-payer"] = self.payer

    def _note_request(self, request: Any, **_: Any) -> None:
        self._last.request = request

    def get(self, bucket: str, key: str, byte_range: str) -> dict[str, Any]:
        """Also notes where the request has gone in the end, after any change of region."""
        reply: dict[str, Any] = self.client.get_object(Bucket=bucket, Key=key, Range=byte_range)
        request, quoted = self._last.request, urllib.parse.quote(key)
        scope = _SCOPE.match(os.fsdecode(request.headers.get("Authorization", "")))
        # The kernels cannot sign as directory buckets and multi-region access points demand.
        if request.url.endswith(quoted) and (scope or self.is_anonymous):
            self._routes[bucket] = _Route(
                request.url.removesuffix(quoted), scope[1] if scope else ""
            )
        return reply

    def access(self, bucket: str) -> list[str]:
        """The fields of Access in core/s3/direct_read.cc; none before a `get` has succeeded."""
        if bucket not in self._routes:
            return []
        keys = ["", "", ""]
        if not self.is_anonymous:
            frozen = self._credentials.get_frozen_credentials()
            keys = [frozen.access_key, frozen.secret_key, frozen.token or ""]
        return [*self._routes[bucket], *keys, self.payer, self._certificates]


_lock = threading.Lock()
_current: Connection | None = None


def current() -> Connection:
    global _current
    with _lock:
        _current = _current or Connection()
        return _current


def retire(connection: Connection) -> None:
    """Has the next call look for credentials again, unless another thread has seen to that."""
    global _current
    with _lock:
        if _current is connection:
            _current = None


def forget() -> None:
    """For when no other thread is in a call."""
    global _lock, _current
    _lock, _current = threading.Lock(), None


# A child that shared its parent's connections would get the replies to another's requests.
os.register_at_fork(after_in_child=forget)
