"""Maps that run on whole batches give what stock gives row by row."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, ints
from function_checks import assert_same, how, row_by_row
from tfsnap._functions import batched_ops

ROWS = 21


def example(n):
    feature = {
        "a": tf.train.Feature(int64_list={"value": [n, n + 1]}),
        "b": tf.train.Feature(bytes_list={"value": [b"x" * n]}),
        "list": tf.train.Feature(int64_list={"value": range(n % 4)}),
        "words": tf.train.Feature(bytes_list={"value": [b"", b"a", b"bc"][: n % 3 * (n > 7)]}),
    }
    return tf.train.Example(features={"feature": feature}).SerializeToString()


def source():
    rng, n = np.random.default_rng(0), np.arange(ROWS)
    columns = {
        "n": n,
        "i": rng.integers(1, 9, (ROWS, 3)),
        "x": rng.uniform(0.1, 3, (ROWS, 3)).astype(np.float32),
        "m": rng.uniform(-2, 2, (ROWS, 3, 3)).astype(np.float32),
        "s": [f" Word{k % 4} " for k in n],
        "words": [[f"{k}", f"{k % 3}"] for k in n],
        "example": [*map(example, range(ROWS))],
    }
    return Dataset.from_tensor_slices(columns).map(lambda row: row | {"t": tf.range(row["n"] % 4)})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("functions") / "rows"
    tfsnap.distributed_save(source(), path).wait(120)
    return path


def each(functions, *arguments):
    return tuple(function(*arguments) for function in functions)


def asserting(r):
    tf.Assert(r["n"] >= 0, [r["n"]]), tf.Assert(r["n"] < 99, ["large"])
    return tf.ensure_shape(tf.debugging.check_numerics(r["x"], "x"), [3])


m, s, bits = tf.math, tf.strings, tf.bitwise
FEATURES = {
    "a": tf.io.FixedLenFeature([2], tf.int64),
    "c": tf.io.FixedLenFeature([], tf.float32, 1.0),
}
ON_BATCHES = {
    "arithmetic": lambda r: (
        each([m.add, m.subtract, m.multiply, m.divide, m.maximum, m.minimum], r["m"], r["x"]),
        each([m.squared_difference, m.divide_no_nan, m.floormod, m.floordiv], r["x"], 0.7),
        each([m.negative, m.abs, m.square, m.floor, m.ceil, m.round, m.sign, tf.nn.relu], r["m"]),
        each([tf.nn.relu6, tf.stop_gradient], r["m"] * 4),
        (
            tf.raw_ops.ZerosLike(x=r["x"]),
            tf.raw_ops.OnesLike(x=r["x"]),
            m.add_n([r["x"], r["x"], tf.ones(3)]),
            r["i"] % 4,
            r["i"] // 2,
        ),
        (
            tf.nn.bias_add(r["m"], [1.0, 2, 3]),
            tf.raw_ops.ClipByValue(t=r["x"], clip_value_min=1.0, clip_value_max=2.0),
        ),
    ),
    "approximate": lambda r: (
        each([m.exp, m.expm1, m.log, m.log1p, m.sqrt, m.rsqrt, m.sin, m.cos, m.tanh], r["x"]),
        each([m.sigmoid, m.softplus, m.erf, m.reciprocal, tf.nn.softmax], r["x"]),
        (
            r["x"] ** 1.5,
            m.xlogy(r["x"], r["x"]),
            r["m"] @ tf.eye(3, 2),
            tf.matmul(r["m"], r["m"], True),
        ),
    ),
    "comparisons": lambda r: (
        each(
            [m.equal, m.not_equal, m.less, m.less_equal, m.greater, m.greater_equal], r["i"], r["n"]
        ),
        each([m.logical_and, m.logical_or], r["x"] > 1, ~(r["m"] > 0)),
        (
            m.is_nan(r["x"]),
            m.is_finite(r["x"]),
            tf.where(r["n"] > 5, r["x"], r["m"]),
            tf.cast(r["x"], tf.int32),
        ),
        each(
            [
                bits.bitwise_and,
                bits.bitwise_or,
                bits.bitwise_xor,
                bits.left_shift,
                bits.right_shift,
            ],
            r["n"],
            r["i"],
        ),
    ),
    "reductions": lambda r: (
        each([m.reduce_sum, m.reduce_mean, m.reduce_prod, m.reduce_max, m.reduce_min], r["m"]),
        each([m.reduce_sum, m.argmax, m.argmin, m.cumsum], r["m"], 0),
        each([m.reduce_all, m.reduce_any], r["m"] > 0, -1),
        r["x"] - m.reduce_mean(r["x"]),
    ),
    "shapes": lambda r: (
        (
            tf.reshape(r["m"], [-1]),
            tf.transpose(r["m"]),
            tf.squeeze(r["x"][None]),
            tf.expand_dims(r["x"], -1),
        ),
        (
            r["m"][1:, ::-1],
            r["m"][..., 0],
            tf.slice(r["m"], [1, 0], [-1, 2]),
            tf.reverse(r["m"], [0]),
        ),
        (
            tf.stack([r["x"], [1.0, 2, 3]], -1),
            tf.concat([r["m"], r["x"][None]], 0),
            *tf.unstack(r["m"], axis=1),
        ),
        (
            *tf.split(r["m"], 3),
            *tf.split(r["x"], [1, 2]),
            tf.tile(r["x"], [2]),
            tf.broadcast_to(r["x"], [2, 3]),
        ),
        (
            tf.pad(r["x"], [[1, 2]]),
            tf.pad(r["x"], [[1, 0]], constant_values=9),
            tf.one_hot(r["i"], 5, axis=0),
        ),
        (
            tf.gather(r["m"], [2, 0], axis=1),
            tf.gather(r["x"], r["i"] % 3),
            tf.gather([5, 6, 7], r["i"] % 3),
        ),
    ),
    "lengths": lambda r: (tf.shape(r["t"]), tf.size(r["t"]), 7),
    "strings": lambda r: (
        each([s.lower, s.upper, s.strip, s.length, tf.io.encode_base64], r["s"]),
        (
            s.regex_replace(r["s"], "o", "0"),
            s.regex_full_match(r["s"], ".*1 "),
            s.substr(r["s"], 1, 3),
        ),
        (
            s.to_number(r["words"]),
            s.as_string(r["i"]),
            s.join([r["s"], "-", r["words"]]),
            s.reduce_join(r["words"]),
        ),
        each([s.to_hash_bucket, s.to_hash_bucket_fast], r["words"], 7),
        (
            s.to_hash_bucket_strong(r["s"], 7, [1, 2]),
            tf.io.decode_base64(tf.io.encode_base64(r["s"])),
        ),
        (tf.io.decode_raw(r["s"], tf.uint8), *tf.io.decode_csv(r["words"][0] + ",2", [0, 0.0])),
    ),
    "parse_single_example": lambda r: tf.io.parse_single_example(r["example"], FEATURES),
    "checks": asserting,
    "a nested function": lambda r: tf.function(lambda x: x - tf.reduce_max(x))(r["x"]),
}


def with_state():
    layers = keras.layers
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["0", "1"], [5, 6]), -1)
    weights = tf.Variable(np.arange(18.0).reshape(9, 2))
    normalization = layers.Normalization(mean=[1.0, 2, 3], variance=[1.0, 4, 9])
    normalization.build([3])
    applied = [
        (layers.StringLookup(vocabulary=["1", "2"]), "words"),
        (layers.StringLookup(vocabulary=[" Word1 "], num_oov_indices=3), "s"),
        (layers.IntegerLookup(vocabulary=[3, 4]), "i"),
        (layers.IntegerLookup(vocabulary=[3, 4], output_mode="one_hot"), "n"),
        (layers.Hashing(5), "words"),
        (layers.Discretization([1.0, 2.0]), "x"),
        (layers.Rescaling(0.5), "x"),
        (normalization, "x"),
        (table.lookup, "words"),
        (lambda i: tf.gather(weights, i), "i"),
    ]
    return lambda r: tuple(layer(r[key]) for layer, key in applied)


def assert_like_stocks(ours, stock):
    assert_same(ours, stock, tolerance=1e-5)


def test_each_op_with_a_rule_gives_stocks_result_on_batches(path, monkeypatch):
    rewritten, rewrite = set(), batched_ops.rewrite
    monkeypatch.setattr(
        batched_ops, "rewrite", lambda call: rewritten.add(call.op.type) or rewrite(call)
    )
    for name, function in (ON_BATCHES | {"tables and layers": with_state()}).items():
        ours = tfsnap.load(path).map(function).batch(8)
        assert "on batches" in how(ours), (name, how(ours))
        assert_like_stocks(ours, source().map(function).batch(8))
    assert rewritten | {"Shape", "Size"} == batched_ops.RULES.keys()  # Those become constants.


def listed(r, **features):
    return tf.io.parse_single_example(r["example"], features)


def hashed_list(r):
    sparse = listed(r, words=tf.io.VarLenFeature(tf.string))["words"]
    return sparse.with_values(s.to_hash_bucket_fast(sparse.values, 9))


UNEVEN = {
    "a cheap branch": lambda r: tf.cond(r["n"] > 3, lambda: (r["x"], 1), lambda: (-r["x"], 2)),
    "each value": lambda r: tf.where(r["t"] > 0, r["t"] * 2, 7),
    "sparse features": lambda r: listed(
        r, **dict.fromkeys(("list", "missing"), tf.io.VarLenFeature(tf.int64))
    ),
    "a ragged feature": lambda r: listed(r, list=tf.io.RaggedFeature(tf.int64)),
    "a hashed list": hashed_list,
    "a dense list": lambda r: tf.sparse.to_dense(hashed_list(r)),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_branches_and_rows_of_many_sizes_run_on_batches(name, path):
    for then in (
        lambda d: d.ragged_batch(8),
        lambda d: d.ragged_batch(1),
        lambda d: d,
        lambda d: d.map(lambda *r: r).take(18).cache().ragged_batch(3, True).unbatch(),
    ):
        ours = then(tfsnap.load(path).map(UNEVEN[name]))
        assert_same(ours, then(source().map(UNEVEN[name])))
        assert "on batches" in how(ours)


def looping(r):
    return tf.while_loop(lambda n: n < 30, lambda n: (2 * n + 1,), [r["n"]])


def sentence(r):
    return s.reduce_join(tf.repeat(r["s"] + ", a  B", r["n"] % 3))


IN_STRETCHES = {
    "a branch that may fail": (
        lambda r: tf.cond(r["n"] > 0, lambda: 99 // r["n"], lambda: r["n"]) + 1,
        "If",
    ),
    "a loop": (looping, "While"),
    "a shape from a value": (lambda r: tf.range(r["n"] % 5) * 2, "Range"),
    "a slice by a value": (lambda r: r["x"][r["n"] % 3], "StridedSlice"),
    "a rounded decision": (lambda r: tf.cast(m.log(r["x"]) * 4, tf.int32), "Log"),
    "a ragged result": (lambda r: s.split(r["words"]), "StringSplitV2"),
    "words": (lambda r: s.upper(s.split(sentence(r))), "StringSplitV2"),
    "some of the words": (lambda r: s.split(sentence(r), ",", 2)[:2], "StridedSlice"),
    "n-grams": (lambda r: s.ngrams(s.split(sentence(r)), [1, 2], pad_values="_"), "StringNGrams"),
    "a padded feature": (
        lambda r: listed(r, list=tf.io.FixedLenSequenceFeature([], tf.int64, True)),
        "ParseExampleV2",
    ),
    "a spectrogram": (lambda r: tf.abs(tf.signal.stft(tf.tile(r["x"], [9]), 8, 4)), "RFFT"),
}


@pytest.mark.parametrize("name", IN_STRETCHES)
def test_an_op_with_no_batched_form_runs_row_by_row_among_the_others(name, path):
    function, op = IN_STRETCHES[name]
    ours = tfsnap.load(path).map(function).ragged_batch(8)
    assert_like_stocks(ours, source().map(function).ragged_batch(8))
    assert "in stretches" in how(ours) and op in how(ours)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"output_sequence_length": 4},
        {"output_mode": "multi_hot", "ngrams": 2},
        {"output_mode": "count", "split": "character"},
    ],
)
def test_text_vectorization(options, path):
    layer = keras.layers.TextVectorization(vocabulary=["a", "word1", "a b"], **options)
    ours, stock = (
        d.map(sentence).map(layer).padded_batch(8) for d in (tfsnap.load(path), source())
    )
    assert_same(ours, stock)
    if "output_sequence_length" not in options:  # There Keras gives "" another shape than it says.
        how(ours)
    if not options:  # The twenty ops that find the only row of a ragged tensor are gone.
        assert "row by row: StringSplitV2\n" in ours.explain()


def test_python_runs_row_by_row_and_says_why(path):
    ours = tfsnap.load(path).map(lambda r: tf.py_function(lambda n: n, [r["n"]], tf.int64))
    assert "it runs Python" in how(ours) and ints(ours) == list(range(ROWS))


def test_draws_are_the_same_on_batches_and_row_by_row(path, monkeypatch):
    generator = tf.random.Generator.from_seed(1)

    def noisy(r):
        heads = tf.random.uniform([]) < 0.5
        more = tf.cond(heads, lambda: tf.random.normal([3]), lambda: m.exp(r["x"]))
        return m.log1p(r["x"] + generator.uniform([3])) + more, tf.random.shuffle(r["t"])

    rows = tfsnap.load(path)
    batched, single = (
        each.ragged_batch(8).host_shard(0, 1)
        for each in (rows.map(noisy), row_by_row(rows, noisy, monkeypatch))
    )
    assert "random numbers" in how(batched)
    assert_same(batched, single)


def test_rows_whose_shapes_differ_are_not_stacked_for_a_function(path):
    def lengths(dataset):
        return dataset.map(lambda r: tf.reduce_sum(r["t"] * 2)).batch(8)

    assert ints(lengths(tfsnap.load(path))) == ints(lengths(source()))


def test_a_ragged_or_sparse_column_that_is_passed_on_keeps_the_map_on_batches(save):
    rows = Dataset.range(9).map(
        lambda n: (n, tf.ragged.range([n]), tf.SparseTensor([[n]], [n], [9]))
    )
    ours, stock = (
        d.map(lambda n, *rest: (n + 1, *rest)).batch(4) for d in (tfsnap.load(save(rows)), rows)
    )
    assert "on batches" in how(ours)
    assert_like_stocks(ours, stock)


def test_an_error_is_that_of_its_own_row(path):
    def failing(r):
        tf.Assert(r["n"] != 11, ["row", r["n"]])
        return r["n"]

    ours = tfsnap.load(path).map(failing).batch(8)
    assert "on batches" in ours.explain()
    iterator = iter(ours)
    next(iterator)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[row\] \[11\]"):
        next(iterator)
    assert ints(iterator) == [[16, 17, 18, 19, 20]]


def test_a_filter_never_decides_by_floats_that_a_batch_would_round(path):
    def build(key):
        mapped = tfsnap.load(path).map(lambda r: {"n": r["n"], "x": m.log1p(r["x"][0])})
        return mapped.filter(lambda r: r[key] > 1).batch(8)

    assert "on batches" in how(build("n")) and "row by row: Log1p" in how(build("x"))


def almost_whole(n):
    return tf.exp(m.log(tf.cast(n, tf.float32)))


def whole(x):
    return tf.cast(x, tf.int32)


@pytest.mark.parametrize(
    "build",
    [
        lambda d: d.map(almost_whole).map(whole).batch(64),
        lambda d: d.map(almost_whole).batch(64).map(tf.negative).map(whole),
        lambda d: d.shuffle(9, 1).map(almost_whole).enumerate().map(lambda _, x: x // 1).batch(64),
        lambda d: d.shuffle(9, 1).batch(64).map(lambda n: whole(almost_whole(n))),
        lambda d: d.map(lambda n: tf.cast(tf.cast(n, tf.float32) * 1.2, tf.uint8)).batch(64),
    ],
)
def test_no_integer_depends_on_how_many_rows_are_computed_at_once(build, save):
    numbers = tf.data.Dataset.range(1, 1025)
    path, expected = save(numbers), [batch.numpy().tolist() for batch in build(numbers)]
    assert [batch.numpy().tolist() for batch in build(tfsnap.load(path))] == expected
    hosts = [build(tfsnap.load(path)).host_shard(i, 3) for i in range(3)]
    assert [tf.concat(s, 0).numpy().tolist() for s in zip(*hosts, strict=True)] == expected
