"""`with_index`."""

from npsnap._plan import schema as schemas
from npsnap._plan.schema import Column, Schema
from npsnap._plan.step import Step
from npsnap._plan.view import View


class WithIndex(Step):
    name = "with_index"
    needs_view = True

    def _schema(self) -> Schema:
        where = dict.fromkeys(["epoch", "index"], Column("int64", ()))
        for step in self.before.chain():
            if step.added_levels:
                where = schemas.batched(where, step.size if step.drops else None)  # type: ignore[attr-defined]
        return where, self.before.schema

    def fuse(self, *views: View) -> View:
        return views[0].then("index", schema=self.schema, counter=self.counter)
