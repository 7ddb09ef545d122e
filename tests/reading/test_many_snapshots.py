"""Lists of snapshots, `mix` and `pack`."""

import os
import random
import resource
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, check_restores_at_every_step, ints, rows


def test_a_list_of_any_layouts_is_one_dataset(hundred, save, tmp_path):
    Dataset.range(100, 130).save(str(tmp_path / "stock"), "GZIP")
    dataset = tfsnap.load([hundred, save(Dataset.range(0)), tmp_path / "stock"])
    assert len(dataset) == 130 and ints(dataset[[99, 100, -1]]) == [99, 100, 129]
    assert np.concatenate(list(dataset.batch(7))).tolist() == sorted(ints(dataset.global_shuffle()))
    check_restores_at_every_step(lambda: iter(dataset.batch(45)), tmp_path)


def test_a_list_is_followed_in_order(hundred, tmp_path):
    paths = [hundred, tmp_path / "second", hundred]
    iterator = iter(tfsnap.load(paths, wait=True, timeout=60).skip(99))
    assert int(next(iterator)) == 99
    state = tfsnap.serialize_iterator(iterator)
    with GatedSave(paths[1], stop=1, total=2) as save:
        assert int(next(iterator)) == 0
        save.finish()
    assert ints(iterator) == [1, *range(100)]
    fresh = iter(tfsnap.load(paths).skip(99))
    tfsnap.restore_iterator(fresh, state)
    assert ints(fresh) == [0, 1, *range(100)]


def test_specs_that_differ_name_both_paths_and_the_field(save):
    a, b = (
        save(Dataset.range(2).map(lambda n, t=t: {"x": n, "y": tf.cast(n, t)}))
        for t in ("int32", "float32")
    )
    with pytest.raises(ValueError, match=rf"{a} and {b}.*element\['y'\].*int32.*float32"):
        tfsnap.load([a, b])


def test_a_thousand_snapshots_need_few_open_files(save, tmp_path):
    one = save(Dataset.from_tensors(np.int64(1)))
    paths = [shutil.copytree(one, tmp_path / f"copy{n}") for n in range(1000)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 150, limits[1]))
    try:
        iterator = iter(tfsnap.load(paths).global_shuffle().batch(100))
        assert len(tfsnap.serialize_iterator(iterator).numpy()) < 50 * len(paths)
        assert np.sum(list(iterator)) == 1000
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def tens(hundred, count):
    return [tfsnap.load(hundred).skip(10 * i).take(10) for i in range(count)]


