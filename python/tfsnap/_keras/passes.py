"""The passes of a `fit` over a dataset."""

from typing import Any

import tensorflow as tf

from tfsnap._read.dataset import pipeline_of
from tfsnap._train.distribute import input_for
from tfsnap._train.replaying_input import ReplayingInput
from tfsnap._train.strategy_input import UNKNOWN, epoch_of, with_bookmark


class Passes:
    """As `distribute`'s iterators, but the caller counts the steps, which then costs no op.

    Attributes:
        number: Of the pass, from which its order follows.
        steps: The batches that the model has taken of it.
    """

    def __init__(self, strategy: tf.distribute.Strategy, dataset: tf.data.Dataset):
        pipeline = pipeline_of(dataset)
        if pipeline and not pipeline.batch_levels:  # Its rows are stored batches.
            self._input: Any = ReplayingInput(strategy, None, dataset)
        else:
            self._input = input_for(strategy, dataset, None)
        self.begin(0)

    def begin(self, number: int) -> None:
        self.number, self.steps = number, 0
        self._iterator = self._history = None
        self._length = self._input.steps()

    def iterator(self) -> Any:
        if self._iterator is None:
            epoch_of(self._input.epoch_key, self.number, reset=True)
            self._iterator = iter(self._input.current())
            self._history = self._input.history
        return self._iterator

    @property
    def has_more(self) -> bool | None:
        """None if that shows only when the next batch is asked for."""
        return None if self._length == UNKNOWN else not 0 <= self._length <= self.steps

    def take(self, count: int) -> list[Any]:
        """The next batches, which it counts itself. It goes on from one pass into the next."""
        batches: list[Any] = []
        while len(batches) < count:
            try:
                batches.append(next(self.iterator()))
                self.steps += 1
            except StopIteration:
                if not self.steps:
                    raise ValueError("The dataset that `fit` was given has no batches.") from None
                self.begin(self.number + 1)
        return batches

    def state(self) -> tuple[str, int, int]:
        text = with_bookmark(self._input.describe(), self._history, self.steps)
        return text.numpy().decode(), self.number, self.steps

    def restore(self, description: str, number: int, steps: int) -> None:
        self.begin(number)
        self._restarted = self._input.restart(self.iterator(), description, number, steps)
        self.steps, self._history = steps, self._input.history
