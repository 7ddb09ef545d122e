"""Fine-tunes a chat model on packed conversations, with a Trainer that resumes exactly.

    python chat_fine_tune.py chats.jsonl
    torchrun --nproc_per_node=2 chat_fine_tune.py chats.jsonl

Each line of the file is {"messages": [{"role": "user", "content": "..."}, ...]}. Stop the run at
any time, and start it again, with any number of processes that divides --global_batch.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import transformers

import npsnap
from npsnap.huggingface import TrainerMixin


def save_chats(files: list[str], tokenizer: Any, snapshot: Path) -> None:
    """All processes may call this. One tokenises, and a finished snapshot is left as it is."""

    def tokens_of(messages: list[Any], **options: bool) -> list[int]:
        return tokenizer.apply_chat_template(messages, return_dict=False, **options)

    def tokenize(record: dict[str, Any]) -> dict[str, list[Any]]:
        messages = record["messages"]
        tokens = tokens_of(messages)
        loss_mask = np.zeros(len(tokens), bool)  # Only the assistant's answers are learned.
        for turn, message in enumerate(messages):
            if message["role"] == "assistant":
                begin = len(tokens_of(messages[:turn], add_generation_prompt=True))
                loss_mask[begin : len(tokens_of(messages[: turn + 1]))] = True
        return {"input_ids": tokens, "loss_mask": loss_mask.tolist()}

    npsnap.save(npsnap.from_files(files, tokenize), snapshot, resume=True).wait()


def load_chats(snapshot: Path, length: int) -> tuple[Any, Any]:
    """Packed rows for training and for evaluation."""
    train, held_out = npsnap.load(snapshot).split([0.98, 0.02])
    train = train.global_shuffle(seed=1).pack_examples(length, too_long="drop")
    return train, held_out.pack_examples(length, too_long="drop")


class Trainer(TrainerMixin, transformers.Trainer):
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--output", type=Path, default=Path("chat-run"))
    parser.add_argument("--length", type=int, default=1024, help="the tokens in a packed row")
    parser.add_argument("--global_batch", type=int, default=12, help="the rows in a step")
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--save_steps", type=int, default=50)
    options = parser.parse_args()
    accumulated, left = divmod(options.global_batch, int(os.environ.get("WORLD_SIZE", 1)))
    if left:
        parser.error("the number of processes must divide --global_batch")

    resumes = any(options.output.glob("*/trainer_state.json"))
    if not resumes:  # A checkpoint goes on with the tokens that it began with.
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        save_chats(options.files, tokenizer, options.output / "tokens")
    train, held_out = load_chats(options.output / "tokens", options.length)
    arguments = transformers.TrainingArguments(
        str(options.output),
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=accumulated,
        num_train_epochs=options.epochs,
        save_steps=options.save_steps,
        eval_strategy="epoch",
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    trainer = Trainer(model, arguments, train_dataset=train, eval_dataset=held_out)
    trainer.train(resume_from_checkpoint=resumes)


if __name__ == "__main__":
    main()
