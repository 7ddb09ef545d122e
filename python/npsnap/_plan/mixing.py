"""Checks the arguments of `mix`, and makes its step."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from npsnap._base import arguments
from npsnap._plan import nests
from npsnap._plan.pipeline import BasePipeline
from npsnap._plan.quotas import quotas_of
from npsnap._plan.steps.mix import Mix, Schedule

Weights = Iterable[float]


def _quotas(weights: Weights, count: int) -> list[int]:
    weights = [float(weight) for weight in weights]
    if not count or len(weights) != count:
        raise ValueError(
            f"There are {count} datasets and {len(weights)} weights. Give at least one dataset, "
            "and a weight for each."
        )
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise ValueError(f"The weights must be finite, not negative and not all 0; got {weights}.")
    return quotas_of(weights)


def _schedule(weights: Weights | Mapping[int, Weights], count: int) -> Schedule:
    given = weights if isinstance(weights, Mapping) else {0: weights}
    # JSON and some configuration files give the keys as text, and 1e6 is a float.
    starts = (float(key) if isinstance(key, str) else key for key in given)
    whole = (int(n) if isinstance(n, float) and n.is_integer() else n for n in starts)
    keys = [arguments.integer("each key of weights", n, 0, 2**60) for n in whole]
    if 0 not in keys or len(set(keys)) < len(keys):
        raise ValueError(
            f"The schedule needs weights for example 0, and each key once; got {keys}."
        )
    return sorted(zip(keys, (_quotas(each, count) for each in given.values()), strict=True))


def cannot_mix(number: int, package: str) -> TypeError:
    return TypeError(f"Dataset {number} cannot be mixed. Mix datasets from {package}.load.")


def mixed(
    sides: Sequence[BasePipeline],
    specs: Sequence[nests.Spec],
    weights: Weights | Mapping[int, Weights],
    seed: Any,
    global_seed: int | None = None,
) -> Mix:
    """`specs` has each side's, as the user knows it."""
    schedule = _schedule(weights, len(sides))
    for i, side in enumerate(sides):
        if side.share:
            raise TypeError(f"Dataset {i} cannot be mixed. Use `host_shard` on the mixture.")
        if difference := nests.difference(specs[0], specs[i], exact=True):
            raise ValueError(
                f"Datasets 0 and {i} cannot be mixed: {difference}. Choose what they have in "
                "common with load(..., columns=...)."
            )
        if any(quotas[i] for _, quotas in schedule) and side.length() == 0:
            raise ValueError(
                f"Dataset {i}, from {', '.join(side.paths)}, has no rows, so the mixture would end "
                "at its first turn. Check the fractions of its split, or give it the weight 0."
            )
    plans = tuple(side.plan for side in sides)
    return Mix(inputs=plans, schedule=schedule, seed=arguments.seed(seed), global_seed=global_seed)
