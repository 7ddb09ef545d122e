"""Servers and buckets that behave otherwise than moto's, for boto3's requests and the kernels'."""

import itertools
import re
import threading
import urllib.parse

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from npsnap._fs import files, s3, s3_connection
from s3_server import S3Server, in_use, upload

DATA = np.random.default_rng(0).bytes(3_000_000)
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server():
    with in_use(S3Server()) as running:
        yield running


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    """A new one, since what is known of a bucket is kept. The user's own keys are hidden."""
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr(server, "intercept", lambda request: None)
    monkeypatch.setattr(s3, "_PATIENCE_S", 0)
    s3_connection.forget()
    server.client.create_bucket(Bucket=(name := f"bucket-{next(_numbers)}"))
    files.as_path(f"s3://{name}")
    yield name
    s3_connection.forget()


@pytest.fixture
def through_python(monkeypatch):
    """The chunks that boto3 has read."""
    paths, read = [], s3.read

    def noted(path, *rest):
        paths.extend([path] * ("/chunks/" in path))
        return read(path, *rest)

    monkeypatch.setattr(s3, "read", noted)
    return paths


def error(status, code, region=None):
    fields = f"<Code>{code}</Code><Message>No</Message>"
    if region:
        fields += f"<Region>{region}</Region>"
    return (
        status,
        {"x-amz-bucket-region": region} if region else {},
        f"<Error>{fields}</Error>".encode(),
    )


def put(server, bucket, *keys):
    for key in keys:
        server.client.put_object(Bucket=bucket, Key=key, Body=b"line\n")


def drop_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def part(first, last, status=206, data=DATA):
    last = min(last, len(data) - 1)
    if first > last:
        return error(416, "InvalidRange")
    return status, {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]


