"""Tokenises files as each peer's docs advise, and prints the seconds and the tokens.

    python tokenizing.py PEER TOKENIZER OUTPUT FILE ...

It runs in the peers' own environment. The clock starts after the imports.
"""

import functools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

os.environ.update(TOKENIZERS_PARALLELISM="false", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

import numpy as np
import pyarrow.parquet as pq
from tokenizers import Tokenizer

CORES, BATCH = len(os.sched_getaffinity(0)), 1000


@functools.cache
def load_tokenizer(file: str) -> Any:
    """The library's fastest call for a batch, which changed in its version 1."""
    tokenizer = Tokenizer.from_file(file)
    if hasattr(tokenizer, "compile"):
        return tokenizer.compile().encode_batch
    return tokenizer.encode_batch_fast


def encode(tokenizer: str, texts: list[str]) -> list[list[int]]:
    return [each.ids for each in load_tokenizer(tokenizer)(texts)]


def batches(file: str) -> Iterator[list[str]]:
    if file.endswith(".parquet"):
        texts = pq.read_table(file, columns=["text"])["text"].to_pylist()
    else:
        with open(file) as lines:
            texts = [json.loads(line)["text"] for line in lines]
    return (texts[i : i + BATCH] for i in range(0, len(texts), BATCH))


def count_tokens(tokenizer: str, batch: int) -> int:
    return sum(map(len, encode(tokenizer, _in_memory[batch])))


_in_memory: list[list[str]] = []


def alone(tokenizer: str, _: str, files: list[str]) -> tuple[float, int]:
    """The texts are in memory and the tokenizer is loaded, and nothing is written."""
    _in_memory.extend(texts for file in files for texts in batches(file))
    load_tokenizer(tokenizer)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        start = time.perf_counter()
        count = functools.partial(count_tokens, tokenizer)
        tokens = sum(pool.imap_unordered(count, range(len(_in_memory))))
        return time.perf_counter() - start, tokens


def hugging_face(tokenizer: str, output: str, files: list[str]) -> tuple[float, int]:
    import datasets

    start = time.perf_counter()
    read = datasets.Dataset.from_parquet if "parquet" in files[0] else datasets.Dataset.from_json
    source = read(files, cache_dir=output)
    result = source.map(
        lambda batch: {"tokens": encode(tokenizer, batch["text"])},
        batched=True,
        num_proc=CORES,
        remove_columns=source.column_names,
    )
    seconds = time.perf_counter() - start
    return seconds, sum(len(chunk.flatten()) for chunk in result.data["tokens"].chunks)


def _for_litdata(tokenizer: str, file: str) -> Iterator[Any]:
    for texts in batches(file):
        yield from map(np.array, encode(tokenizer, texts))


def lit_data(tokenizer: str, output: str, files: list[str]) -> tuple[float, int]:
    import litdata

    start = time.perf_counter()
    litdata.optimize(
        functools.partial(_for_litdata, tokenizer),
        files,
        output,
        chunk_bytes="64MB",
        num_workers=CORES,
        start_method="fork",
    )
    seconds = time.perf_counter() - start
    return seconds, sum(map(len, litdata.StreamingDataset(output)))


if __name__ == "__main__":
    peer = {"alone": alone, "datasets": hugging_face, "litdata": lit_data}[sys.argv[1]]
    print("\n", *peer(sys.argv[2], sys.argv[3], sys.argv[4:]))
