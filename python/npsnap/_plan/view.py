"""A view: steps that choose rows by their position alone. core/view/view.h defines them."""

import collections
import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from npsnap._plan import schema as schemas
from npsnap._plan.schema import Schema
from npsnap._plan.seeds import Counter, derive_seed

LARGEST = 2**61  # Of the reader's positions.
_RECORDS = b"tfrecord"


class Location(NamedTuple):
    path: Any  # Text, or what the host has for a path that is not known yet.
    # The datasets from one `load` have the same, and share the open snapshot. If `load` has found
    # one, "@" and its identity follow. If it has a cache, so do the size and the folder of that,
    # each after a space.
    load_key: str
    wait: bool
    unchecked_spec: bytes  # What the kernel must find there, if nothing could be checked yet.

    @classmethod
    def of_records(cls, files: Sequence[bytes], index_folder: str, load_key: str) -> "Location":
        """TFRecord files as one snapshot, as core/sources/snapshot.h has that."""
        spec = b"\0".join([_RECORDS, index_folder.encode(), *files])
        return cls(files[0].decode(), load_key, False, spec)

    @property
    def record_files(self) -> list[str]:
        return record_files_in(self.unchecked_spec)


def record_files_in(unchecked_spec: bytes) -> list[str]:
    """None for a snapshot's."""
    words = unchecked_spec.split(b"\0")
    return [name.decode() for name in words[2:]] if words[0] == _RECORDS else []


class Stored(NamedTuple):
    """How many tensors a snapshot's elements have, and which of them are read."""

    components: int
    columns: tuple[int, ...]


class SnapshotList(NamedTuple):
    """Snapshots end to end."""

    locations: tuple[Location, ...]
    stored: tuple[Stored, ...]  # One for all of them, or one for each.

    def without_columns(self) -> "SnapshotList":
        return self._replace(stored=tuple(each._replace(columns=()) for each in self.stored))


class ViewStep(NamedTuple):
    name: str
    numbers: tuple[Any, ...] = ()
    counter: Counter | None = None
    data: Any = None  # The SnapshotList of a "source", or the host's indices for a "select".
    joins: int = 1  # How many sequences it takes.

    @property
    def chooses(self) -> bool:
        return self.name not in ("index", "final", "from")

    @property
    def reshuffles(self) -> bool:
        return self.name == "shuffle" and bool(self.numbers[0])


def _seeded_apart(steps: Iterable[ViewStep]) -> Iterator[ViewStep]:
    """Of the shuffles that would take one seed from the same snapshots, only the first does."""
    keys: dict[Any, dict[Any, int]] = collections.defaultdict(dict)
    for step in steps:
        if step.name == "source":
            earlier = keys[tuple(str(place.path) for place in step.data.locations)]
        elif (
            (counter := step.counter)
            and counter.keeps_order
            and not (counter.seeds or step.numbers[1:])
        ):
            number = earlier.setdefault(counter.key, len(earlier))
            step = step._replace(numbers=(*step.numbers, derive_seed(number))) if number else step
        yield step


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    steps: tuple[ViewStep, ...]  # In postfix order.
    schema: Schema
    timeout: float | None = None
    batches: tuple[tuple[int, bool], ...] = ()  # The size and drop_remainder of each level.

    @classmethod
    def of(cls, snapshots: SnapshotList, schema: Schema, timeout: float | None = None) -> "View":
        return cls((ViewStep("source", data=snapshots, joins=0),), schema, timeout)

    @classmethod
    def joining(cls, views: Sequence["View"], schema: Schema, name: str, *numbers: int) -> "View":
        steps = _seeded_apart(step for view in views for step in view.steps)
        timeout = min((view.timeout for view in views if view.timeout is not None), default=None)
        return cls((*steps, ViewStep(name, numbers, joins=len(views))), schema, timeout)

    @property
    def locations(self) -> list[Location]:
        return [at for step in self.steps if step.name == "source" for at in step.data.locations]

    @property
    def tables(self) -> list[Any]:
        return [step.data for step in self.steps if step.name == "select"]

    def numbered_steps(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Each step's name and numbers, as the core takes them."""
        paths = 0
        for name, numbers, _, data, _ in self.steps:
            if name == "source":
                words = (n for each in data.stored for n in (each.components, *each.columns))
                numbers = (paths, len(data.locations), *words)
                name = "source" if len(data.stored) == 1 else "sources"
                paths += len(data.locations)
            yield name, numbers

    @property
    def name(self) -> Hashable:
        """Equal for views that one reader can serve."""
        return tuple((s.name, s.numbers, id(s.data)) for s in self.steps), repr(self.schema)

    def has(self, *names: str) -> bool:
        return any(step.name in names for step in self.steps)

    @property
    def varies(self) -> bool:
        """Whether a position may have another row in the next epoch."""
        return any(step.reshuffles for step in self.steps)

    def then(self, name: str, *numbers: Any, schema: Schema = None, **fields: Any) -> "View":
        steps = (*self.steps, ViewStep(name, numbers, **fields))
        return dataclasses.replace(
            self, steps=steps, schema=self.schema if schema is None else schema
        )

    def by_itself(self) -> "View":
        """For use outside a program: with the seeds and the first passes that one would give it."""
        choosing = [step for step in self.steps if step.chooses]
        steps, pins, uses = [], [], collections.Counter[Any]()
        for step in self.steps:
            if not (counter := step.counter):
                steps.append(step)
                continue
            steps.append(
                step._replace(numbers=(*step.numbers, *counter.own_seeds(uses[counter.key])))
            )
            uses[counter.key] += 1
            for n, each in enumerate(choosing) if counter.pinned else ():
                if each is step or (step.name, each.name) == ("index", "source"):
                    pins.append(ViewStep("from", (n, counter.pinned)))
        return dataclasses.replace(self, steps=(*steps, *pins))

    def batched(self, size: int, drop_remainder: bool) -> "View":
        schema = schemas.batched(self.schema, size if drop_remainder else None)
        view = self.then("batch", size, drop_remainder, schema=schema)
        return dataclasses.replace(view, batches=(*self.batches, (size, drop_remainder)))

    def repeated(self, times: int) -> "View":
        """An earlier repeat that a later step can end is told that it is itself repeated."""
        steps, can_end = [], False
        for step in reversed(self.steps):
            is_cut = step.name == "repeat" and can_end
            steps.append(step._replace(numbers=(step.numbers[0], 1)) if is_cut else step)
            can_end |= step.joins > 1 or step.name == "select"
            can_end |= step.name == "slice" and step.numbers[2] >= 0
        return dataclasses.replace(self, steps=tuple(steps[::-1])).then("repeat", times)
