"""moto's S3 server on loopback, behind a proxy that can add latency and faults."""

import collections
import contextlib
import http.client
import http.server
import os
import socket
import subprocess
import sys
import threading
import time
import types
from pathlib import Path
from unittest import mock

import boto3

from npsnap._fs import s3_connection


class _Proxy(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        owner.requests.append((self.command, self.path))
        time.sleep(owner.delay)
        if stall := owner.stall:
            stall.clients.append(self.headers.get("User-Agent", ""))
            stall.over.wait()
        if owner.is_old and any("checksum" in name.lower() for name in self.headers):
            return self.send_error(400)
        fault = owner.take_fault() if self.command == "GET" and "/chunks/" in self.path else None
        if fault == "busy" or owner.is_down(self.path):
            return self.send_error(503)
        if own := owner.intercept(self):
            return self.reply(*own)
        upstream = http.client.HTTPConnection("127.0.0.1", owner.moto_port, timeout=60)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers)
        reply = upstream.getresponse()
        data = reply.read()
        upstream.close()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(BrokenPipeError):  # Some tests end their client in a call.
            self.wfile.write(data[: len(data) // 2] if fault == "short" else data)
        self.close_connection = fault == "short"

    def reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


def upload(client, folder, prefix, bucket="bucket"):
    """Copies a folder into a bucket, and returns its path there."""
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        key = f"{prefix}/{file.relative_to(folder)}"
        client.put_object(Bucket=bucket, Key=key, Body=file.read_bytes())
    return f"s3://{bucket}/{prefix}"


@contextlib.contextmanager
def in_use(server):
    """Starts a server, and has this process's s3:// paths go to it."""
    with server, mock.patch.dict(os.environ, server.environment):
        s3_connection.forget()
        yield server


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


class S3Server:
    """Has the bucket "bucket". Each of `faults`, "busy" or "short", spoils one read of a chunk.

    Any request for whose path `is_down` holds gets a 503. While it `is_old`, it rejects the
    checksums that boto3 sends from 1.36 on. `intercept` may change a request's `headers`, or answer
    it with a status, headers and a body.
    """

    def __init__(self):
        self.delay, self.faults = 0.0, collections.deque()
        self.is_down, self.stall = lambda path: False, None
        self.intercept = lambda request: None
        self.is_old, self.requests = False, collections.deque(maxlen=10_000)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.moto_port = free.getsockname()[1]
        command = [
            sys.executable,
            "-m",
            "moto.server",
            "-H",
            "127.0.0.1",
            "-p",
            str(self.moto_port),
        ]
        self._moto = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._proxy = _Server(("127.0.0.1", 0), _Proxy)
        self._proxy.owner = self
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{self._proxy.server_port}"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "S3_ENDPOINT": endpoint,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )

    @contextlib.contextmanager
    def stalled(self):
        """Answers nothing meanwhile, and lists the clients that have asked."""
        stall = self.stall = types.SimpleNamespace(clients=[], over=threading.Event())
        try:
            yield stall.clients
        finally:
            self.stall = None
            stall.over.set()

    def take_fault(self):
        try:
            return self.faults.popleft()
        except IndexError:
            return None

    def __enter__(self):
        while self._moto.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.moto_port)) == 0:
                    break
            time.sleep(0.1)
        self.client.create_bucket(Bucket="bucket")
        return self

    def __exit__(self, *_):
        self._proxy.shutdown()
        self._proxy.server_close()
        self._moto.kill()
        self._moto.wait()
