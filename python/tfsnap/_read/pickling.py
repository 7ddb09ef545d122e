"""Pickles a dataset as its plan or its graph, which has its functions as they were traced."""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from npsnap._base import errors
from npsnap._fs import files
from tfsnap._base.variant_dataset import VariantDataset


def _unpickle(paths: list[str], pickled: bytes) -> Any:
    for path in paths:
        files.as_path(path)  # Provides its file system.
    make, *parts = pickle.loads(pickled)
    return make(*parts)


class PicklableDataset(VariantDataset):
    def _pickled_as(self) -> tuple[list[str], Callable[..., Any], tuple[Any, ...]]:
        """The paths that it reads, and a function with the arguments that make it again."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            paths, make, parts = self._pickled_as()
            return _unpickle, (paths, cloudpickle.dumps((make, *parts)))
        except Exception as error:
            raise pickle.PicklingError(
                "A tfsnap dataset cannot be pickled, because of what one of its steps was given: "
                f"{errors.describe(error)}. Build the dataset in the process that reads it."
            ) from error

    def __copy__(self) -> Any:
        """A dataset never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self
