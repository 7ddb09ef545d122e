"""Makes the steps and the functions of the methods that take Python."""

from collections.abc import Callable
from typing import Any

from npsnap._base import arguments
from npsnap._engine.pipeline import Pipeline
from npsnap._engine.python_function import LENGTH, VERDICT, Limits, PythonFunction
from npsnap._plan.schema import Schema
from npsnap._plan.step import Call, Step
from npsnap._plan.steps import Map
from npsnap._sources import fields
from npsnap._sources.fields import Layout


def predicate(plan: Step, python: Callable[..., Any], timeout: Any) -> PythonFunction:
    return PythonFunction(python, plan, VERDICT, Limits.of(timeout))


def length(plan: Step, python: Callable[..., Any], timeout: Any) -> PythonFunction:
    return PythonFunction(python, plan, LENGTH, Limits.of(timeout))


def mapped(
    pipeline: Pipeline,
    python: Callable[..., Any],
    num_processes: Any,
    seed: Any,
    schema: Schema,
    timeout: Any,
) -> Step:
    """A map right after another joins that one, and goes on with its random numbers and epochs."""
    plan, limits, seed = pipeline.plan, Limits.of(timeout, num_processes), arguments.seed(seed)
    layout = None if schema is None else Layout(fields.of_schema(schema), True, is_given=True)

    def step(before: Step, function: PythonFunction) -> Step:
        return Map.of(before, pipeline.host, Call("map", {"map_func": function}))

    if isinstance(plan, Map) and isinstance(earlier := plan.function, PythonFunction):
        counts_epochs = plan.counter and plan.counter.pinned is None
        if counts_epochs and earlier.can_go_on:
            joined = earlier.then(python, layout, limits, seed)
            return step(plan.before, joined).but(counter=plan.counter)
    return step(plan, PythonFunction(python, plan, layout, limits, seed))
