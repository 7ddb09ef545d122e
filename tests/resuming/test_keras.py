"""`tfsnap.keras.BackupAndRestore`."""

import importlib.util
import inspect
import json
import os
import random
import re
import signal
import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_runs
import tfsnap
from common import SUPPORT, Dataset, flip_bit, rows
from keras_runs import Interrupt, Stop, fit, pairs
from npsnap._format import envelope


def unknown(path):
    return pairs(path, lambda rows: rows.shuffle(30, seed=1).filter(lambda n: n % 50 > 0))


def stocks(path):
    return (
        Dataset.from_tensor_slices((np.arange(200.0).reshape(100, 2) / 200, np.ones(100)))
        .shuffle(50)
        .batch(16)
    )


CASES = {
    "epoch": (pairs, "epoch", {}, 21),
    "early stop": (pairs, 2, {"epochs": 9}, 28),
    "repeating": (lambda p: pairs(p).repeat(), 2, {"steps_per_epoch": 5}, 15),
    "several steps at once": (pairs, 3, {"execution": 3}, 21),
    "uneven epochs": (pairs, 1, {"steps_per_epoch": 4, "epochs": 4}, 14),
    "uneven executions": (
        lambda p: pairs(p).repeat(),
        1,
        {"steps_per_epoch": 5, "execution": 2},
        18,
    ),
    "unknown length": (unknown, 1, {}, 21),
    "unknown length in parts": (unknown, 2, {"steps_per_epoch": 3, "epochs": 4}, 12),
    "stock's dataset": (stocks, 2, {"validation_data": (np.ones((4, 2)), np.ones(4))}, 21),
    "class weights": (pairs, 4, {"class_weight": {0: 1.0, 1: 3.0}}, 21),
}


@pytest.mark.filterwarnings("ignore:The dataset has ended")
@pytest.mark.parametrize("case", CASES)
def test_an_interrupted_fit_ends_as_an_uninterrupted_one(case, hundred, tmp_path, caplog):
    make, every, options, steps = CASES[case]
    if case == "unknown length in parts" and keras.__version__.startswith("3.2."):
        steps = 11  # It ends an epoch with each pass, and counts the step that finds the end.
    expected, calls = fit(make(hundred), tmp_path / "whole", every, **options)
    # Older versions count the step that finds the end of an epoch, with or without the callback.
    finds_end = case in ("several steps at once", "unknown length")
    assert expected["steps"] in (steps, steps + 3 * finds_end)
    for stop in (random.Random(case).randint(2, steps - 3), steps - 1):
        with pytest.raises(Stop):
            fit(make(hundred), tmp_path, every, Interrupt(stop), **options)
    resumed, own_calls = fit(make(hundred), tmp_path, every, **options)
    assert resumed == expected
    assert own_calls <= calls // 3  # No callback has heard of the steps that were done.
    assert not list((tmp_path / "backup").iterdir())
    assert "tfsnap" not in caplog.text


@pytest.mark.long
def test_a_resumed_fit_adopts_the_seeds_of_its_training_and_validation_data(hundred, tmp_path):
    def run(folder, seed, interrupt=None):
        train, validation = (pairs(hundred, lambda d: d.global_shuffle(), seed) for _ in range(2))
        return fit(train, tmp_path / folder, 2, interrupt, validation_data=validation)[0]

    with pytest.raises(Stop):
        run("interrupted", 1, Interrupt(10))
    assert run("interrupted", None) == run("whole", 1) != run("other", None)


@pytest.mark.filterwarnings("ignore:The dataset has ended", "ignore:Your input ran out")
@pytest.mark.parametrize(
    "options", [{}, {"steps_per_epoch": 5}, {"class_weight": {0: 1.0, 1: 3.0}}]
)
def test_it_trains_as_fit_does_alone(options, hundred, tmp_path):
    results = []
    for backed_up in (False, True):
        model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile("sgd", "mse")
        dataset = tfsnap.load(hundred).map(lambda n: ([n / 100], n % 2)).batch(16)
        callbacks = [tfsnap.keras.BackupAndRestore(tmp_path, dataset)] * backed_up
        halved = dataset.map(lambda x, y: (x / 2, y))  # What `fit` is given is what it trains on.
        history = model.fit(halved, epochs=3, callbacks=callbacks, verbose=0, **options)
        results.append((rows(model.get_weights()), history.history))
    assert results[0] == results[1]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
