"""The variables in which Keras's layers and `tf.random.Generator` keep their seeds."""

import gc
from typing import Any, NamedTuple

import tensorflow as tf

_KERAS, _GENERATOR = "seed_generator_state", "StateVar"
# A layer with no seed draws one below a billion, in each process anew. RandomCrop then keeps no
# sign that it had none. People choose small seeds, and one drawn seed in 15,000 is below this.
_LEAST_DRAWN_SEED = 2**16


class SeedVariable(NamedTuple):
    dtype: tf.DType
    shape: list[int]
    seed: tuple[int, ...]
    identity: int
    was_drawn: bool  # Whether another run of the program is likely to have another seed.


def _seed_in(variable: tf.Variable, is_keras: bool) -> tuple[int, ...]:
    """Keras steps the second number. A generator steps its seed, so the first sight is kept."""
    if not hasattr(variable, "_tfsnap_seed"):
        with tf.init_scope():
            numbers = variable.numpy().tolist()
        variable._tfsnap_seed = tuple(numbers[:1] if is_keras else numbers)
    return variable._tfsnap_seed


def _was_given_none(variable: tf.Variable) -> bool:
    """Only the generator knows, and nothing leads from its variable to it. One search marks all."""
    if not hasattr(variable, "_tfsnap_given_none"):
        from keras.random import SeedGenerator

        variable._tfsnap_given_none = False
        for each in gc.get_referrers(SeedGenerator):
            state = getattr(each, "state", None) if type(each) is SeedGenerator else None
            if state is not None and isinstance(state.value, tf.Variable):
                state.value._tfsnap_given_none = each.get_config()["seed"] is None
    return variable._tfsnap_given_none


def seed_variables(traced: Any) -> dict[int, SeedVariable]:
    """Those of a concrete function, by their places among its captured inputs."""
    places = {id(tensor): i for i, tensor in enumerate(traced.captured_inputs)}
    found = {}
    for variable in (
        traced.graph.variables if tf.compat.v1.executing_eagerly_outside_functions() else ()
    ):
        name = variable.name.rpartition("/")[2]
        if name.startswith((_KERAS, _GENERATOR)) and id(variable.handle) in places:
            is_keras = name.startswith(_KERAS)
            seed = _seed_in(variable, is_keras)
            was_drawn = max(map(abs, seed)) >= _LEAST_DRAWN_SEED or (
                is_keras and _was_given_none(variable)
            )
            found[places[id(variable.handle)]] = SeedVariable(
                variable.dtype, variable.shape.as_list(), seed, id(variable), was_drawn
            )
    return dict(sorted(found.items()))
