"""`map` and `filter` with plain Python functions."""

import importlib
import io
import os
import pickle
import random
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy_support import lists, rows, run, saved, script

import npsnap
from npsnap import Column, errors

INTEGER = Column("int64", ())


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("maps") / "hundred", np.arange(100))


def test_functions_give_what_they_do_in_a_loop(tmp_path):
    texts = [" ".join(["w"] * (n % 7)) for n in range(200)]
    dataset = npsnap.load(saved(tmp_path / "s", (texts, np.arange(200))))
    got = (
        dataset.filter(lambda text, n: n % 3 > 0)
        .map(lambda text, n: (text.decode().split(), n))
        .map(lambda words, n: {"sizes": np.full(len(words), n), "text": "-".join(words)})
    )
    expected = (
        {"sizes": np.full(n % 7, n), "text": texts[n].replace(" ", "-").encode()}
        for n in range(200)
        if n % 3
    )
    assert rows(got) == rows(expected)


def test_a_function_runs_on_each_core(hundred):
    cores = min(len(os.sched_getaffinity(0)), 2)
    ids = npsnap.load(hundred).map(lambda n: time.sleep(0.02) or os.getpid(), 2, seed=1)
    assert len(set(lists(ids)) - {os.getpid()}) >= cores


def test_draws_differ_by_row_epoch_generator_and_map(hundred):
    own = np.random.default_rng(0)
    dataset = npsnap.load(hundred).map(lambda n: [random.random(), np.random.rand(), own.random()])
    dataset = dataset.batch(10).map(lambda batch: np.append(batch, np.random.rand()))
    draws = np.concatenate([*dataset, *dataset])
    assert len(set(draws)) == len(draws) == 620 and 0.45 < draws.mean() < 0.55


def test_an_augmentation_repeats_after_a_restore_on_other_hosts(tmp_path):
    from PIL import Image

    def encoded(n):
        with io.BytesIO() as file:
            pixels = np.random.default_rng(n).integers(0, 256, (16, 16, 3), np.uint8)
            Image.fromarray(pixels).save(file, "png")
            return file.getvalue()

    def augment(png):
        image = Image.open(io.BytesIO(png)).rotate(random.uniform(0, 360))
        left = np.random.randint(8)
        return np.asarray(image.crop((left, 0, left + 8, 8)))

    def share(index, count):
        images = npsnap.load(path).global_shuffle(1).map(augment).repeat(2)
        return iter(images.batch(6).host_shard(index, count))

    path = saved(tmp_path / "s", [encoded(n) for n in range(24)])
    whole, stopped = list(share(0, 1)), share(0, 1)
    assert len({image.tobytes() for batch in whole for image in batch}) == 48
    for _ in range(3):
        next(stopped)
    shares = [share(0, 2), share(1, 2)]
    for each in shares:
        each.load_state_dict(stopped.state_dict())
    for batch, *parts in zip(whole[3:], *shares, strict=True):
        assert sorted(np.concatenate(parts).tolist()) == sorted(batch.tolist())


def test_pytorchs_generator_is_seeded_even_if_the_function_imports_it(hundred):
    pytest.importorskip("torch")

    def draw(_):
        import torch

        return torch.rand(2)

    dataset = npsnap.load(hundred).map(draw, 1, seed=1, output_signature=Column("float32", (2,)))
    first, again, second = (lists(dataset.at_epoch(n)) for n in (0, 0, 1))
    assert first == again and len(set(map(tuple, first + second))) == 200


def test_a_row_that_raises_is_named_and_can_be_left_out(hundred):
    dataset = npsnap.load(hundred).map(lambda n: 100 // (int(n) - 70))
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)\b70\b") as raised:
        list(dataset.global_shuffle(1).batch(8))
    assert "ZeroDivisionError" in str(raised.value)
    assert lists(dataset.ignore_errors()) == [100 // (n - 70) for n in range(100) if n != 70]


def test_a_result_of_another_kind_is_left_out_only_under_a_given_spec(hundred):
    def sized(**options):
        return npsnap.load(hundred).map(lambda n: np.ones(1 + n // 70), **options).ignore_errors()

    with pytest.raises(errors.InvalidArgumentError, match=r"\b70\b.*output_signature"):
        list(sized())
    assert len(list(sized(output_signature=Column("float64", [1])))) == 70


def test_an_exit_or_a_verdict_that_is_none_is_an_error(hundred):
    with pytest.raises(errors.InvalidArgumentError, match="SystemExit"):
        list(npsnap.load(hundred).map(lambda n: sys.exit(1)))
    with pytest.raises(errors.InvalidArgumentError, match="True or False"):
        list(npsnap.load(hundred).filter(lambda n: None))


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        (lambda: time.sleep(999), errors.DeadlineExceededError),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), errors.AbortedError),
    ],
    ids=["hangs", "dies"],
)
def test_a_helper_in_trouble_names_its_row_and_loses_none(trouble, error, hundred, tmp_path):
    mended = tmp_path / "mended"
    dataset = npsnap.load(hundred).map(
        lambda n: n if n != 70 or mended.exists() else trouble(),
        output_signature=INTEGER,
        timeout=2,
    )
    iterator, got = iter(dataset.ignore_errors().batch(10)), []
    with pytest.raises(error) as raised:
        got.extend(iterator)
    assert re.search(r"\b70\b", str(raised.value))
    mended.touch()
    assert np.concatenate([*got, *iterator]).tolist() == list(range(100))


