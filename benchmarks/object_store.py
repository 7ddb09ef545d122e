"""Reading from object stores on loopback: throughput, latency, bytes fetched, and the cache."""

import contextlib
import functools
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import tensorflow as tf

import tfsnap
from harness import epoch, medians, report, saved, workload
from npsnap._fs import s3_connection

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))

from gcs_server import GcsServer
from minio_server import Minio
from s3_server import upload

_ORDERS: dict[str, Callable[[tfsnap.Dataset], tf.data.Dataset]] = {
    "in order": lambda dataset: dataset.batch(256),
    "shuffled": lambda dataset: dataset.global_shuffle(1).batch(256),
}
_DELAY_S = 0.05
_COPIES = 8  # Of the tokens, which makes ten of a shuffle's windows.
_CURLS, _LARGE_RANGE, _SHUFFLES_RANGE = 32, 8 << 20, 256 << 10


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@contextlib.contextmanager
def _delayed(server: Minio) -> Iterator[str]:
    """The endpoint of a proxy for the server, to which this process's s3:// paths go."""
    command = [sys.executable, str(Path(__file__).with_name("delay_proxy.py"))]
    command += [server.endpoint.rpartition(":")[2], str(_DELAY_S)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        endpoint = f"http://127.0.0.1:{int(proxy.stdout.readline())}"
        os.environ.update(server.environment, AWS_ENDPOINT_URL=endpoint)
        s3_connection.forget()
        yield endpoint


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


def _curl(urls: dict[str, int], piece: int, at_once: int) -> Callable[[], object]:
    """Fetches files of those sizes in ranges, and does nothing with them."""
    requests = [
        f'url="{url}"\noutput={os.devnull}\nfail\nnoproxy=*\nrange={at}-{at + piece - 1}\n'
        for url, size in urls.items()
        for at in range(0, size, piece)
    ]
    random.Random(0).shuffle(requests)
    command = ["curl", "--no-progress-meter", "--parallel", "--parallel-immediate"]
    command += ["--parallel-max", str(at_once), "--config", "-"]
    return lambda: subprocess.run(command, input="next\n".join(requests), text=True, check=True)


def _noting_cpu(run: Callable[[], object], notes: list[tuple[float, float]]) -> None:
    """Notes the CPU seconds of the client, and those of the server with its proxy."""

    def used() -> tuple[float, float]:
        servers = psutil.Process().children()
        return sum(os.times()[:4]), sum(sum(each.cpu_times()[:2]) for each in servers)

    before = used()
    run()
    after = used()
    notes.append((after[0] - before[0], after[1] - before[1]))


def s3(folder: Path) -> None:
    count = _COPIES * workload("tokens").count
    tokens = tfsnap.load(saved(folder, "tokens"))
    local = Path(saved(folder, "more-tokens", lambda: tokens.repeat(_COPIES)))
    with Minio(folder / "minio") as server, _delayed(server) as endpoint:
        upload(server.client, local, "tokens")
        os.sync()
        sign = server.session.client("s3", endpoint_url=endpoint).generate_presigned_url
        urls = {
            sign("get_object", {"Bucket": "bucket", "Key": f"tokens/chunks/{f.name}"}): (
                f.stat().st_size
            )
            for f in local.glob("chunks/*")
        }
        remote, gil = tfsnap.load("s3://bucket/tokens"), []

        def beside_python() -> None:
            with _busy_python(gil):
                epoch(_ORDERS["in order"](remote), count)()

        clients = {
            f"{_CURLS} curls, ranges of 8 MiB": _curl(urls, _LARGE_RANGE, _CURLS),
            "256 curls, a shuffle's ranges of 256 KiB": _curl(urls, _SHUFFLES_RANGE, 256),
            **{f"tfsnap {name}": epoch(order(remote), count) for name, order in _ORDERS.items()},
            "tfsnap in order, beside a busy Python thread": beside_python,
        }
        cpu: dict[str, list[tuple[float, float]]] = {name: [] for name in clients}
        times = medians(*(functools.partial(_noting_cpu, clients[n], cpu[n]) for n in clients))
        for name, seconds in zip(clients, times, strict=True):
            client, servers = map(statistics.median, zip(*cpu[name], strict=True))
            report(
                f"MinIO with {_DELAY_S * 1000:.0f} ms added: {name}",
                f"{times[0] / seconds:.2f}x ({_size(local) / seconds / 1e6:.0f} MB/s); "
                f"CPU seconds: client {client:.1f}, server {servers:.1f}",
            )
        report("The share of its time that the busy thread waits for the GIL", f"{max(gil):.1%}")


def gcs(folder: Path) -> None:
    local, count = Path(saved(folder, "tokens")), workload("tokens").count
    with GcsServer() as store:
        remote = store.upload(local)
        for order, batches in _ORDERS.items():
            store.bytes_sent = 0
            epoch(batches(tfsnap.load(remote)), count)()
            fetched = store.bytes_sent / _size(local)
            report(f"Bytes that are fetched from GCS, {order}", f"{fetched:.2f}x")

            cached = tfsnap.load(remote, cache=folder / f"cache {order}")
            again = epoch(batches(cached), count)
            again()
            store.requests.clear()
            ours, plain = medians(again, epoch(batches(tfsnap.load(local)), count))
            report(
                f"A later epoch from the cache {order}, against a local snapshot",
                f"{plain / ours:.2f}x, with {len(store.requests)} requests",
            )
