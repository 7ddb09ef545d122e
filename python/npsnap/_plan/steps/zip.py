"""`zip` of views."""

import dataclasses
from typing import Any

from npsnap._plan import schema as schemas
from npsnap._plan.schema import Schema
from npsnap._plan.step import Step
from npsnap._plan.view import View


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Zip(Step):
    outline: Any  # A nest with a leaf for each input.
    sides: tuple[Step, ...]  # The plans as they were given, with their maps.

    name = "zip"
    needs_view = True

    def _schema(self) -> Schema:
        return schemas.with_leaves(self.outline, (side.schema for side in self.inputs))

    def fuse(self, *views: View) -> View:
        return View.joining(views, self.schema, "zip", len(views))
