"""Tries a reader's function on its first elements, to learn what it returns."""

import contextlib
import pickle
from typing import Any, NamedTuple

from npsnap._base import errors
from npsnap._engine.pipeline import Pipeline
from npsnap._plan import schema as schemas
from npsnap._plan.compiler import at_epoch, share_in
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import Cache, Map, Shuffle, Subsequence
from npsnap._sources import fields
from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import Field, NoValueError, Structure
from npsnap._sources.reader_calls import Outcome

# These are counts and not times, since every host must find the same. More are tried if the first
# have only errors, nulls or empty lists.
_ROWS, _MOST_ROWS, _BATCHES, _MOST_BATCHES = 32, 2048, 4, 32


class Trial(NamedTuple):
    structure: Structure
    has_drawn: bool


def _outcomes(before: Step, probe: Any, count: int) -> list[Outcome | errors.Error]:
    """A buffer would have to fill first, so it is left out. No step can choose after a share."""
    first = before.changed(lambda s: s.before if isinstance(s, Shuffle | Cache) else s)
    if not share_in(first):
        first = Subsequence(inputs=(first,), call=Call("take", {}), numbers=(count,))
    step = Map.of(first, Pipeline(first).host, Call("map", {"map_func": probe}))
    elements, outcomes = Pipeline(at_epoch(step, 0)).elements(), []
    for _ in range(count):
        try:
            outcomes.append(pickle.loads(next(elements)))
        except errors.InvalidArgumentError as error:
            outcomes.append(error)
        except StopIteration:
            break
    return outcomes


def draws_numbers(before: Step, probe: Any) -> bool:
    outcomes = _outcomes(before, probe, 1 if before.batch_levels else _ROWS)
    return any(each.has_drawn for each in outcomes if isinstance(each, Outcome))


def _with_open_sizes(field: Field) -> Field:
    return Field(field.dtype, (None,) * len(field.shape), field.ragged_rank)


def _trial_of(good: list[Outcome], before: Step) -> Trial:
    structure = fields.infer([each.result for each in good], "its result")
    if before.batch_levels:  # A later batch may have other rows, and another width.
        structure = schemas.map_leaves(_with_open_sizes, structure)
    return Trial(structure, any(each.has_drawn for each in good))


def run_trial(before: Step, probe: Any) -> Trial:
    """`probe` is the function, in the form that gives pickled outcomes."""
    try:
        for count in (_BATCHES, _MOST_BATCHES) if before.batch_levels else (_ROWS, _MOST_ROWS):
            outcomes = _outcomes(before, probe, count)
            good = [each for each in outcomes if isinstance(each, Outcome)]
            if outcomes and not good:
                break
            with contextlib.suppress(NoValueError):
                return _trial_of(good, before)
        if failed := [each for each in outcomes if isinstance(each, errors.Error) and not good]:
            raise failed[0]
        if not outcomes:
            raise UnfitError("there is no element to try it on")
        return _trial_of(good, before)
    except UnfitError as error:
        raise ValueError(
            f"Cannot tell what `{probe.name}` returns: {error}. Mend that, or pass "
            "`output_signature` to `map`."
        ) from None
