"""Reading from an S3 server on loopback, with and without added latency."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import tfsnap
from harness import epoch, medians, report, saved, workload


def s3(folder: Path) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from s3_server import S3Server

    local = Path(saved(folder, "tokens"))
    with S3Server() as server:
        os.environ.update(server.environment)
        files = [file for file in local.rglob("*") if file.is_file()]
        for file in files:
            server.client.put_object(
                Bucket="bucket", Key=f"tokens/{file.relative_to(local)}", Body=file.read_bytes()
            )

        def delayed(run: Callable[[], None], delay: float) -> None:
            server.delay = delay
            run()

        dataset = tfsnap.load("s3://bucket/tokens")
        for what, view, target in (
            ("in order", dataset, "0.5x"),
            ("shuffled", dataset.global_shuffle(1), "0.33x, 1.5x"),
        ):
            run = epoch(view.batch(256), workload("tokens").count)
            server.bytes_sent = 0
            run()
            read = server.bytes_sent / sum(file.stat().st_size for file in files)

            near, far = medians(*(functools.partial(delayed, run, d) for d in (0, 0.03)))
            report(
                f"Tokens from S3 {what}: 30 ms added, against none",
                f"{near / far:.2f}x ({far:.2f} s against {near:.2f} s), "
                f"reading {read:.2f}x its bytes",
                target,
            )
