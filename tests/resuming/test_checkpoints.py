"""Iterators that go on at exactly the next example."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, check_restores_at_every_step, ints, wait_until

Policy = tf.data.experimental.ExternalStatePolicy


def symbolic(dataset):
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    return dataset.with_options(options)


def double(n):
    return n * 2


VIEWS = {
    "elements": lambda d: d.skip(93),
    "batches": lambda d: d.batch(30),
    "shuffled": lambda d: d.global_shuffle(1).batch(40).repeat(2),
    "across epochs": lambda d: d.global_shuffle(3).repeat(2).batch(45, drop_remainder=True),
    "selected batches": lambda d: d.batch(9).shard(3, 1).global_shuffle(1),
    "mapped": lambda d: d.global_shuffle(1).batch(40).map(double, 2).prefetch(2),
    "mapped, repeated": lambda d: d.take(9).global_shuffle(1).map(double).repeat(2).batch(4),
    "indexed": lambda d: d.global_shuffle(1).repeat(2).with_index().batch(70),
    "mixed": lambda d: tfsnap.mix(
        [d.take(9).global_shuffle(1).repeat(), d.skip(80)], [1, 2], 3
    ).batch(7),
    "host": lambda d: d.global_shuffle(1).map(double).batch(49).repeat(2).host_shard(2, 3),
}
ITERATORS = {
    "plain": iter,
    "symbolic": lambda d: iter(symbolic(d)),
    "numpy": lambda d: d.as_numpy_iterator(),
    "resumable": tfsnap.ResumableIterator,
}


@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.parametrize("view", VIEWS)
def test_every_iterator_restores_at_every_step(view, kind, hundred, tmp_path):
    check_restores_at_every_step(
        lambda: ITERATORS[kind](VIEWS[view](tfsnap.load(hundred))), tmp_path
    )


@pytest.mark.parametrize("view", VIEWS)
def test_plain_data_restores_at_every_step(view, hundred):
    def make():
        return tfsnap.ResumableIterator(VIEWS[view](tfsnap.load(hundred)))

    expected, iterator = repr(list(make())), make()
    taken = []
    while True:
        fresh = make()
        fresh.set_state(json.loads(json.dumps(iterator.get_state())))
        assert repr(taken + list(fresh)) == expected
        try:
            taken.append(next(iterator))
        except StopIteration:
            break


def test_a_resumable_iterator_takes_any_dataset(tmp_path):
    def make():
        return tfsnap.ResumableIterator(Dataset.range(9).shuffle(4, seed=1).batch(2))

    check_restores_at_every_step(make, tmp_path)
    with pytest.raises(TypeError, match="serialize_iterator"):
        make().get_state()


def test_the_checkpoint_is_small(save):
    dataset = tfsnap.load(save(Dataset.range(20_000).map(lambda n: tf.fill([100], n))))
    iterator = iter(dataset.global_shuffle(1).repeat().batch(256))
    for _ in range(5):
        next(iterator)
    assert len(tfsnap.serialize_iterator(iterator).numpy()) < 2000


def test_the_next_epoch_follows_a_restore(hundred, tmp_path):
    dataset, fresh = (tfsnap.load(hundred).global_shuffle(1).batch(100) for _ in range(2))
    list(dataset)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(it=iter(dataset)), tmp_path, 1)
    tf.train.Checkpoint(it=iter(fresh)).restore(manager.save())
    assert ints(fresh) == ints(dataset)


def test_a_resumable_iterator_counts_neither_a_look_nor_plain_iteration(hundred):
    dataset = tfsnap.load(hundred).global_shuffle(1).batch(50)
    expected = ints(tfsnap.load(hundred).global_shuffle(1).batch(50).repeat(2))
    next(tfsnap.ResumableIterator(dataset)), list(dataset)
    assert (
        ints(tfsnap.ResumableIterator(dataset)) + ints(tfsnap.ResumableIterator(dataset))
        == expected
    )


@pytest.mark.parametrize("examples", [30, 40, 100])
def test_an_epoch_that_was_moved_on_by_set_state_counts_at_its_next_step(examples, hundred):
    dataset = tfsnap.load(hundred).global_shuffle(1).batch(40)
    iterator = tfsnap.ResumableIterator(dataset)
    iterator.set_state(iterator.get_state() | {"examples": examples})
    assert tfsnap.ResumableIterator(dataset).get_state()["epoch"] == 0
    next(iterator, None)
    assert tfsnap.ResumableIterator(dataset).get_state()["epoch"] == 1


def test_a_state_from_during_the_write_restores_after_a_move(tmp_path):
    with GatedSave(tmp_path / "s", stop=5, total=9) as save:
        iterator = iter(tfsnap.load(save.path).repeat(2).batch(2))
        next(iterator)
        state = tfsnap.serialize_iterator(iterator)
        save.finish()
    fresh = iter(tfsnap.load(shutil.move(save.path, tmp_path / "moved")).repeat(2).batch(2))
    tfsnap.restore_iterator(fresh, state)
    assert np.concatenate(list(fresh)).tolist() == [*range(2, 9), *range(9)]


def test_a_shifted_batch_waits_until_it_is_written(tmp_path):
    with GatedSave(tmp_path / "s", stop=5, total=9) as save:
        wait_until(lambda: save.job.progress().elements == 5)
        iterator = tfsnap.load(save.path, timeout=0.2).batch(4).as_numpy_iterator()
        iterator.set_state(iterator.get_state() | {"examples": 3})
        with pytest.raises(tf.errors.DeadlineExceededError):
            next(iterator)
        save.finish()
        assert ints(iterator) == [[3, 4, 5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: d.global_shuffle(2).batch(8, True), "seed 1 where.*seed 2"),
        (lambda d: d.batch(8, True), "global_shuffle"),
        (lambda d: d.skip(1).global_shuffle(1).batch(8, True), "skip, take or shard"),
    ],
)
def test_a_restore_that_would_change_the_data_says_what_differs(other, message, hundred):
    state = tfsnap.serialize_iterator(iter(tfsnap.load(hundred).global_shuffle(1).batch(8, True)))
    with pytest.raises(tf.errors.FailedPreconditionError, match=message):
        tfsnap.restore_iterator(iter(other(tfsnap.load(hundred))), state)


def test_a_restore_onto_another_snapshot_is_refused(hundred, save):
    other = save(Dataset.range(100))
    with pytest.raises(tf.errors.FailedPreconditionError, match=f"another snapshot than {other}"):
        tfsnap.restore_iterator(
            iter(tfsnap.load(other)), tfsnap.serialize_iterator(iter(tfsnap.load(hundred)))
        )


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("examples", [0, 5, 96, 100, 137, 400])
def test_a_state_moves_to_another_batch_size_and_host_count(examples, drop, hundred):
    def shuffled():
        return tfsnap.load(hundred).global_shuffle(1)

    order = ints(shuffled().repeat(2))
    expected = []
    for start, end in ((examples, 100), (max(examples, 100), 200)):
        batches = [order[i : min(i + 9, end)] for i in range(start, end, 9)]
        expected += [sorted(batch) for batch in batches if len(batch) == 9 or not drop]
    first = tfsnap.ResumableIterator(shuffled().batch(8, drop).repeat(2).host_shard(1, 2))
    next(first)
    assert first.get_state()["examples"] == 8
    hosts = [
        tfsnap.ResumableIterator(shuffled().batch(9, drop).repeat(2).host_shard(i, 3))
        for i in range(3)
    ]
    for host in hosts:
        host.set_state(first.get_state() | {"examples": examples})
    assert [sorted(np.concatenate(step)) for step in zip(*hosts, strict=True)] == expected


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"version": 4}, tf.errors.UnimplementedError),
        ({"examples": -1}, tf.errors.InvalidArgumentError),
        ({"examples": 1.5}, ValueError),
        ({"view": 3}, ValueError),
    ],
)
def test_a_wrong_state_is_refused_and_the_iterator_stays(change, error, hundred):
    iterator = tfsnap.ResumableIterator(tfsnap.load(hundred))
    next(iterator)
    with pytest.raises(error):
        iterator.set_state(iterator.get_state() | change)
    assert int(next(iterator)) == 1


def test_numpy_batches_are_not_copied(hundred):
    batch = next(tfsnap.load(hundred).batch(50).as_numpy_iterator())
    assert not batch.flags.owndata and batch.flags.writeable


def test_a_state_goes_through_a_file_a_function_and_a_session(tmp_path):
    def dataset():
        return Dataset.range(9).shuffle(9, seed=1)

    order, iterator, fresh = ints(dataset()), iter(dataset()), iter(dataset())
    next(iterator)
    tf.io.write_file(str(tmp_path / "state"), tf.function(tfsnap.serialize_iterator)(iterator))

    @tf.function
    def restore(state):
        tfsnap.restore_iterator(fresh, state)

    restore(tf.io.read_file(str(tmp_path / "state")))
    assert ints(fresh) == order[1:]
    state = (tmp_path / "state").read_bytes()
    for damaged in (b"", state[:-1], state[:40] + b"\xff" + state[41:]):
        with pytest.raises(tf.errors.InvalidArgumentError, match="damaged"):
            tfsnap.restore_iterator(fresh, damaged)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        v1 = tf.compat.v1.data.make_initializable_iterator(Dataset.range(9))
        element, saver = (
            v1.get_next(),
            tf.compat.v1.train.Saver([tfsnap.make_saveable_from_iterator(v1)]),
        )
        session.run(v1.initializer)
        session.run(element)
        state, saved = (
            session.run(tfsnap.serialize_iterator(v1)),
            saver.save(session, str(tmp_path / "v1")),
        )
        for rewind in (
            lambda: session.run(tfsnap.restore_iterator(v1, state)),
            lambda: saver.restore(session, saved),
        ):
            session.run(element)
            rewind()
            assert session.run(element) == 1
    assert [name for name, _ in tf.train.list_variables(saved)] == ["IteratorV2:0_STATE"]


def test_external_state_fails_by_default_and_follows_the_policy(tmp_path, capfd):
    dataset = Dataset.range(3).map(lambda _: tf.random.uniform([]))
    for save in (
        lambda *policy: tfsnap.serialize_iterator(iter(dataset), *policy),
        lambda *policy: tf.train.Checkpoint(it=tfsnap.ResumableIterator(dataset, *policy)).write(
            str(tmp_path / "c")
        ),
    ):
        with pytest.raises(tf.errors.FailedPreconditionError, match="stateful"):
            save()
        capfd.readouterr()
        save(Policy.IGNORE)
        assert "stateful" not in capfd.readouterr().err
        save(Policy.WARN)
        assert "stateful" in capfd.readouterr().err


class Trainer(tf.Module):
    def __init__(self, dataset):
        self.iterator = tfsnap.ResumableIterator(dataset)

    @tf.function(input_signature=[])
    def step(self):
        return {"batch": next(self.iterator)}


def test_a_saved_model_goes_on_in_a_process_that_has_only_the_ops(hundred, processes, tmp_path):
    datasets = [
        tfsnap.load(hundred).global_shuffle(1).map(double).batch(4),
        Dataset.range(50).shuffle(9).batch(4),
    ]
    expected = []
    for number, dataset in enumerate(datasets):
        trainer = Trainer(dataset)
        trainer.step()
        tf.saved_model.save(trainer, tmp_path / str(number), signatures=trainer.step)
        a, b = (ints(trainer.step()["batch"]) for _ in range(2))
        expected += [a, b, b, a, b]
    code = """
        import json, os, sys, tensorflow as tf
        # On one core, too: a checkpoint does not depend on the core count.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        tf.load_op_library(sys.argv[1])
        seen = []
        for folder in sys.argv[2:]:
            model = tf.saved_model.load(folder)
            seen.append(model.step()["batch"].numpy())
            saved = tf.train.Checkpoint(model).write(folder + "-checkpoint")
            seen.append(model.step()["batch"].numpy())
            tf.train.Checkpoint(model).read(saved)
            seen.append(model.step()["batch"].numpy())
            with tf.Graph().as_default(), tf.compat.v1.Session() as session:
                graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder)
                name = graph.signature_def["serving_default"].outputs["batch"].name
                seen += [session.run(name), session.run(name)]
        print(json.dumps([batch.tolist() for batch in seen]))
        """
    output = processes.run(
        code, tfsnap.op_library_path(), tmp_path / "0", tmp_path / "1", header=""
    )
    assert json.loads(output) == expected


EXPORT = """
import json
root, Dataset = sys.argv[1], tf.data.Dataset
tfsnap.distributed_save(Dataset.range(20), f"{root}/data/rows").wait()
tf.io.write_file(f"{root}/data/lines", "".join(f"{n}\\n" for n in range(20)))
rows, lines = tfsnap.load(f"{root}/data/rows"), tf.data.TextLineDataset(f"{root}/data/lines")
datasets = [
    rows.global_shuffle(1).map(lambda n: n * 2),
    rows.shuffle(5).flat_map(Dataset.from_tensors),
    tfsnap.load(f"{root}/data/rows", wait=True),
    lines.map(lambda line: tf.strings.to_number(line, tf.int64)),
]
module = tf.Module()
module.weight = tf.Variable(3.0)
module.serve = tf.function(lambda: module.weight * 2, [])
module.iterators = [tfsnap.ResumableIterator(each.batch(4)) for each in datasets]
module.steps = [tf.function(each.get_next, []) for each in module.iterators]
for each in module.iterators:
    next(each)
