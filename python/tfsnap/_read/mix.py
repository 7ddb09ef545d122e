"""`tfsnap.mix`."""

from collections.abc import Iterable, Mapping
from typing import Any

from npsnap._plan.mixing import Weights, cannot_mix, mixed
from tfsnap._base import tf_private
from tfsnap._base.global_seed import global_seed
from tfsnap._engine.pipeline import Pipeline
from tfsnap._read.after_stock import AfterStock
from tfsnap._read.dataset import Dataset, pipeline_of


@tf_private.unconverted
def mix(
    datasets: Iterable[Dataset], weights: Weights | Mapping[int, Weights], seed: Any = None
) -> Dataset:
    """Interleaves datasets so that in any stretch each one's count is within 2 of its share.

    Each dataset keeps its own shuffle and epochs. The mixture ends when a finite one does, and
    then logs how many rows of the others it has left unread.

    >>> low, high = tfsnap.load(numbers).take(5), tfsnap.load(numbers).skip(5)
    >>> mixed = tfsnap.mix([low.repeat(), high.repeat()], [0.75, 0.25])
    >>> sum(int(x) < 5 for x in mixed.take(100))
    75

    Args:
        datasets: tfsnap datasets of one spec. The mixture has the options of them all.
        weights: One for each dataset. Their shares are rounded to multiples of 1/360,000, and a
            positive one never to 0. Or a schedule, such as `{0: [9, 1], 1000: [1, 1]}`, whose
            keys are the examples of the mixture from which on the weights hold.
        seed: Chooses where the repeating schedule starts. None is 0.
    """
    if isinstance(datasets, Dataset):
        raise TypeError("`datasets` must be a list of datasets.")
    datasets = list(datasets)
    sides = [_mixable(i, dataset) for i, dataset in enumerate(datasets)]
    specs = [dataset.element_spec for dataset in datasets]
    return Dataset(mixed(sides, specs, weights, seed, global_seed()))


def _mixable(i: int, dataset: Any) -> Pipeline:
    if isinstance(dataset, AfterStock):
        dataset.refuse("mix")
    if pipeline := pipeline_of(dataset):
        return pipeline
    raise cannot_mix(i, "tfsnap")
