"""`Loader`, in a plain loop and in the checkpoints of other libraries."""

import functools
import importlib.util
import itertools
import json
import os
import pickle

import accelerate
import lightning
import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import check_epochs, check_goes_on, crash, note, run
from torch.utils.data import DataLoader, IterableDataset

import npsnap
from npsnap.torch import Loader, is_filler

EXAMPLES, EPOCHS, STEPS = 19, 4, 4  # Of 6 rows, and so the last has one.
IN_THE_THIRD = 2 * STEPS + 2


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "rows"
    npsnap.save(npsnap.Dataset.from_tensor_slices({"n": np.arange(EXAMPLES)}), path).wait()
    return path


def batches(data, has_length=True):
    rows = npsnap.load(data).global_shuffle()
    return (rows if has_length else rows.shuffle(3).ignore_errors()).batch(6)


def examples_in(batch):
    return [] if is_filler(batch) else batch["n"].tolist()


def test_there_is_no_tensorflow():
    assert not importlib.util.find_spec("tensorflow")


def in_a_file(loader, folder):
    def save():
        states = [None] * dist.get_world_size()
        dist.all_gather_object(states, loader.state_dict())
        assert all(state == states[0] for state in states)
        if dist.get_rank() == 0:
            torch.save(states[0], folder / "state")

    return save, lambda: loader.load_state_dict(torch.load(folder / "state"))


def by_dcp(loader, folder):
    return (
        functools.partial(do, {"data": loader}, checkpoint_id=folder / "dcp")
        for do in (dcp.save, dcp.load)
    )


def by_accelerate(loader, folder):
    accelerator = accelerate.Accelerator(cpu=True)
    assert accelerator.prepare(loader) is loader
    accelerator.register_for_checkpointing(loader)
    return (
        functools.partial(do, str(folder / "state"))
        for do in (accelerator.save_state, accelerator.load_state)
    )


def loop(checkpoints, data, folder, name, first=0, last=None):
    """It saves before the step `last`, and is killed after that."""
    loader = Loader(batches(data))
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    save, restore = checkpoints(loader, folder)
    if first:
        restore()
    steps = itertools.count(first)
    for _ in range(loader.epoch, EPOCHS):
        for batch, step in zip(loader, steps, strict=False):
            note(folder / name, step, examples_in(batch))
            assert len(batch["n"]) > 0
            if step + 1 == last:
                save()
            if step == last:
                crash()


@pytest.mark.parametrize(
    "checkpoints, first",
    [
        (in_a_file, IN_THE_THIRD),
        (in_a_file, 2 * STEPS),
        (by_dcp, IN_THE_THIRD),
        (by_accelerate, IN_THE_THIRD),
    ],
)
def test_a_loop_that_is_killed_goes_on_with_other_processes(checkpoints, first, data, tmp_path):
    run(loop, 1, checkpoints, data, tmp_path, "unbroken")
    check_epochs(tmp_path / "unbroken", EXAMPLES, EPOCHS)
    run(loop, 2, checkpoints, data, tmp_path, "killed", 0, first, killed=True)
    for world in (1, 3):
        run(loop, world, checkpoints, data, tmp_path, f"on{world}", first)
        check_goes_on(*(tmp_path / name for name in ("unbroken", "killed", f"on{world}")), first)


class Module(lightning.LightningModule):
    def __init__(self, log, crash_at):
        super().__init__()
        self.weight, self.log_file, self.crash_at = torch.nn.Parameter(torch.ones(1)), log, crash_at

    def training_step(self, batch):
        note(self.log_file, self.global_step, examples_in(batch))
        if self.global_step == self.crash_at:
            crash()
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(data, folder, name, has_length, crash_at=None, checkpoint=None):
    world, keeping = (
        int(os.environ.get("WORLD_SIZE", 1)),
        lightning.pytorch.callbacks.ModelCheckpoint,
    )
    callbacks = [
        keeping(folder / f"{name}-saved", "{step}", every_n_train_steps=1, save_top_k=-1),
        keeping(folder / f"{name}-saved", "end-{step}", every_n_epochs=1, save_top_k=-1),
    ]
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    strategy = "ddp" if world > 1 else "auto"
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=world,
        strategy=strategy,
        max_epochs=EPOCHS,
        callbacks=callbacks,
        **quiet,
    )
    loader = Loader(batches(data, has_length))
    trainer.fit(Module(folder / name, crash_at), loader, ckpt_path=checkpoint)


@pytest.mark.parametrize("has_length", [True, False])
def test_lightning_goes_on_from_any_batch_and_from_an_epochs_end(has_length, data, tmp_path):
    run(fit, 1, data, tmp_path, "unbroken", has_length)
    check_epochs(tmp_path / "unbroken", EXAMPLES, EPOCHS)
    run(fit, 2, data, tmp_path, "killed", has_length, IN_THE_THIRD, killed=True)
    for name in (f"step={IN_THE_THIRD}", f"step={2 * STEPS}", f"end-step={2 * STEPS}", "step=7"):
        run(fit, 1, data, tmp_path, name, has_length, None, tmp_path / f"killed-saved/{name}.ckpt")
        first = int(name.partition("=")[2])
        check_goes_on(*(tmp_path / each for each in ("unbroken", "killed", name)), first)


