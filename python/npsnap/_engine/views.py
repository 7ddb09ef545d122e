"""A view as the core reads it."""

from npsnap._fs import store_calls
from npsnap._native.module import PATH, core
from npsnap._plan import schema as schemas
from npsnap._plan.builder import as_words
from npsnap._plan.schema import Column
from npsnap._plan.view import View

store_calls.serve(str(PATH), core.raise_after_call)


def _as_stored(column: Column) -> tuple[str, list[int] | None, str | None, bool]:
    """A ragged or a sparse array is stored in variants, whose shape says nothing of its own."""
    if column.kind != "dense":
        splits = column.splits_dtype if column.kind == "ragged" else None
        return "variant", None, splits, column.kind == "sparse"
    shape = None if column.shape is None else [-1 if n is None else n for n in column.shape]
    return column.dtype, shape, None, False


def open_view(view: View) -> "core.View":
    return core.open_view(
        [as_words(name, *numbers) for name, numbers in view.numbered_steps()],
        view.locations,
        view.tables,
        [_as_stored(leaf) for leaf in schemas.leaves(view.schema) if leaf.width],
        view.timeout,
    )
