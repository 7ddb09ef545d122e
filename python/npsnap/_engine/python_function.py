"""A user's Python function of one element, which helper processes run."""

import copy
import dataclasses
import functools
import os
import pickle
from collections.abc import Callable, Iterable
from typing import Any

from npsnap._base import arguments
from npsnap._base.timing import LONGEST_CALL_S
from npsnap._engine import trial
from npsnap._engine.reshaping import BaseFunction
from npsnap._native.module import core
from npsnap._plan import schema as schemas
from npsnap._plan.host import Code, Draw
from npsnap._plan.schema import Column, Schema
from npsnap._plan.seeds import derive_seed
from npsnap._plan.step import Step
from npsnap._sources import fields, launch
from npsnap._sources.fields import Field, Layout
from npsnap._sources.function_hash import function_hash
from npsnap._sources.reader_calls import VERDICT, Functions, replaced

_NO_TIMEOUT_S = 10 * 365 * 86400.0
LENGTH = Layout(Field(fields.as_numpy("int64"), ()), one_each=True, is_given=True)
__all__ = ["LENGTH", "VERDICT", "Limits", "PythonFunction"]


@dataclasses.dataclass(frozen=True)
class Limits:
    timeout: float
    num_processes: int  # 0 for one on each core.

    @classmethod
    def of(cls, timeout: Any, num_processes: Any = None) -> "Limits":
        seconds = arguments.seconds(timeout)
        is_open = num_processes is None or num_processes == -1  # That is stock's AUTOTUNE.
        most = 0 if is_open else arguments.integer("num_parallel_calls", num_processes, 1, 4096)
        return cls(_NO_TIMEOUT_S if seconds is None else seconds, most)

    def joined(self, other: "Limits") -> "Limits":
        """For two functions in one call. What the user has given counts."""
        timeouts = [each.timeout for each in (self, other) if each.timeout != LONGEST_CALL_S]
        processes = [each.num_processes for each in (self, other) if each.num_processes]
        return Limits(sum(timeouts) or LONGEST_CALL_S, min(processes, default=0))


class _Team:
    """The helpers of some functions. A pickle has none."""

    def __init__(self, functions: Functions, setting: bytes, most: int):
        self.functions, self.setting, self._most = functions, setting, most

    def __reduce__(self) -> tuple[Any, ...]:
        return _Team, (self.functions, self.setting, self._most)

    def but(self, **changes: Any) -> "_Team":
        return _Team(dataclasses.replace(self.functions, **changes), self.setting, self._most)

    @functools.cached_property
    def helpers(self) -> "core.HelperTeam":
        launch.check_not_in_helper("a Python function's `map` or `filter`")
        job = self.setting + launch.pickled(self.functions)
        return core.HelperTeam(list(map(os.fsencode, launch.COMMAND)), job, self._most)


def _path_to(outline: Any, part: int) -> tuple[Any, ...]:
    """The keys that lead to one leaf of a nest."""
    if not (schemas.is_dict(outline) or isinstance(outline, tuple)):
        return ()
    for key in sorted(outline) if schemas.is_dict(outline) else range(len(outline)):
        if part < (count := len(schemas.leaves(outline[key]))):
            return key, *_path_to(outline[key], part)
        part -= count
    raise IndexError(part)


def _with_part(nest: Any, path: tuple[Any, ...], part: Any) -> Any:
    return replaced(nest, path[0], _with_part(nest[path[0]], path[1:], part)) if path else part


