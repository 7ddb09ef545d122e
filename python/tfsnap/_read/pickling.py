"""Pickles a dataset as the calls that have made it, which are made again where it is loaded."""

import functools
import pickle
from collections.abc import Callable, Iterator, ValuesView
from typing import Any, NamedTuple, TypeVar, cast

import cloudpickle

from tfsnap._base import errors, tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._read.steps.user_function import with_current_values

_F = TypeVar("_F", bound=Callable[..., Any])


class _Call(NamedTuple):
    target: Callable[..., Any] | str  # A function, or the name of the first argument's method.
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    global_seed: int | None
    result: int | None  # Which of a tuple of datasets.


def _call_again(pickled: bytes) -> Any:
    target, args, keywords, global_seed, result = pickle.loads(pickled)
    if isinstance(target, str):
        target, args = getattr(args[0], target), args[1:]
    with tf_private.global_seed_as(global_seed):
        made = target(*args, **keywords)
    return made if result is None else made[result]


class PicklableDataset(VariantDataset):
    _call: _Call | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        assert self._call
        try:
            return _call_again, (cloudpickle.dumps(tuple(self._call)),)
        except Exception as error:
            name = getattr(self._call.target, "__name__", self._call.target)
            if isinstance(error, pickle.PicklingError) and "tfsnap dataset" in str(error):
                raise
            raise pickle.PicklingError(
                f"A tfsnap dataset cannot be pickled, because of an argument of `{name}`: "
                f"{errors.describe(error)}. Build the dataset in the process that reads it."
            ) from error

    def __copy__(self) -> Any:
        """A dataset never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def record(made: Any, target: Callable[..., Any] | str, *args: Any, **keywords: Any) -> Any:
    """Notes the call that has made a dataset, or a tuple of them, and returns that."""
    for result, dataset in enumerate(made) if isinstance(made, tuple) else [(None, made)]:
        if isinstance(dataset, PicklableDataset):
            dataset._call = _Call(target, args, keywords, tf_private.global_seed(), result)
    return made


def _as_it_is_now(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator | ValuesView) or type(value) is list else value


def recorded(function: _F, *, is_method: bool = True) -> _F:
    @tf_private.unconverted
    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        args = tuple(map(_as_it_is_now, args))
        keywords = {name: _as_it_is_now(value) for name, value in keywords.items()}
        made = function(*args, **keywords)
        kept = {name: with_current_values(value) for name, value in keywords.items()}
        target = function.__name__ if is_method else call
        return record(made, target, *map(with_current_values, args), **kept)

    return cast(_F, call)


def recorded_function(function: _F) -> _F:
    return recorded(function, is_method=False)
