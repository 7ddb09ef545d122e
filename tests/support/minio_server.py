"""MinIO on loopback. Unlike moto, it checks signatures, and it is fast."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import boto3
import botocore.exceptions

PROGRAM = shutil.which("minio") or shutil.which(
    Path(__file__).parents[2] / ".tools/minio/bin/minio"
)
_KEY, _SECRET = "tester", "a secret/with+signs"


class Minio:
    """Has the bucket "bucket", and keeps it in `folder`."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        settings = {"ROOT_USER": _KEY, "ROOT_PASSWORD": _SECRET, "UPDATE": "off", "BROWSER": "off"}
        self._process = subprocess.Popen(
            [PROGRAM, "server", "--quiet", "--address", address, "--certs-dir", folder, folder],
            env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.endpoint = f"http://{address}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.session = boto3.Session(_KEY, _SECRET, region_name="us-east-1")
        self.client = self.session.client("s3", endpoint_url=self.endpoint)

    def __enter__(self):
        for tries_left in reversed(range(50)):
            try:
                self.client.create_bucket(Bucket="bucket")
                return self
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                if not tries_left or self._process.poll() is not None:
                    self.__exit__()
                    raise
                time.sleep(0.1)

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