@pytest.mark.parametrize("drops", [False, True])
def test_a_map_after_a_share_is_tried_on_the_share(drops, hundred):
    share = npsnap.load(hundred).take(96).batch(8, drops).host_shard(1, 2)
    assert lists(share.map(lambda b: b.reshape(2, 2))) == [b.reshape(2, 2).tolist() for b in share]


@pytest.mark.parametrize("options", [{}, {"num_parallel_calls": 1}, {"seed": 1}, {"timeout": 9}])
def test_any_object_passes_from_one_map_to_the_next(options, hundred):
    for first, second in ((options, {}), ({}, options)):
        dataset = npsnap.load(hundred).take(2).map(lambda n: {n}, **first).map(len, **second)
        assert lists(dataset) == [1, 1]


def test_generators_repeat_wherever_they_are_held_and_without_a_seed(
    hundred, tmp_path, monkeypatch
):
    (tmp_path / "held_draws.py").write_text(
        "import random, types, numpy as np\n"
        "HELD = types.SimpleNamespace(all=[random.Random(), np.random.default_rng(0)])\n"
        "class Kind: own = np.random.RandomState()\n"
        "def draw(): return [each.random() for each in (*HELD.all, Kind.own)]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    draw = importlib.import_module("held_draws").draw

    def build():
        captured = np.random.default_rng()
        return iter(npsnap.load(hundred).map(lambda n: [*draw(), captured.random()]))

    first, restored = build(), build()
    restored.load_state_dict(first.state_dict())
    draws = lists(first)
    assert draws == lists(restored) and len(set(np.ravel(draws))) == 400


def test_a_data_loader_takes_stored_rows_and_refuses_a_shuffle(hundred):
    loader = pytest.importorskip("torch.utils.data").DataLoader
    assert lists(loader(npsnap.load(hundred).take(4), batch_size=2)) == [[0, 1], [2, 3]]
    with pytest.raises(TypeError, match="one order in every epoch"):
        list(loader(npsnap.load(hundred).global_shuffle(1), batch_size=2))


def test_helpers_start_from_a_python_whose_path_has_an_equals_sign(hundred, tmp_path):
    (tmp_path / "run=1").symlink_to(sys.prefix)
    code = "import sys, npsnap; print(sum(npsnap.load(sys.argv[1]).map(abs)), sys.executable)"
    output = subprocess.check_output(
        [tmp_path / "run=1/bin/python", "-c", code, hundred], text=True
    )
    assert output.startswith("4950") and "run=1" in output


def test_a_filter_can_be_shuffled_and_shared(hundred):
    kept = npsnap.load(hundred).filter(lambda n: n % 3 == 0).global_shuffle(1).batch(8)
    got = np.concatenate([batch for n in (0, 1) for batch in kept.host_shard(n, 2)])
    assert sorted(got) == list(range(0, 100, 3)) != got.tolist()


def test_a_function_survives_a_pickle_and_a_fork(hundred, tmp_path):
    code = """
    import os, pickle
    dataset = pickle.loads(open(sys.argv[1], "rb").read())
    busy = iter(dataset)
    first = next(busy)
    if not os.fork():
        print(sum(dataset), flush=True)
        sys.exit()
    print(os.wait()[1], first + sum(busy))
    """
    (tmp_path / "pickle").write_bytes(pickle.dumps(npsnap.load(hundred).map(lambda n: 2 * n)))
    assert run(script(tmp_path, code), tmp_path / "pickle") == ("9900\n0 9900\n", "")
