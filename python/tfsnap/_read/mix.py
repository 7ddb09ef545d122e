"""`tfsnap.mix`."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from tfsnap._base import arguments, specs, tf_private
from tfsnap._read.after_stock import AfterStock
from tfsnap._read.dataset import Dataset, pipeline_of
from tfsnap._read.mapped_view import MappedView
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.steps.mix import Mix
from tfsnap._read.view import View, new_key

# Four decimal places are exact, and so are thirds, sixths, eighths and ninths.
DENOMINATOR = 360_000


def _quotas(weights: list[float]) -> list[int]:
    """Each dataset's turns in one period of the schedule, by largest remainder."""
    total = sum(map(Fraction, weights))
    shares = [Fraction(weight) / total * DENOMINATOR for weight in weights]
    quotas = [max(math.floor(share), share > 0) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda i: quotas[i] - shares[i])
    for i in by_remainder[: max(DENOMINATOR - sum(quotas), 0)]:
        quotas[i] += 1
    quotas[quotas.index(max(quotas))] -= sum(quotas) - DENOMINATOR
    divisor = math.gcd(*quotas)
    return [quota // divisor for quota in quotas]


@tf_private.unconverted
def mix(datasets: Iterable[Dataset], weights: Iterable[float], seed: Any = None) -> Dataset:
    """Interleaves datasets so that in any stretch each one's count is within 2 of its share.

    Each dataset keeps its own shuffle and epochs. The mixture ends when a finite one does.

    >>> low, high = tfsnap.load(numbers).take(5), tfsnap.load(numbers).skip(5)
    >>> mixed = tfsnap.mix([low.repeat(), high.repeat()], [0.75, 0.25])
    >>> sum(int(x) < 5 for x in mixed.take(100))
    75

    Args:
        datasets: tfsnap datasets of one spec. The mixture has the options of them all.
        weights: One for each dataset. Their shares are rounded to multiples of 1/360,000, and a
            positive one never to 0.
        seed: Chooses where the repeating schedule starts. None is the global seed, or else 0.
    """
    if isinstance(datasets, Dataset):
        raise TypeError("`datasets` must be a list of datasets.")
    datasets, weights = list(datasets), [float(weight) for weight in weights]
    if not datasets or len(weights) != len(datasets):
        raise ValueError(
            f"There are {len(datasets)} datasets and {len(weights)} weights. Give at least one "
            "dataset, and a weight for each."
        )
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise ValueError(f"The weights must be finite, not negative and not all 0; got {weights}.")
    pipelines = [_mixable(i, dataset) for i, dataset in enumerate(datasets)]
    for i, dataset in enumerate(datasets):
        if difference := specs.difference(
            datasets[0].element_spec, dataset.element_spec, exact=True
        ):
            raise ValueError(
                f"Datasets 0 and {i} cannot be mixed: {difference}. Choose what they have in "
                "common with load(..., columns=...)."
            )
    seed, quotas = arguments.seed_or_global(seed) or 0, _quotas(weights)
    views = [p.as_view for p in pipelines if p.as_view and not (p.as_view.maps or p.batch_levels)]
    if len(views) == len(pipelines):
        return Dataset(_mix_of_views(views, quotas, seed), parent=datasets)
    step = Mix([pipeline.steps for pipeline in pipelines], quotas, seed)
    if not step.streams:
        raise TypeError(
            "These datasets cannot be mixed. In each, put `global_shuffle` before `batch`."
        )
    return Dataset(ReadPipeline((step,), pipelines[0].batch_levels), parent=datasets)


def _mixable(i: int, dataset: Any) -> ReadPipeline:
    if isinstance(dataset, AfterStock):
        dataset.refuse("mix")
    pipeline = pipeline_of(dataset)
    if pipeline is None or pipeline.shares:
        raise TypeError(
            f"Dataset {i} cannot be mixed. Mix datasets from tfsnap.load, and use `host_shard` on "
            "the mixture."
        )
    return pipeline


def _mix_of_views(sources: list[MappedView], quotas: list[int], seed: int) -> ReadPipeline:
    views = [source.view for source in sources]
    timeouts = [view.timeout for view in views if view.timeout is not None]
    steps = tuple(step for view in views for step in view.steps)
    joined = View(steps, views[0].spec, min(timeouts, default=None), new_key())
    pipeline = ReadPipeline.of(joined.then("mix", seed, *quotas), "mix")
    for source in sources:
        for setting in source.on_rows:
            if setting.name == "with_options":
                pipeline = pipeline.then(setting.again(pipeline.stock))
    return pipeline
