"""`tfsnap.distribute` and `run_steps`."""

import functools
import json
import os
import shutil
import socket

import numpy as np
import pytest
import tensorflow as tf
from absl import logging

import tfsnap
from common import Dataset, GatedSave, check_restores_at_every_step, ints, strategy_of


@pytest.fixture(params=["default", "one", 3])
def strategy(request):
    return strategy_of(request.param)


def shares(strategy, step):
    return ints(strategy.experimental_local_results(step))


def examples(strategy, steps):
    return [sorted(n for share in shares(strategy, step) for n in share) for step in steps]


def shuffled(path, size=16):
    return tfsnap.load(path).global_shuffle(1).map(lambda n: n * 2).batch(size).prefetch(2)


def test_steps_equal_stocks(strategy, hundred):
    def function(context):
        return Dataset.range(100).batch(context.get_per_replica_batch_size(18))

    stock = Dataset.range(100).batch(18)
    for source, expected in (
        (stock, strategy.experimental_distribute_dataset(stock)),
        (function, strategy.distribute_datasets_from_function(function)),
    ):
        ours = tfsnap.distribute(strategy, source)
        assert [shares(strategy, step) for step in ours] == [
            shares(strategy, step) for step in expected
        ]
        assert ours.element_spec == expected.element_spec and ours.cardinality == 6
    view = tfsnap.distribute(strategy, tfsnap.load(hundred).batch(18))
    assert examples(strategy, view) == ints(stock) and view.cardinality == 6


def test_global_batches_do_not_depend_on_the_replicas_and_epochs_advance(strategy, hundred):
    plain, distributed = shuffled(hundred), tfsnap.distribute(strategy, shuffled(hundred))
    for _ in range(2):
        next(iter(distributed))  # An extra iterator leaves the epoch alone.
        assert examples(strategy, distributed) == [sorted(batch) for batch in ints(plain)]


def test_it_works_in_functions_without_retracing(strategy, hundred):
    distributed = tfsnap.distribute(strategy, shuffled(hundred))

    def total_of(step):
        return strategy.reduce("SUM", strategy.run(tf.reduce_sum, args=(step,)), axis=None)

    def weighted(dataset):
        result = tf.constant(0, tf.int64)
        for step in dataset:
            result = result * 3 + total_of(step)
        return result

    plain = shuffled(hundred)
    signed = tf.function(weighted, input_signature=[distributed.type_spec])
    captured = tf.function(lambda: weighted(distributed))
    for loop in (lambda: signed(distributed), captured, captured, lambda: signed(distributed)):
        assert int(loop()) == functools.reduce(lambda a, batch: a * 3 + sum(batch), ints(plain), 0)
    assert distributed.reduce(np.int64(0), lambda a, step: a + total_of(step)) == 9900

    step = tf.function(lambda iterator: total_of(next(iterator)))
    for _ in range(2):
        iterator = iter(distributed)
        assert sum(int(step(iterator)) for _ in range(7)) == 9900
    assert step.experimental_get_tracing_count() == 1
    assert (
        tf.function(step.python_function, input_signature=[iterator.type_spec])(iter(distributed))
        > 0
    )
    assert not iterator.get_next_as_optional().has_value()
    with pytest.raises(tf.errors.OutOfRangeError):
        iterator.get_next()


@pytest.mark.slow
def test_an_iterator_can_be_dropped_while_its_devices_prefetch(processes, hundred):
    """A slow step of stock's keeps the thread busy, and glibc spoils the memory that is freed."""
    processes.run(
        """
        cpu = tf.config.list_physical_devices("CPU")[0]
        devices = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, devices)

        def slowly(batch):
            costly = tf.linalg.inv(tf.eye(600) * tf.cast(batch[0] + 1, tf.float32))
            return batch + tf.cast(costly[0, 1], tf.int64)

        class Slowed(tf.distribute.OneDeviceStrategy):
            def distribute_datasets_from_function(self, function, options=None):
                slowed = lambda context: function(context).map(slowly)
                return super().distribute_datasets_from_function(slowed, options)

        distributed = tfsnap.distribute(Slowed("CPU:1"), tfsnap.load(sys.argv[1]).batch(1))
        for _ in range(4):
            assert next(iter(distributed)) == [0]
        """,
        hundred,
        env={**os.environ, "MALLOC_PERTURB_": "165"},
    )


