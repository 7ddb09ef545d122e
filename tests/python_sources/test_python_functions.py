"""What `from_sequence` makes of Python's values, against a plain loop."""

import collections
import importlib
import logging
import random
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints, parts_of, rows

Spec, Ragged = tf.TensorSpec, tf.RaggedTensorSpec


def test_the_spec_is_inferred_and_the_values_are_kept():
    def make(n):
        return {
            "int": n,
            "float": n / 2 if n else 0,
            "flag": n > 1,
            "text": f"é{n}",
            "bytes": b"\0" * n,
            "tokens": list(range(n)),
            "words": ["w"] * n,
            "image": np.full([2, n + 1], n, np.uint8),
            "nested": [[n] * k for k in range(n)],
            "turns": [{"role": "user", "score": 0.5}] * n,
            "pair": (np.float64(n), [np.ones(3, np.float16)] * n),
        }

    dataset = tfsnap.from_sequence(range(4), make)
    assert len(dataset) == 4 and dataset.element_spec == {
        "int": Spec([], tf.int64),
        "float": Spec([], tf.float32),
        "flag": Spec([], tf.bool),
        "text": Spec([], tf.string),
        "bytes": Spec([], tf.string),
        "tokens": Spec([None], tf.int64),
        "words": Spec([None], tf.string),
        "image": Spec([2, None], tf.uint8),
        "nested": Ragged([None, None], tf.int64, 1),
        "turns": {"role": Spec([None], tf.string), "score": Spec([None], tf.float32)},
        "pair": (Spec([], tf.float64), Spec([None, 3], tf.float16)),
    }
    for n, element in enumerate(dataset):
        want = make(n)
        assert element.pop("nested").to_list() == want.pop("nested")
        assert ints(element.pop("turns").values()) == [[b"user"] * n, [0.5] * n]
        assert ints(element.pop("pair")) == [n, [[1] * 3] * n]
        want |= {
            "text": want["text"].encode(),
            "words": [b"w"] * n,
            "image": want["image"].tolist(),
        }
        got = {key: np.asarray(value.numpy(), object).tolist() for key, value in element.items()}
        assert got == {key: want[key] for key in got}


def test_a_signature_sets_types_shapes_and_structure():
    Pair = collections.namedtuple("Pair", "a b")
    signature = Pair(Spec([2], tf.int16), {"r": Ragged([None, None, None], tf.string, 2, tf.int32)})
    dataset = tfsnap.from_sequence(
        [1, 2], lambda n: ([n, n], {"r": [[["x"] * n, []]]}), output_signature=signature
    )
    assert dataset.element_spec == signature
    assert [(e.a.numpy().tolist(), e.b["r"].to_list()) for e in dataset] == [
        ([n, n], [[[b"x"] * n, []]]) for n in (1, 2)
    ]
    assert not list(tfsnap.from_sequence([], output_signature=Spec([], tf.int64)))


@pytest.mark.parametrize("seed", range(3))
def test_any_function_gives_what_a_loop_gives(seed, save):
    rng = random.Random(seed)
    items = [rng.randrange(5) for _ in range(rng.choice([1, 70, 900]))] + [2]
    batch_size = [None, 7, 200][seed]

    def each(n):
        buffer = {"v": np.zeros(2, np.int32)}  # It is yielded again and again.
        for k in range(n):
            buffer["v"][:] = n, k
            yield buffer

    def batched(numbers):
        return {"v": np.array([[len(numbers), n] for n in numbers if n], np.int32).reshape(-1, 2)}

    if batch_size:
        batches = [items[i : i + batch_size] for i in range(0, len(items), batch_size)]
        want = [row.tolist() for batch in batches for row in batched(batch)["v"]]
    else:
        want = [element["v"].tolist() for n in items for element in each(n)]
    dataset = tfsnap.from_sequence(items, batched if batch_size else each, batch_size=batch_size)
    dataset = dataset.map(lambda element: element["v"]).filter(lambda v: v[1] != 3)
    want = [row for row in want if row[1] != 3]
    assert ints(dataset) == ints(tfsnap.load(save(dataset))) == want


def test_a_batch_of_dicts_is_a_dict_of_lists():
    class Squares:
        """As PyTorch's, Grain's and Hugging Face's datasets are."""

        def __len__(self):
            return 5

        def __getitem__(self, n):
            return {"n": n, "square": n * n}

    dataset = tfsnap.from_sequence(Squares(), lambda b: (b["n"], b["square"]), batch_size=2)
    assert ints(dataset) == [[n, n * n] for n in range(5)]


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"x": 1.5, "y": [1]}, r"\['x'\] is 1.5, and must be a scalar int64.*output_signature"),
        ({"x": 2**63, "y": [1]}, r"\['x'\] is 9223.*output_signature"),
        ({"x": None, "y": [1]}, r"\['x'\] is null.*fill them in"),
        ({"x": 1, "y": [1, None]}, r"\['y'\] is a list with a null.*fill them in"),
        ({"x": 1, "y": np.ones(2)}, r"\['y'\] is an array of float64.*output_signature"),
        ({"x": 1, "y": ["1"]}, r"\['y'\] is \['1'\].*output_signature"),
        ({"x": 1}, r"\['y'\] is missing.*the same keys"),
        ({"x": 1, "y": [], "z": 0}, r"\['z'\] is not in the spec.*the same keys"),
        (None, " is null.*fill them in"),
    ],
)
def test_an_element_that_does_not_fit_is_named(late, message):
    dataset = tfsnap.from_sequence([{"x": 1, "y": [1]}] * 600 + [late])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"item 600: element{message}"):
        list(dataset.skip(600))


