"""A resume notices edits, `overwrite` replaces only a snapshot, and metadata comes back."""

import argparse
import collections
import functools
import json
import os
import random
import re
import subprocess
import uuid

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, contents, flip_bit, ints, slowly
from npsnap._base import timing
from npsnap._cli import inspection
from npsnap._commit import overwrite, staleness, stored_code
from npsnap._sources.function_hash import function_hash

INT = tf.TensorSpec([], tf.int64)
COUNT = 20  # So few that a busy machine computes them all in the time that a sample has.


def in_op(call, **options):
    return lambda f: Dataset.range(COUNT).map(lambda n: call(f, [n], tf.int64, **options))


KINDS = {
    "from_sequence": lambda f: tfsnap.from_sequence(range(COUNT), f),
    "py_function": in_op(tf.py_function),
    "numpy_function": in_op(tf.numpy_function, stateful=False),
    "from_generator": lambda f: Dataset.from_generator(
        lambda: map(f, range(COUNT)), output_signature=INT
    ),
}


def saved(dataset, path, **options):
    tfsnap.distributed_save(dataset, path, **options).wait(120)
    return ints(tfsnap.load(path))


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_function_is_refused_or_warned_of(kind, tmp_path, caplog):
    make, path = KINDS[kind], tmp_path / "s"

    def plus(k):
        return make(lambda n: np.int64(int(n) + k * (int(n) == COUNT - 1)))

    first = saved(plus(0), path)
    before = contents(path)
    assert saved(plus(0), path, resume=True, overwrite=True) == first
    assert contents(path) == before and "has changed" not in caplog.text
    assert saved(make(lambda n: np.int64(n)), path, resume=True) == first
    assert "code or closure" in caplog.text
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"Python code.*overwrite=True"):
        saved(plus(1), path, resume=True)
    assert contents(path) == before
    assert saved(plus(1), path, resume=True, overwrite=True) == [*range(COUNT - 1), COUNT]


@pytest.mark.parametrize("kind", ["from_sequence", "py_function"])
def test_a_function_with_randomness_is_not_refused(kind, tmp_path):
    def make():
        rng = np.random.default_rng()
        return [lambda n: int(rng.integers(2)), lambda n: uuid.uuid4().int % 2]

    for n in range(2):
        first = saved(KINDS[kind](make()[n]), tmp_path / str(n))
        assert saved(KINDS[kind](make()[n]), tmp_path / str(n), resume=True) == first


def test_two_runs_that_agree_on_a_small_sample_by_chance_are_not_refused(tmp_path):
    def drawing(first):
        return tfsnap.from_sequence(range(9), lambda n: random.getrandbits(50) if n == 1 else first)

    stored = saved(drawing(0), tmp_path / "s")
    assert saved(drawing(1), tmp_path / "s", resume=True) == stored


def test_a_generator_that_ends_sooner_is_refused_and_one_that_is_used_up_is_not(tmp_path):
    numbers = iter(range(9))
    for _ in range(2):
        once = Dataset.from_generator(lambda: numbers, output_signature=INT)
        assert saved(once, tmp_path / "s", resume=True) == [*range(9)]
    with pytest.raises(tf.errors.FailedPreconditionError, match="element 5 of part 0"):
        shorter = Dataset.from_generator(lambda: range(5), output_signature=INT)
        saved(shorter, tmp_path / "s", resume=True)


def test_other_items_are_refused(tmp_path):
    saved(tfsnap.from_sequence([*range(999)]), tmp_path / "s")
    with pytest.raises(tf.errors.FailedPreconditionError, match="differs in its inputs"):
        saved(tfsnap.from_sequence([*range(99), 0, *range(100, 999)]), tmp_path / "s", resume=True)


@pytest.mark.parametrize("in_python", [False, True])
def test_only_a_source_with_other_contents_is_stale(in_python, tmp_path):
    paths = [tmp_path / f"{n}.txt" for n in range(40)]
    for path in paths:
        path.write_text("old")

    def resumed(**options):
        if in_python:
            text = tf.TensorSpec([], tf.string)
            dataset = tfsnap.from_sequence(paths, lambda p: p.read_text(), output_signature=text)
        else:
            dataset = Dataset.from_tensor_slices(list(map(str, paths))).map(tf.io.read_file)
        return saved(dataset, tmp_path / "s", resume=True, **options)

    assert resumed() == [b"old"] * 40
    os.utime(paths[3], (1, 1))
    paths[0].unlink()
    assert resumed() == resumed(overwrite=True) == [b"old"] * 40
    paths[0].write_text("old")
    paths[11].write_text("new")
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"source .* has changed"):
        resumed()
    assert resumed(overwrite=True)[10:12] == [b"old", b"new"]


