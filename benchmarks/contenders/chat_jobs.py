"""Runs one way to fine-tune on chats, and prints what chat.py reports.

    python chat_jobs.py npsnap|trl CHATS FOLDER

The model is tiny and its steps compute nothing, so the times are those of the data. Each clock
starts when the libraries and the tokenizer are loaded.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl

import chat_fine_tune

LENGTH, BATCH = 1024, 8
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Timed:
    """Notes the time of its first step."""

    first_step = 0.0

    def training_step(self, model: Any, inputs: Any, *_: Any) -> torch.Tensor:
        self.first_step = self.first_step or time.perf_counter()
        return torch.zeros(())


class Ours(Timed, chat_fine_tune.Trainer):
    pass


class Theirs(Timed, trl.SFTTrainer):
    pass


def new_trainer(job: str, chats: str, folder: Path, tokenizer: Any) -> tuple[Any, Any]:
    """With its rows."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config)
    given = {"per_device_train_batch_size": BATCH, "num_train_epochs": 1, "save_steps": 0.9}
    given |= {"output_dir": str(folder), "use_cpu": True, "bf16": False, "disable_tqdm": True}
    if job == "npsnap":
        if not any(folder.glob("*/trainer_state.json")):
            chat_fine_tune.save_chats([chats], tokenizer, folder / "tokens")
        rows, _ = chat_fine_tune.load_chats(folder / "tokens", LENGTH)
        return Ours(model, transformers.TrainingArguments(**given), train_dataset=rows), rows
    loaded = datasets.load_dataset("json", data_files=chats, cache_dir=str(folder / "cache"))
    train = loaded["train"].train_test_split(0.02, seed=0)["train"]
    options = trl.SFTConfig(**given, packing=True, max_length=LENGTH, dataset_num_proc=2)
    trainer = Theirs(model, options, train_dataset=train, processing_class=tokenizer)
    return trainer, trainer.train_dataset


def main(job: str, chats: str, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    start = time.perf_counter()
    trainer, rows = new_trainer(job, chats, folder, tokenizer)
    trainer.train()
    first_step = trainer.first_step - start
    used = [
        (row["segment_ids"] > 0).sum() if job == "npsnap" else len(row["input_ids"]) for row in rows
    ]
    padding = 1 - float(sum(used)) / LENGTH / len(used)

    late = min(folder.glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    start = time.perf_counter()
    trainer, _ = new_trainer(job, chats, folder, tokenizer)
    trainer.train(str(late))
    print(json.dumps([first_step, padding, trainer.first_step - start]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
