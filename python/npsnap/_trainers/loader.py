"""`npsnap.torch.Loader`."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist

from npsnap._base import arguments
from npsnap._plan.pipeline import BasePipeline, Use
from npsnap._plan.seeds import new_key
from npsnap._trainers import lightning
from npsnap._trainers.batches import as_filler, as_tensors, count_rows, first_row

_KEY = "npsnap"  # torch.distributed.checkpoint loads only the keys that a fresh state has.


def pipeline_of(dataset: Any) -> BasePipeline | None:
    """Of a dataset of npsnap's or of tfsnap's."""
    found = vars(dataset).get("_pipeline") if hasattr(dataset, "__dict__") else None
    return found if isinstance(found, BasePipeline) else None


def check_not_shared(pipeline: BasePipeline, by: str) -> None:
    if pipeline.share:
        raise ValueError(
            f"This dataset is a host's share, and {by} would share it out again, which loses the "
            "other hosts' rows. Leave `host_shard` out."
        )


class Loader:
    """Gives this rank's share of each global batch, as tensors. Each `iter` is one epoch.

    All ranks take the same number of steps, and have the same state, which restores on any number
    of ranks. A rank that has no row of a batch gets a filler; see `is_filler`.

    >>> from npsnap.torch import Loader
    >>> loader = Loader(npsnap.load(numbers).batch(4))
    >>> next(iter(loader))
    tensor([0, 1, 2, 3])
    >>> other = Loader(npsnap.load(numbers).batch(4))
    >>> other.load_state_dict(loader.state_dict())
    >>> next(iter(other))
    tensor([4, 5, 6, 7])

    Args:
        batches: A dataset of npsnap's or tfsnap's, batched by the global batch size.
        collate_fn: Takes this rank's share, as NumPy's arrays, and returns the batch to give.
        group: The data-parallel process group, if that is not all the ranks.
    """

    def __init__(
        self, batches: Any, collate_fn: Callable[[Any], Any] | None = None, group: Any = None
    ):
        if hasattr(batches, "refuse"):  # One of tfsnap's, after a step of stock's.
            batches.refuse("Loader")
        if not (pipeline := pipeline_of(batches)):
            raise TypeError(f"A Loader takes a dataset from npsnap or tfsnap; got {type(batches)}.")
        check_not_shared(pipeline, "a Loader")
        if not pipeline.plan.batch_levels:
            raise ValueError("A Loader takes batches. Add `.batch(n)`, with the global batch size.")
        self._batches, self._pipeline = batches, pipeline
        self._collate, self._group = collate_fn, group
        self._shares: dict[tuple[int, int], Any] = {}
        self._filler: Any = None
        self._epoch = 0  # That of `_iterator`, or of the next one.
        self._counting: dict[str, Any] = {}  # What `set_epoch` has changed about the Use.
        self._restored: tuple[dict[str, Any], bool] | None = None  # For the next iterator.
        self._iterator: Any = None  # Until it has ended.
        self._has_counted = False  # Whether the iterator after that starts another epoch.
        self._before_last: dict[str, str] | None = None  # For a caller that reads one batch ahead.
        self._ended: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A process that is spawned gets it as if it had been restored."""
        restored = (self._inner_state(), True) if self._iterator else self._restored
        return vars(self) | {
            "_shares": {},
            "_iterator": None,
            "_pipeline": None,
            "_restored": restored,
        }

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _pipeline=pipeline_of(attributes["_batches"]))

    def _place(self) -> tuple[int, int]:
        """This rank, and how many there are. A trainer may start them after it has the loader."""
        if dist.is_available() and dist.is_initialized():
            return dist.get_rank(self._group), dist.get_world_size(self._group)
        return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def _share(self, index: int, count: int) -> Any:
        if (index, count) not in self._shares:
            self._shares[index, count] = self._batches.host_shard(index, count)
        return self._shares[index, count]

    def _begin(self) -> Any:
        share = self._share(*self._place())
        iterator = share._arrays(share._pipeline.use().but(**self._counting))
        if self._restored:
            iterator.load_state_dict(*self._restored)
        return iterator

    def __len__(self) -> int:
        if (length := self._pipeline.length_by_indexes()) < 0:
            raise TypeError("The loader has no length, since its dataset has none.")
        return length

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The number of the running epoch, or else of the one that the next `iter` gives."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `iter` give that epoch. A restored state stays if it is in that epoch."""
        epoch = arguments.integer("epoch", epoch, 0, 2**40)
        if not (self._restored and epoch == self._epoch):
            # A count of its own begins at any epoch, and leaves the dataset's alone.
            self._counting = {"audience": new_key(), "least_epoch": epoch}
            self._epoch, self._restored, self._iterator, self._ended = epoch, None, None, None
            self._has_counted, self._before_last = False, None

    def _one_row(self) -> Any:
        if self._filler is None:
            first = self._share(0, self._place()[1])
            self._filler = first_row(next(first._arrays(Use(new_key(), shared=True))))
        return first_row(self._filler)

    def _prepared(self, share: Any) -> Any:
        has_rows = count_rows(share) > 0
        share = share if has_rows else self._one_row()
        batch = as_tensors(
            self._collate(share) if self._collate else share, pins=torch.cuda.is_available()
        )
        return batch if has_rows else as_filler(batch)

    def _has_length(self) -> bool:
        with contextlib.suppress(TypeError):
            return len(self) >= 0
        return False

    def __iter__(self) -> Iterator[Any]:
        """Nothing happens before the first batch is asked for."""
        if (fit_epoch := lightning.epoch_of_running_fit()) is not None:
            self.set_epoch(max(fit_epoch, self._epoch if self._restored else 0))
        reads_ahead = fit_epoch is not None and not self._has_length()
        self._epoch += self._has_counted
        iterator = self._iterator = self._begin()
        self._has_counted = bool(
            self._restored and not self._restored[0]["ended"] and self._restored[0]["elements"] > 1
        )
        self._restored = self._ended = self._before_last = None
        for number in itertools.count():
            before = self._own_state() if reads_ahead and iterator is self._iterator else None
            try:
                share = next(iterator)
            except StopIteration:
                break
            if iterator is self._iterator:
                self._has_counted, self._before_last = self._has_counted or number > 0, before
            yield self._prepared(share)
        if iterator is self._iterator:
            self._ended, self._epoch = iterator.state_dict(), self._epoch + 1
            self._iterator, self._before_last, self._has_counted = None, None, False

    def _inner_state(self) -> dict[str, Any]:
        if self._restored:
            return self._restored[0]
        state: dict[str, Any] = self._ended or (self._iterator or self._begin()).state_dict()
        return state

    def _own_state(self) -> dict[str, str]:
        return {
            _KEY: json.dumps({"version": 1, "epoch": self._epoch, "state": self._inner_state()})
        }

    def state_dict(self) -> dict[str, str]:
        """The place after the last batch that the loop has taken. It is one key with a string."""
        return self._before_last or self._own_state()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Makes the next `iter` go on from a state. `strict` is as for `npsnap.Iterator`."""
        try:
            saved = json.loads(state[_KEY])
            version, epoch, inner = saved["version"], int(saved["epoch"]), dict(saved["state"])
        except (TypeError, KeyError, ValueError):
            raise ValueError(
                f"This is not what a Loader's `state_dict` gives: {state!r:.200}"
            ) from None
        if version != 1:
            raise ValueError(f"The loader's state has version {version}. Upgrade tfsnap.")
        earlier, self._restored = self._restored, (inner, strict)
        try:
            self._begin()  # It is refused now, and not in the loop.
        except BaseException:
            self._restored = earlier
            raise
        self._epoch, self._has_counted = epoch, False
        self._iterator = self._ended = self._before_last = None