def test_mistakes_are_explained():
    lock = threading.Lock()
    for kind, message, items, function, options in [
        (TypeError, "length and an index", iter([1]), None, {}),
        (TypeError, "length and an index", {"a": 1}, None, {}),
        (TypeError, "pickled.*lock", [1], lambda n: lock.locked(), {}),
        (ValueError, "output_signature.*no element", [], None, {}),
        (ValueError, "output_signature.*empty lists", [[]], None, {}),
        (ValueError, "type object", [1], lambda n: object(), {}),
        (tf.errors.InvalidArgumentError, "item 0: ZeroDivisionError", [1], lambda n: n / 0, {}),
        (tf.errors.InvalidArgumentError, "unequal", [1], lambda b: (b, []), {"batch_size": 2}),
        (tf.errors.InvalidArgumentError, "of type str", [1], lambda b: "ab", {"batch_size": 2}),
    ]:
        with pytest.raises(kind, match=message):
            tfsnap.from_sequence(items, function, **options)


def test_random_numbers_differ_between_inputs_and_do_not_depend_on_the_helper(save):
    rng = np.random.default_rng(1)
    dataset = tfsnap.from_sequence(
        range(200), lambda _: (int(rng.integers(2**62)), random.getrandbits(62))
    )
    own, of_module = zip(*ints(dataset), strict=True)
    assert len({*own, *of_module}) == 400
    assert [row[0] for row in ints(tfsnap.load(save(dataset)))] == list(own)
    assert not {row[0] for row in ints(dataset)} & {*own}, "Each pass draws anew."


def test_a_function_with_state_is_warned_of(caplog):
    seen = []
    tfsnap.from_sequence(range(9), lambda n: n + len(seen))
    assert "keeps state" not in caplog.text
    tfsnap.from_sequence(range(9), lambda n: seen.append(n) or len(seen))
    assert "keeps state" in caplog.text


def test_steps_that_need_all_the_input_still_give_the_right_snapshot(save, caplog):
    dataset = tfsnap.from_sequence(range(300), lambda n: n * 2)
    with caplog.at_level(logging.WARNING):
        assert parts_of(save(dataset)) > 8 and not caplog.text
        path = save(dataset.shuffle(50, 1).batch(7).take(9))
    assert rows(tfsnap.load(path)) == rows(Dataset.range(0, 600, 2).shuffle(50, 1).batch(7).take(9))
    assert "one part" in caplog.text


def test_the_warning_for_a_generator_points_here(save, caplog):
    save(Dataset.from_generator(lambda: range(3), output_signature=Spec([], tf.int64)))
    assert "tfsnap.from_sequence" in caplog.text


def test_two_functions_in_one_part_each_have_their_own_helpers(save):
    inner = tfsnap.from_sequence(range(2), lambda n: n + 100)
    outer = tfsnap.from_sequence(range(2), lambda n: n)
    assert ints(tfsnap.load(save(outer.flat_map(lambda _: inner)))) == [100, 101] * 2


def test_a_tuple_within_the_result_for_a_batch_is_a_column():
    def columns(batch):
        return {"ids": tuple([n, n + 10, n + 20] for n in batch)}

    dataset = tfsnap.from_sequence(range(4), columns, batch_size=2)
    assert [row["ids"].numpy().tolist() for row in dataset] == [
        [n, n + 10, n + 20] for n in range(4)
    ]


@pytest.mark.parametrize("in_parquet", [False, True])
def test_a_batch_that_is_tried_again_has_its_inputs_as_they_were(in_parquet, tmp_path):
    def with_end(batch):
        for ids in batch["ids"]:
            ids.append(0)
        return {"ids": batch["ids"], "second": [ids[1] for ids in batch["ids"]]}

    records = [{"ids": ids} for ids in ([1], [2], [], [4])]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    make = tfsnap.from_files if in_parquet else tfsnap.from_sequence
    dataset = make(tmp_path / "a.parquet" if in_parquet else records, with_end, batch_size=4)
    tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=1).wait(120)
    saved = tfsnap.load(tmp_path / "s")
    assert [row["ids"].numpy().tolist() for row in saved] == [[1, 0], [2, 0], [4, 0]]


def test_a_generator_in_a_users_module_draws_other_numbers_in_each_helper(tmp_path, monkeypatch):
    code = "import random\nrng = random.Random(0)\ndef draw(_): return rng.getrandbits(60)"
    (tmp_path / "drawing.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    draw = importlib.import_module("drawing").draw
    assert len(set(ints(tfsnap.from_sequence(range(500), draw)))) == 500
