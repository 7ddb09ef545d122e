"""What `iter(dataset)` gives."""

from collections.abc import Mapping
from typing import Any

from npsnap._base import errors
from npsnap._engine.pipeline import Pipeline
from npsnap._open.wrappers import check_reader
from npsnap._plan import state as states
from npsnap._plan.pipeline import RestorePolicy, Use
from npsnap._plan.state import State

_OLDEST_STATE = 3


class Iterator:
    """Gives one epoch's elements, and can go on from any of them.

    >>> iterator = iter(npsnap.load(numbers).batch(2))
    >>> _ = next(iterator)
    >>> other = iter(npsnap.load(numbers).batch(3))
    >>> other.load_state_dict(iterator.state_dict())
    >>> next(other)
    array([2, 3, 4])
    """

    def __init__(self, pipeline: Pipeline, use: Use):
        self._pipeline, self._use, self._assemble = pipeline, use, pipeline.assemble
        check_reader(pipeline)
        pipeline.check_pieces(self._use)
        self._run = pipeline.run(self._use)

    def __iter__(self) -> "Iterator":
        return self

    def __next__(self) -> Any:
        if (values := self._run.next()) is None:
            raise StopIteration
        return self._assemble(values)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("An iterator cannot be pickled. Pickle its dataset and its `state_dict()`.")

    def state_dict(self) -> State:
        """A small dict that survives JSON. "examples" is the position, counted over all hosts.

        Once the iterator has reported the end of its epoch, the state leads into the next one.
        """
        return states.from_text(self._run.state())

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Goes on from a state, which may be tfsnap's, or from another batch size or host count.

        Args:
            state: From `state_dict`. Add to its "examples" to step over some.
            strict: If false, a mix may have other weights and sources, and a list of snapshots
                may have more at its end, which the next epoch takes in.

        Raises:
            npsnap.errors.FailedPreconditionError: The state is from other data, or another order.
        """
        text = states.as_text(state)
        if 0 < state.get("version", 0) < _OLDEST_STATE:
            raise errors.make(
                errors.FailedPreconditionError,
                f"The state has format version {state['version']}, which only tfsnap reads. "
                "Restore it there once, and take the state again.",
            )
        accept = RestorePolicy.BATCHES if strict else RestorePolicy.CHANGES
        self._run = self._pipeline.run(self._use.but(start=text, accept=accept))
        if state.get("ended"):
            self._run = self._pipeline.run(self._use.but(least_epoch=0))

    get_state, set_state = state_dict, load_state_dict