ANSWERS = {
    "the whole object": lambda first, last: (200, {}, DATA),
    "the range with a 200": lambda first, last: part(first, last, 200),
    "a wider range": lambda first, last: part(first // 4096 * 4096, last + 4096),
    "a shorter range": lambda first, last: part(first, min(last, first + 400_000)),
}


def answer_ranges(server, answer):
    def intercept(request):
        if "Range" not in request.headers:
            return 200, {"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}, DATA
        return answer(*map(int, re.findall(r"\d+", request.headers["Range"])))

    server.intercept = intercept


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_ranged_read_gives_its_bytes_whatever_range_is_sent(
    answer, server, bucket, through_python
):
    answer_ranges(server, ANSWERS[answer])
    path, end = f"s3://{bucket}/chunks/file", len(DATA)
    for offset, size in (
        (0, 9),
        (5, 9),
        (999_999, 1_500_000),
        (end - 5, 9),
        (end, 9),
        (end + 9, 9),
    ):
        assert s3.read(path, offset, size) == DATA[offset : offset + size]
    through_python.clear()
    with tf.io.gfile.GFile(path, "rb") as file:
        assert b"".join(iter(lambda: file.read(700_001), b"")) == DATA
    assert bool(through_python) == (answer == "a shorter range")


def test_a_range_that_begins_too_late_is_refused(server, bucket):
    path = f"s3://{bucket}/chunks/file"
    answer_ranges(server, part)
    assert s3.read(path, 0, 1) == DATA[:1]
    answer_ranges(server, lambda first, last: part(first + 1, last + 1))
    with pytest.raises(tf.errors.UnavailableError, match=f"{path}: the server has sent other"):
        tf.io.gfile.GFile(path, "rb").read(1)


@pytest.mark.parametrize("refusal", [(400, "ExpiredToken"), (403, "InvalidAccessKeyId")])
def test_keys_that_are_replaced_in_their_file_are_read_again(
    refusal, server, bucket, hundred, through_python, monkeypatch, tmp_path
):
    def rotate(key):
        text = f"[default]\naws_access_key_id = {key}\naws_secret_access_key = secret\n"
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text(text)
        accept(key)

    def accept(key):
        server.intercept = lambda request: (
            f"Credential={key}/" not in request.headers["Authorization"] and error(*refusal)
        )

    path = upload(server.client, hundred, "numbers", bucket)
    drop_keys(monkeypatch)
    rotate("first")
    dataset = tfsnap.load(path)
    assert int(dataset[0]) == 0
    rotate("second")
    assert int(dataset[99]) == 99
    through_python.clear()
    assert ints(dataset) == list(range(100)) and not through_python
    rotate("third")
    assert files.exists(f"{path}/DONE")
    accept("one that nobody has")
    with pytest.raises(tf.errors.PermissionDeniedError, match="Check the AWS credentials"):
        dataset[50]


def test_a_bucket_in_another_region_is_read_by_the_kernels(server, bucket, hundred, through_python):
    def only_in_paris(request):
        if request.path.rstrip("/") == f"/{bucket}":  # The policy allows only the objects.
            return error(403, "AccessDenied")
        if "/eu-west-3/s3/" not in request.headers["Authorization"]:
            return error(400, "AuthorizationHeaderMalformed", region="eu-west-3")

    path = upload(server.client, hundred, "numbers", bucket)
    server.intercept = only_in_paris
    assert ints(tfsnap.load(path)) == list(range(100)) and not through_python

    server.intercept = lambda _: error(301, "PermanentRedirect", region="eu-west-3")
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"in eu-west-3.*AWS_ENDPOINT_URL"):
        tfsnap.load(path)


def test_a_public_bucket_is_read_without_credentials(
    server, bucket, hundred, through_python, monkeypatch
):
    def public(request):
        if "Authorization" in request.headers or request.command not in ("GET", "HEAD"):
            return error(403, "AccessDenied")
        request.headers["Authorization"] = "AWS test:test"  # For moto.

    path = upload(server.client, hundred, "numbers", bucket)
    drop_keys(monkeypatch)
    server.intercept = public
    assert ints(tfsnap.load(path)) == list(range(100)) and not through_python
    with pytest.raises(tf.errors.PermissionDeniedError, match="found no AWS credentials"):
        files.write(f"{path}/more", b"")


def test_a_requester_pays_only_if_it_says_so(server, bucket, through_python, monkeypatch):
    def charges(request):
        is_signed = "x-amz-request-payer" in request.headers["Authorization"]
        if request.headers["x-amz-request-payer"] != "requester" or not is_signed:
            return error(403, "AccessDenied")

    server.intercept, path = charges, f"s3://{bucket}/numbers"
    with pytest.raises(tf.errors.PermissionDeniedError, match="AWS_REQUEST_PAYER=requester"):
        tfsnap.load(path)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "yes")
    with pytest.raises(tf.errors.FailedPreconditionError, match="AWS_REQUEST_PAYER is 'yes'"):
        tfsnap.load(path)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    tfsnap.distributed_save(Dataset.from_tensors(7), path).wait(120)
    assert ints(tfsnap.load(path)) == [7] and not through_python


def test_many_small_reads_are_under_way_at_once_after_one_for_the_index(server, bucket, save):
    rows = np.random.default_rng(0).integers(0, 256, (1600, 32_768), np.uint8)
    local = save(Dataset.from_tensors(rows).unbatch().take(1600), compression=None)  # One part.
    (index,) = (local / "tfsnap/index").iterdir()
    assert index.stat().st_size > 16 << 10
    dataset, together = (
        tfsnap.load(upload(server.client, local, "s", bucket)),
        threading.Barrier(50),
    )
    chunk = (local / "chunks" / index.name).read_bytes()

    def intercept(request):
        if "/chunks/" in request.path:
            together.wait(60)
            return part(*map(int, re.findall(r"\d+", request.headers["Range"])), data=chunk)

    server.intercept, wanted = intercept, list(range(1599, 0, -32))
    server.requests.clear()
    assert np.array_equal(dataset[wanted], rows[wanted])
    assert sum("/index/" in url for _, url in server.requests) == 1


