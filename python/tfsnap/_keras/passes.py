"""The passes of a `fit` over a dataset."""

import contextlib
from typing import Any

import tensorflow as tf

from npsnap._plan.pipeline import RestorePolicy
from tfsnap._train.distribute import input_for
from tfsnap._train.strategy_input import UNKNOWN, Feed, Position, epoch_of, report


class Passes:
    """As `distribute`'s iterators, but the caller counts the steps, which then costs no op.

    Attributes:
        steps: The batches that the model has taken of the present pass.
    """

    def __init__(
        self, strategy: tf.distribute.Strategy, dataset: tf.data.Dataset, least_epoch: int = 0
    ):
        self._input, self._least_epoch = input_for(strategy, dataset, None), least_epoch
        self._reset()

    def _reset(self) -> None:
        self.steps = self._steps_before = 0  # Those were taken before a restore.
        self._feed: Feed | None = None
        self._length = self._input.steps()

    def _begun(self) -> Feed:
        if self._feed is None:
            self._feed = self._input.feed(self._least_epoch)
            self._epoch = int(epoch_of(self._input.epoch_key)[0])
        return self._feed

    def _report(self, *, ended: bool = False) -> None:
        # Whether a prefetch has met the end of a known length is a matter of timing.
        report(
            self._begun().loop_key,
            self.steps - self._steps_before,
            ended and self._length == UNKNOWN,
        )
        epoch_of(self._input.epoch_key, Position(self._epoch, self.steps, ended).next_epoch)

    def end_pass(self) -> None:
        self._report(ended=True)
        self._least_epoch = 0
        self._reset()

    def iterator(self) -> Any:
        return self._begun().iterator

    def iterator_at(self, epoch: int) -> Any:
        """A new iterator, apart from the passes."""
        self._apart = self._input.feed(epoch, exactly=True)
        return self._apart.iterator

    def seeds(self) -> str:
        """A description of the first epoch's start, which has the pipeline's seeds."""
        return tf.convert_to_tensor(self._input.feed(exactly=True).describe()).numpy().decode()

    def adopt(self, seeds: str) -> None:
        """Those of another pipeline do no harm."""
        with contextlib.suppress(tf.errors.FailedPreconditionError):
            self._input.feed(exactly=True).restore(seeds, Position())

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
                self.end_pass()
        return batches

    def state(self) -> tuple[str, int, int]:
        self._report()
        return (
            tf.convert_to_tensor(self._begun().describe()).numpy().decode(),
            self._epoch,
            self.steps,
        )

    def restore(self, description: str, epoch: int, steps: int) -> None:
        # Keras counts steps, so the batch size must stay.
        position = self._begun().restore(description, Position(epoch, steps), RestorePolicy.EXACT)
        epoch_of(self._input.epoch_key, position.next_epoch, reset=True)
        self._epoch, self.steps, self._steps_before = position.epoch, steps, steps - position.steps