def test_nothing_is_built_before_first_use_and_the_first_batch_is_logged(caplog):
    calls = []
    distributed = tfsnap.distribute(
        strategy_of(2), lambda c: calls.append(c) or Dataset.range(8).batch(2)
    )
    assert not calls
    with caplog.at_level("INFO", logger=logging.get_absl_logger().name):
        assert len(list(distributed)) == len(list(distributed)) == 2
    assert len(calls) == 1 and "the first batch came after" in caplog.text


def test_idle_replicas_get_empty_batches_and_the_loss_stays_finite(save):
    def element(n):
        return {
            "x": tf.cast(n, tf.float32),
            "nested": (tf.ragged.range([n]), tf.SparseTensor([[0]], [n], [2])),
        }

    strategy = strategy_of(4)
    _, last = tfsnap.distribute(
        strategy, tfsnap.load(save(Dataset.range(10).map(element))).batch(8)
    )
    local = strategy.experimental_local_results(last)
    assert [ints(batch["x"]) for batch in local] == [[8], [9], [], []]
    assert [(int(r.nrows()), int(s.dense_shape[0])) for r, s in (b["nested"] for b in local)] == [
        (1, 1),
        (1, 1),
        (0, 0),
        (0, 0),
    ]
    losses = strategy.run(
        lambda batch: tf.nn.compute_average_loss(batch["x"], global_batch_size=8), args=(last,)
    )
    assert strategy.reduce("SUM", losses, axis=None) == 17 / 8


def test_input_options_are_honoured(hundred):
    strategy = strategy_of(2)
    for fetch, device in ((True, "CPU:1"), (False, "CPU:0")):
        options = tf.distribute.InputOptions(experimental_fetch_to_device=fetch)
        step = next(iter(tfsnap.distribute(strategy, tfsnap.load(hundred).batch(4), options)))
        assert step.values[1].backing_device.endswith(device)


def test_a_dataset_is_not_sharded_twice_and_must_be_batched(hundred):
    for dataset, message in (
        (tfsnap.load(hundred).batch(4).host_shard(0, 2), "twice"),
        (tfsnap.load(hundred), "Batch"),
    ):
        with pytest.raises(ValueError, match=message):
            iter(tfsnap.distribute(strategy_of(2), dataset))


def test_it_follows_a_save(tmp_path):
    with GatedSave(tmp_path / "s", stop=4, total=6) as save:
        iterator = iter(tfsnap.distribute(strategy_of(2), tfsnap.load(save.path).batch(4)))
        assert shares(strategy_of(2), next(iterator)) == [[0, 1], [2, 3]]
        save.finish()
        assert examples(strategy_of(2), iterator) == [[4, 5]]


SOURCES = {
    "view": lambda path: shuffled(path, 40),
    "filtered": lambda path: (
        tfsnap.load(path).global_shuffle(1).filter(lambda n: n % 2 > 0).batch(21)
    ),
    "stock": lambda _: Dataset.range(50).shuffle(50).batch(21),
    "function": lambda _: lambda context: Dataset.range(20).shuffle(9, seed=1).batch(7),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("strategy", ["default", 3], indirect=True)
def test_a_second_epoch_restores_at_every_step(source, strategy, hundred, tmp_path):
    def view(step):
        return shares(strategy, step)

    distributed = tfsnap.distribute(strategy, SOURCES[source](hundred))
    first = list(map(view, distributed))
    start = tf.train.Checkpoint(it=iter(distributed)).write(str(tmp_path / "start"))

    def make():
        iterator = iter(tfsnap.distribute(strategy, SOURCES[source](hundred)))
        tf.train.Checkpoint(it=iterator).read(start)
        return iterator

    assert first != list(map(view, make())) == list(map(view, distributed))
    check_restores_at_every_step(make, tmp_path, view=view)


@pytest.mark.parametrize("replicas", [3, 1, "default"])
def test_a_module_resumes_on_other_replicas_in_a_function_already_traced(
    replicas, hundred, tmp_path
):
    def trainer(strategy):
        module = tf.Module()
        with strategy.scope():
            module.data = iter(tfsnap.distribute(strategy, shuffled(hundred).repeat()))
        return module, tf.function(lambda: next(module.data))

    (old, old_step), (new, new_step) = trainer(strategy_of(4)), trainer(strategy_of(replicas))
    for _ in range(5):
        old_step()
    new_step()
    tf.train.Checkpoint(new).read(
        tf.train.Checkpoint(old).write(str(tmp_path / "c"))
    ).assert_consumed()
    expected = [sorted(batch) for batch in ints(shuffled(hundred).repeat().skip(5).take(4))]
    assert examples(strategy_of(replicas), (new_step() for _ in range(4))) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SOURCES["stock"], SOURCES["stock"], r"4 replica.*3 replica.*seek"),
        (SOURCES["stock"], lambda _: Dataset.range(50).batch(9), r"sizes \[21\].*sizes \[9\]"),
        (shuffled, lambda path: tfsnap.load(path).global_shuffle(2).batch(16), "seed"),
    ],
)
def test_a_restore_that_cannot_be_exact_is_refused(old, new, message, hundred, tmp_path):
    saved = tf.train.Checkpoint(it=iter(tfsnap.distribute(strategy_of(4), old(hundred)))).write(
        str(tmp_path / "c")
    )
    with pytest.raises(tf.errors.FailedPreconditionError, match=message):
        tf.train.Checkpoint(it=iter(tfsnap.distribute(strategy_of(3), new(hundred)))).read(saved)


