"""The kernels' own requests, against a server that checks their signatures."""

import json
import os

import pytest

import minio_server
from common import Dataset
from s3_server import upload

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not minio_server.PROGRAM, reason="Run `make .tools/minio`."),
]

# Prints the sum, and how many reads have gone through Python.
READ = """
    from npsnap._fs import s3
    calls, read = [], s3.read
    s3.read = lambda path, *rest: calls.append(path) or read(path, *rest)
    try:
        total = sum(int(tf.reduce_sum(b)) for b in tfsnap.load(sys.argv[1]).batch(100))
        print(total, sum("/chunks/" in path for path in calls))
    except tf.errors.OpError as error:
        print(type(error).__name__, error.message)
    """


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with minio_server.Minio(tmp_path_factory.mktemp("minio")) as running:
        yield running


def test_no_data_passes_through_python_under_any_credentials(minio, save, processes, tmp_path):
    path = upload(minio.client, save(Dataset.range(1000)), "a b/c+d=é&%20~(1)")
    sts = minio.session.client("sts", endpoint_url=minio.endpoint)
    role = sts.assume_role(RoleArn="arn:xxx:xxx:xxx:xxxx", RoleSessionName="test")["Credentials"]
    (tmp_path / "keys").write_text(json.dumps(role | {"Version": 1}, default=str))
    (tmp_path / "config").write_text(f"[profile p]\ncredential_process = cat {tmp_path}/keys\n")
    keyless = {name: value for name, value in minio.environment.items() if "KEY" not in name}
    profile = keyless | {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_PROFILE": "p"}
    profile["AWS_REQUEST_PAYER"] = "requester"  # That header has to be signed too.
    clean = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    for settings in (minio.environment, profile):
        assert processes.run(READ, path, env=clean | settings).split() == ["499500", "0"]

    wrong = clean | minio.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    refusal = processes.run(READ, path, env=wrong)
    assert refusal.startswith("PermissionDeniedError") and "Check the AWS credentials" in refusal
