"""Reading from object stores on loopback: throughput, latency, bytes fetched, and the cache."""

import concurrent.futures
import contextlib
import functools
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.fs
import tensorflow as tf

import tfsnap
from harness import epoch, medians, report, saved, workload
from tfsnap._fs.s3 import _forget_clients

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import gcs_stand_in
from minio_server import Minio
from s3_server import S3Server, upload

_ORDERS: dict[str, Callable[[tfsnap.Dataset], tf.data.Dataset]] = {
    "in order": lambda dataset: dataset.batch(256),
    "shuffled": lambda dataset: dataset.global_shuffle(1).batch(256),
}
_CLIENT_THREADS = 8


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _use(server: Minio | S3Server) -> None:
    os.environ.update(server.environment)
    _forget_clients()  # Like any of boto3's, they keep the endpoint that they were made with.


@contextlib.contextmanager
def _busy_python(shares: list[float]) -> Iterator[None]:
    """Keeps a Python thread busy, and notes the share of its time that it waits for the GIL."""
    done = threading.Event()

    def spin() -> None:
        start = time.perf_counter_ns()
        while not done.is_set():
            pass
        running, runnable, _ = map(int, Path("/proc/thread-self/schedstat").read_text().split())
        shares.append(max(1 - (running + runnable) / (time.perf_counter_ns() - start), 0))

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _clients(server: Minio, sizes: dict[str, int]) -> dict[str, Callable[[], object]]:
    """Each fetches all the files, and does nothing with them."""
    arrow = pyarrow.fs.S3FileSystem(endpoint_override=server.endpoint, region="us-east-1")

    def curl(piece: int | None = None) -> Callable[[], object]:
        requests = []
        for key, size in sizes.items():
            place = {"Bucket": "bucket", "Key": key}
            url = server.client.generate_presigned_url("get_object", place)
            request = f'url="{url}"\noutput={os.devnull}\nfail\nnoproxy=*\n'
            starts = range(0, size, piece or size)
            requests += [f"{request}range={at}-{at + starts.step - 1}\n" for at in starts]
        random.Random(0).shuffle(requests)
        command = ["curl", "--no-progress-meter", "--parallel", "--parallel-immediate"]
        command += ["--parallel-max", str(_CLIENT_THREADS), "--config", "-"]
        config = "next\n".join(requests)
        return lambda: subprocess.run(command, input=config, text=True, check=True)

    def on_threads(fetch: Callable[[str], int]) -> int:
        with concurrent.futures.ThreadPoolExecutor(_CLIENT_THREADS) as threads:
            return sum(threads.map(fetch, sizes))

    return {
        "curl": curl(),
        "curl, in a shuffle's pieces of 256 KiB": curl(256 << 10),
        "pyarrow": lambda: on_threads(
            lambda key: len(arrow.open_input_file(f"bucket/{key}").read_buffer())
        ),
        "boto3": lambda: on_threads(
            lambda key: len(server.client.get_object(Bucket="bucket", Key=key)["Body"].read())
        ),
    }


def s3(folder: Path) -> None:
    count = 4 * workload("tokens").count
    tokens = tfsnap.load(saved(folder, "tokens"))
    local = Path(saved(folder, "more-tokens", lambda: tokens.repeat(4)))
    with Minio(folder / "minio") as server:
        _use(server)
        upload(server.client, local, "tokens")
        os.sync()
        sizes = {f"tokens/chunks/{f.name}": f.stat().st_size for f in local.glob("chunks/*")}
        clients = _clients(server, sizes)
        remote = tfsnap.load("s3://bucket/tokens")
        readers: dict[str, Callable[[], object]] = {}
        for order, batches in _ORDERS.items():
            readers[f"{order}, read in a graph"] = functools.partial(
                batches(remote).reduce, 0, lambda rows, batch: rows + tf.shape(batch)[0]
            )
        readers["in order, read in a Python loop"] = epoch(remote.batch(256), count)
        readers["in a Python loop with no work beside it"] = epoch(remote.batch(256), count)
        gil: dict[str, list[float]] = {name: [] for name in clients | readers}

        def beside_python(name: str) -> None:
            with contextlib.nullcontext() if "no work" in name else _busy_python(gil[name]):
                (clients | readers)[name]()

        timed = medians(*(functools.partial(beside_python, name) for name in gil))
        times = dict(zip(gil, timed, strict=True))
        fastest = min(clients, key=times.__getitem__)
        for name, seconds in times.items():
            report(
                f"MinIO beside a busy Python thread: {'' if name in clients else 'tfsnap '}{name}",
                f"{times[fastest] / seconds:.2f}x {fastest} ({_size(local) / seconds / 1e6:.0f} "
                f"MB/s); {max(gil[name], default=0):.1%} of the GIL",
                "" if name in clients else "0.7x; 10%",
            )


def s3_latency(folder: Path) -> None:
    local, count = Path(saved(folder, "tokens")), workload("tokens").count
    with S3Server() as server:
        _use(server)
        upload(server.client, local, "tokens")

        def delayed(run: Callable[[], None], delay: float) -> None:
            server.delay = delay
            run()

        for order, batches in _ORDERS.items():
            run = epoch(batches(tfsnap.load("s3://bucket/tokens")), count)
            server.bytes_sent = 0
            run()
            read = server.bytes_sent / _size(local)
            near, far = medians(*(functools.partial(delayed, run, d) for d in (0, 0.03)))
            report(
                f"Tokens from S3 {order}: 30 ms added, against none",
                f"{near / far:.2f}x ({far:.2f} s against {near:.2f} s), "
                f"reading {read:.2f}x its bytes",
                "0.5x" if order == "in order" else "0.33x, 1.5x",
            )


def gcs(folder: Path) -> None:
    local, count = Path(saved(folder, "tokens")), workload("tokens").count
    remote, store = gcs_stand_in.url_of(local), gcs_stand_in.library()
    for order, batches in _ORDERS.items():
        store.bytes_fetched()
        epoch(batches(tfsnap.load(remote)), count)()
        fetched = store.bytes_fetched() / _size(local)
        report(f"Bytes that GCS's file system fetches, {order}", f"{fetched:.2f}x", "1.3x")

        cached = tfsnap.load(remote, cache=folder / f"cache {order}")
        again = epoch(batches(cached), count)
        again()
        store.requests_made()
        ours, plain = medians(again, epoch(batches(tfsnap.load(local)), count))
        report(
            f"A later epoch from the cache {order}, against a local snapshot",
            f"{plain / ours:.2f}x, with {store.requests_made()} requests",
            "0.8x, none",
        )
