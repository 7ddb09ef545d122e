"""Reads by index without an op. kernels/datasets/direct_gather.cc is the other side."""

import ctypes
import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._fs import files
from npsnap._plan.schema import with_dense_rows
from npsnap._plan.view import View
from tfsnap._base import specs, tf_private
from tfsnap._base.assembly import assembler
from tfsnap._engine import views
from tfsnap._native.library import op_library_path, ops

_library = ctypes.PyDLL(op_library_path())
_gather = _library.tfsnap_gather
_gather.argtypes = ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p
_gather.restype = ctypes.py_object
if _makers := tf_private.tensor_makers():
    _library.tfsnap_set_tensor_makers(*_makers)


class _Reader:
    def __init__(self, view: View, spec: tf_private.Spec):
        self._dataset = views.read(view)
        with tf.device("CPU:0"):
            self.address = int(ops.tfsnap_address(tf_private.variant_of(self._dataset)))
        self.assemble = assembler(spec)


class DirectGather:
    """Its methods give None where the op has to do it, as for any error."""

    @staticmethod
    def suits(view: View, reader: tf.data.Dataset) -> bool:
        """Ctrl-C could not end a wait, for a save or for a network."""
        places = (place.path for place in view.locations)
        return (
            _makers is not None
            and not tf_private.has_remote_workers()
            and all(isinstance(path, str) and files.is_local(path) for path in places)
            and int(reader.cardinality()) != tf.data.UNKNOWN_CARDINALITY
        )

    def __init__(self, view: View):
        dense = with_dense_rows(view.schema)
        self._single = _Reader(dataclasses.replace(view, schema=dense), specs.as_spec(dense))
        self._batch = _Reader(view, tf_private.batch_spec(specs.as_spec(view.schema), None))

    def one(self, index: int) -> Any:
        reader = self._single
        tensors = _gather(reader.address, index, None)
        return reader.assemble(tensors) if tensors else None

    def many(self, indices: np.ndarray) -> Any:
        """`indices` is a contiguous vector of int64."""
        tensors = _gather(self._batch.address, len(indices), indices.ctypes.data)
        return self._batch.assemble(tensors) if tensors else None
