"""TensorFlow's global seed."""

import tensorflow as tf

from npsnap._plan.seeds import NO_GLOBAL_SEED


def global_seed() -> int | None:
    """The one from `tf.random.set_seed`."""
    first = int(tf.compat.v1.get_seed(1)[0])
    return None if first == NO_GLOBAL_SEED else first
