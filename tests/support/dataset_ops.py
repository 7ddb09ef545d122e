"""One way to use each dataset op in `tf.raw_ops`, for random_pipelines.py.

A source makes a dataset of int64 scalars, and a step turns one such dataset into another. Each gets
the name of the op to use, a number `k` from 1 to 5, and the `Generator` that is building the
pipeline.
"""

import functools
import sqlite3

import tensorflow as tf
from tensorflow.python.data.ops import structured_function
from tensorflow.python.framework import op_def_registry

import tfsnap

Dataset, ops = tf.data.Dataset, tf.raw_ops
R = Dataset.range
SCALAR, VECTOR = tf.TensorSpec([], tf.int64), tf.TensorSpec([None], tf.int64)
TEXT = tf.TensorSpec([], tf.string)

SOURCES, STEPS = {}, {}
KEEP_ANY_ORDER = set()  # Steps whose set of elements does not depend on their input's order.
OUTSIDE_FUNCTIONS = set()  # Those that need files, resources or Python, made eagerly.


def variants_of(names):
    """The ops with these names, and their experimental twins."""
    return [op for n in names.split() for op in (n, f"Experimental{n}") if hasattr(ops, op)]


# TensorFlow registers these, but cannot run them on a CPU. The last has a kernel, which crashes.
UNUSABLE = {
    *variants_of("LMDBDataset FilterByLastComponentDataset"),
    "ExperimentalMapDataset",
    "SnapshotNestedDatasetReader",
}


def register(table, names, *, any_order=False, eager=False):
    def add(make):
        for op in sorted({*variants_of(names)} - UNUSABLE):
            table[op] = functools.partial(make, op)
            KEEP_ANY_ORDER.update([op] * any_order)
            OUTSIDE_FUNCTIONS.update([op] * eager)

    return add


source = functools.partial(register, SOURCES)
step = functools.partial(register, STEPS)


def handle(dataset):
    return tf.data.experimental.to_variant(dataset)


# TensorFlow cannot serialise the datasets of these, which it does to all but those in functions.
ONLY_IN_FUNCTIONS = {
    "ExperimentalRandomDataset",
    "TFRecordDatasetV2",
    "FixedLengthRecordDataset",
    "ParallelFilterDataset",
    "DataServiceDatasetV3",
    "DataServiceDatasetV4",
    "BatchDataset",
    "PaddedBatchDataset",
}


def call(op, dataset=None, spec=SCALAR, **arguments):
    """Calls an op with those of the arguments that this version of it takes."""
    if op in ONLY_IN_FUNCTIONS and tf.executing_eagerly():
        make = tf.autograph.experimental.do_not_convert(
            lambda _: call(op, dataset, spec, **arguments)
        )
        return R(1).flat_map(make)
    leaves = tf.nest.flatten(spec)
    sparse = isinstance(spec, tf.SparseTensorSpec | tf.data.DatasetSpec)
    types = [tf.variant] if sparse else [leaf.dtype for leaf in leaves]
    shapes = [None] if sparse else [leaf.shape for leaf in leaves]
    arguments = {"output_types": types, "output_shapes": shapes} | arguments
    if dataset is not None:
        arguments["input_dataset"] = handle(dataset)
    definition = op_def_registry.get(op)
    inferred = {arg.type_list_attr for arg in definition.input_arg}
    known = {each.name for each in [*definition.input_arg, *definition.attr]} - inferred
    variant = getattr(ops, op)(**{k: v for k, v in arguments.items() if k in known})
    return tf.data.experimental.from_variant(variant, spec)


def traced(function, *specs, as_name="f", captured="other_arguments"):
    """The arguments by which an op takes a function."""
    wrapper = structured_function.StructuredFunctionWrapper(
        function, "test", input_structure=specs if len(specs) > 1 else specs[0]
    )
    return {as_name: wrapper.function, captured: wrapper.function.captured_inputs}


def named(name, function, *specs):
    return traced(function, *specs, as_name=name, captured=f"{name}_other_arguments")


def number(text):
    return tf.strings.to_number(text, tf.int64)


def checksum(values):
    """Of a vector, in order."""
    return tf.reduce_sum(values * tf.range(1, tf.size(values, tf.int64) + 1)) % 1009


