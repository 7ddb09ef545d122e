"""The variables in which Keras's layers and `tf.random.Generator` keep their seeds."""

from typing import Any, NamedTuple

import tensorflow as tf

_KERAS, _GENERATOR = "seed_generator_state", "StateVar"
# A layer with no seed draws one below a billion, in each process anew, and nothing else shows
# that it had none. People choose small seeds, and one drawn seed in 15,000 is below this.
_LEAST_DRAWN_SEED = 2**16


class SeedVariable(NamedTuple):
    dtype: tf.DType
    shape: list[int]
    seed: tuple[int, ...]
    identity: int

    @property
    def was_drawn(self) -> bool:
        """Whether another run of the program is likely to have another seed."""
        return any(abs(number) >= _LEAST_DRAWN_SEED for number in self.seed)


def _seed_in(variable: tf.Variable, is_keras: bool) -> tuple[int, ...]:
    """Keras steps the second number. A generator steps its seed, so the first sight is kept."""
    if not hasattr(variable, "_tfsnap_seed"):
        with tf.init_scope():
            numbers = variable.numpy().tolist()
        variable._tfsnap_seed = tuple(numbers[:1] if is_keras else numbers)
    return variable._tfsnap_seed


def seed_variables(traced: Any) -> dict[int, SeedVariable]:
    """Those of a concrete function, by their places among its captured inputs."""
    places = {id(tensor): i for i, tensor in enumerate(traced.captured_inputs)}
    found = {}
    for variable in (
        traced.graph.variables if tf.compat.v1.executing_eagerly_outside_functions() else ()
    ):
        name = variable.name.rpartition("/")[2]
        if name.startswith((_KERAS, _GENERATOR)) and id(variable.handle) in places:
            seed = _seed_in(variable, name.startswith(_KERAS))
            found[places[id(variable.handle)]] = SeedVariable(
                variable.dtype, variable.shape.as_list(), seed, id(variable)
            )
    return dict(sorted(found.items()))
