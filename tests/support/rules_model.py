"""docs/rules.md in plain Python: what a pipeline gives in each epoch, and which epoch comes next.

A pipeline is a list of steps, each a name and its numbers. A row is its number and, for each
random map, the *name* of its draw. Draws with one name are equal, and all others differ.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    number: int
    draws: tuple = ()
    epoch: int = 0  # The repetition that has given it.


@dataclasses.dataclass
class Model:
    rows: int
    steps: list  # On rows. Then come an endless `repeat`, if it `repeats`, and `batch`.
    repeats: bool
    batch_size: int
    drops: bool
    order: Callable  # Of a shuffle's step, a length and an epoch: the positions that it gives.

    def one_pass(self, epoch):
        rows = [Row(n) for n in range(self.rows)]
        for at, (name, *numbers) in enumerate(self.steps):
            number = 0 if ("cache",) in self.steps[at:] else epoch
            if name in ("shuffle", "global_shuffle"):
                rows = [rows[n] for n in self.order((name, *numbers), len(rows), number)]
            elif name == "draw":
                rows = [Row(row.number, (*row.draws, (at, number, row.number))) for row in rows]
            elif name == "filter":
                rows = [row for row in rows if row.number % numbers[0]]
            elif name == "skip":
                rows = rows[numbers[0] :]
            elif name == "take":
                rows = rows[: numbers[0]]
            elif name == "shard":
                rows = rows[numbers[1] :: numbers[0]]
            else:
                assert name in ("cache", "prefetch")
        return [row._replace(epoch=epoch) for row in rows]

    def batches(self, epoch):
        """The global batches of an iterator that starts at an epoch."""
        epochs = itertools.count(epoch) if self.repeats else [epoch]
        rows = itertools.chain.from_iterable(map(self.one_pass, epochs))
        while batch := list(itertools.islice(rows, self.batch_size)):
            if len(batch) == self.batch_size or not self.drops:
                yield batch


def next_epoch(epoch, received, *, has_looks, has_ended):
    """That of the iterator after one which started at `epoch` and has given those batches."""
    if has_looks and len(received) < 2 and not has_ended:
        return epoch
    return (received[-1][-1].epoch if received else epoch) + 1
