"""A helper's side of a `map` or a `filter`. core/helpers/helper_function.h has the other."""

import dataclasses
import functools
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from npsnap._base.arrays import Ragged
from npsnap._plan import elements
from npsnap._plan.schema import Schema
from npsnap._sources import encoding, failures, fields, wire
from npsnap._sources.failures import UnfitError
from npsnap._sources.fields import Field, Layout
from npsnap._sources.seeding import Seeder

PICKLED = Layout(Field(fields.STRING, ()), one_each=True)  # Of what a trial's calls give.
_NO_RESULT = object()
VERDICT = Layout(Field(np.dtype(bool), ()), one_each=False)  # No map has this.


class Outcome(NamedTuple):
    """What a call in a trial gives."""

    result: Any
    has_drawn: bool


def _plain(value: Any) -> Any:
    """Without the classes of the function's libraries, which the caller may not have imported."""
    if isinstance(value, Ragged):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return np.asarray(value) if is_array and not isinstance(value, np.generic) else value


def _call(function: Callable[..., Any], element: Any) -> Any:
    return function(*element) if type(element) is tuple else function(element)


@dataclasses.dataclass(frozen=True)
class Functions:
    """Functions that run one after another, each as `launch.pickled` has written it."""

    pickles: tuple[bytes, ...]
    schema: Schema  # Of the elements that come in.
    path: tuple[Any, ...] = ()  # The keys that lead to the part of those that the first one takes.
    keeps_rest: bool = False  # Whether the result then takes that part's place in the element.
    _loaded: list[Any] = dataclasses.field(default_factory=list, init=False, compare=False)

    def load(self, unpickled: Callable[[IO[bytes]], tuple[Any, list[Any]]]) -> list[Any]:
        """Returns their random generators."""
        loaded = [unpickled(io.BytesIO(each)) for each in self.pickles]
        self._loaded.extend(function for function, _ in loaded)
        return [generator for _, generators in loaded for generator in generators]

    def _apply(self, element: Any, path: tuple[Any, ...]) -> Any:
        if not path:
            for function in self._loaded:
                element = _call(function, element)
            return element
        result = self._apply(element[path[0]], path[1:])
        return replaced(element, path[0], result) if self.keeps_rest else result

    def _compute(self, records: bytes, seeder: Seeder, is_trial: bool) -> Any:
        from npsnap._native.module import core  # Other helpers do without it.

        *values, seed = core.decode_element(records)
        had_torch = "torch" in sys.modules
        seeder.seed(0, *seed.tolist())
        before = seeder.states() if is_trial else None
        result = self._apply(self._assemble(values), self.path)
        if not had_torch and "torch" in sys.modules:  # The function has imported it, unseeded.
            return self._compute(records, seeder, is_trial)
        if not is_trial:
            return result
        outcome = Outcome(_plain(result), seeder.states() != before)
        try:
            return pickle.dumps(outcome)
        except Exception:
            raise UnfitError(
                f"The function has returned {result!r}, which no array holds."
            ) from None

    @functools.cached_property
    def _assemble(self) -> elements.Assemble:
        return elements.assembler(self.schema)

    def serve(self, channel: wire.Channel, seeder: Seeder) -> None:
        channel.send(wire.NEXT_INPUT, (0, 0))
        while request := channel.read_calls():
            layout, encode = _encoder(request[0])
            for records in request[1:]:
                row: encoding.Row = []
                result = _NO_RESULT
                try:
                    encode(result := self._compute(records, seeder, layout is None), row)
                except (Exception, SystemExit) as error:
                    if (
                        result is not _NO_RESULT
                        and layout
                        and not layout.is_given
                        and layout != VERDICT
                    ):
                        return _refuse(channel, error)
                    is_hosts = failures.is_of_host(error)
                    code = failures.UNAVAILABLE if is_hosts else failures.INVALID_ARGUMENT
                    body = [wire.INT.pack(code), wire.utf8(failures.describe(error))]
                    channel.send(wire.BAD_INPUT, (0, 0), body)
                else:
                    channel.send(wire.ROWS, (0, 0), wire.rows_body("", wire.INT.pack(0), row))


def _refuse(channel: wire.Channel, misfit: BaseException) -> None:
    """The row may be good and the inferred spec wrong, so `ignore_errors` must not pass over it."""
    text = (
        f"{failures.describe(misfit)} That spec is inferred from the first results. Make the "
        "results alike, or pass `output_signature` to `map`, with None for a size that varies."
    )
    channel.send(wire.FAILURE, (0, 0), [wire.INT.pack(failures.INVALID_ARGUMENT), wire.utf8(text)])


def replaced(nest: Any, key: Any, part: Any) -> Any:
    """A tuple or a dict, with another part at one key."""
    if isinstance(nest, Mapping):
        return {**nest, key: part}
    return getattr(nest, "_make", tuple)(part if n == key else old for n, old in enumerate(nest))


@functools.cache
def _encoder(setting: bytes) -> tuple[Layout | None, encoding.Encoder]:
    """The setting is a pickled layout, or None for a trial."""
    layout = pickle.loads(setting)
    given = layout or PICKLED
    encode = encoding.encoder(given.structure, "The result", may_round=given.is_given)

    def verdict(value: Any, row: encoding.Row) -> None:
        if np.asarray(value).dtype != bool or np.ndim(value):
            raise UnfitError(f"A predicate must return True or False, and has returned {value!r}.")
        encode(value, row)

    return layout, verdict if layout == VERDICT else encode