def test_the_hash_of_code_ignores_where_it_stands():
    def defined(source):
        exec(compile(source, f"cell{len(source)}.py", "exec"), names := {})
        return function_hash(names["f"])

    source = "STOP = {'a', 'b'}\nclass C:\n def m(self): return 1\nc = C()\nf = lambda: (STOP, c)"
    assert defined(source) == defined(f"# A comment.\n\n{source}")
    edits = [source.replace(*edit) for edit in [("'b'", "'c'"), ("return 1", "return 2")]]
    assert len({*map(defined, [source, *edits])}) == 3


def test_a_word_that_the_sample_misses_replaces_the_snapshot(tmp_path):
    words = ["common"] * 5000
    words[1700] = "rare"
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, words)))
    path, known = tmp_path / "s", {"common": 1}

    def run(vocabulary, metadata, **options):
        dataset = tfsnap.from_files(tmp_path / "a.jsonl", lambda word: vocabulary.get(word, 0))
        rows = saved(dataset, path, resume=True, metadata=metadata, **options)
        return rows[1700], tfsnap.load(path).metadata, (path / "tfsnap/plan").read_bytes()

    *_, plan = run(known, known, overwrite=True)
    assert run(known, "other", overwrite=True) == (0, "other", plan)
    before, more = contents(path), known | {"rare": 2}
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"new metadata.*overwrite=True"):
        run(more, more)
    assert contents(path) == before
    assert run(more, more, overwrite=True)[:2] == (2, more)


@pytest.mark.parametrize("kind", KINDS)
def test_both_flags_go_by_what_a_function_reads(kind, tmp_path):
    class Lookup:  # Here, so that no helper imports this module.
        def __init__(self, table, rank=0):
            self.table, self.rank = table, rank

        def __call__(self, n):
            return np.int64(self.find(int(n)))

        def find(self, n):
            return self.table.get(n, n)

    def plan_after(lookup):
        function = lookup.__call__ if kind in ("from_generator", "numpy_function") else lookup
        saved(KINDS[kind](function), tmp_path / "s", resume=True, overwrite=True)
        return (tmp_path / "s/tfsnap/plan").read_bytes()

    assert plan_after(Lookup({})) == plan_after(Lookup({}, rank=1)) != plan_after(Lookup({99: 0}))


def test_a_word_in_a_lookup_table_replaces_the_snapshot(tmp_path):
    for number in (1, 2):
        pairs = tf.lookup.KeyValueTensorInitializer(np.array([1700]), np.array([number]))
        dataset = Dataset.range(5000).map(tf.lookup.StaticHashTable(pairs, 0).lookup)
        assert saved(dataset, tmp_path / "s", resume=True, overwrite=True)[1700] == number


def test_a_function_that_fills_a_cache_keeps_its_snapshot(tmp_path):
    def plan_after(value):
        os.environ["TFSNAP_TEST_VALUE"], cache = value, {}
        dataset = KINDS["py_function"](
            lambda n: cache.setdefault(int(n), int(os.environ["TFSNAP_TEST_VALUE"]))
        )
        saved(dataset, tmp_path / "s", resume=True, overwrite=True)
        del os.environ["TFSNAP_TEST_VALUE"]
        return (tmp_path / "s/tfsnap/plan").read_bytes()

    assert plan_after("1") != plan_after("2") == plan_after("2")


