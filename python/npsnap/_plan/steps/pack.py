"""`pack`."""

import dataclasses

from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Step
from npsnap._plan.view import View

LONGEST_ROW = 2**28  # With its segment ids and positions, such a row takes 3 GiB.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Pack(Step):
    size: int

    needs_view = True

    @property
    def name(self) -> str:
        return f"pack({self.size})"

    def _schema(self) -> Schema:
        leaf, *others = schemas.leaves(self.before.schema)
        is_integers = isinstance(leaf, Column) and leaf.kind != "sparse" and "int" in leaf.dtype[:4]
        if others or not is_integers or not (leaf.shape is None or len(leaf.shape) == 1):
            raise TypeError(
                f"`pack` needs one vector of integers in each element, and these are "
                f"{self.before.schema}. Choose the tokens with load(..., columns=[key])."
            )
        numbers = dict.fromkeys(["positions", "segment_ids"], Column("int32", (self.size,)))
        return numbers | {"tokens": Column(leaf.dtype, (self.size,))}

    def fuse(self, *views: View) -> View:
        (view,) = views
        if not all(step.name in ("slice", "split", "select") for step in view.steps[1:]):
            after = "a shuffle" if view.has("shuffle") else "a mix" if view.has("mix") else "that"
            raise ValueError(
                f"`pack` applies to snapshots in their stored order, and cannot come after "
                f"{after}. Call it sooner; the packed rows can be shuffled, sliced and mixed. Or "
                "use `pack_examples`, which comes after any step."
            )
        return view.then("pack", self.size, schema=self.schema)
