"""What the docs show with a trainer runs."""

import doctest
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from ranks import run, small_llama, small_tokenizer

import npsnap
import npsnap.huggingface
import npsnap.torch

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/chat_fine_tune.py"
PAGES = [
    page
    for page in sorted(ROOT.glob("docs/*.md"))
    if "npsnap.huggingface import" in page.read_text()
]


def fine_tune(folder, epochs):
    options = {"model": folder / "model", "output": folder / "out", "length": 32, "epochs": epochs}
    options |= {"global_batch": 4, "save_steps": 5}
    sys.argv = [
        str(EXAMPLE),
        str(folder / "chats.jsonl"),
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    runpy.run_path(str(EXAMPLE), run_name="__main__")


def test_the_chat_example_learns_only_answers_and_resumes(tmp_path):
    turns = [{"role": "user", "content": "7 8"}, {"role": "assistant", "content": "9"}]
    (tmp_path / "chats.jsonl").write_text(
        "".join(json.dumps({"messages": turns * (1 + n % 2)}) + "\n" for n in range(100))
    )
    small_llama().save_pretrained(tmp_path / "model")
    small_tokenizer().save_pretrained(tmp_path / "model")
    run(fine_tune, 1, tmp_path, 1)
    run(fine_tune, 1, tmp_path, 2)
    row = npsnap.load(tmp_path / "out/tokens")[1]
    assert row["input_ids"][row["loss_mask"]].tolist() == [9, 3, 9, 3]
    last = max((tmp_path / "out").glob("checkpoint-*"), key=lambda path: int(path.name[11:]))
    assert json.loads((last / "trainer_state.json").read_text())["epoch"] == 2
    data_code = re.search(r"def save_chats.*?(?=class Trainer)", EXAMPLE.read_text(), re.DOTALL)[0]
    assert len(data_code.strip().splitlines()) <= 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "assert" in script.read_text()
    run(lambda: runpy.run_path(str(script), run_name="__main__"), 1)


@pytest.mark.parametrize("module", [npsnap.torch, npsnap.huggingface])
def test_each_public_name_has_an_example_that_runs(module, tmp_path):
    given = {
        "numbers": np.arange(10),
        "sequences": npsnap.Ragged.from_rows([[1, 2, 3], [4, 5], [6]]),
    }
    for name, rows in given.items():
        npsnap.save(npsnap.Dataset.from_tensor_slices(rows), tmp_path / name).wait()
    names = {"npsnap": npsnap} | {name: tmp_path / name for name in given}
    for name in module.__all__:
        assert f"{name}" in (ROOT / "docs/npsnap.md").read_text()
        runner = doctest.DocTestRunner(verbose=False)
        for test in doctest.DocTestFinder().find(getattr(module, name), name, globs=names):
            runner.run(test)
        assert runner.tries and not runner.failures