def test_rows_of_two_functions_match_neither(tmp_path):
    def run(bad, **options):
        dataset = tfsnap.from_sequence(range(80), lambda n: n // (n != bad), output_signature=INT)
        return saved(dataset, tmp_path / "s", resume=True, **options)

    with pytest.raises(tf.errors.InvalidArgumentError, match="ZeroDivisionError"):
        run(79)
    assert run(99) == [*range(80)]
    assert run(79, overwrite=True, max_errors=1) == [*range(79)]


def test_a_snapshot_of_an_earlier_release_is_compared_by_the_hash_that_it_has(tmp_path):
    (tmp_path / "tfsnap").mkdir()
    (tmp_path / stored_code.FILE).write_bytes(stored_code.encode(["a"]))
    assert [stored_code.differs(str(tmp_path), [c]) for c in ("a x", "b x")] == [False, True]


VALUES = {
    "a large dict": lambda k: {**dict.fromkeys(range(30_000), 0), "last": k},
    "a large set": lambda k: {*range(30_000), -1 - k},
    "a large array": lambda k: np.append(np.zeros(2**20), k),
    "a deep list": lambda k: functools.reduce(lambda inner, _: [inner], range(40), k),
    "a pattern": lambda k: re.compile("ab"[k]),
    "a deque": lambda k: collections.deque([k]),
    "a default": lambda k: collections.defaultdict(lambda: k),
    "a builtin": lambda k: (abs, len)[k],
    "a dict's method": lambda k: {"a": k}.get,
    "a partial": lambda k: functools.partial(max, k),
    "a tensor": tf.constant,
    "a class's constant": lambda k: type("Settings", (), {"LENGTH": k})(),
}


@pytest.mark.parametrize("name", VALUES)
def test_the_hash_sees_all_of_a_captured_value(name):
    def hashed(value):
        return function_hash(lambda: value)

    assert hashed(VALUES[name](0)) == hashed(VALUES[name](0)) != hashed(VALUES[name](1))


def test_the_hash_ignores_what_differs_between_ranks():
    def hashed(rank, length):
        names = {
            "start": rank,
            "args": argparse.Namespace(rank=rank, length=length),
            "config": {"rank": rank, "length": 5},
            "sizes": {word: len(word) for word in sorted(["a", "bb"], reverse=bool(rank))},
        }
        source = "f = lambda r: [(r.start, args.length, config['length'], sizes[w]) for w in r]"
        exec(compile(source, "script.py", "exec"), names)
        return function_hash(names["f"])

    assert hashed(0, 8) == hashed(1, 8) != hashed(0, 9)


def test_the_hash_is_the_same_in_every_run(processes):
    code = """
        import dataclasses, enum, logging, os, random, re
        from npsnap._sources.function_hash import function_hash
        Kind = enum.Enum("Kind", "A B")
        @dataclasses.dataclass(frozen=True)
        class Rule:
            words: frozenset
            kind: Kind = Kind.A
        log, rng = logging.getLogger(str(os.getpid())), random.Random()
        stop = {"a", "an", "the", "of", "to"}
        rules, sizes = {Rule(frozenset(stop)), Rule(frozenset("xyz"))}, {w: [w] for w in stop}
        print(function_hash(lambda w: (w in {"p", "q", "r"}, log.info(w), rng, rules, sizes, re)))
        """
    runs = [
        processes.script(
            code,
            header="",
            prefix=["env", f"PYTHONHASHSEED={seed}", "TFSNAP_HELPER=1"],
        )
        for seed in (1, 2, 3)
    ]
    assert len(set(map(processes.finish, runs))) == 1


def test_overwrite_deletes_only_the_snapshot(tmp_path):
    path = tmp_path / "s"
    Dataset.range(3).save(str(path))
    for old in ("stock's", "ours", "damaged"):
        ours = {path / name: old.encode() for name in ("notes.txt", "chunks/a", "tfsnap/b", "7/c")}
        for file, data in ours.items():
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(data)
        if old == "damaged":
            (path / "tfsnap/plan").write_bytes(b"x")
        assert saved(Dataset.range(len(old)), path, overwrite=True) == [*range(len(old))]
        assert ours.items() <= contents(path).items() and not list(path.rglob("*.snapshot"))
        assert [file.name for file in path.glob("chunks/chunk_*")] == [f"chunk_0_0_{len(old)}"]
    (tmp_path / "other").mkdir()
    (tmp_path / "other/DONE").touch()
    with pytest.raises(tf.errors.AlreadyExistsError, match="DONE"):
        saved(Dataset.range(3), tmp_path / "other", overwrite=True)


def test_overwrite_keeps_the_snapshot_if_the_new_save_cannot_begin(save, tmp_path):
    path = save(Dataset.range(5), compression=None)
    (link := tmp_path / "link").symlink_to(path)
    before, names = contents(path), Dataset.from_tensors(str(path))
    for dataset in (
        tfsnap.load(link).shuffle(3).map(abs),
        Dataset.load(str(path)),
        names.flat_map(lambda name: tfsnap.load(name, INT)),
        tf.data.TFRecordDataset([str(file) for file in path.glob("chunks/*")]),
        Dataset.range(3).repeat(),
    ):
        with pytest.raises(ValueError, match=r"its own source|infinite"):
            saved(dataset, path, overwrite=True)
    assert contents(path) == before


def test_overwrite_cancels_this_processes_own_save(tmp_path):
    old = tfsnap.distributed_save(Dataset.range(10**6).map(slowly), tmp_path / "s")
    assert saved(Dataset.range(2), tmp_path / "s", overwrite=True) == [0, 1]
    with pytest.raises(tf.errors.CancelledError):
        old.wait(0)


def old_snapshot(kind, path):
    if kind == "stock's":
        Dataset.range(40).save(str(path))
    else:
        saved(Dataset.range(40), path)
    if kind.startswith("tfsnap/"):
        flip_bit(path / kind, 20)
    return path


@pytest.mark.parametrize("kind", ["stale", "stock's", "tfsnap/plan", "tfsnap/log/00000000"])
def test_nobody_begins_a_snapshot_that_a_slow_caller_would_delete(kind, tmp_path, monkeypatch):
    path, take_over = old_snapshot(kind, tmp_path / "s"), overwrite._take_over

    def after_a_rival(*arguments):
        monkeypatch.undo()
        with pytest.raises(tf.errors.AlreadyExistsError, match="is overwriting"):
            saved(Dataset.range(7), path, overwrite=True)
        return take_over(*arguments)

    monkeypatch.setattr(overwrite, "_take_over", after_a_rival)
    saved(Dataset.range(5), path, overwrite=True)
    assert ints(tfsnap.load(path)) == [*range(5)] and not (path / "tfsnap/deleter").exists()


@pytest.mark.parametrize("error", [None, KeyError])
def test_a_snapshot_that_is_replaced_while_it_is_compared_is_compared_again(
    error, tmp_path, monkeypatch
):
    path, examine = old_snapshot("stale", tmp_path / "s"), staleness.examine

    def and_then_a_rival(*arguments, **options):
        monkeypatch.undo()
        found = examine(*arguments, **options)
        saved(Dataset.range(7), path, overwrite=True)
        if error:
            raise error
        return found

    monkeypatch.setattr(staleness, "examine", and_then_a_rival)
    with pytest.raises(tf.errors.FailedPreconditionError, match="Cannot resume"):
        saved(Dataset.range(40), path, resume=True)


def test_a_caller_that_has_died_while_deleting_is_succeeded(tmp_path):
    path = old_snapshot("stale", tmp_path / "s")
    (path / "DONE").unlink()
    (path / "tfsnap/deleter").write_text(json.dumps({"host": "elsewhere", "pid": 1}))
    saved(Dataset.range(5), path, overwrite=True)
    assert ints(tfsnap.load(path)) == [*range(5)]


class Deleting:
    """A file system and its clock, with a deleter that gets on until some time and then hangs."""

    def __init__(self, until):
        self.clock, self.time, self._until = self, 0.0, until

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds
        assert self.time < 10 * timing.DELETE_STALLED, "the wait has no bound"

    def read(self, _):
        return json.dumps(
            {"host": "far", "pid": 7, "count": self.time, "steps": min(self.time, self._until)}
        )


def test_the_wait_for_a_delete_ends_once_that_hangs(caplog):
    fs = Deleting(until=2 * timing.DELETE_STALLED)
    with pytest.raises(tf.errors.DeadlineExceededError, match="/s: process 7 on far"):
        overwrite.await_deleter("/s", fs)
    assert fs.time > 3 * timing.DELETE_STALLED and caplog.text.count("waiting for process 7") == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stale", "stock's"])
def test_ranks_that_all_overwrite_a_snapshot_end_with_one_new_one(kind, tmp_path, processes):
    path = old_snapshot(kind, tmp_path / "s")
    code = """
        dataset = tf.data.Dataset.range(5, 900)
        print(flush=True), input()
        tfsnap.distributed_save(dataset, sys.argv[1], resume=True, overwrite=True).wait(60)
        print([int(n) for n in tfsnap.load(sys.argv[1])] == [*range(5, 900)])
        """
    ranks = [processes.script(code, path, stdin=subprocess.PIPE) for _ in range(3)]
    for rank in [rank for rank in ranks if rank.stdout.readline()]:
        rank.stdin.write(b"\n")
        rank.stdin.flush()
    assert [processes.finish(rank) for rank in ranks] == ["True\n"] * 3


def test_metadata_and_repr(tmp_path, hundred):
    path, metadata = tmp_path / "s", {"classes": ("é", "b"), "mean": np.array([0.5])}
    saved(Dataset.range(3), path, metadata=metadata)
    dataset = tfsnap.load(path).map(abs).batch(2)
    assert dataset.metadata == {"classes": ["é", "b"], "mean": [0.5]}
    assert '["é", "b"]' in inspection.as_text(inspection.inspect(str(path)))
    assert repr(dataset).startswith(f"<tfsnap.Dataset '{path}', length=2, element_spec=Tensor")
    saved(Dataset.range(3), path, resume=True, metadata=7)
    assert dataset.metadata == 7 and tfsnap.load(hundred).metadata is None
    with pytest.raises(ValueError, match="different metadata"):
        _ = tfsnap.load([path, hundred]).metadata
    for wrong in ({0: "cat"}, {1j}, float("nan")):
        with pytest.raises((TypeError, ValueError), match="`metadata` must be a JSON value"):
            saved(Dataset.range(3), tmp_path / "t", metadata=wrong)


def test_overwrite_refuses_a_snapshot_that_a_function_loads(save):
    path = save(Dataset.range(5))
    doubled = tfsnap.from_sequence(
        range(5), lambda i: 2 * int(tfsnap.load(path)[i]), output_signature=INT
    )
    with pytest.raises(ValueError, match="its own source"):
        saved(doubled, path, overwrite=True)
    assert ints(tfsnap.load(path)) == [*range(5)]


def test_an_edit_is_noticed_though_it_raises_for_one_input(tmp_path):
    saved(tfsnap.from_sequence(range(100), lambda n: n), tmp_path / "s")
    edited = tfsnap.from_sequence(range(100), lambda n: n * 1000 // (n - 99))
    with pytest.raises(tf.errors.FailedPreconditionError, match="Python code"):
        saved(edited, tmp_path / "s", resume=True)


def test_lines_that_are_added_or_files_that_are_gone_are_named(tmp_path):
    def resumed():
        return saved(tfsnap.from_files(tmp_path / "*.jsonl"), tmp_path / "s", resume=True)

    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text("1\n" * 900)
    resumed()
    (tmp_path / "b.jsonl").write_text("1\n" * 901)
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"b\.jsonl' has changed"):
        resumed()
    (tmp_path / "b.jsonl").unlink()
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"b\.jsonl' is gone"):
        resumed()


