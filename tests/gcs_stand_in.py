"""Builds and registers gcs_stand_in.cc."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import tensorflow as tf


@functools.cache
def library():
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-w", "-DNDEBUG", "-shared", "-fPIC", Path(__file__).with_suffix(".cc")]
        command += [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
        command += [f"-I{tf.sysconfig.get_include()}/include", "-o", f"{folder}/gcs.so"]
        subprocess.run(command, check=True)
        loaded = ctypes.CDLL(f"{folder}/gcs.so")
    loaded.bytes_fetched.restype, loaded.register_scheme.restype = ctypes.c_int64, ctypes.c_bool
    assert loaded.register_scheme()
    return loaded


def url_of(local):
    library()
    return f"standin://bucket{local}"