@pytest.mark.long
def test_kills_and_sigterm_change_nothing(backend, hundred, processes, tmp_path):
    pytest.importorskip(backend)

    def start(folder, every, step=10**6, sent=0):
        environment = os.environ | {"KERAS_BACKEND": backend}
        return processes.start(
            keras_runs.__file__, hundred, folder, every, step, int(sent), env=environment
        )

    whole, chance = start(tmp_path / "whole", 3), random.Random(backend)
    killed_at, ended_at = chance.randint(8, 13), chance.choice([16, 17, 18, 23, 24])
    processes.finish(start(tmp_path, 3, killed_at, signal.SIGKILL), -signal.SIGKILL)
    processes.finish(start(tmp_path, 1000, ended_at, signal.SIGTERM), -signal.SIGTERM)
    resumed, own_steps = json.loads(processes.finish(start(tmp_path, 3)))
    assert [resumed, 28] == json.loads(processes.finish(whole))
    assert own_steps == 28 - ended_at


@pytest.mark.parametrize("make", [pairs, unknown])
@pytest.mark.parametrize("step", [3, 7])
@pytest.mark.long
def test_sigterm_reaches_the_programs_own_handler_after_a_backup(make, step, hundred, tmp_path):
    def handler(*_):
        raise Stop

    before = signal.signal(signal.SIGTERM, handler)
    try:
        with pytest.raises(Stop):
            fit(make(hundred), tmp_path, "epoch", Interrupt(step, signal.SIGTERM), epochs=2)
        with pytest.raises(Stop):  # With no `fit` running, nothing holds it back.
            signal.raise_signal(signal.SIGTERM)
        assert fit(make(hundred), tmp_path, "epoch", epochs=2)[1] == 14 - step
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.slow
def test_a_kill_during_a_backup_leaves_the_one_before(hundred, processes, tmp_path):
    code = f"""
        import itertools, os
        sys.path.insert(0, {str(SUPPORT)!r})
        from keras_runs import fit, pairs
        from npsnap._fs import files
        write, count = files.write, itertools.count(1)
        def die_in_the_ninth(path, data):
            if next(count) == 9:
                write(path, data[: len(data) // 2])
                os.kill(os.getpid(), 9)
            write(path, data)
        files.write = die_in_the_ninth
        fit(pairs(sys.argv[1]), sys.argv[2], 1)
        """
    processes.finish(processes.script(code, hundred, tmp_path), status=-9)
    assert fit(pairs(hundred), tmp_path, 1) == (fit(pairs(hundred), tmp_path / "whole", 1)[0], 13)
    assert not list((tmp_path / "backup").iterdir())


def interrupted(dataset, folder, *others, model=None, stop=3):
    backup = tfsnap.keras.BackupAndRestore(folder, dataset, 1)
    with pytest.raises(Stop):
        (model or keras_runs.new_model()).fit(
            dataset, epochs=3, callbacks=[backup, *others, Interrupt(stop)], verbose=0
        )


def test_a_callback_that_keeps_state_and_has_not_joined_gets_a_warning(hundred, tmp_path, caplog):
    class Counter(keras.callbacks.Callback):
        def __init__(self):
            self.seen, self.sum, self.stats = 0, np.zeros(1), {"n": 0}

        def on_train_batch_end(self, batch, logs=None):
            self.seen += 1
            self.sum += 1
            self.stats["n"] += 1

    for _ in range(2):
        interrupted(pairs(hundred), tmp_path, Counter())
    assert "Counter had changed its seen and stats and sum" in caplog.text


class OwnOptimizer(keras.Model):
    """It keeps its optimizer itself, as a GAN does, and its result depends on the data's order."""

    def __init__(self):
        super().__init__()
        self.w, self.own = self.add_weight(shape=[], initializer="ones"), keras.optimizers.Adam(0.1)
        self.built = True
        self.compile("sgd")

    def train_step(self, batch):
        self.own.apply([self.w * batch[0][0, 0]], [self.w])
        return {}


def test_other_optimizers_are_kept_and_initial_epoch_chooses_the_data(hundred, tmp_path):
    def stop(epoch, logs):
        if epoch == 2:
            raise Stop

    def train(model, *others, **options):
        dataset = pairs(hundred)
        backup = tfsnap.keras.BackupAndRestore(tmp_path, dataset)
        model.fit(dataset, callbacks=[backup, *others], verbose=0, **options)
        return float(model.w.numpy())

    expected, in_two_calls = train(OwnOptimizer(), epochs=3), OwnOptimizer()
    with pytest.raises(Stop):
        train(OwnOptimizer(), keras.callbacks.LambdaCallback(on_epoch_begin=stop), epochs=3)
    assert train(OwnOptimizer(), epochs=3) == expected
    train(in_two_calls, epochs=1)
    assert train(in_two_calls, epochs=3, initial_epoch=1) == expected