tf.saved_model.save(module, f"{root}/model", signatures=module.serve)
print(json.dumps([next(each).numpy().tolist() for each in module.iterators]))
"""


def test_a_saved_model_is_served_without_its_data(processes, tmp_path):
    data, folder = tmp_path / "data", str(tmp_path / "model")
    expected = json.loads(processes.run(EXPORT, tmp_path))  # There, the snapshot would stay open.
    shutil.move(data, tmp_path / "moved")

    model = tf.saved_model.load(folder)
    assert model.serve() == 6
    for step in [*model.steps] * 2:
        with pytest.raises(tf.errors.NotFoundError, match=str(data)):
            step()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder)
        assert session.run(graph.signature_def["serving_default"].outputs["output_0"].name) == 6
    saved = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
    tf.saved_model.save(model, tmp_path / "again")

    shutil.move(tmp_path / "moved", data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="load the model again"):
        model.steps[0]()
    tf.train.Checkpoint(model).read(saved)  # It has kept its place.
    for each in (model, tf.saved_model.load(tmp_path / "again")):
        assert [ints(step()) for step in each.steps] == expected


def test_a_function_loops_over_a_resumable_iterator(hundred):
    iterator = tfsnap.ResumableIterator(tfsnap.load(hundred))

    @tf.function
    def total():
        result = tf.constant(0, tf.int64)
        for n in iterator:
            result += n
        return result

    state = iterator.get_state()
    assert total() == 4950
    iterator.set_state(state | {"examples": 98})
    assert total() == 98 + 99
