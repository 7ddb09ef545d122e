"""`npsnap.mix`."""

from collections.abc import Iterable, Mapping

from npsnap._plan.mixing import Weights, cannot_mix, mixed
from npsnap._read.dataset import Dataset, pipeline_of


def mix(
    datasets: Iterable[Dataset], weights: Weights | Mapping[int, Weights], seed: int | None = None
) -> Dataset:
    """Interleaves datasets so that in any stretch each one's count is within 2 of its share.

    Each dataset keeps its own shuffle and epochs. The mixture ends when a finite one does, and
    then logs how many rows of the others it has left unread.

    >>> low, high = npsnap.load(numbers).take(5), npsnap.load(numbers).skip(5)
    >>> mixed = npsnap.mix([low.repeat(), high.repeat()], [0.75, 0.25])
    >>> sum(int(x) < 5 for x in mixed.take(100))
    75

    Args:
        datasets: Datasets of one spec.
        weights: One for each dataset. Their shares are rounded to multiples of 1/360,000, and a
            positive one never to 0. Or a schedule, such as `{0: [9, 1], 1000: [1, 1]}`, whose
            keys are the examples of the mixture from which on the weights hold.
        seed: Chooses where the repeating schedule starts. None is 0.
    """
    if isinstance(datasets, Dataset):
        raise TypeError("`datasets` must be a list of datasets.")
    sides = []
    for number, dataset in enumerate(datasets):
        if not isinstance(dataset, Dataset):
            raise cannot_mix(number, "npsnap")
        sides.append(pipeline_of(dataset))
    return Dataset(mixed(sides, [side.plan.schema for side in sides], weights, seed))