def test_a_backup_that_does_not_fit_or_is_damaged_is_refused(hundred, tmp_path):
    interrupted(pairs(hundred), tmp_path)
    other = keras.Sequential([keras.layers.Dense(1)])
    other.compile("sgd", "mse")
    with pytest.raises(ValueError, match="another model"):
        interrupted(pairs(hundred), tmp_path, model=other)
    with pytest.raises(tf.errors.FailedPreconditionError):
        interrupted(pairs(hundred, lambda rows: rows.global_shuffle(2)), tmp_path)
    flip_bit(tmp_path / "backup", 100)
    with pytest.raises(tf.errors.DataLossError, match="delete it to train from the start"):
        interrupted(pairs(hundred), tmp_path)


def test_a_backup_that_needs_a_missing_module_is_refused(hundred, tmp_path):
    (tmp_path / "backup").write_bytes(envelope.wrap(b"KB", b"cgone\nState\n."))
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"backup needs code.*'gone'"):
        interrupted(pairs(hundred), tmp_path)


def test_an_older_backup_that_cannot_be_read_is_not_taken_for_none(hundred, tmp_path):
    (tmp_path / "checkpoint").write_text("not a state file")
    with pytest.raises(tf.errors.FailedPreconditionError, match="delete the backup"):
        interrupted(pairs(hundred), tmp_path)


@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_train_batch_begin"])
def test_an_interrupted_fit_leaves_the_model_free_for_other_data(hook, hundred, tmp_path):
    def stop(*_, **__):
        raise Stop

    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1, use_bias=False)])
    model.compile("sgd", "mse")
    zeros = Dataset.from_tensors((tf.zeros([4, 2]), tf.zeros(4))).repeat(3)
    interrupted(pairs(hundred), tmp_path, model=model, stop=9)
    interrupted(
        pairs(hundred), tmp_path, keras.callbacks.LambdaCallback(**{hook: stop}), model=model
    )
    assert model.fit(zeros, epochs=2, verbose=0).history["loss"] == [0, 0]


def test_a_fit_on_other_data_than_the_callbacks_is_refused(hundred, tmp_path):
    for make in (pairs, stocks):
        backup = tfsnap.keras.BackupAndRestore(tmp_path, make(hundred))
        for other in ([pairs(hundred)], [stocks(hundred)], [np.ones((4, 2)), np.ones(4)]):
            model = keras_runs.new_model()
            with pytest.raises((ValueError, TypeError), match="the callback's `dataset`"):
                model.fit(*other, callbacks=[backup], verbose=0)
            assert int(model.optimizer.iterations.numpy()) == 0
        after_stock = backup.dataset.scan(0, lambda state, x: (state, x)).take(2).repeat()
        model.fit(after_stock, steps_per_epoch=2, callbacks=[backup], verbose=0)
        assert int(model.optimizer.iterations.numpy()) == 2


WATCH = {"monitor": "score", "mode": "min"}
SHIPPED = {
    "BackupAndRestore": lambda kind, folder: [kind(str(folder / "own"), save_freq=5)],
    "CSVLogger": lambda kind, folder: [kind(folder / "log.csv")],
    "EarlyStopping": lambda kind, _: [kind(patience=9, restore_best_weights=True, **WATCH)],
    "History": lambda kind, _: [kind()],
    "LambdaCallback": lambda kind, _: [kind()],
    "LearningRateScheduler": lambda kind, _: [kind(lambda _, rate: rate / 2)],
    "ModelCheckpoint": lambda kind, folder: [
        kind(folder / "best.keras", save_best_only=True, **WATCH),
        kind(folder / "last.keras", save_freq=5),
    ],
    "OrbaxCheckpoint": lambda kind, folder: [
        kind(folder / "best", save_best_only=True, **WATCH),
        kind(folder / "last", save_freq=5),
    ],
    "ProgbarLogger": lambda kind, _: [kind()],
    "ReduceLROnPlateau": lambda kind, _: [kind(patience=1, cooldown=3, **WATCH)],
    "RemoteMonitor": None,  # It only posts each epoch's logs to a server.
    "SwapEMAWeights": lambda kind, _: [kind(swap_on_epoch=True)],
    "TensorBoard": lambda kind, folder: [kind(folder / "board", write_graph=False)],
    "TerminateOnNaN": lambda kind, _: [kind()],
}


def remembered(callback, folder):
    """Its plain attributes, and the checkpoints or the log that it has left."""
    found = {
        name: repr(value)
        for name, value in vars(callback).items()
        if isinstance(value, int | float | list | dict | np.generic | None)
        and not name.endswith(("_time", "_futures", "writers", "append_header"))
    }
    if hasattr(callback, "checkpointer"):
        found["steps"] = sorted(os.listdir(callback.directory))
    if isinstance(callback, keras.callbacks.CSVLogger):
        found["log"] = (folder / "log.csv").read_text()
    return found