def permutation(seed, size=40):
    return np.random.default_rng(seed).permutation(size)


def looked_up(table):
    return Dataset.range(40).map(lambda n: tf.gather(table, n))


def globally_seeded(seed):
    tf.random.set_seed(seed)
    dataset = Dataset.range(40).shuffle(40)
    tf.random.set_seed(None)
    return dataset


def generated(seed):
    spec = tf.TensorSpec([], tf.int64)
    return Dataset.from_generator(lambda: permutation(seed), output_signature=spec).shuffle(4)


ORDERS = {
    "source": lambda n, _: Dataset.from_tensor_slices(permutation(n)),
    "length": lambda n, _: Dataset.range(40 + n).shuffle(50),
    "seed": lambda n, _: Dataset.range(40).shuffle(40, seed=n),
    "global seed": lambda n, _: globally_seeded(n),
    "buffer": lambda n, _: Dataset.range(40).shuffle(9 + n),
    "filter": lambda n, _: Dataset.range(60).filter(lambda x: x % 3 != n),
    "constant table": lambda n, _: looked_up(permutation(n)),
    "captured table": lambda n, _: looked_up(tf.constant(permutation(n, 500))),
    "generator": lambda n, _: generated(n),
    "tfsnap's seed": lambda n, path: tfsnap.load(path).global_shuffle(n).shuffle(5).unique(),
}


@pytest.mark.parametrize(
    ("kind", "strategy"),
    [*((kind, "default") for kind in ORDERS), ("source", 3), ("generator", 3)],
    indirect=["strategy"],
)
def test_a_replay_in_another_order_is_refused(kind, strategy, hundred, tmp_path):
    def start(n):
        return iter(tfsnap.distribute(strategy, ORDERS[kind](n, hundred).batch(6)))

    old, same, other = start(1), start(1), start(2)
    next(old), next(old)
    saved = tf.train.Checkpoint(it=old).write(str(tmp_path / "c"))
    state = json.loads(json.dumps(old.get_state()))
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"lose some rows.*fixed seed"):
        tf.train.Checkpoint(it=other).read(saved)
    with pytest.raises(tf.errors.FailedPreconditionError, match="lose some rows"):
        other.set_state(state)
    tf.train.Checkpoint(it=same).read(saved)
    assert examples(strategy, same) == examples(strategy, old)
    whole = sorted(n for step in examples(strategy, other) for n in step)
    assert whole == sorted(ints(ORDERS[kind](2, hundred)))
    other.set_state(old.get_state())  # Between epochs, any order has each row once.
    assert sorted(n for step in examples(strategy, other) for n in step) == whole


def test_a_folder_of_images_is_restored_only_with_its_seed_and_may_move(tmp_path):
    for n in range(12):
        image = tf.io.encode_png(tf.fill([2, 2, 1], tf.constant(n, tf.uint8)))
        tf.io.write_file(str(tmp_path / f"here/{n % 2}/{n}.png"), image)

    def start(folder, seed, then=lambda images: images):
        images = tf.keras.utils.image_dataset_from_directory(
            tmp_path / folder, batch_size=2, image_size=(2, 2), seed=seed
        )
        numbers = images.map(lambda x, _: tf.cast(x[:, 0, 0, 0], tf.int64))
        return iter(tfsnap.distribute(strategy_of("default"), then(numbers)))

    unseeded, seeded = start("here", None), start("here", 1)
    next(unseeded), next(seeded)
    with pytest.raises(tf.errors.FailedPreconditionError, match="another order"):
        start("here", None).set_state(unseeded.get_state())
    state, rest = seeded.get_state(), ints(seeded)
    shutil.move(tmp_path / "here", tmp_path / "there")
    moved = start("there", 1, lambda d: d.map(tf.negative, num_parallel_calls=2).prefetch(3))
    moved.set_state(state)
    assert ints(map(tf.negative, moved)) == rest


