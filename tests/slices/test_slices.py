"""`append_slices` and `merge_appended_slices`, against `SaveSlices`."""

import concurrent.futures
import fcntl
import itertools
import random
import time

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import flip_bit, plain, wait_until

DTYPES = (
    "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 bool complex64 complex128 "
    "string qint8 quint8 qint32"
).split()


def restore(file, name, dtype=tf.float32, spec=""):
    return tf.raw_ops.RestoreV2(
        prefix=str(file), tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype]
    )[0]


def random_tensor(rng, dtype, shape):
    values = np.random.default_rng(rng.randrange(99)).integers(-300, 300, shape)
    if dtype == "string":
        return np.asarray(np.char.mod("%d", values), object)
    return values.astype(dtype.lstrip("q"))


def as_tensor(values, dtype):
    return tf.bitcast(values, dtype) if dtype[0] == "q" else tf.constant(values, dtype)


def random_slices(rng, name, dtype):
    shape = [rng.choice([0, 1, 4, 7, 7]) for _ in range(rng.randrange(4))]
    whole = random_tensor(rng, dtype, shape)
    if not shape or rng.random() < 0.2:
        return [(name, "", as_tensor(whole, dtype))]
    axes = []
    for size in shape:
        cuts = sorted({0, size, *(rng.randint(0, size) for _ in range(2))})
        ranges = [(f"{a},{b - a}", slice(a, b)) for a, b in itertools.pairwise(cuts)]
        axes.append(ranges if size and rng.random() < 0.7 else [("-", slice(None))])
    prefix = " ".join(map(str, shape))
    return [
        (
            name,
            f"{prefix} {':'.join(text for text, _ in cell)}",
            as_tensor(whole[tuple(s for _, s in cell)], dtype),
        )
        for cell in itertools.product(*axes)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_merged_file_reads_as_one_from_save_slices(seed, tmp_path):
    rng = random.Random(seed)
    slices = [s for dtype in DTYPES for s in random_slices(rng, f"é/{dtype}", dtype)]
    rng.shuffle(slices)
    ours, stock = tmp_path / "ours", tmp_path / "stock"
    names, specs, data = map(list, zip(*slices, strict=True))
    tf.raw_ops.SaveSlices(
        filename=str(stock), tensor_names=names, shapes_and_slices=specs, data=data
    )
    for i in range(0, len(slices), 3):
        tfsnap.append_slices(ours, names[i : i + 3], specs[i : i + 3], data[i : i + 3])
    tfsnap.merge_appended_slices(ours)
    for name, spec, tensor in slices:
        assert plain(restore(ours, name, tensor.dtype, spec)) == plain(
            restore(stock, name, tensor.dtype, spec)
        )
    assert tf.train.list_variables(str(ours)) == tf.train.list_variables(str(stock))


def test_stocks_readers_read_it_and_graphs_write_it(tmp_path):
    file = str(tmp_path / "ckpt")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        first = tfsnap.append_slices(file, ["v", "whole"], ["3 0,1", ""], [[1.0], 7])
        second = tfsnap.append_slices(file, ["v"], ["3 1,2"], [[2.0, 3.0]])
        assert isinstance(first, tf.Operation)
        with tf.control_dependencies([first, second]):
            session.run(tfsnap.merge_appended_slices(file))
        variable = tf.compat.v1.get_variable("v", [3])
        tf.compat.v1.train.Saver([variable]).restore(session, file)
        assert session.run(variable).tolist() == [1, 2, 3]
    across = tf.raw_ops.RestoreSlice(
        file_pattern=file, tensor_name="v", shape_and_slice="3 0,2", dt=tf.float32
    )
    assert across.numpy().tolist() == [1, 2]
    assert tf.train.load_checkpoint(file).get_tensor("whole") == 7


def test_a_saved_model_and_the_bare_library_have_the_ops(processes, tmp_path):
    module = tf.Module()

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def write(file):
        for i in tf.range(3):
            tfsnap.append_slices(file, ["v"], [tf.strings.format("4 {},1", i)], [[i]])

    module.write = write
    tf.saved_model.save(module, tmp_path / "model")
    code = """
        import sys, tensorflow as tf
        library = tf.load_op_library(sys.argv[1])
        tf.saved_model.load(sys.argv[2]).write(sys.argv[3])
        library.append_slices(sys.argv[3], ["v"], ["4 3,1"], [[3]])
        library.merge_appended_slices(sys.argv[3])
        """
    processes.run(code, tfsnap.op_library_path(), tmp_path / "model", tmp_path / "f", header="")
    assert restore(tmp_path / "f", "v", tf.int32).numpy().tolist() == [0, 1, 2, 3]


@pytest.fixture
def file(tmp_path):
    for row in range(3):
        tfsnap.append_slices(
            tmp_path / "f", ["v"], [f"4 2 {row},1:-"], [tf.fill([1, 2], float(row))]
        )
    return tmp_path / "f"


ROW = tf.zeros([1, 2])


@pytest.mark.parametrize(
    ("names", "specs", "data", "message"),
    [
        (["v"], ["4 2 2,2:1,1"], [tf.zeros([2, 1])], '"v".*overlaps'),
        (["v"], [""], [tf.zeros([4, 2])], '"v".*overlaps'),
        (["w", "w"], ["", ""], [1, 1], '"w".*overlaps'),
        (["w", "v"], ["", "5 2 3,1:-"], [1, ROW], r'"v".*float\[5,2\]'),
        (["v"], ["4 2 3,1:-"], [tf.zeros([1, 2], tf.int32)], '"v".*int32'),
        (["v"], ["4 2 3,1:-"], [tf.zeros([2, 1])], '"v".*the data has'),
        *(
            (["v"], [spec], [ROW], '"v".*not a shape')
            for spec in ("4 2", "4 2 4,1:-", "4 2 3,0:-", "-4 2 0,1:-", "x", f"{2**62} 9 0,1:0,2")
        ),
        (["v", "w"], [""], [ROW], "2 tensor_names"),
        *(
            (["w"], [""], [tf.zeros([], dtype)], f'"w".*{dtype}')
            for dtype in ("bfloat16", "uint32", "uint64")
        ),
        ([b"\xff"], [""], [1], "not UTF-8"),
    ],
)
def test_a_bad_append_is_refused_with_the_file_unchanged(names, specs, data, message, file):
    before = file.read_bytes()
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tfsnap.append_slices(file, names, specs, data)
    assert file.read_bytes() == before


def test_a_slice_beyond_two_gigabytes_is_refused(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="several slices"):
        tfsnap.append_slices(tmp_path / "f", ["v"], [""], [tf.fill([220_000_000], np.int8(-1))])
    assert not (tmp_path / "f").exists()


def test_a_torn_tail_of_any_length_loses_that_append_alone(file, capfd):
    whole = file.read_bytes()
    frame = (len(whole) - 32) // 3
    for size in [*range(len(whole) - frame + 1, len(whole), 5), 0, 5, 31]:
        for append_again in (False, True):
            file.write_bytes(whole[:size])
            if append_again:
                tfsnap.append_slices(file, ["v"], ["4 2 2,2:-"], [tf.ones([2, 2])])
            tfsnap.merge_appended_slices(file)
            assert ("has recovered" in capfd.readouterr().err) == (size > 0)
            if size > 32:
                assert restore(file, "v", spec="4 2 0,2:-").numpy().tolist() == [[0, 0], [1, 1]]
            if append_again:
                assert restore(file, "v", spec="4 2 2,1:-").numpy().tolist() == [[1, 1]]


def test_any_flipped_bit_is_data_loss_with_the_file_untouched(file):
    time.sleep(0.02)  # So that the damage has a later time than the appends.
    for position in range(8, file.stat().st_size):
        flip_bit(file, position)
        damaged = file.read_bytes()
        for use in (
            lambda: tfsnap.append_slices(file, ["w"], [""], [1]),
            lambda: tfsnap.merge_appended_slices(file),
        ):
            with pytest.raises(tf.errors.DataLossError, match=str(file)):
                use()
        assert file.read_bytes() == damaged and list(file.parent.iterdir()) == [file]
        flip_bit(file, position)


def test_merged_missing_and_foreign_files(file, tmp_path):
    (tmp_path / "link").symlink_to(file)
    tfsnap.merge_appended_slices(tmp_path / "link")
    merged = file.read_bytes()
    tfsnap.merge_appended_slices(file)
    with pytest.raises(tf.errors.FailedPreconditionError, match="finished checkpoint"):
        tfsnap.append_slices(file, ["w"], [""], [1])
    assert file.read_bytes() == merged and (tmp_path / "link").is_symlink()
    file.write_text("my notes")
    for use in (
        lambda: tfsnap.append_slices(file, ["w"], [""], [1]),
        lambda: tfsnap.merge_appended_slices(file),
    ):
        with pytest.raises(tf.errors.FailedPreconditionError, match="not a file of appended"):
            use()
    assert file.read_text() == "my notes"
    with pytest.raises(tf.errors.NotFoundError):
        tfsnap.merge_appended_slices(tmp_path / "missing")


def test_a_locked_file_holds_up_no_other_and_its_wait_is_bounded(file, tmp_path):
    with file.open() as held, tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fcntl.flock(held, fcntl.LOCK_EX)
        session.run(tfsnap.append_slices(tmp_path / "other", ["w"], [""], [1]))
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(
                tfsnap.merge_appended_slices(file),
                options=tf.compat.v1.RunOptions(timeout_in_ms=200),
            )


@pytest.mark.slow
def test_threads_and_processes_append_together_and_kills_lose_nothing_else(processes, tmp_path):
    file, width = tmp_path / "f", 250_000
    code = f"""
        for row in range(int(sys.argv[2]), 400, 4):
            spec = f"400 {width} {{row}},1:-"
            tfsnap.append_slices(sys.argv[1], ["v"], [spec], [tf.fill([1, {width}], float(row))])
        """

    def append(row):
        try:
            tfsnap.append_slices(
                file, ["v"], [f"400 {width} {row},1:-"], [tf.fill([1, width], float(row))]
            )
        except tf.errors.InvalidArgumentError as error:
            assert "overlaps" in error.message and row % 4 == 0

    victim, survivor = (processes.script(code, file, first) for first in (0, 1))
    wait_until(lambda: file.exists() and file.stat().st_size > 20 << 20)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        others = pool.map(append, [row for row in range(400) if row % 4 > 1])
        victim.kill()
        list(others), list(pool.map(append, range(0, 400, 4)))
    processes.finish(survivor)
    merger = processes.script("tfsnap.merge_appended_slices(sys.argv[1])", file)
    wait_until(lambda: (tmp_path / ".f.merging").exists() or merger.poll() is not None)
    merger.kill()
    merger.wait()
    tfsnap.merge_appended_slices(file)
    assert np.array_equal(restore(file, "v", spec=f"400 {width} -:{width - 1},1")[:, 0], range(400))
    assert not (tmp_path / ".f.merging").exists()
