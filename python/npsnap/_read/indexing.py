"""Reads a view's elements by their indices."""

import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from npsnap._engine import views
from npsnap._native.module import core
from npsnap._plan import elements
from npsnap._plan import schema as schemas
from npsnap._plan.view import View


class Indexer:
    def __init__(self, view: View):
        self._view = view
        # A row of a ragged array is read as a dense one, which spares it a variant.
        dense = schemas.with_dense_rows(view.schema)
        self._one = views.open_view(dataclasses.replace(view, schema=dense)).one
        self._assemble = elements.assembler(dense)

    @functools.cached_property
    def _for_batches(self) -> tuple["core.View", elements.Assemble]:
        return views.open_view(self._view), elements.assembler(self._view.schema)

    def __call__(self, index: Any) -> Any:
        if type(index) is not int:
            if isinstance(index, slice):
                raise TypeError(
                    "A dataset takes no slice. Use skip and take, or a list of indices."
                )
            indices = np.asarray(index)
            if indices.ndim > 1 or (indices.dtype.kind not in "iu" and indices.size):
                raise TypeError(f"An index must be an integer or a list of them; got {index!r}.")
            if indices.ndim:
                return self._batch(indices)
            index = operator.index(indices)
        if not -(2**63) < index < 2**63:
            raise IndexError(f"Index {index} is out of range.")
        return self._assemble(self._one(index))

    def _batch(self, indices: np.ndarray) -> Any:
        if not indices.size:
            return elements.empty_batch(schemas.batched(self._view.schema, 0))
        if indices.dtype == np.uint64:
            indices = np.minimum(indices, 2**63 - 1)
        reader, assemble = self._for_batches
        return assemble(reader.many(np.ascontiguousarray(indices, np.int64)))