def write_files(folder):
    """What the sources read."""
    database = sqlite3.connect(folder / "numbers.db")
    database.execute("create table t as select 3 as n union select 14 union select 15")
    database.close()
    for i in range(5):
        numbers = [str(100 * i + n) for n in range(2 + 2 * i)]
        (folder / f"{i}.txt").write_text("\n".join(numbers))
        (folder / f"{i}.bin").write_text("".join(n.zfill(4) for n in numbers))
        with tf.io.TFRecordWriter(str(folder / f"{i}.rec")) as writer:
            for n in numbers:
                writer.write(n)
    R(20, 32).save(str(folder / "saved"))
    tfsnap.distributed_save(R(3).flat_map(lambda k: R(9 * k, 9 * k + 9)), folder / "ours").wait()


@source("RangeDataset")
def _(op, k, g):
    return R(k, k + g.rng.randrange(40))


@source("TensorDataset TensorSliceDataset ListDataset")
def _(op, k, g):
    values = tf.range(3 * k, dtype=tf.int64) * 7
    if op == "ListDataset":
        return call(op, tensors=tf.unstack(values, 3 * k))
    return (
        Dataset.from_tensors(values[-1])
        if op == "TensorDataset"
        else Dataset.from_tensor_slices(values)
    )


@source("SparseTensorSliceDataset")
def _(op, k, g):
    values = tf.constant([k, 8, 9], tf.int64)
    variant = ops.SparseTensorSliceDataset(
        indices=[[0, 0], [0, 1], [2, 0]], values=values, dense_shape=[3, 2]
    )
    spec = (tf.TensorSpec([None, 1], tf.int64), VECTOR, VECTOR)
    return tf.data.experimental.from_variant(variant, spec).map(lambda _, v, __: checksum(v))


@source("RandomDataset RandomDatasetV2")
def _(op, k, g):
    extra = {"seed_generator": ops.DummySeedGenerator(), "rerandomize_each_iteration": k > 2}
    return call(op, seed=k, seed2=1, **extra).take(4 * k).map(lambda n: n % 1009)


@source("GeneratorDataset", eager=True)
def _(op, k, g):
    return Dataset.from_generator(lambda: range(3 * k), output_signature=SCALAR)


@source(
    "TextLineDataset TFRecordDataset TFRecordDatasetV2 FixedLengthRecordDataset "
    "FixedLengthRecordDatasetV2"
)
def _(op, k, g):
    kind = {"Te": "txt", "TF": "rec", "Fi": "bin"}[op[:2]]
    sizes = {
        "header_bytes": 0,
        "record_bytes": 4,
        "footer_bytes": 0,
        "byte_offsets": tf.zeros([0], tf.int64),
    }
    files = [f"{g.files}/{i}.{kind}" for i in range(k)]
    return call(op, None, TEXT, filenames=files, compression_type="", buffer_size=64, **sizes).map(
        number
    )


@source("CSVDataset CSVDatasetV2")
def _(op, k, g):
    none = tf.zeros([0], tf.int64)
    format_ = {"header": False, "field_delim": ",", "use_quote_delim": True, "na_value": ""}
    columns = {"select_cols": none, "exclude_cols": none, "record_defaults": [none]}
    files = [f"{g.files}/{i}.txt" for i in range(k)]
    return call(op, filenames=files, compression_type="", buffer_size=64, **format_, **columns)


@source("SqlDataset")
def _(op, k, g):
    return call(
        op, driver_name="sqlite", data_source_name=f"{g.files}/numbers.db", query="select n from t"
    )


@source("MatchingFilesDataset")
def _(op, k, g):
    names = call(op, None, TEXT, patterns=[f"{g.files}/[0-{k}].txt"])
    return names.flat_map(tf.data.TextLineDataset).map(number)


@source("LoadDataset", eager=True)
def _(op, k, g):
    return Dataset.load(f"{g.files}/saved")


@source("ListSnapshotChunksDataset SnapshotChunkDataset", eager=True)
def _(op, k, g):
    return Dataset.load(f"{g.files}/ours", wait=True, reader_func=lambda c: c.flat_map(lambda d: d))


@source("SnapshotDatasetReader", eager=True)
def _(op, k, g):
    (shard,) = tf.io.gfile.glob(f"{g.files}/saved/*/*.shard")

    def read(path):  # In a function, or the optimiser would try to make a constant of it.
        return call(op, shard_dir=path, start_index=0, version=2)

    return Dataset.from_tensors(shard).flat_map(read)


def _tfsnap_source(k, g):
    loaded = tfsnap.load(f"{g.files}/ours")
    return [loaded, loaded.global_shuffle(k), loaded.global_shuffle(k).batch(k).unbatch()][k % 3]


SOURCES["TfsnapReadDataset"] = _tfsnap_source
OUTSIDE_FUNCTIONS.add("TfsnapReadDataset")


