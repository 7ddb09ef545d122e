"""`TrainerMixin`, under the real Trainer and SFTTrainer."""

import json

import numpy as np
import pytest
import torch
import transformers
import trl
from ranks import (
    check_epochs,
    check_goes_on,
    crash,
    examples_in,
    note,
    run,
    save_examples,
    small_llama,
    small_tokenizer,
    steps_in,
)

import npsnap
from npsnap.huggingface import TrainerMixin

EXAMPLES, GLOBAL_BATCH = 61, 6


class Noting:
    def training_step(self, model, inputs, *args):
        note(self.log_file, self.state.global_step, examples_in(inputs))
        if self.state.global_step == self.crash_at:
            self.steps_to_crash -= 1
            if not self.steps_to_crash:
                crash()
        return super().training_step(model, inputs, *args)


class Trainer(Noting, TrainerMixin, transformers.Trainer):
    pass


class SFTTrainer(Noting, TrainerMixin, trl.SFTTrainer):
    pass


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return save_examples(tmp_path_factory.mktemp("data") / "rows", EXAMPLES)


def arguments(output, kind=transformers.TrainingArguments, **given):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "logging_strategy": "no"}
    return kind(str(output), **quiet | given)


def train(case, data, folder, name, size, accumulated, crash_at=None, resume=None):
    kind, packs, options = CASES[case]
    rows = npsnap.load(data).global_shuffle()
    given = {"per_device_train_batch_size": size, "gradient_accumulation_steps": accumulated}
    given |= {"save_steps": 1, "optim": "sgd", "learning_rate": 0.1, "bf16": False} | options
    given |= {"gradient_checkpointing": False}
    config = trl.SFTConfig if kind is SFTTrainer else transformers.TrainingArguments
    tokenizer = small_tokenizer()
    pads = kind is Trainer and not packs
    trainer = kind(
        small_llama(),
        arguments(folder / name, config, **given),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False) if pads else None,
        rows.pack_examples(16) if packs else rows,
        processing_class=tokenizer,
    )
    trainer.log_file, trainer.crash_at, trainer.steps_to_crash = (
        folder / f"{name}.log",
        crash_at,
        accumulated,
    )
    trainer.train(resume and str(resume))
    if trainer.is_world_process_zero():
        torch.save(trainer.model.state_dict(), folder / f"{name}.weights")