class PythonFunction(BaseFunction):
    """It is pickled when it is made, and so is safe from later changes to what it has captured.

    Args:
        python: The user's function.
        source: The plan whose elements it takes, and is tried on.
        layout: What it must return. If that is None, a trial finds out when it is first needed.
    """

    is_random = does_work = True  # Each call has its generators seeded.
    keeps_rows_apart = False
    why_not_batched = "it is Python, which runs in helper processes"

    def __init__(
        self,
        python: Callable[..., Any],
        source: Step,
        layout: Layout | None,
        limits: Limits,
        seed: int | None = None,
    ):
        if not callable(python):
            raise TypeError(f"Expected a function; got {type(python).__name__}.")
        super().__init__(getattr(python, "__name__", type(python).__name__), source.schema)
        self.limits, self.given, self._source = limits, layout, source
        self.draws = [Draw(False, 0) if seed is None else Draw(True, derive_seed(seed))]
        functions = Functions((launch.pickled(python),), source.schema)
        self._team = _Team(functions, launch.setting(), limits.num_processes)
        self._is_probe = False

    def _but(self, **attributes: Any) -> "PythonFunction":
        changed = copy.copy(self)
        vars(changed).pop("_trial", None)
        vars(changed).update(attributes)
        changed.used = list(range(schemas.width(changed.before)))
        return changed

    def on(self, before: Schema) -> "PythonFunction":
        """For the same elements under another schema."""
        if before == self.before:
            return self
        changed = self._but if self._is_probe else self._settled
        return changed(before=before, _team=self._team.but(schema=before))

    def _settled(self, **attributes: Any) -> "PythonFunction":
        """A copy that needs no trial of its own."""
        known = {"given": self._layout, "is_surely_random": self.is_surely_random}
        return self._but(**known | attributes)

    def on_part(self, schema: Schema, outline: Any, part: int, *, alone: bool) -> "PythonFunction":
        path, layout = _path_to(outline, part), self._layout
        if not alone:
            whole = fields.of_schema(_with_part(schema, path, self.schema))
            layout = dataclasses.replace(layout, structure=whole)
        inner = self._team.functions.path
        team = self._team.but(schema=schema, path=(*path, *inner), keeps_rest=not alone)
        return self._settled(before=schema, given=layout, _team=team)

    @property
    def can_go_on(self) -> bool:
        return self.given is None and not self._team.functions.path

    def then(
        self, python: Callable[..., Any], layout: Layout | None, limits: Limits, seed: int | None
    ) -> "PythonFunction":
        """Both in one call, so that what passes between them can be any object."""
        if not callable(python):
            raise TypeError(f"Expected a function; got {type(python).__name__}.")
        name = f"{self.name}, {getattr(python, '__name__', type(python).__name__)}"
        limits, pickles = self.limits.joined(limits), self._team.functions.pickles
        functions = self._team.but(pickles=(*pickles, launch.pickled(python))).functions
        team = _Team(functions, self._team.setting, limits.num_processes)
        draws = self.draws if seed is None else [Draw(True, derive_seed(self.draws[0].salt, seed))]
        joined = self._but(name=name, given=layout, limits=limits, draws=draws, _team=team)
        vars(joined).pop("is_surely_random", None)
        return joined

    def hash(self) -> str:
        """It changes with the code, and with the values that the code reads."""
        return function_hash(*(pickle.loads(each) for each in self._team.functions.pickles))

    @property
    def _probe(self) -> "PythonFunction":
        return self._but(_is_probe=True, is_surely_random=False)

    @functools.cached_property
    def _trial(self) -> trial.Trial:
        return trial.run_trial(self._source, self._probe)

    @property
    def _layout(self) -> Layout:
        return self.given or Layout(self._trial.structure, one_each=True)

    @functools.cached_property
    def is_surely_random(self) -> bool:
        return (
            trial.draws_numbers(self._source, self._probe) if self.given else self._trial.has_drawn
        )

    @property
    def schema(self) -> Schema:
        return Column("string", ()) if self._is_probe else fields.as_schema(self._layout.structure)

    @property
    def sources(self) -> list[int | None]:
        return [None] * schemas.width(self.schema)

    @property
    def code(self) -> Code:
        setting = pickle.dumps(None if self._is_probe else self._layout)
        sent = fields.as_sent(fields.of_schema(self.schema))
        count = len(self.used) + len(self.draws)
        return Code(
            core.in_helpers(self._team.helpers, count, sent, setting, self.limits.timeout), []
        )

    def columns_behind(self, results: Iterable[int]) -> frozenset[int]:
        return frozenset(self.used if list(results) else ())
