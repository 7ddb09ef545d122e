"""Makes the random numbers of a function depend on its inputs' place, and not on the helper.

Each helper has a copy of any generator in the function's closure. Left alone, all the copies would
draw the same numbers.
"""

import hashlib
import pickle
import random
import sys
from typing import Any

import numpy as np

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def _number(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "little")


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


class Seeder:
    def __init__(self, generators: list[Any]):
        self._own = [(g, _number(pickle.dumps(_state(g)))) for g in generators]

    def seed(self, seed: int, *place: int) -> None:
        """`seed` is for the global generators. The closure's go by the states that they came in."""
        number = _number(seed, place)
        random.seed(number)
        np.random.seed(divmod(number, 1 << 32))
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(number)
        for generator, first_state in self._own:
            number = _number(first_state, place)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(number).state
            else:
                is_pythons = isinstance(generator, random.Random)
                generator.seed(number if is_pythons else divmod(number, 1 << 32))