def with_orbax(data, folder, name, first=0, last=None):
    import jax.numpy as jnp
    import orbax.checkpoint as ocp

    manager, share = (
        ocp.CheckpointManager(folder / "orbax"),
        batches(data).repeat(EPOCHS).host_shard(0, 1),
    )
    iterator = iter(share)
    if first:
        iterator.load_state_dict(
            manager.restore(first, args=ocp.args.Composite(data=ocp.args.JsonRestore())).data
        )
    for step, batch in enumerate(iterator, first):
        note(folder / name, step, jnp.asarray(batch["n"]))
        if step + 1 == last:
            manager.save(
                last, args=ocp.args.Composite(data=ocp.args.JsonSave(iterator.state_dict()))
            )
            manager.wait_until_finished()
        if step == last:
            crash()


def test_orbax_keeps_the_state_of_a_loop_on_jax(data, tmp_path):
    run(with_orbax, 1, data, tmp_path, "unbroken")
    run(with_orbax, 1, data, tmp_path, "killed", 0, IN_THE_THIRD, killed=True)
    run(with_orbax, 1, data, tmp_path, "resumed", IN_THE_THIRD)
    check_goes_on(*(tmp_path / name for name in ("unbroken", "killed", "resumed")), IN_THE_THIRD)


def in_groups(data, folder):
    dist.init_process_group("gloo")
    groups = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    seen = [
        examples_in(batch) for batch in Loader(batches(data), group=groups[dist.get_rank() % 2])
    ]
    (folder / f"rank{dist.get_rank()}").write_text(json.dumps(seen))


def test_ranks_of_one_model_get_the_same_rows(data, tmp_path):
    run(in_groups, 4, data, tmp_path)
    seen = [json.loads((tmp_path / f"rank{n}").read_text()) for n in range(4)]
    assert seen[0] == seen[1] and seen[2] == seen[3] and len(seen[0]) == len(seen[2]) == STEPS
    assert sorted(itertools.chain(*seen[0], *seen[2])) == [*range(EXAMPLES)]


def test_looks_take_no_epoch_and_set_epoch_overrides_the_count(data):
    def epoch(loader):
        return [examples_in(batch) for batch in loader]

    expected = [epoch(Loader(batches(data).at_epoch(n))) for n in range(4)]
    dataset = batches(data)
    loader = Loader(dataset)
    assert examples_in(next(iter(loader))) == expected[0][0] and loader.epoch == 0
    assert [epoch(loader), epoch(Loader(dataset))] == expected[:2]
    loader.set_epoch(0)
    assert list(itertools.islice(loader, 2)) and epoch(loader) == expected[1] and loader.epoch == 2
    next(iter(loader))
    assert epoch(pickle.loads(pickle.dumps(loader))) == expected[2][1:]
    fixed = Loader(batches(data).at_epoch(3))
    fixed.set_epoch(1)
    assert epoch(fixed) == expected[3]


@pytest.mark.parametrize("form", [lambda x: x["n"], lambda x: (x["n"], x["n"]), lambda x: [x]])
def test_a_filler_has_the_form_of_any_batch(form, data, monkeypatch):
    monkeypatch.setenv("RANK", "2"), monkeypatch.setenv("WORLD_SIZE", "3")
    *full, last = Loader(batches(data), form)
    assert is_filler(last) and not any(map(is_filler, full)) and isinstance(last, type(full[0]))


class Wrapped(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def share_again(data):
    accelerator = accelerate.Accelerator(cpu=True)
    share = batches(data).host_shard(accelerator.process_index, 2)
    wrapped = accelerate.data_loader.prepare_data_loader(
        DataLoader(Wrapped(lambda: share)), dispatch_batches=False
    )
    with pytest.raises(ValueError, match=r"sharing it out again.*npsnap\.torch\.Loader"):
        next(iter(wrapped))


def test_what_would_lose_or_repeat_rows_is_refused(data):
    run(share_again, 2, data)
    rows = npsnap.load(data)
    with pytest.raises(ValueError, match="Leave `host_shard` out"):
        Loader(rows.batch(2).host_shard(0, 2))
    with pytest.raises(ValueError, match="global batch size"):
        Loader(rows)
    with pytest.raises(ValueError, match="Each of the DataLoader's 2 workers"):
        list(DataLoader(Wrapped(lambda: rows.batch(2)), num_workers=2))
    own = Wrapped(lambda: rows.shard(2, torch.utils.data.get_worker_info().id))
    assert sorted(int(row["n"]) for row in DataLoader(own, num_workers=2)) == [*range(EXAMPLES)]