@step("MapDataset ParallelMapDataset ParallelMapDatasetV2", any_order=True)
def _(op, d, k, g):
    def costly(n):  # To the planner, that is.
        return n * 3 % 1009 + k + tf.cast(tf.tanh(tf.cast(n, tf.float32)) > 2, tf.int64)

    function = traced(costly if k > 2 else lambda n: n * 5 % 1009 + k, SCALAR)
    return call(op, d, **function, num_parallel_calls=k, preserve_cardinality=True)


@step("FilterDataset ParallelFilterDataset", any_order=True)
def _(op, d, k, g):
    return call(
        op,
        d,
        **traced(lambda n: n % (k + 1) > 0, SCALAR, as_name="predicate"),
        num_parallel_calls=k,
    )


@step("TakeWhileDataset")
def _(op, d, k, g):
    return call(op, d, **traced(lambda n: n % 29 != 5 * k, SCALAR, as_name="predicate"))


@step(
    "FlatMapDataset InterleaveDataset ParallelInterleaveDataset ParallelInterleaveDatasetV2 "
    "ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 LegacyParallelInterleaveDatasetV2",
    any_order=True,
)
def _(op, d, k, g):
    sizes = {"cycle_length": k, "block_length": 1 + k % 2, "num_parallel_calls": 1 + k // 2}
    buffers = {"buffer_output_elements": 2, "prefetch_input_elements": 1}
    order = {"sloppy": False, "deterministic": "true"}
    if g.open_order and k > 2:
        order = {"sloppy": True, "deterministic": "false"}
    return call(op, g.bounded(d), **traced(g.inner_function(), SCALAR), **sizes, **buffers, **order)


@step("ScanDataset")
def _(op, d, k, g):
    function = traced(lambda total, n: ((total + n) % 1009,) * 2, SCALAR, SCALAR)
    return call(op, d, initial_state=[tf.constant(k, tf.int64)], **function)


@step("GroupByWindowDataset", any_order=True)
def _(op, d, k, g):
    return call(
        op,
        d,
        **named("key_func", lambda n: n % 3, SCALAR),
        **named("reduce_func", lambda _, window: window, SCALAR, tf.data.DatasetSpec(SCALAR)),
        **named("window_size_func", lambda _: tf.constant(k, tf.int64), SCALAR),
    )


@step("GroupByReducerDataset", any_order=True)
def _(op, d, k, g):
    return call(
        op,
        d,
        **named("key_func", lambda n: n % (2 * k), SCALAR),
        **named("init_func", lambda key: key, SCALAR),
        **named("reduce_func", lambda total, n: total + n, SCALAR, SCALAR),
        **named("finalize_func", lambda total: total % 1009, SCALAR),
    )


@step(
    "BatchDataset BatchDatasetV2 ParallelBatchDataset MapAndBatchDataset "
    "PaddedBatchDataset PaddedBatchDatasetV2"
)
def _(op, d, k, g):
    padding = {
        "padded_shapes": [tf.zeros([0], tf.int64)],
        "padding_values": [tf.constant(0, tf.int64)],
    }
    options = {"batch_size": k, "drop_remainder": k % 2 == 0, "num_parallel_calls": 2}
    if "Padded" in op:
        options |= padding
    return call(op, d, VECTOR, **options, **traced(lambda n: n + 1, SCALAR)).map(checksum)


@step("DenseToSparseBatchDataset")
def _(op, d, k, g):
    spec = tf.SparseTensorSpec([None, 2], tf.int64)
    batches = call(op, d.map(lambda n: tf.stack([n, n])), spec, batch_size=k, row_shape=[2])
    return batches.map(lambda batch: checksum(batch.values))


@step("UnbatchDataset", any_order=True)
def _(op, d, k, g):
    return call(op, d.batch(k))


@step("RebatchDataset RebatchDatasetV2")
def _(op, d, k, g):
    sizes = {"num_replicas": 2, "batch_sizes": [k, 2], "drop_remainder": False}
    return call(op, d.batch(4), VECTOR, **sizes).map(checksum)


@step("SlidingWindowDataset")
def _(op, d, k, g):
    return call(op, d, VECTOR, window_size=k, window_shift=2, window_stride=1).map(checksum)


@step("WindowDataset")
def _(op, d, k, g):
    return d.window(k + 1, k).flat_map(lambda window: window.shuffle(9, seed=k).take(k))


@step("UniqueDataset", any_order=True)
def _(op, d, k, g):
    return call(op, d)


@step("IgnoreErrorsDataset", any_order=True)
def _(op, d, k, g):
    return call(op, d.map(lambda n: n + 0 // (n % (k + 1))))


@step(
    "ShuffleDataset ShuffleDatasetV3 ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2",
    any_order=True,
)
def _(op, d, k, g):
    seed = 0 if g.open_order and g.rng.random() < 0.7 else k
    again = {
        "reshuffle_each_iteration": k > 1,
        "count": 2,
        "seed_generator": ops.DummySeedGenerator(),
    }
    return call(op, d, buffer_size=4 * k, seed=seed, seed2=seed, **again)


@step("ShuffleDatasetV2", any_order=True, eager=True)
def _(op, d, k, g):
    generator, deleter = ops.AnonymousSeedGenerator(seed=k, seed2=k, reshuffle=k > 1)
    g.kept.append(deleter)
    return call(op, d, buffer_size=4 * k, seed_generator=generator)


@step("GlobalShuffleDataset")
def _(op, d, k, g):
    seeds = {"seed": k, "seed2": k, "seed_generator": ops.DummySeedGenerator()}
    return d.concatenate(call(op, R(3 * k), **seeds))


@step("IndexFlatMapDataset")
def _(op, d, k, g):
    values = traced(
        lambda n: tf.stack([n, n + k]), SCALAR, as_name="map_func", captured="map_func_other_args"
    )
    places = traced(
        lambda i: (i // 2, i % 2),
        SCALAR,
        as_name="index_map_func",
        captured="index_map_func_other_args",
    )
    return call(op, d, **values, **places, output_cardinality=tf.data.UNKNOWN_CARDINALITY)


@step("SamplingDataset")
def _(op, d, k, g):
    return call(op, d, rate=0.7, seed=k, seed2=k)


@step("CacheDataset CacheDatasetV2", any_order=True)
def _(op, d, k, g):
    file = g.new_path() if k > 2 and tf.executing_eagerly() else ""
    return call(op, d, filename=file, cache=ops.DummyMemoryCache())


@step("TakeDataset SkipDataset ShardDataset AutoShardDataset")
def _(op, d, k, g):
    shard = {"num_shards": k, "num_workers": k, "index": k // 2, "auto_shard_policy": 2}
    return call(op, d, count=6 * k if op == "TakeDataset" else k, **shard)


@step("RepeatDataset", any_order=True)
def _(op, d, k, g):
    return g.bounded(d).repeat(2)


@step("AssertCardinalityDataset", any_order=True, eager=True)
def _(op, d, k, g):
    return d.concatenate(call(op, R(k).flat_map(lambda n: R(n, n + 2)), cardinality=2 * k))


@step(
    "PrefetchDataset AssertNextDataset AssertPrevDataset BytesProducedStatsDataset "
    "LatencyStatsDataset MaxIntraOpParallelismDataset PrivateThreadPoolDataset ModelDataset "
    "OptimizeDataset OptimizeDatasetV2 OptionsDataset FinalizeDataset NonSerializableDataset "
    "SleepDataset",
    any_order=True,
)
def _(op, d, k, g):
    none = tf.constant([], tf.string)
    lists = [
        "transformations",
        "optimizations",
        "optimizations_enabled",
        "optimizations_disabled",
        "optimizations_default",
    ]
    numbers = ["buffer_size", "max_intra_op_parallelism", "num_threads", "sleep_microseconds"]
    return call(
        op,
        d,
        **dict.fromkeys(lists, none),
        **dict.fromkeys(numbers, k),
        tag="t",
        serialized_options="",
    )


@step("RewriteDataset", any_order=True, eager=True)
def _(op, d, k, g):
    return call(op, d, rewrite_name="replicate_on_split")


@step("SetStatsAggregatorDataset", any_order=True, eager=True)
def _(op, d, k, g):
    aggregator = ops.StatsAggregatorHandle(shared_name="stats")
    return call(op, d, stats_aggregator=aggregator, tag="t", counter_prefix="c")


@step("ThreadPoolDataset", any_order=True, eager=True)
def _(op, d, k, g):
    return call(
        op, d, thread_pool=ops.ThreadPoolHandle(num_threads=2, display_name="p", shared_name="p")
    )


@step("ChooseFastestDataset")
def _(op, d, k, g):
    return d.concatenate(call(op, input_datasets=[handle(R(k)), handle(R(k))], num_experiments=2))


@step("ChooseFastestBranchDataset", any_order=True)
def _(op, d, k, g):
    branch = traced(lambda rows: rows.map(lambda n: n + k), tf.data.DatasetSpec(SCALAR))["f"]
    ratio = {"ratio_numerator": 1, "ratio_denominator": 1, "num_elements_per_branch": 2}
    branches = {
        "branches": [branch, branch],
        "other_arguments": [],
        "other_arguments_lengths": [0, 0],
    }
    return d.concatenate(call(op, R(2 * k), **ratio, **branches))


@step("ConcatenateDataset", any_order=True)
def _(op, d, k, g):
    return d.concatenate(g.other())


@step("ZipDataset")
def _(op, d, k, g):
    return Dataset.zip(d, g.other()).map(lambda a, b: (a * 31 + b) % 1009)


@step("DirectedInterleaveDataset")
def _(op, d, k, g):
    choices = handle(R(60).map(lambda n: n * k // 3 % 2))
    return call(
        op, selector_input_dataset=choices, data_input_datasets=[handle(d), handle(g.other())]
    )


@step("WeightedFlatMapDataset")
def _(op, d, k, g):
    weights = [tf.constant(0.5, tf.float64)] * 2
    return d.concatenate(
        call(op, input_datasets=[handle(R(k)), handle(R(9, 9 + k))], weights=weights)
    )


@step("ParseExampleDataset ParseExampleDatasetV2", any_order=True, eager=True)
def _(op, d, k, g):
    examples = [
        tf.train.Example(
            features={"feature": {"n": {"int64_list": {"value": [n]}}}}
        ).SerializeToString()
        for n in range(9)
    ]
    texts = d.map(lambda n: tf.gather(examples, n % 9)).batch(k)
    dense = {"dense_keys": ["n"], "dense_shapes": [[]], "dense_defaults": [tf.zeros([0], tf.int64)]}
    return call(
        op, texts, VECTOR, **dense, sparse_keys=[], sparse_types=[], num_parallel_calls=2
    ).unbatch()


@step("SnapshotDataset SnapshotDatasetV2", any_order=True, eager=True)
def _(op, d, k, g):
    if op == "SnapshotDataset":
        return call(op, d, path=g.new_path())
    return d.snapshot(g.new_path(), shard_func=lambda _: tf.constant(0, tf.int64))


@step("SaveDatasetV2", any_order=True, eager=True)
def _(op, d, k, g):
    shard = traced(lambda n: 0 * n, SCALAR, as_name="shard_func", captured="shard_func_other_args")
    return call(op, d, path=g.new_path(), **shard)


@step("DatasetFromGraph", any_order=True, eager=True)
def _(op, d, k, g):
    graph = ops.DatasetToGraphV2(input_dataset=handle(R(k).shuffle(9, seed=k)))
    return d.concatenate(call(op, graph_def=graph))


@step("WrapDatasetVariant UnwrapDatasetVariant", any_order=True, eager=True)
def _(op, d, k, g):
    wrapped = ops.WrapDatasetVariant(input_handle=handle(d))
    return R(2).flat_map(lambda _: call("UnwrapDatasetVariant", input_handle=wrapped))


@step(
    "DataServiceDataset DataServiceDatasetV2 DataServiceDatasetV3 DataServiceDatasetV4",
    any_order=True,
    eager=True,
)
def _(op, d, k, g):
    address, dataset_id = _service()[2:]
    where = {"address": address, "protocol": "grpc", "job_name": "", "processing_mode": ""}
    if op[-2:] != "V4":
        dataset_id = number(dataset_id)
    consumers = {"consumer_index": -1, "num_consumers": -1, "max_outstanding_requests": 1}
    served = call(
        op,
        dataset_id=dataset_id,
        iteration_counter=ops.DummyIterationCounter(),
        task_refresh_interval_hint_ms=5,
        uncompress_fn=traced(lambda n: n, SCALAR)["f"],
        **where,
        **consumers,
    )
    return d.concatenate(served)


@functools.cache
def _service():
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.removeprefix("grpc://")
    worker = service.WorkerServer(service.WorkerConfig(address, heartbeat_interval_ms=100))
    return dispatcher, worker, address, service.register_dataset(dispatcher.target, R(4), None)


def all_dataset_ops():
    """The ops in `tf.raw_ops` that give a dataset."""
    definitions = filter(None, map(op_def_registry.get, dir(ops)))
    variant = tf.variant.as_datatype_enum
    return {
        d.name
        for d in definitions
        if "Dataset" in d.name and [output.type for output in d.output_arg] == [variant]
    }