def test_every_callback_of_keras_goes_on_where_it_was(hundred, tmp_path, caplog):
    kinds = {
        name: kind
        for name, kind in vars(keras.callbacks).items()
        if isinstance(kind, type) and name not in ("Callback", "CallbackList")
    }
    assert kinds.keys() <= SHIPPED.keys()
    if not importlib.util.find_spec("tensorboard"):
        del kinds["TensorBoard"]

    def score(epoch, logs):  # The first epoch is the best, and has a column of its own.
        logs.update({"score": 1.0 + epoch} | ({} if epoch else {"first": 1.0}))

    def run(folder, stop=10**6):
        folder.mkdir(exist_ok=True)
        made = [each for n, k in kinds.items() if SHIPPED[n] for each in SHIPPED[n](k, folder)]
        model = keras_runs.new_model()
        model.build((None, 2))
        model.compile(keras.optimizers.Adam(0.1, use_ema=True), "mse")
        backup = tfsnap.keras.BackupAndRestore(folder / "backup", pairs(hundred), 6)
        scorer = keras.callbacks.LambdaCallback(on_epoch_end=score)
        callbacks = [scorer, backup, *made, Interrupt(stop)]
        try:
            model.fit(backup.dataset, epochs=3, callbacks=callbacks, verbose=0, shuffle=False)
        finally:
            for each in made:
                getattr(each, "wait_until_finished", lambda: None)()
        return [(type(each).__name__, remembered(each, folder)) for each in made]

    with pytest.raises(Stop):
        run(tmp_path / "interrupted", 16)  # After a checkpoint that is later than the backup.
    assert run(tmp_path / "interrupted") == run(tmp_path / "whole")
    assert "tfsnap" not in caplog.text


def test_a_backup_waits_for_the_best_model_that_it_tells_of(hundred, tmp_path):
    if not hasattr(keras.callbacks, "OrbaxCheckpoint"):
        pytest.skip("This Keras has no OrbaxCheckpoint.")
    backups_at_waits = []

    class Watched(keras.callbacks.OrbaxCheckpoint):
        def wait_until_finished(self):
            backups_at_waits.append(os.listdir(tmp_path / "backup"))
            super().wait_until_finished()

    backup = tfsnap.keras.BackupAndRestore(tmp_path / "backup", pairs(hundred))
    best = Watched(tmp_path / "best", monitor="loss", save_best_only=True)
    keras_runs.new_model().fit(backup.dataset, callbacks=[backup, best], verbose=0)
    assert backups_at_waits == [[]]


def test_a_later_callback_of_keras_is_not_taken_to_have_no_state(hundred, tmp_path, caplog):
    class Later(keras.callbacks.Callback):
        __module__, seen = "keras.src.callbacks.later", 0

        def on_train_batch_end(self, batch, logs=None):
            self.seen += 1

    for _ in range(2):
        interrupted(pairs(hundred), tmp_path, Later())
    assert "Later had changed its seen" in caplog.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"\binitial_epoch\b", "first_epoch"),
        (r"\bself\._initial_epoch or ", ""),
        (r"\bself\._initial_epoch or (\w+)", r"(self._initial_epoch, \1)[1]"),
        (r"\b_eval_epoch_iterator\b", "_validation"),
        (r"in epoch_iterator(\.enumerate_epoch\(\))?:", r"in copy(epoch_iterator)\1:"),
    ],
)
@pytest.mark.long
def test_a_keras_whose_fit_has_changed_is_refused_before_a_step(old, new, hundred, tmp_path):
    def copy(epochs):
        other = object.__new__(type(epochs))
        vars(other).update({k: v for k, v in vars(epochs).items() if "enumerate" not in k})
        return other

    interrupted(pairs(hundred), tmp_path, stop=9)
    original = inspect.unwrap(keras.Model.fit)
    source, count = re.subn(old, new, textwrap.dedent(inspect.getsource(original)))
    assert count
    exec(source, scope := original.__globals__ | {"copy": copy})
    backup, losses = tfsnap.keras.BackupAndRestore(tmp_path, pairs(hundred)), keras_runs.Losses()
    with pytest.raises(RuntimeError, match=f"Keras {keras.__version__}.*upgrade tfsnap"):
        scope["fit"](keras_runs.new_model(), backup.dataset, epochs=3, callbacks=[backup, losses])
    assert not losses.calls