REPLACED = {"expected_exception": tf.errors.FailedPreconditionError, "match": "replaced.*Load it"}


@pytest.mark.parametrize("count", [40, 7])
@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("kind", ["ours", "stock's"])
def test_a_dataset_says_that_its_snapshot_was_replaced(kind, was_read, count, tmp_path):
    path = old_snapshot(kind, tmp_path / "s")
    dataset = tfsnap.load(path)
    assert not was_read or len(ints(dataset)) == 40
    saved(Dataset.range(1, count + 1), path, overwrite=True, metadata="new")
    for use in (list, lambda d: d.metadata, lambda d: list(d.map(abs).batch(2)), lambda d: d[3]):
        with pytest.raises(**REPLACED):
            use(dataset)
    assert tfsnap.load(path).metadata == "new"


def test_an_iterator_does_not_call_a_replaced_snapshot_damaged(tmp_path):
    rows = Dataset.range(64).map(lambda n: tf.fill([2**19], n))
    tfsnap.distributed_save(rows, tmp_path / "s").wait(120)
    iterator = iter(tfsnap.load(tmp_path / "s"))
    next(iterator)
    saved(Dataset.range(3), tmp_path / "s", overwrite=True)
    with pytest.raises(**REPLACED):
        for _ in iterator:
            pass


def mapped(words, folder):
    np.save(folder / "lengths.npy", [len(words)])
    return np.load(folder / "lengths.npy", mmap_mode="r")


def tokenizer(words, _):
    made = keras.src.legacy.preprocessing.text.Tokenizer()
    made.fit_on_texts(words)
    return made


@pytest.mark.parametrize(
    "holder",
    [
        lambda words, _: keras.layers.StringLookup(vocabulary=words),
        lambda words, _: keras.layers.TextVectorization(vocabulary=words),
        lambda words, _: tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(words, list(range(len(words)))), -1
        ),
        tokenizer,
        mapped,
    ],
)
def test_a_vocabulary_counts_in_whatever_holds_it(holder, tmp_path):
    def hash_of(*words):
        held = holder(list(words), tmp_path)
        return function_hash(lambda _: held)

    assert hash_of("a", "b") == hash_of("a", "b") != hash_of("a", "b", "rare")
