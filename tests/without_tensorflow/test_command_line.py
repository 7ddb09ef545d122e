"""The commands that need no TensorFlow. test_cli.py has all that they print."""

import json

import numpy as np
from numpy_support import run, saved


def command(*arguments, status=0):
    output, imports = run("-X", "importtime", "-m", "npsnap", *arguments, status=status)
    assert "numpy" in imports and "tensorflow" not in imports
    return output + imports


def test_inspect_head_and_verify(tmp_path):
    path = saved(tmp_path / "s", {"n": np.arange(50), "name": ["café"] * 50}, compression=None)
    assert json.JSONDecoder().raw_decode(command("inspect", "--json", path))[0]["elements"] == 50
    assert command("head", "-n2", path).count("café") == 2
    command("verify", path)
    (chunk,) = path.glob("chunks/*")
    chunk.write_bytes(chunk.read_bytes().replace(b"caf", b"baf"))
    assert chunk.name in command("verify", path, status=1)
