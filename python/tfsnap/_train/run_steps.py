"""`tfsnap.run_steps`."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from npsnap._base import arguments
from tfsnap._base import tf_private


@tf_private.unconverted
class _Loop:
    """A traced loop. What is no tensor in the step's outputs stays in Python, with the trace."""

    def __init__(
        self, strategy: tf.distribute.Strategy, step_fn: Callable[[Any], Any], reduce: Any
    ):
        self._strategy, self._step_fn, self._reduce = strategy, step_fn, reduce
        self._templates: list[tuple[Any, list[Any]]] = []
        self._traced = tf.function(self._run)

    def __call__(self, iterator: Any, steps: tf.Tensor) -> Any:
        trace, tensors = (
            self._traced(iterator, steps) if tf.executing_eagerly() else self._run(iterator, steps)
        )
        structure, leaves = self._templates[int(trace)]
        remaining = iter(tensors)
        filled = [next(remaining) if leaf is tf.Tensor else leaf for leaf in leaves]
        return tf.nest.pack_sequence_as(structure, filled, expand_composites=True)

    def _run(self, iterator: Any, steps: tf.Tensor) -> tuple[int, list[tf.Tensor]]:
        def step(inputs: Any) -> tuple[Any, list[tf.Tensor]]:
            outputs = self._strategy.run(self._step_fn, args=(inputs,))
            flat = tf.nest.flatten(outputs, expand_composites=True)
            return outputs, [tf.convert_to_tensor(leaf) for leaf in flat if tf.is_tensor(leaf)]

        def body(done: tf.Tensor, last: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            optional = iterator.get_next_as_optional()
            return tf.cond(
                optional.has_value(),
                lambda: (done + 1, tuple(step(optional.get_value())[1])),
                lambda: (steps, last),
            )

        outputs, tensors = step(iterator.get_next())
        shapes = tuple(
            tf.TensorShape(None if t.shape.rank is None else [None] * t.shape.rank) for t in tensors
        )
        _, last = tf.while_loop(
            lambda done, _: done < steps,
            body,
            (tf.constant(1, tf.int64), tuple(tensors)),
            shape_invariants=(tf.TensorShape([]), shapes),
            parallel_iterations=1,
        )
        remaining = iter(last)
        flat = tf.nest.flatten(outputs, expand_composites=True)
        flat = [next(remaining) if tf.is_tensor(leaf) else leaf for leaf in flat]
        outputs = tf.nest.pack_sequence_as(outputs, flat, expand_composites=True)
        if self._reduce is not None:
            outputs = tf.nest.map_structure(self._reduced, outputs)
        flat = tf.nest.flatten(outputs, expand_composites=True)
        self._templates.append((outputs, [tf.Tensor if tf.is_tensor(x) else x for x in flat]))
        return len(self._templates) - 1, [leaf for leaf in flat if tf.is_tensor(leaf)]

    def _reduced(self, value: Any) -> Any:
        first = self._strategy.experimental_local_results(value)[0]
        if not isinstance(first, tf.Tensor) or first.dtype in (tf.string, tf.bool):
            return value
        return self._strategy.reduce(self._reduce, value, axis=None)


_loop = functools.lru_cache(maxsize=16)(_Loop)


@tf_private.unconverted
def run_steps(
    strategy: tf.distribute.Strategy,
    step_fn: Callable[[Any], Any],
    iterator: Any,
    steps: Any,
    *,
    reduce: tf.distribute.ReduceOp | str | None = None,
) -> Any:
    """Runs `strategy.run(step_fn, args=(next(iterator),))` several times in one traced call.

    It stops early if the data ends. The loop is traced once for each `step_fn`.

    >>> strategy = tf.distribute.get_strategy()
    >>> iterator = iter(tfsnap.distribute(strategy, tfsnap.load(numbers).batch(2)))
    >>> total, note = tfsnap.run_steps(strategy, lambda x: (tf.reduce_sum(x), "sum"), iterator, 3)
    >>> int(total), note
    (9, 'sum')

    Args:
        strategy: The strategy that `iterator` feeds.
        step_fn: Takes one replica's batch.
        iterator: A distributed iterator.
        steps: The most steps to run, at least 1.
        reduce: "SUM" or "MEAN" to reduce the numeric outputs across replicas. With None they
            stay per replica.

    Returns:
        The last step's outputs. Those that are no tensors come back as they are.

    Raises:
        tf.errors.OutOfRangeError: The iterator had already ended.
    """
    if tf.executing_eagerly() or not tf.is_tensor(steps):
        steps = arguments.integer(
            "steps", steps.numpy() if tf.is_tensor(steps) else steps, 1, 2**62
        )
    if isinstance(reduce, str):
        reduce = tf.distribute.ReduceOp(reduce.strip().upper())
    return _loop(strategy, step_fn, reduce)(iterator, tf.cast(steps, tf.int64))
