"""Makes the random numbers of a function depend on its inputs' place, and not on the helper.

Each helper has a copy of any generator in the function's closure or in the user's modules. Left
alone, all the copies would draw the same numbers.
"""

import hashlib
import pickle
import random
import sys
from typing import Any

import numpy as np


def _is_pytorchs(value: Any) -> bool:
    return (type(value).__module__, type(value).__name__) == ("torch._C", "Generator")


def is_generator(value: Any) -> bool:
    kinds = random.Random, np.random.Generator, np.random.RandomState
    is_seeded = issubclass(type(value), kinds) and not isinstance(value, random.SystemRandom)
    return is_seeded or _is_pytorchs(value)


def _number(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def _copy_of_state(generator: Any) -> bytes:
    return pickle.dumps(_state(generator))


def _state(generator: Any) -> Any:
    if _is_pytorchs(generator):
        return generator.get_state().tolist()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


class Seeder:
    def __init__(self, values: list[Any]):
        self._own = [(g, _number(_copy_of_state(g))) for g in filter(is_generator, values)]

    def states(self) -> list[bytes]:
        """Of all the generators, to tell whether a function draws from any."""
        torch = sys.modules.get("torch")
        shared = [random, np.random, *([torch.default_generator] if torch else [])]
        return [_copy_of_state(each) for each in (*shared, *(g for g, _ in self._own))]

    def seed(self, seed: int, *place: int) -> None:
        """`seed` is for the global generators. The others go by the states that they came in."""
        number = _number(seed, place)
        random.seed(number)
        np.random.seed(divmod(number, 1 << 32))
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(number)
        for generator, first_state in self._own:
            number = _number(first_state, place)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(number).state
            elif _is_pytorchs(generator):
                generator.manual_seed(number)
            else:
                is_pythons = isinstance(generator, random.Random)
                generator.seed(number if is_pythons else divmod(number, 1 << 32))
