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
    """Generators that come in equal states draw alike.

    With `by_state` that state chooses their numbers. Without, only their order does, since one that
    was given no seed comes in another state after a restore.
    """

    def __init__(self, generators: list[Any], *, by_state: bool):
        shared = (random.random.__self__, np.random.random.__self__)  # type: ignore[attr-defined]
        own = [g for g in generators if not any(g is each for each in shared)]
        states = [_number(_copy_of_state(g)) for g in own]
        keys = states if by_state else [-1 - list(dict.fromkeys(states)).index(s) for s in states]
        self._own = list(zip(own, keys, strict=True))

    def states(self) -> list[bytes]:
        """Of all the generators, to tell whether a function draws from any."""
        torch = sys.modules.get("torch")
        shared = [random, np.random, *([torch.default_generator] if torch else [])]
        return [_copy_of_state(each) for each in (*shared, *(g for g, _ in self._own))]

    def seed(self, seed: int, *place: int) -> None:
        """`seed` is for the global generators."""
        number = _number(seed, place)
        random.seed(number)
        np.random.seed(divmod(number, 1 << 32))
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(number)
        for generator, key in self._own:
            number = _number(key, place)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(number).state
            elif _is_pytorchs(generator):
                generator.manual_seed(number)
            else:
                is_pythons = isinstance(generator, random.Random)
                generator.seed(number if is_pythons else divmod(number, 1 << 32))
