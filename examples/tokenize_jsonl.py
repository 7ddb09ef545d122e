"""Tokenises JSON Lines with plain Python on every core, is killed, and goes on.

    python examples/tokenize_jsonl.py

With no arguments it writes the standard library's source as JSON Lines, runs itself on that, kills
that run partway, and runs itself again. To use it on your own files, which need a "text" key:

    python examples/tokenize_jsonl.py --files='data/*.jsonl' --snapshot=tokens
"""

import argparse
import json
import re
import subprocess
import sys
import sysconfig
import tempfile
import zlib
from pathlib import Path

VOCABULARY = 50_000


def tokenize(record: dict[str, str]) -> dict[str, list[int]]:
    """Any tokenizer will do here, such as `{"tokens": tokenizer.encode(record["text"]).ids}`."""
    words = re.findall(r"\w+|\S", record["text"])
    return {"tokens": [zlib.crc32(word.encode()) % VOCABULARY for word in words]}


def save(files: str, snapshot: str) -> None:
    import tfsnap

    dataset = tfsnap.from_files(files, tokenize)
    job = tfsnap.distributed_save(
        dataset, snapshot, resume=True, max_errors=10, metadata={"vocabulary": VOCABULARY}
    )
    print(f"Starting, with {job.progress().elements:,} documents saved already.", flush=True)
    batch = next(iter(tfsnap.load(snapshot).padded_batch(8)))
    print(f"The first batch is there, with the shape {batch['tokens'].shape}.", flush=True)
    job.wait()
    done = job.progress()
    print(f"Finished, with {done.elements:,} documents and {done.skipped} bad line(s) left out.")


def demonstrate(folder: Path) -> None:
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = [text for file in sources for text in file.read_text("utf-8").split("\n\n")]
    lines = [json.dumps({"text": text}) for text in texts] * 3
    (folder / "corpus.jsonl").write_text("\n".join([*lines, '{"text": "cut sho']))
    print(f"The file has {len(lines):,} documents, and a last line that is cut short.", flush=True)

    command = [sys.executable, __file__, f"--files={folder}/*.jsonl", f"--snapshot={folder}/tokens"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout
        print(first.stdout.readline(), first.stdout.readline(), "Killing it.", sep="", flush=True)
        first.kill()
    subprocess.run(command, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files")
    parser.add_argument("--snapshot", default="tokens")
    arguments = parser.parse_args()
    if arguments.files:
        save(arguments.files, arguments.snapshot)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            demonstrate(Path(scratch))
