"""A view: the steps that the reader kernel fuses. kernels/read/view/view.h defines them."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfsnap._base import specs, tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._native.library import ops

LARGEST = 2**61  # Of the reader's positions.


def new_key() -> str:
    """A name under which kernels share an object; kernels/common/shared_by_key.h says why."""
    return secrets.token_hex(8)


class Location(NamedTuple):
    path: str | tf.Tensor
    # The datasets from one `load` have the same, and share the open snapshot. If it has a cache,
    # the size and the folder of that follow, each after a space.
    load_key: str
    wait: bool
    unchecked_spec: bytes  # What the kernel must find there, if nothing could be checked yet.


class SnapshotList(NamedTuple):
    """The step that reads snapshots end to end."""

    locations: tuple[Location, ...]
    components: int
    columns: tuple[int, ...]


class Shares(NamedTuple):
    """Each batch is divided into `total` shares, and `taken` of them are read, from `first` on."""

    first: int
    taken: int
    total: int

    def size_of(self, rows: int | None) -> int | None:
        """The rows in each of these shares of a batch, if that is always the same."""
        if rows is None:
            return None
        taken = range(self.first, self.first + self.taken)
        sizes = {rows // self.total + (share < rows % self.total) for share in taken}
        return sizes.pop() if len(sizes) == 1 else None


class StartState(NamedTuple):
    """A state to start from, as kernels/format/view_state.h has it."""

    text: str = ""
    strict: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    steps: tuple[SnapshotList | str | tf.Tensor, ...]
    spec: Spec
    timeout: float | None = None
    epoch_key: str = ""  # Names the epoch counter, once a step depends on the epoch.
    batches: tuple[tuple[int, bool], ...] = ()  # The size and drop_remainder of each level.
    tables: tuple[tf.Tensor, ...] = ()  # The indices of each "select" step.

    @classmethod
    def joining(cls, views: Sequence["View"], spec: Spec) -> "View":
        """The steps of several, for a step that takes them all."""
        return cls(
            tuple(step for view in views for step in view.steps),
            spec,
            min((view.timeout for view in views if view.timeout is not None), default=None),
            new_key() if any(view.epoch_key for view in views) else "",
            tables=tuple(table for view in views for table in view.tables),
        )

    @property
    def locations(self) -> list[Location]:
        return [
            at for step in self.steps if isinstance(step, SnapshotList) for at in step.locations
        ]

    def has(self, name: str) -> bool:
        return any(isinstance(step, str) and step.split()[0] == name for step in self.steps)

    def name(self) -> tuple[Any, ...]:
        """Equal for views with the same steps over the same paths, even from separate loads."""
        return tuple(
            tuple(str(place.path) for place in step.locations)
            if isinstance(step, SnapshotList)
            else str(step)
            for step in self.steps
        )

    def is_reshuffled(self) -> bool:
        """Whether it is one pass over rows whose order is new in each epoch."""
        for step in reversed(self.steps):
            if isinstance(step, str) and step.startswith(("repeat", "mix", "zip", "shuffle 1")):
                return step.startswith("shuffle")
        return False

    @property
    def varies(self) -> bool:
        """Whether a position may have another row in the next epoch."""
        return any(isinstance(step, str) and step.startswith("shuffle 1") for step in self.steps)

    def then(self, *words: Any, **changes: Any) -> "View":
        step = " ".join(str(int(word) if isinstance(word, bool) else word) for word in words)
        return dataclasses.replace(self, steps=(*self.steps, step), **changes)

    def batched(self, size: int, drop_remainder: bool) -> "View":
        return self.then(
            "batch",
            size,
            drop_remainder,
            spec=tf_private.batch_spec(self.spec, size if drop_remainder else None),
            batches=(*self.batches, (size, drop_remainder)),
        )

    def share_size(self, shares: Shares | None) -> int | None:
        """The rows in a share, if that is always the same."""
        size, drop_remainder = self.batches[0]
        return (shares or Shares(0, 1, 1)).size_of(size if drop_remainder else None)

    def read(
        self,
        *,
        shares: Shares | None = None,
        rows: bool = False,
        advance_epoch_at_end: bool = False,
        start: StartState | None = None,
    ) -> tf.data.Dataset:
        """The reader's dataset. With `rows`, it has (place in its share, row) for each row."""
        locations: list[Location] = []
        steps: list[Any] = []
        for step in self.steps:
            if isinstance(step, SnapshotList):
                numbers = [len(locations), len(step.locations), step.components, *step.columns]
                locations += step.locations
                steps.append(" ".join(["source", *map(str, numbers)]))
            else:
                steps.append(step)
        spec, empty = self.spec, []
        if shares:
            steps.append("hosts {} {} {}".format(*shares))
        if rows:
            steps.append("rows")
            spec = (tf.TensorSpec([], tf.int64), tf_private.unbatch_spec(spec))
        with tf.device("CPU:0"):
            if shares and not rows:
                spec = tf_private.batch_spec(tf_private.unbatch_spec(spec), self.share_size(shares))
                empty = specs.flat_empty_batch(spec)
            paths, load_keys, waits, unchecked = map(list, zip(*locations, strict=True))
            text, strict = start or StartState()
            op = ops.tfsnap_read if tf.executing_eagerly() else ops.tfsnap_read_dataset
            variant = op(
                _strings(paths),
                tf.constant(load_keys),
                tf.constant(waits),
                tf.constant(unchecked),
                _strings(steps),
                tf.constant(self.epoch_key),
                tf.constant(-1 if self.timeout is None else self.timeout, tf.float64),
                tf.constant(text),
                [*self.tables, *empty],
                splits_types=specs.splits_types(spec),
                steady=advance_epoch_at_end,
                strict=strict,
                **specs.output_attrs(spec),
            )
        return VariantDataset(variant, spec)


def _strings(items: Sequence[str | tf.Tensor]) -> tf.Tensor:
    return tf.stack(items) if any(map(tf.is_tensor, items)) else tf.constant(items)