@pytest.mark.parametrize("seed", range(8))
def test_in_any_stretch_each_count_is_within_two_of_its_share(seed, hundred):
    rng = random.Random(seed)
    weights = np.array([rng.choice([0, 1, 1, 7, 50, 333]) for _ in range(rng.randint(1, 8))] + [3])
    mixed = tfsnap.mix(
        [d.global_shuffle(1).repeat() for d in tens(hundred, len(weights))], weights, seed
    )
    stream = next(iter(mixed.skip(10**12).batch(3000))).numpy()
    for source, share in enumerate(weights / weights.sum()):
        error = np.cumsum(np.r_[0, (stream // 10 == source) - share])
        assert error.max() - error.min() < 2.02  # Rounding the weights adds at most 0.02 here.


def test_each_source_keeps_its_own_order_and_a_finite_one_ends_the_mixture(hundred):
    low, high = tens(hundred, 2)
    mixed = tfsnap.mix([low.global_shuffle(1).repeat(), high], [0.7, 0.3])
    stream = ints(mixed)
    assert len(mixed) == len(stream) and [n for n in stream if n >= 10] == list(range(10, 20))
    lows = [n for n in stream if n < 10]
    assert 21 <= len(lows) <= 26 and lows == ints(low.global_shuffle(1).repeat().take(len(lows)))
    assert sorted(ints(mixed.at_epoch(0).global_shuffle(1))) == sorted(stream)
    assert int(mixed[17]) == stream[17]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")]])
def test_wrong_weights_are_refused(weights, hundred):
    with pytest.raises(ValueError, match="weight"):
        tfsnap.mix(tens(hundred, 2), weights)


def test_other_weights_go_on_from_each_source_only_if_asked(hundred, tmp_path):
    def iterator(weights, size):
        sources = [tfsnap.load(hundred).take(50), tfsnap.load(hundred).skip(50)]
        return tfsnap.ResumableIterator(tfsnap.mix(sources, weights).batch(size))

    old, new, later = iterator([3, 1], 20), iterator([1, 4], 10), iterator([1, 4], 10)
    before = ints(next(old))
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"weights 3 1.*strict=False"):
        new.set_state(old.get_state())
    new.set_state(old.get_state(), strict=False)
    after = ints(next(new))
    assert sorted(before + after) == [*range(17), *range(50, 63)]
    tf.train.Checkpoint(it=later).read(tf.train.Checkpoint(it=new).write(str(tmp_path / "c")))
    assert ints(later) == ints(new)


def packed_by_hand(documents, length):
    cells = [(token, number) for number, tokens in enumerate(documents) for token in tokens]
    for start in range(0, len(cells), length):
        row = {"tokens": [0] * length, "segment_ids": [0] * length, "positions": [0] * length}
        segment, position, previous = 0, 0, None
        for i, (token, number) in enumerate(cells[start : start + length]):
            segment, position = (segment, position + 1) if number == previous else (segment + 1, 0)
            row["tokens"][i], row["segment_ids"][i], row["positions"][i] = token, segment, position
            previous = number
        yield {key: np.array(values, np.int32) for key, values in row.items()}


@pytest.mark.parametrize("layout", ["dense", "ragged", "stock"])
@pytest.mark.parametrize("length", [1, 64, 1000])
def test_pack_loses_and_repeats_no_token(length, layout, save, tmp_path):
    rng = np.random.default_rng(length)
    sizes = rng.choice(
        [0, 1, 5, length, 3 * length + 1, 90 * length], 100, p=[0.2, 0.2, 0.3, 0.1, 0.18, 0.02]
    )
    documents = tf.RaggedTensor.from_row_lengths(rng.integers(1, 999, sizes.sum(), np.int32), sizes)
    dataset = Dataset.from_tensor_slices({"id": np.arange(100), "text": documents})
    if layout == "dense":
        dataset = dataset.map(lambda e: {"id": e["id"], "text": tf.identity(e["text"])})
    paths = [save(dataset.take(40)), save(dataset.skip(40))]
    if layout == "stock":
        paths[1] = tmp_path / "stock"
        dataset.skip(40).save(str(paths[1]))
    packed = tfsnap.load(paths, columns=["text"]).pack(length)
    expected = list(packed_by_hand(documents.to_list(), length))
    assert len(packed) == len(expected) and rows(packed) == rows(expected)
    assert rows(packed.batch(5).unbatch()) == rows(expected)
    assert rows([packed[-1], packed[3]]) == rows([expected[-1], expected[3]])
    shuffled = list(packed.global_shuffle(1).with_index().batch(7).unbatch())
    assert rows(row for _, row in shuffled) == rows(
        expected[int(where["index"])] for where, _ in shuffled
    )


def test_packed_rows_are_followed_mixed_and_restored(tmp_path):
    spec = tf.TensorSpec([None], tf.int32)
    with GatedSave(tmp_path / "s", stop=4, total=9, make=lambda n: [n] * n, spec=spec) as save:
        packed = tfsnap.load(save.path).pack(5)
        assert ints(packed[0]["tokens"]) == [1, 2, 2, 3, 3]
        save.finish()
    mixed = tfsnap.mix([packed.global_shuffle(1).repeat(), packed], [1, 1]).batch(3).at_epoch(0)
    check_restores_at_every_step(lambda: tfsnap.ResumableIterator(mixed.host_shard(0, 2)), tmp_path)
    for view, message in (
        (packed.global_shuffle(), "a shuffle"),
        (tfsnap.mix([packed], [1]), "a mix"),
    ):
        with pytest.raises(ValueError, match=f"cannot come after {message}"):
            view.pack(5)


def test_pack_needs_one_vector_of_integers(hundred):
    with pytest.raises(TypeError, match="vector of integers"):
        tfsnap.load(hundred).pack(4)


def test_a_source_with_no_rows_is_named(hundred):
    rows = tfsnap.load(hundred)
    with pytest.raises(ValueError, match=f"Dataset 1, from {hundred}, has no rows"):
        tfsnap.mix([rows.repeat(), rows.split([0.999, 0.001])[1].repeat()], [1, 1])
    assert len(tfsnap.mix([rows, rows.take(0)], [1, 0])) == 100
    filtered = tfsnap.mix([rows.repeat(), rows.filter(lambda n: n < 0).repeat()], [1, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Dataset 1 of a `mix` has no rows"):
        list(filtered.take(5))


def test_a_source_that_turns_out_empty_when_its_save_ends_is_named(hundred, tmp_path):
    with GatedSave(tmp_path / "s", stop=2, total=4) as save:
        late = tfsnap.load(save.path).skip(9).repeat()
        mixed = tfsnap.mix([tfsnap.load(hundred).repeat(), late], [1, 1])
        save.finish()
    with pytest.raises(tf.errors.InvalidArgumentError, match="Dataset 1 of a `mix` has no rows"):
        list(mixed.take(5))


@pytest.mark.parametrize("mapped", [False, True])
def test_a_finite_mix_says_how_many_rows_it_has_left_unread(mapped, hundred, capfd):
    rows = tfsnap.load(hundred).map(abs) if mapped else tfsnap.load(hundred)
    sources = [rows.take(10), rows.skip(10), rows.map(lambda n: -n).repeat()][: 2 + mapped]
    taken = sum(n >= 10 for n in ints(tfsnap.mix(sources, [1] * len(sources))))
    assert capfd.readouterr().err.count(f"unread: {90 - taken} of dataset 1.") == 1
    ints(tfsnap.mix([rows.take(3), rows.skip(90)], [1, 1]).batch(4, drop_remainder=True))
    assert "unread" in capfd.readouterr().err
    ints(tfsnap.mix([rows.take(10), rows.skip(90)], [1, 1]))
    assert "unread" not in capfd.readouterr().err
