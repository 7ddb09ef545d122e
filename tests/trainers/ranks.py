"""Runs a job in several processes, kills it, and reads what each of its steps has seen."""

import json
import multiprocessing
import os
import signal
import socket
import traceback
from collections import defaultdict

import numpy as np
import torch
import torch.distributed as dist
import transformers

import npsnap

VOCABULARY = 64


def run(job, world, *arguments, killed=False):
    """Each rank is a fork, which spares it the imports."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def rank_main(rank):
        if world > 1:
            place = {
                "RANK": rank,
                "LOCAL_RANK": rank,
                "WORLD_SIZE": world,
                "LOCAL_WORLD_SIZE": world,
            }
            place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
            os.environ.update({name: str(value) for name, value in place.items()})
        try:
            job(*arguments)
            if dist.is_initialized():
                dist.barrier()
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=rank_main, args=[rank]) for rank in range(world)]
    try:
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(120)
            assert rank.exitcode == (-signal.SIGKILL if killed else 0)
    finally:
        for rank in ranks:
            rank.kill()


def crash():
    if dist.is_initialized():
        dist.barrier()
    os.kill(os.getpid(), signal.SIGKILL)


def note(log, step, examples):
    with open(log, "a") as file:
        file.write(json.dumps([step, [int(n) for n in examples]]) + "\n")


def steps_in(log):
    """The examples of each step, over all ranks."""
    steps = defaultdict(list)
    for step, examples in map(json.loads, log.read_text().splitlines()):
        steps[step] += examples
    return {step: sorted(examples) for step, examples in steps.items()}


def check_goes_on(unbroken, before, after, first):
    """The logs of an unbroken run, of one that was killed, and of one from the step `first` on."""
    unbroken, before, after = map(steps_in, (unbroken, before, after))
    assert before == {step: unbroken[step] for step in before} and max(before) >= first - 1
    assert after == {step: examples for step, examples in unbroken.items() if step >= first}


def check_epochs(log, examples, epochs):
    """Each epoch has each example once, and an order of its own."""
    seen = [n for _, step in sorted(steps_in(log).items()) for n in step]
    orders = [seen[at : at + examples] for at in range(0, len(seen), examples)]
    assert [sorted(order) for order in orders] == [[*range(examples)]] * epochs
    assert len(set(map(tuple, orders))) == epochs


def save_examples(path, count):
    """An example's first token is its number."""
    rng = np.random.default_rng(0)
    tokens = [[n, *rng.integers(0, VOCABULARY, rng.integers(1, 9))] for n in range(count)]
    rows = {"input_ids": npsnap.Ragged.from_rows(tokens)}
    npsnap.save(npsnap.Dataset.from_tensor_slices(rows), path).wait()
    return path


def examples_in(inputs):
    """Those that take part in the loss."""
    tokens, is_learned = inputs["input_ids"], inputs["labels"] != -100
    if "position_ids" not in inputs:
        return tokens[is_learned.any(1), 0].tolist()
    return tokens[:, :-1][(inputs["position_ids"][:, :-1] == 0) & is_learned[:, 1:]].tolist()


def small_llama(attention="sdpa"):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=2, initializer_range=0.3, **sizes
    )
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def small_tokenizer():
    """Each number is a token."""
    import tokenizers

    words = ["<pad>", "<user>", "<assistant>", "<end>", *map(str, range(4, VOCABULARY))]
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>")
    inner = tokenizers.Tokenizer(model)
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = (
        "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
        "{% if add_generation_prompt %}<assistant> {% endif %}"
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, pad_token="<pad>", eos_token="<end>", chat_template=template
    )
