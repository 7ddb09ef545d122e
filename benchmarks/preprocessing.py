"""Saving with plain Python, from files to a finished snapshot."""

import collections
import contextlib
import functools
import itertools
import json
import multiprocessing
import shutil
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer

import tfsnap
from contenders import tokenizing
from harness import PEERS_PYTHON, REPEATS, median_of, medians, report, versus

_MEGABYTES, _FILES = 64, 4


def _documents() -> Iterator[str]:
    """The installed libraries' source, in pieces of 100 lines."""
    for file in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        lines = file.read_text(errors="replace").splitlines(keepends=True)
        yield from ("".join(lines[i : i + 100])[:20_000] for i in range(0, len(lines), 100))


@functools.cache
def _corpus(folder: Path) -> dict[str, list[str]]:
    sizes = itertools.accumulate(map(len, _documents()))
    count = next(n for n, size in enumerate(sizes) if size > _MEGABYTES * 1e6)
    records = [{"id": n, "text": text} for n, text in zip(range(count), _documents(), strict=False)]
    for n in range(_FILES):
        lines = (json.dumps(record) + "\n" for record in records[n::_FILES])
        (folder / f"{n}.jsonl").write_text("".join(lines))
        pq.write_table(pa.Table.from_pylist(records[n::_FILES]), folder / f"{n}.parquet")
    return {
        kind: [f"{folder}/{n}.{suffix}" for n in range(_FILES)]
        for kind, suffix in {"JSON Lines": "jsonl", "Parquet": "parquet"}.items()
    }


def _saver(folder: Path, make: Callable[[], Any]) -> Callable[[], None]:
    return lambda: tfsnap.distributed_save(make(), folder / "out").wait()


def _tidy(folder: Path) -> None:
    shutil.rmtree(folder / "out", ignore_errors=True)


def _stored_tokenizer(folder: Path) -> str:
    Tokenizer.from_pretrained("openai-community/gpt2").save(f"{folder}/gpt2.json")
    return f"{folder}/gpt2.json"


def _tokens(stored: str, files: list[str]) -> Any:
    def encode(batch: Any) -> Any:
        return {"tokens": tokenizing.encode(stored, batch["text"])}

    return tfsnap.from_files(files, encode, columns=["text"], batch_size=1000)


def tokenize(folder: Path) -> None:
    stored = _stored_tokenizer(folder)
    tokens = functools.partial(_tokens, stored)

    def ours(files: list[str]) -> tuple[float, int]:
        start = time.perf_counter()
        _saver(folder, lambda: tokens(files))()
        seconds = time.perf_counter() - start
        batches = tfsnap.load(folder / "out").ragged_batch(1000)
        return seconds, sum(len(batch["tokens"].values) for batch in batches)

    def peer(name: str, files: list[str]) -> tuple[float, int]:
        script = Path(__file__).with_name("contenders") / "tokenizing.py"
        command = [PEERS_PYTHON.value, "-P", script, name, stored, folder / "out", *files]
        *_, seconds, count = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
        return float(seconds), int(count)

    peers = {name: functools.partial(peer, name) for name in ("datasets", "litdata", "alone")}
    for kind, files in _corpus(folder).items():
        times, counts = collections.defaultdict(list), set()
        for name, run in [*({"tfsnap": ours} | peers).items()] * REPEATS.value:
            seconds, count = run(files)
            times[name].append(seconds), counts.add(count), _tidy(folder)
        assert len(counts) == 1, counts
        own = median_of(times.pop("tfsnap"))
        for name, taken in times.items():
            report(f"Tokenise {kind}, against {name}", versus(own, median_of(taken)))

    start = time.perf_counter()
    job = tfsnap.distributed_save(tokens(_corpus(folder)["JSON Lines"]), folder / "out")
    next(iter(tfsnap.load(folder / "out").padded_batch(32)))
    report("From `from_files` to the first batch", f"{time.perf_counter() - start:.1f} s")
    job.cancel(), _tidy(folder)


def tokenize_memory(folder: Path) -> None:
    tokens, peaks = functools.partial(_tokens, _stored_tokenizer(folder)), []
    for times_over in (1, 10):
        large = folder / "large.jsonl"
        large.write_bytes(
            b"".join(Path(f).read_bytes() for f in _corpus(folder)["JSON Lines"]) * times_over
        )
        idle = psutil.Process().memory_info().rss
        job, peak = tfsnap.distributed_save(tokens([str(large)]), folder / "out"), 0
        while not job.done():
            with contextlib.suppress(psutil.NoSuchProcess):
                processes = [psutil.Process(), *psutil.Process().children()]
                peak = max(peak, sum(process.memory_info().rss for process in processes) - idle)
            time.sleep(0.1)
        job.wait(), peaks.append(f"{peak / 1e6:.0f} MB"), _tidy(folder)
    report("Peak memory with helpers, for that input and ten times it", " and ".join(peaks))


def plain_python(folder: Path) -> None:
    def count_letters(record: Any) -> Any:
        counts = [0] * 64
        for before, letter in itertools.pairwise(record["text"]):
            counts[(ord(before) * 31 + ord(letter)) % 64] += 1
        return counts

    files = _corpus(folder)["JSON Lines"]

    def loop(share: list[str] = files) -> None:
        for file in share:
            with open(file) as lines:
                collections.deque((count_letters(json.loads(line)) for line in lines), 0)

    def two_loops() -> None:
        fork = multiprocessing.get_context("fork")
        processes = [fork.Process(target=loop, args=[files[n::2]]) for n in range(2)]
        for step in (fork.Process.start, fork.Process.join):
            collections.deque(map(step, processes), 0)

    tidy = functools.partial(_tidy, folder)
    ours = _saver(folder, lambda: tfsnap.from_files(files, count_letters))
    own, one, two = medians(ours, loop, two_loops, tidy=tidy)
    report("A function in pure Python, against a loop", versus(own, one))
    report("The same, against a loop in each of two processes", versus(own, two))

    many = _corpus(folder)["Parquet"] * 10
    ours = _saver(folder, lambda: tfsnap.from_files(many))
    times = medians(ours, lambda: [pq.read_table(file).num_rows for file in many], tidy=tidy)
    report("640 MB of Parquet with no function, against pyarrow's reading it", versus(*times))