CASES = {
    "packed epochs": (Trainer, True, {"num_train_epochs": 4}),
    "packed steps": (Trainer, True, {"max_steps": 15}),
    "padded": (Trainer, False, {"num_train_epochs": 3}),
    "TRL packed": (SFTTrainer, True, {"num_train_epochs": 3}),
    "TRL padded": (SFTTrainer, False, {"num_train_epochs": 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_is_killed_in_its_third_epoch_goes_on_with_other_processes(case, data, tmp_path):
    run(train, 1, case, data, tmp_path, "unbroken", GLOBAL_BATCH, 1)
    seen = np.cumsum([len(examples) for examples in steps_in(tmp_path / "unbroken.log").values()])
    if epochs := CASES[case][2].get("num_train_epochs"):
        check_epochs(tmp_path / "unbroken.log", EXAMPLES, epochs)
    middle, end = (int(np.searchsorted(seen, n * EXAMPLES)) + 1 for n in (2.3, 2))
    run(train, 2, case, data, tmp_path, "killed", 3, 1, middle, killed=True)
    resumes = [(1, 2, 3, middle), (3, 1, 2, middle), (1, 6, 1, end)]
    for number, (world, size, accumulated, first) in enumerate(
        resumes[: 3 if case[0] == "p" else 1]
    ):
        checkpoint, name = tmp_path / f"killed/checkpoint-{first}", f"resumed{number}"
        run(train, world, case, data, tmp_path, name, size, accumulated, None, checkpoint)
        check_goes_on(*(tmp_path / f"{each}.log" for each in ("unbroken", "killed", name)), first)
        weights = (torch.load(tmp_path / f"{each}.weights") for each in ("unbroken", name))
        torch.testing.assert_close(*weights, atol=1e-3, rtol=1e-2)


def classifier():
    config = small_llama().config
    config.update({"num_labels": 3, "pad_token_id": 0})
    return transformers.LlamaForSequenceClassification(config)


def classify(rows, folder, name, size):
    class Plain(TrainerMixin, transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, **_):
            outputs = model(**inputs)
            return (outputs.loss, outputs) if return_outputs else outputs.loss

    def metrics(found):
        return {"rows": len(found.label_ids), "sum": float(found.predictions.sum())}

    given = {"per_device_train_batch_size": size, "per_device_eval_batch_size": size}
    given |= {"num_train_epochs": 1, "optim": "sgd", "learning_rate": 0.1}
    data, tokenizer = npsnap.load(rows), small_tokenizer()
    trainer = Plain(
        classifier(),
        arguments(folder / name, **given),
        train_dataset=data.global_shuffle(1),
        eval_dataset={"all": data},
        processing_class=tokenizer,
        compute_metrics=metrics,
    )
    trainer.model_accepts_loss_kwargs = False
    trainer.train()
    found = trainer.evaluate() | {"labels": trainer.predict(data).label_ids.tolist()}
    if trainer.is_world_process_zero():
        (folder / f"{name}.json").write_text(json.dumps(found))


def test_each_row_counts_once_in_a_mean_loss_and_in_metrics(tmp_path):
    labels = [n % 3 for n in range(13)]
    tokens = npsnap.Ragged.from_rows([range(5 + n, 7 + n + n % 4) for n in range(13)])
    rows = npsnap.Dataset.from_tensor_slices(
        {"input_ids": tokens, "label": np.int32(labels), "id": labels}
    )
    npsnap.save(rows, tmp_path / "rows").wait()
    for world in (1, 3):
        run(classify, world, tmp_path / "rows", tmp_path, f"on{world}", 6 // world)
    one, three = (json.loads((tmp_path / f"on{n}.json").read_text()) for n in (1, 3))
    assert one["eval_all_rows"] == three["eval_all_rows"] == 13
    assert one["labels"] == three["labels"] == labels
    for name in ("eval_all_loss", "eval_all_sum"):
        assert three[name] == pytest.approx(one[name], rel=1e-4)


def evaluate(data, folder, size):
    class Plain(TrainerMixin, transformers.Trainer):
        pass

    trainer = Plain(small_llama(), arguments(folder, per_device_eval_batch_size=size))
    loss = trainer.evaluate(npsnap.load(data).take(20).pack_examples(16))["eval_loss"]
    (folder / f"{size}.json").write_text(json.dumps(loss))


def test_the_loss_of_packed_rows_is_the_same_on_any_number_of_processes(data, tmp_path):
    for world in (1, 3):
        run(evaluate, world, data, tmp_path, 6 // world)
    one, three = (json.loads((tmp_path / f"{size}.json").read_text()) for size in (6, 2))
    assert three == pytest.approx(one, rel=1e-5)


def mistakes(data, folder):
    def trainer(rows, collator=None, **given):
        made = Trainer(small_llama(), arguments(folder, save_steps=1, **given), collator, rows)
        made.log_file, made.crash_at = folder / "log", None
        return made

    packed, first = (
        npsnap.load(data).global_shuffle(1).pack_examples(16),
        str(folder / "checkpoint-1"),
    )
    with pytest.raises(ValueError, match="Leave `host_shard` out"):
        trainer(packed.batch(2).host_shard(0, 2)).train()
    with pytest.raises(ValueError, match="attend to each other"):
        trainer(packed, transformers.default_data_collator).train()
    with pytest.raises(ValueError, match="attend to each other"):
        trainer(packed, transformers.DataCollatorWithFlattening()).train()
    bloom = transformers.BloomForCausalLM(transformers.BloomConfig(vocab_size=64, n_layer=1))
    with pytest.raises(ValueError, match="takes no `position_ids`"):
        Trainer(bloom, arguments(folder), None, packed).train()
    masked = npsnap.load(data).map(lambda row: row | {"loss_mask": row["input_ids"] > 9})
    with pytest.raises(ValueError, match="'loss_mask' would be ignored"):
        trainer(masked, transformers.default_data_collator).train()
    trainer(packed.batch(4), max_steps=1).train()
    trainer(packed.batch(4), max_steps=2, per_device_train_batch_size=1).train(first)
    with pytest.raises(ValueError, match="gradient_accumulation_steps=1"):
        trainer(packed.batch(4), max_steps=2, gradient_accumulation_steps=2).train(first)
    with pytest.raises(ValueError, match="Set `max_steps`"):
        trainer(packed.repeat()).train()
    trainer(packed, max_steps=2).train()
    with pytest.raises(ValueError, match="global batch of 8, and this run one of 16"):
        trainer(packed, max_steps=3, gradient_accumulation_steps=2).train(first)
    with pytest.raises(npsnap.errors.FailedPreconditionError, match="another snapshot"):
        other = save_examples(folder / "other", EXAMPLES)
        trainer(npsnap.load(other).global_shuffle(1).pack_examples(16), max_steps=3).train(first)
    (folder / "checkpoint-2/trainer_state.json").write_text('{"global_step": 2, "epo')
    (folder / "log").unlink()
    trainer(packed, max_steps=3).train(resume_from_checkpoint=True)
    assert sorted(steps_in(folder / "log")) == [1, 2]
    (folder / "checkpoint-1/trainer_state.json").unlink()
    with pytest.raises(ValueError, match="does not say where the data goes on"):
        trainer(packed, max_steps=3).train(first)
    with pytest.raises(ValueError, match="pack_examples"):
        SFTTrainer(
            small_llama(), arguments(folder, trl.SFTConfig, packing=True, bf16=False), None, packed
        )


def test_mistakes_get_their_remedies(data, tmp_path):
    run(mistakes, 1, data, tmp_path)
