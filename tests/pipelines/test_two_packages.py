"""npsnap against tfsnap and stock: the same rows, states and files."""

import collections
import contextlib
import itertools
import json
import random

import numpy as np
import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import ROOT, Dataset, stock_load
from fork_server import without_server
from npsnap._engine import specs
from npsnap._format import protos
from s3_server import S3Server, in_use

ROWS = 90
Pair = collections.namedtuple("Pair", "second first")


def plain(value):
    """An element of either package, as data that `==` compares by type, shape and value."""
    if isinstance(value, tf.RaggedTensor):
        value = npsnap.Ragged(value.values, value.row_splits)
    if isinstance(value, tf.SparseTensor):
        value = npsnap.Sparse(value.indices, value.values, value.dense_shape)
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return type(value).__name__, *map(plain, value)
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.dtype.name, array.shape, array.tolist()


def rows(elements, most=None):
    return [plain(element) for element in itertools.islice(elements, most)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("both") / "rows"
    source = npsnap.from_sequence(
        range(ROWS), lambda n: {"n": n, "text": "x" * (n % 4), "tokens": np.arange(1 + n * 7 % 9)}
    )
    npsnap.save(source, path).wait()
    return path


def random_pipeline(package, path, seed):
    """The same steps for either package. Each shuffle has a seed."""
    chance = random.Random(seed)
    number, pick = chance.randint, chance.choice
    ending = pick(["rows", "batch", "padded", "ragged", "buckets", "pack", "examples", "tokens"])
    columns = {"batch": ["n", "text"]}.get(ending)
    columns = ["tokens"] if ending in ("pack", "examples", "tokens") else columns

    def positional(dataset):
        steps = [
            lambda d: d.global_shuffle(number(0, 9), pick([True, False])),
            lambda d: d.split([0.7, 0.3], number(0, 9))[0],
            lambda d: d.select([number(0, 3) for _ in range(40)]),
            lambda d: d.skip(number(0, 3)),
            lambda d: d.take(number(40, 99)),
            lambda d: d.shard(2, number(0, 1)),
        ]
        for step in chance.sample(steps, number(0, 3)):
            dataset = step(dataset)
        return dataset

    def source():
        return positional(package.load([path] * number(1, 2), columns=columns))

    dataset = source()
    if ending == "pack":
        dataset = positional(package.load(path, columns=columns).pack(number(3, 20)))
    elif columns != ["tokens"] and chance.random() < 0.4:
        zipped = package.Dataset.zip({"a": dataset, "b": source()})
        dataset = pick([zipped, dataset.with_index()]) if ending != "buckets" else dataset
    elif chance.random() < 0.4:
        dataset = package.mix([dataset, source().repeat()], [number(1, 5), 1], number(0, 9))
    later = [
        lambda d: d.shuffle(number(1, 50), number(0, 9)),
        lambda d: d.repeat(pick([2, None])),
        lambda d: d.skip(number(0, 3)),
    ]
    for step in chance.sample(later, number(0, 2)):
        dataset = step(dataset)
    size, drops = number(1, 9), pick([True, False])
    length = len if package is npsnap else tf.size
    dataset = {
        "rows": lambda: dataset.enumerate(size),
        "batch": lambda: dataset.batch(size, drops),
        "padded": lambda: dataset.padded_batch(size, drop_remainder=drops),
        "ragged": lambda: dataset.ragged_batch(size, drops),
        "buckets": lambda: dataset.bucket_by_sequence_length(
            lambda row: length(row["tokens"]), [4], [size, 2]
        ),
        "pack": lambda: dataset.batch(size),
        "examples": lambda: dataset.pack_examples(6 + size, "truncate").batch(3),
        "tokens": lambda: dataset.batch_by_tokens(8 * size, "drop"),
    }[ending]()
    if ending != "rows" and chance.random() < 0.5:
        dataset = dataset.host_shard(number(0, 2), 3)
    return dataset.at_epoch(number(0, 2)) if chance.random() < 0.3 else dataset


@pytest.mark.parametrize("seed", range(60))
def test_a_pipeline_has_the_same_rows_and_its_states_cross_both_ways(seed, path):
    def iterators():
        theirs = tfsnap.ResumableIterator(random_pipeline(tfsnap, path, seed))
        return theirs, iter(random_pipeline(npsnap, path, seed))

    theirs, ours = iterators()
    expected = rows(theirs, 60)
    assert rows(ours, 60) == expected
    taken = random.Random(seed).randint(0, len(expected))
    for stopped, restored in zip(iterators(), reversed(iterators()), strict=True):
        rows(stopped, taken)
        restored.set_state(json.loads(json.dumps(stopped.get_state())))
        assert rows(restored, 60 - taken) == expected[taken:]


def test_epochs_count_alike_and_explain_agrees(path):
    def build(package):
        return package.load(path, columns=["n"]).global_shuffle(1).shuffle(9, 2).batch(4)

    for then in (lambda d: d, lambda d: d.host_shard(1, 2)):
        theirs, ours = then(build(tfsnap)), then(build(npsnap))
        assert [rows(ours) for _ in range(3)] == [rows(theirs) for _ in range(3)]
        assert ours.explain() == theirs.explain()


@pytest.mark.parametrize("compression", [None, "AUTO", "gzip"])
def test_stock_and_tfsnap_read_what_npsnap_saves(compression, tmp_path):
    nested = npsnap.Ragged.from_rows(
        [npsnap.Ragged.from_rows([[n] * n, [7]]) for n in range(30)], np.int64
    )
    arrays = {
        "pair": Pair(np.arange(30.0), ["é" * n for n in range(30)]),
        "tuple": (np.ones((30, 2, 3), np.float16), nested),
    }
    npsnap.save(npsnap.Dataset.from_tensor_slices(arrays), tmp_path / "s", compression).wait()
    for load in (stock_load, tfsnap.load, npsnap.load):
        assert rows(load(tmp_path / "s").batch(30)) == [plain(arrays | {"pair": as_stored(arrays)})]


def as_stored(arrays):
    numbers, texts = arrays["pair"]
    return Pair(numbers, np.array([text.encode() for text in texts], object))


def varied():
    def element(n):
        sparse = tf.SparseTensor([[n % 3]], [tf.cast(n, tf.float32)], [3])
        words = tf.strings.split([tf.strings.as_string(n) + " a b"])
        half = tf.cast(n, tf.bfloat16)
        return Pair({"words": words, "sparse": sparse, "half": half}, (tf.ragged.range([n, 1]), n))

    return Dataset.range(20).map(element)


@pytest.mark.parametrize("writer", ["stock", "stock with gzip", "tfsnap"])
def test_npsnap_reads_what_they_save(writer, tmp_path):
    if writer == "tfsnap":
        tfsnap.distributed_save(varied(), tmp_path / "s").wait()
    else:
        varied().save(str(tmp_path / "s"), "GZIP" if "gzip" in writer else None)
    dataset = npsnap.load(tmp_path / "s")
    assert rows(dataset) == rows(varied()) == rows(dataset[n] for n in range(20))
    assert rows(dataset.batch(6)) == rows(varied().batch(6))


@pytest.mark.parametrize("folder", ["v2/rows", "v2/python", "v3/states/rows", "v3/pools/vectors"])
def test_npsnap_reads_the_golden_snapshots(folder):
    golden = ROOT / "tests/golden" / folder
    assert rows(npsnap.load(golden)) == rows(stock_load(golden)) != []


def test_a_damaged_spec_or_text_is_refused_or_read_but_nothing_else(save):
    encoded = (save(varied()) / "dataset_spec.pb").read_bytes()
    snapshot = collections.namedtuple("Snapshot", "encoded_spec spec_path with_namedtuples")
    text, chance, refused = protos.as_text(a=b'"\\\xff\n', b="NAME"), random.Random(0), 0
    assert protos.from_text(text) == {"a": b'"\\\xff\n', "b": b"NAME"}

    def damaged(data):
        at = chance.randrange(len(data))
        return (
            data[:at] + chance.randbytes(chance.randint(0, 2)) + data[at + chance.randint(0, 2) :]
        )

    for _ in range(3000):
        with contextlib.suppress(ValueError):
            protos.from_text(damaged(text))
        try:
            specs.decode(snapshot(damaged(encoded), "the/path", lambda spec: spec))
        except npsnap.errors.DataLossError as error:
            refused += "the/path" in str(error)
    assert refused > 1000


def test_npsnap_saves_to_s3_and_reads_it_once_through_the_cache(tmp_path, processes):
    code = """
    assert "tensorflow" not in sys.modules
    url, cache = "s3://bucket/rows", sys.argv[1]
    rows = np.arange(100_000).reshape(-1, 20)
    npsnap.save(npsnap.Dataset.from_tensor_slices(rows), url, resume=True).wait()
    got = np.concatenate(list(npsnap.load(url, cache=cache).global_shuffle(1).batch(99)))
    assert np.array_equal(np.sort(got, axis=0), rows) and "tensorflow" not in sys.modules
    """
    with in_use(S3Server()) as server:
        options = {"header": "import sys, numpy as np, npsnap\n", "env": without_server()}
        processes.run(code, tmp_path / "cache", **options)
        assert len(tfsnap.load("s3://bucket/rows")) == 5000
        server.is_down = lambda path: "/chunks/" in path
        processes.run(code.replace("npsnap.save", "# "), tmp_path / "cache", **options)