@pytest.mark.parametrize("condition", ["honoured", "ignored", "rejected"])
def test_a_server_without_conditional_writes_is_noticed(condition, server, bucket, caplog):
    def intercept(request):
        if condition == "rejected" and "If-None-Match" in request.headers:
            return error(501, "NotImplemented")
        if condition == "ignored":
            del request.headers["If-None-Match"]

    server.intercept, path = intercept, f"s3://{bucket}/folder/claim"
    assert files.create(path, b"first") and not files.create(path, b"second")
    assert files.read(path) == b"first" and files.names_in(f"s3://{bucket}/folder") == ["claim"]
    assert caplog.text.count("does not honour If-None-Match") == (condition != "honoured")


def test_a_listing_goes_on_past_an_empty_page(server, bucket):
    def empty_at_first(request):
        if "continuation-token=more" in request.path:
            request.path = request.path.replace("continuation-token=more", "")
        elif "list-type" in request.path:
            more = "<IsTruncated>true</IsTruncated><NextContinuationToken>more"
            page = f"<ListBucketResult>{more}</NextContinuationToken></ListBucketResult>"
            return 200, {}, page.encode()

    put(server, bucket, "t/a", "t/b/", "t/b/c/d", "tt/e")
    server.intercept, folder = empty_at_first, f"s3://{bucket}/t"
    assert files.exists(folder) and files.is_folder(folder) and not files.exists(f"{folder}/none")
    assert files.names_in(folder) == ["a", "b"]
    assert tf.io.gfile.glob(f"{folder}/*/*/?") == [f"{folder}/b/c/d"]


def test_a_pattern_matches_as_on_a_local_disk(server, bucket, tmp_path):
    keys = ["a.txt", "b.txt", ".c.txt", "*.txt", "x/a.txt", "x/y/a.txt", "xy/b.csv", "z z/é.txt"]
    put(server, bucket, *keys)
    for file in (tmp_path / key for key in keys):
        file.parent.mkdir(parents=True, exist_ok=True), file.touch()
    patterns = "* *.txt ?.txt [^a].txt [a-b].* \\*.txt */* x*/*.* */a.txt */y/* x x/a.txt no no/*"
    for pattern in patterns.split():
        local = sorted(tf.io.gfile.glob(f"{tmp_path}/{pattern}"))
        expected = [path.replace(str(tmp_path), f"s3://{bucket}") for path in local]
        assert tf.io.gfile.glob(f"s3://{bucket}/{pattern}") == expected, pattern


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (error(503, "SlowDown"), tf.errors.UnavailableError),
        (error(403, "AccessDenied"), tf.errors.PermissionDeniedError),
    ],
)
def test_a_listing_that_fails_is_never_taken_for_an_empty_one(fault, kind, server, bucket, hundred):
    put(server, bucket, "t/a/1.txt", "t/b/2.txt")
    folder, snapshot = f"s3://{bucket}/t", upload(server.client, hundred, "s", bucket)
    dataset = tfsnap.load(snapshot)
    server.client.delete_object(Bucket=bucket, Key="s/tfsnap/manifest")
    server.intercept = lambda request: (
        re.search("prefix=(t/b|s/tfsnap)/", urllib.parse.unquote(request.path)) and fault
    )
    for call in (
        lambda: files.names_in(f"{folder}/b"),
        lambda: files.is_folder(f"{folder}/b"),
        lambda: tfsnap.from_files(f"{folder}/**/*.jsonl"),
        lambda: tf.io.gfile.glob(f"{folder}/b"),
        lambda: Dataset.list_files(f"{folder}/*/*.txt"),
        lambda: list(tfsnap.load(snapshot, dataset.element_spec)),
    ):
        with pytest.raises(kind, match=f"s3://{bucket}/"):
            call()