def test_run_steps_gives_the_last_outputs_and_stops_at_the_end(strategy, hundred):
    traces = []

    def step(batch):
        traces.append(batch)
        if tf.size(batch) > 99:  # AutoGraph converts the step.
            batch = -batch
        return {"sum": tf.reduce_sum(batch), "batch": batch, "name": "step", "none": None, "n": 3}

    iterator = iter(tfsnap.distribute(strategy, tfsnap.load(hundred).batch(12)))
    outputs = tfsnap.run_steps(strategy, step, iterator, 3)
    assert examples(strategy, [outputs["batch"]]) == [list(range(24, 36))]
    assert (outputs["name"], outputs["none"], outputs["n"]) == ("step", None, 3)
    traced = len(traces)
    assert examples(strategy, [tfsnap.run_steps(strategy, step, iterator, 1)["batch"]]) == [
        list(range(36, 48))
    ]
    assert len(traces) == traced
    assert tfsnap.run_steps(strategy, tf.reduce_sum, iterator, 50, reduce="sum") == sum(
        range(96, 100)
    )
    with pytest.raises(tf.errors.OutOfRangeError):
        tfsnap.run_steps(strategy, step, iterator, 2)


def free_addresses(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{s.getsockname()[1]}" for s in sockets]
    for each in sockets:
        each.close()
    return addresses


HOST = """
import json, os
path, folder, index, *workers = sys.argv[1:]
task = {"type": "worker", "index": int(index)}
os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
strategy = tf.distribute.MultiWorkerMirroredStrategy()

def epoch(dataset):
    return [strategy.experimental_local_results(step)[0].numpy().tolist() for step in dataset]

off = tf.data.Options()
off.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
stock = tf.data.Dataset.range(21).batch(4)
unseeded = tfsnap.distribute(strategy, tfsnap.load(path).global_shuffle().batch(33))
if index == "1":
    iter(unseeded)
expected = epoch(strategy.experimental_distribute_dataset(stock))
shuffled = tf.data.Dataset.range(100).shuffle(100).batch(8)
print(json.dumps({
    "stock": epoch(tfsnap.distribute(strategy, stock)) == expected,
    "unseeded": epoch(unseeded),
    "unseeded stock": epoch(tfsnap.distribute(strategy, shuffled)),
    "off": epoch(tfsnap.distribute(strategy, tfsnap.load(path).batch(50).with_options(off))),
}), flush=True)
"""


@pytest.mark.slow
def test_two_hosts_agree(hundred, processes, tmp_path):
    workers = free_addresses(2)
    hosts = [processes.script(HOST, hundred, tmp_path, index, *workers) for index in range(2)]
    a, b = (json.loads(processes.ready(host)) for host in hosts)
    assert a["stock"] and b["stock"]
    assert a["unseeded"][-1] and not b["unseeded"][-1] and len(a["unseeded"]) == len(b["unseeded"])
    for name in ("unseeded", "unseeded stock"):
        assert sorted(n for step in a[name] + b[name] for n in step) == list(range(100))
    assert [n for step in b["off"] for n in step] == list(range(100))


PARAMETER_SERVER = """
path, worker, ps = sys.argv[1:]
cluster = tf.train.ClusterSpec({"worker": [worker], "ps": [ps]})
servers = [tf.distribute.Server(cluster, job_name=job, protocol="grpc") for job in ("worker", "ps")]
resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, rpc_layer="grpc")
strategy = tf.distribute.ParameterServerStrategy(resolver)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
step = tf.function(lambda iterator: strategy.run(tf.reduce_sum, args=(next(iterator),)))
for source in (tfsnap.load(path).batch(10), lambda context: tfsnap.load(path).batch(10)):
    iterator = iter(coordinator.create_per_worker_dataset(tfsnap.distribute(strategy, source)))
    print(sum(coordinator.schedule(step, args=(iterator,)).fetch() for _ in range(10)), flush=True)
"""


@pytest.mark.slow
def test_parameter_server_workers_read_it(hundred, processes):
    coordinator = processes.script(PARAMETER_SERVER, hundred, *free_addresses(2))
    assert [processes.ready(coordinator) for _ in range(2)] == ["4950", "4950"]
