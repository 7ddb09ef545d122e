"""Seeds, and the counts of passes that steps carry from one iterator to the next."""

import dataclasses
import hashlib
import os
from typing import Protocol


def derive_seed(*numbers: int) -> int:
    digest = hashlib.sha256(repr([int(n) for n in numbers]).encode()).digest()
    return int.from_bytes(digest[:7], "little") + 1


def new_key() -> str:
    """A name under which the core shares an object; core/base/shared_by_key.h says why."""
    return os.urandom(8).hex()


def new_seed() -> int:
    return int.from_bytes(os.urandom(7), "little") + 1


NO_GLOBAL_SEED = 87654321  # Stock's first seed, where only a step has one.


def seeds_for_shuffle(seed: int | None) -> tuple[int | None, int | None]:
    """Those of stock's `shuffle` with no global seed, which a shared pipeline takes."""
    return (None, None) if seed is None else (NO_GLOBAL_SEED, seed % (2**31 - 1))


class Key(Protocol):
    """Names a step's state in the kernels, which lives at least as long as this."""

    text: str


@dataclasses.dataclass(frozen=True, eq=False)
class Counter:
    """What a step has if it gives something else in each pass. See core/stream/passes.h."""

    key: Key
    seeds: tuple[int, ...] = ()
    # The same in a shared pipeline, where None stands for a seed from the step's position.
    shared_seeds: tuple[int | None, ...] = ()
    global_seed: int | None = None  # When the step was made.
    pinned: int | None = None  # The first pass of every iterator, after `at_epoch`.
    # Whether all its passes have one order. Users divide such a step's rows with take and skip, so
    # it has the same seeds wherever it comes in a plan.
    keeps_order: bool = False

    @property
    def is_unseeded(self) -> bool:
        return None in self.shared_seeds

    def own_seeds(self, use: int) -> list[int]:
        """A step that comes again in a plan, as on both sides of a zip, is then another step."""
        pairs = zip(self.seeds, self.shared_seeds, strict=True)
        is_other = use and not self.keeps_order
        return [
            derive_seed(own, use) if is_other and shared is None else own for own, shared in pairs
        ]
