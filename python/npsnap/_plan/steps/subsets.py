"""`split` and `select`."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

from npsnap._plan.step import Step
from npsnap._plan.view import View


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Split(Step):
    """One side. It is what is left by all the sides before it, divided from those after it."""

    seed: int
    quotas: tuple[int, ...]
    side: int

    name = "split"
    needs_view = True

    @property
    def identity(self) -> Hashable:
        return self.seed, self.quotas, self.side

    def fuse(self, *views: View) -> View:
        (view,) = views
        for level, quota in enumerate(self.quotas[: self.side + 1]):
            total, is_earlier = max(sum(self.quotas[level:]), 1), level < self.side
            common = math.gcd(quota, total)
            if is_earlier or quota != total:
                view = view.then(
                    "split", self.seed, level, quota // common, total // common, is_earlier
                )
        return view


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Select(Step):
    indices: Any  # The host's vector.
    words: tuple[int, bool, int, int]  # As core/view/view.h has them.
    shown: str

    needs_view = True

    @property
    def name(self) -> str:
        return self.shown

    @property
    def identity(self) -> Hashable:
        return self.words

    def fuse(self, *views: View) -> View:
        return views[0].then("select", *self.words, data=self.indices)
