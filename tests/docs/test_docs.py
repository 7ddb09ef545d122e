"""Every example in the docs and the docstrings runs."""

import doctest
import operator
import re
import sys

import numpy as np
import pytest
import tensorflow as tf

import npsnap
import tfsnap
from common import ROOT, Dataset, write_records


def snippets_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def run_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # In a file, since AutoGraph needs a function's source.
    script = tmp_path / "snippets.py"
    script.write_text(snippets_of(page))
    assert "assert" in script.read_text()
    try:
        exec(compile(script.read_text(), script, "exec"), {"__name__": "snippets"})
    finally:
        tf.random.set_seed(None)  # A page may set it.


def test_the_readme(tmp_path, monkeypatch):
    run_snippets(ROOT / "README.md", tmp_path, monkeypatch)


# tests/trainers runs the pages that need Transformers.
PAGES = [
    page
    for page in sorted(ROOT.glob("docs/*.md"))
    if "```python" in page.read_text() and "npsnap.huggingface import" not in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch, processes):
    monkeypatch.chdir(tmp_path)
    if page.name == "frameworks.md":  # It configures TensorFlow, and so needs a new process.
        processes.run(snippets_of(page), header="")
    elif page.name == "graphs.md":  # Its second program has TensorFlow alone.
        saving, reading = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        exec(saving, {})
        processes.run(f"{reading}import sys\nassert 'npsnap' not in sys.modules", header="")
    else:
        run_snippets(page, tmp_path, monkeypatch)


def test_each_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, anchor)


def test_each_message_in_the_docs_is_in_the_source():
    files = (f for top in ("python", "core") for f in (ROOT / top).rglob("*.[pc][yc]"))
    source = re.sub(r'"\s+f?"', "", "".join(file.read_text() for file in files))
    quoted = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/messages.md").read_text(), re.MULTILINE)
    assert len(quoted) > 20 and [words for words in quoted if words not in source] == []


PUBLIC = [f"tfsnap.{name}" for name in (*tfsnap.__all__, "keras.BackupAndRestore")]
PUBLIC += [f"npsnap.{name}" for name in npsnap.__all__ if name != "errors"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_in_the_reference_and_its_examples_run(name, save, tmp_path):
    package, _, name = name.partition(".")
    reference = ROOT / ("docs/api.md" if package == "tfsnap" else "docs/npsnap.md")
    assert re.search(rf"`{re.escape(name)}[(`]", reference.read_text())
    public = operator.attrgetter(name)(sys.modules[package])
    sequences = Dataset.from_tensor_slices(tf.ragged.constant([[1, 2, 3], [4, 5], [6]]))
    names = {
        "tf": tf,
        "np": np,
        "npsnap": npsnap,
        "tfsnap": tfsnap,
        "folder": tmp_path,
        "numbers": save(Dataset.range(10)),
        "sequences": save(sequences),
        "record_files": write_records(tmp_path, [3, 3]),
    }
    runner = doctest.DocTestRunner(verbose=False)
    for test in doctest.DocTestFinder().find(public, name, globs=names):
        runner.run(test)
    assert ">>>" in public.__doc__, "Each public name has an example of its own."
    assert runner.tries >= public.__doc__.count(">>>") and runner.failures == 0
