"""The command line."""

import json
import shutil
import signal
import threading

import pytest
import tensorflow as tf

from common import Dataset, GatedSave, chunk_files, flip_bit, wait_until
from npsnap._cli import main


@pytest.fixture
def run(capsys):
    """Runs a command in this process, and returns its exit code and all that it has printed."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            status = main._run(main._parse(["tfsnap", *map(str, arguments)]))
        except SystemExit as usage:
            status = usage.code
        signal.signal(signal.SIGTERM, handler)
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("command", [[], ["worker"], ["dispatcher"]])
def test_help_does_not_import_tensorflow(command, processes):
    process = processes.start("-X", "importtime", "-m", "npsnap", *command, "--help")
    text = " ".join(processes.finish(process).split())
    assert ("no authentication" if command else "inspect") in text
    assert "tensorflow" not in process.log.read_text()


def test_inspect_knows_each_state_and_layout(run, hundred, tmp_path):
    def facts(path, *names):
        status, output = run("inspect", "--json", path)
        assert status == 0
        return [json.loads(output)[name] for name in names]

    size = sum(file.stat().st_size for file in chunk_files(hundred))
    assert facts(hundred, "state", "elements", "bytes", "compression") == [
        "finished",
        100,
        size,
        "snappy",
    ]
    assert "int64" in run("inspect", hundred)[1]
    Dataset.range(7).save(str(tmp_path / "saved"), "ZLIB")
    assert facts(tmp_path / "saved", "format", "elements", "compression") == [
        "stock Dataset.save",
        7,
        "zlib",
    ]
    shutil.copytree(hundred, tmp_path / "bare", ignore=shutil.ignore_patterns("tfsnap"))
    assert facts(tmp_path / "bare", "format", "elements") == ["stock distributed_save", 100]
    with GatedSave(tmp_path / "s", stop=2, total=10**9) as save:
        wait_until(lambda: save.job.progress().elements == 2)
        assert facts(save.path, "state", "elements") == ["running", 2]
    state, error = facts(save.path, "state", "error")
    assert state == "failed" and "cancelled" in error
    status, output = run("head", "-n", 10**6, save.path)
    assert status == 1 and output.startswith("0\n1\n") and "cancelled" in output
    (save.path / "ERROR").unlink()
    assert facts(save.path, "state") == ["interrupted"]
    status, output = run("resume", save.path)
    assert status == 1 and "resume=True" in output


def test_watch_follows_a_save_to_its_end(run, tmp_path):
    with GatedSave(tmp_path / "s", stop=2, total=5) as save:
        threading.Timer(1.5, save.finish).start()
        status, output = run("inspect", "--watch", save.path)
    assert status == 0 and "100%" in output and " 5 elements" in output and "workers" in output


def test_head_escapes_what_could_drive_a_terminal(run, save):
    element = {
        "k\x1b": (b"\x1b[2J\xff\n\xc2\x9b\xc3\xa9", tf.ragged.constant([[1], []])),
        "big": tf.zeros([99, 99]),
    }
    status, output = run("head", "-n", 2, save(Dataset.from_tensors(element).repeat(9)))
    lines = output.splitlines()
    assert status == 0 and len(lines) == 2 and lines[0].isprintable()
    assert (
        r"\x1b[2J" in lines[0] and "é" in lines[0] and "[[1], []]" in lines[0] and "..." in lines[0]
    )


def test_verify_lists_each_damaged_file(run, hundred, tmp_path):
    path = shutil.copytree(hundred, tmp_path / "copy")
    assert run("verify", path)[0] == 0
    damaged = [*chunk_files(path)[1::20], path / "tfsnap/log/00000001"]
    for file in damaged:
        flip_bit(file, 9)
    status, output = run("verify", "--noprogress", path)
    assert status == 1 and sorted(line.split()[0] for line in output.splitlines()) == sorted(
        map(str, damaged)
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        *(
            ([command, "no\x1bsuch"], 1, r"no\x1bsuch")
            for command in ("inspect", "head", "verify", "resume")
        ),
        (["head", "-n", "-1", "x"], 2, "must be from 0"),
        (["worker"], 2, "--dispatcher"),
        (["worker", "--dispatcher=nonsense"], 1, "host:port"),
        ([], 2, "required"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(arguments, status, message, run):
    result = run(*arguments)
    assert result[0] == status and message in result[1]


@pytest.mark.slow
def test_servers_stop_on_sigterm_and_a_used_port_is_explained(processes):
    dispatcher = processes.server("dispatcher")
    address = processes.ready(dispatcher)
    worker = processes.server("worker", f"--dispatcher={address}")
    second = processes.server("dispatcher", f"--port={address.rpartition(':')[2]}")
    processes.finish(second, status=1)
    assert "in use" in second.log.read_text() and "Traceback" not in second.log.read_text()
    processes.ready(worker)
    for server in (dispatcher, worker):
        server.terminate()
        processes.finish(server)
