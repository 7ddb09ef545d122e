"""`tfsnap.Dataset`: a tf.data.Dataset that fuses what it can into the reader."""

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap import _errors, _graph, _recipe, _state, _tf_private, _view
from tfsnap._library import ops
from tfsnap._recipe import Recipe, Step
from tfsnap._view import View

_LARGEST = 2**61  # Of the reader's positions.
_NO_GLOBAL_SEED = 87654321


def _constant(value: Any, least: int = -(2**63)) -> int | None:
    """An integer argument's value, or None if it is for stock to handle, or to refuse."""
    if tf.is_tensor(value):
        value = None if isinstance(value, tf.Variable) else tf.get_static_value(value)
    try:
        number = operator.index(value)
    except TypeError:
        return None
    return number if least <= number < 2**63 else None


def integer(name: str, value: Any, least: int, most: int) -> int:
    number = _constant(value, least)
    if number is None or number > most or isinstance(value, bool):
        raise ValueError(f"`{name}` must be an integer from {least} to {most}; got {value!r}.")
    return number


def seed_or_global(seed: Any) -> int | None:
    """The given seed, or else the one from `tf.random.set_seed`, which hosts can agree on."""
    if seed is not None:
        return integer("seed", seed, -(2**63), 2**63 - 1)
    global_seed = int(tf.compat.v1.get_seed(1)[0])
    return None if global_seed == _NO_GLOBAL_SEED else global_seed


@_tf_private.unconverted
class Dataset(_tf_private.VariantDataset):
    """A `tf.data.Dataset` over snapshots, as `tfsnap.load` returns it.

    `batch`, `skip`, `take`, `shard` and `repeat` give what stock gives, but inside the reader:
    what they pass over is never read. After any method but those, the ones defined here, `map`,
    `prefetch` and `with_options`, the result is a plain dataset.

    >>> tfsnap.load(numbers).skip(2).batch(3)[1].numpy()
    array([5, 6, 7])
    """

    def __init__(
        self, recipe: Recipe, built: tf.data.Dataset | None = None, parent: object = None
    ) -> None:
        built = recipe.build() if built is None else built
        super().__init__(_tf_private.variant_of(built), built.element_spec, [built])
        self._recipe = recipe
        # The kernels share snapshots and epochs for as long as a dataset holds them.
        self._parent = (parent,)

    @functools.cached_property
    def _steady(self) -> tuple[Recipe, tf.data.Dataset]:
        view = dataclasses.replace(self._recipe.view, epochs=_view.new_token())
        return dataclasses.replace(self._recipe, view=view), view.read()  # Holds the counter.

    def _refined(self, view: View, stock: Callable[[], tf.data.Dataset] | None = None) -> "Dataset":
        recipe = dataclasses.replace(self._recipe, view=view)
        fused = recipe.bare or recipe.hosts or stock is None
        return Dataset(recipe, None if fused or stock is None else stock(), self)

    def _unmapped_view(self, method: str) -> View:
        if self._recipe.mapped or self._recipe.hosts:
            raise TypeError(
                f"{method} works on the stored elements. Use it before `map` and `host_shard`."
            )
        return self._recipe.view

    def _sliced(
        self, start: int, stride: int, limit: int, stock: Callable[[], tf.data.Dataset]
    ) -> "Dataset":
        start, stride = min(start, _LARGEST), min(stride, _LARGEST)
        return self._refined(self._recipe.view.then("slice", start, stride, max(limit, -1)), stock)

    def skip(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.skip(self, count, name)

        number = _constant(count)
        if number is None:
            return stock()
        return self._sliced(max(number, 0), 1, 0 if number < 0 else -1, stock)

    def take(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.take(self, count, name)

        number = _constant(count)
        return stock() if number is None else self._sliced(0, 1, number, stock)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.shard(self, num_shards, index, name)

        stride, start = _constant(num_shards, 1), _constant(index, 0)
        if stride is None or start is None or start >= stride:
            return stock()
        return self._sliced(start, stride, -1, stock)

    def repeat(self, count: Any = None, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.repeat(self, count, name)

        times = -1 if count is None else _constant(count)
        if times is None:
            return stock()
        return self._refined(self._recipe.view.then("repeat", max(times, -1)), stock)

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.batch(
                self, batch_size, drop_remainder, num_parallel_calls, deterministic, name
            )

        size, drop = _constant(batch_size, 1), tf.get_static_value(drop_remainder)
        view = self._recipe.view
        if size is None or not isinstance(drop, bool | np.bool_):
            return stock()
        if view.batches and not self._recipe.bare:
            return stock()
        return self._refined(view.batched(min(size, _LARGEST), bool(drop)), stock)

    def _followed_by(self, step: Step) -> "Dataset":
        built = step.apply(self)
        if step.method == "map":
            traced = self.element_spec, _tf_private.traced_map(self, built)
            step = step._replace(argument=_recipe.as_it_is_now(step.argument), traced=traced)
        recipe = self._recipe.then(step)
        return Dataset(recipe, None if recipe.hosts else built, (self, built))

    def map(self, map_func: Callable[..., Any], *args: Any, **keywords: Any) -> "Dataset":
        given = inspect.signature(tf.data.Dataset.map).bind(self, map_func, *args, **keywords)
        return self._followed_by(Step("map", map_func, dict(list(given.arguments.items())[2:])))

    def prefetch(self, buffer_size: Any, name: str | None = None) -> "Dataset":
        return self._followed_by(Step("prefetch", buffer_size, {"name": name}))

    def with_options(self, options: tf.data.Options, name: str | None = None) -> "Dataset":
        return self._followed_by(Step("with_options", options, {"name": name}))

    def __iter__(self) -> tf.data.Iterator:
        if self._recipe.bare and tf.executing_eagerly():
            # There is nothing to tune, and stock's tuner can take seconds to stop.
            return iter(_graph.unoptimized(self))
        return super().__iter__()

    def as_numpy_iterator(self) -> _state.NumpyIterator:
        """Stock's iterator of arrays, which also has `get_state` and `set_state`."""
        if not tf.executing_eagerly():
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        return _state.NumpyIterator(self._recipe, self)

    def global_shuffle(self, seed: Any = None, reshuffle_each_iteration: bool = True) -> "Dataset":
        """Shuffles all the elements, in bounded memory. On an unfinished snapshot it waits.

        >>> shuffled = tfsnap.load(numbers).global_shuffle(seed=1)
        >>> sorted(map(int, shuffled)) == list(range(10))
        True

        Args:
            seed: With the epoch it fixes the order, on every machine and in every release.
                Without one, the global seed is used, or else one made from the snapshot.
            reshuffle_each_iteration: Whether each epoch has an order of its own.
        """
        if tf.executing_eagerly() and self.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError("`global_shuffle` needs a finite dataset. Call it before `repeat`.")
        seed = seed_or_global(seed)
        words = ["shuffle", bool(reshuffle_each_iteration), *([] if seed is None else [seed])]
        return self._refined(self._recipe.view.then(*words, epochs=_view.new_token()))

    def with_index(self) -> "Dataset":
        """Pairs each element with its index in the snapshot and its epoch.

        >>> where, value = tfsnap.load(numbers).repeat().with_index()[13]
        >>> int(where["index"]), int(where["epoch"])
        (3, 1)
        """
        view = self._unmapped_view("`with_index`")
        if view.has("index"):
            raise ValueError("The elements have their index already.")
        where = dict.fromkeys(["epoch", "index"], tf.TensorSpec([], tf.int64))
        for size, drop_remainder in view.batches:
            where = _tf_private.batch_spec(where, size if drop_remainder else None)
        epochs = view.epochs or _view.new_token()
        return self._refined(view.then("index", spec=(where, view.spec), epochs=epochs))

    def pack(self, length: int) -> "Dataset":
        """Joins the elements, which are vectors of tokens, and cuts them into rows of `length`.

        Within a row, segment ids count the sequences from 1, and positions count from 0 in each.
        The last row is padded with zeros, under segment id 0.

        >>> row = tfsnap.load(sequences).pack(4)[1]  # Of [1, 2, 3], [4, 5], [6].
        >>> [row[key].numpy().tolist() for key in ("tokens", "segment_ids", "positions")]
        [[5, 6, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0]]
        """
        view = self._unmapped_view("`pack`")
        length = integer("length", length, 1, 2**31 - 1)
        if len(view.steps) > 1:
            after = "a shuffle" if view.has("shuffle") else "a mix" if view.has("mix") else "that"
            raise ValueError(
                f"`pack` applies to snapshots as they are stored, and cannot come after {after}. "
                "Call it straight after `load`; the packed rows can be shuffled, sliced and mixed."
            )
        leaf, *others = _tf_private.leaves(view.spec)
        dense_or_ragged = isinstance(leaf, tf.TensorSpec | tf.RaggedTensorSpec)
        if (
            others
            or not dense_or_ragged
            or not leaf.dtype.is_integer
            or leaf.shape.rank not in (1, None)
        ):
            raise TypeError(
                f"`pack` needs one vector of integers in each element, and these are {view.spec}. "
                "Choose the tokens with load(..., columns=[key])."
            )
        spec = dict.fromkeys(["positions", "segment_ids"], tf.TensorSpec([length], tf.int32))
        spec["tokens"] = tf.TensorSpec([length], leaf.dtype)
        return self._refined(view.then("pack", length, spec=spec))

    def host_shard(self, index: int, count: int) -> "Dataset":
        """This host's rows of each batch. All hosts take the same steps, some with no rows.

        A `map` after `batch` sees only this host's rows.

        >>> next(iter(tfsnap.load(numbers).batch(4).host_shard(1, 2))).numpy()
        array([2, 3])

        Args:
            index: Which share to read. Hosts with the same index get the same rows.
            count: How many shares each batch is cut into.
        """
        count = integer("count", count, 1, 2**31 - 1)
        hosts = _view.Hosts(integer("index", index, 0, count - 1), 1, count)
        return Dataset(shared_among(self, hosts), None, self)

    def __getitem__(self, index: Any) -> Any:
        """The element at an index, or one batch of those at a list of indices, as in epoch 0.

        >>> tfsnap.load(numbers)[[7, 0, -1]].numpy()
        array([7, 0, 9])
        """
        view = self._unmapped_view("Indexing")
        if isinstance(index, slice):
            raise TypeError("A dataset takes no slice. Use skip and take, or a list of indices.")
        if type(index) is int and abs(index) < 2**63:
            indices, (flat, assemble) = index, self._one_element
        else:
            indices = _as_indices(index)
            spec = view.spec
            if indices.shape.rank:
                spec = _tf_private.batch_spec(spec, indices.shape[0])
            flat, assemble = _tf_private.flat_specs(spec), _tf_private.assembler(spec)
        reader = self if self._recipe.bare else view.read()
        try:
            with tf.device("CPU:0"):
                tensors = ops.tfsnap_gather(
                    _tf_private.variant_of(reader), indices, [s.dtype for s in flat]
                )
        except tf.errors.OutOfRangeError as error:
            raise IndexError(_errors.describe(error)) from None
        if not tf.executing_eagerly():
            for tensor, expected in zip(tensors, flat, strict=True):
                tensor.set_shape(expected.shape)
        return assemble(tensors)

    @functools.cached_property
    def _one_element(self) -> tuple[list[tf.TensorSpec], Callable[[list[tf.Tensor]], Any]]:
        spec = self._recipe.view.spec
        return _tf_private.flat_specs(spec), _tf_private.assembler(spec)


def _as_indices(index: Any) -> tf.Tensor:
    if not any(map(tf.is_tensor, tf.nest.flatten(index))):
        index = np.asarray(index)  # Keeps a boolean mask from being taken for indices.
    indices = tf.convert_to_tensor(index)
    if not indices.dtype.is_integer or indices.shape.rank not in (0, 1):
        raise TypeError(f"An index must be an integer or a list of them; got {index!r}.")
    signed = tf.cast(indices, tf.int64)
    return tf.where(signed < 0, tf.int64.max, signed) if indices.dtype == tf.uint64 else signed


def recipe_of(dataset: Any) -> Recipe | None:
    return dataset._recipe if isinstance(dataset, Dataset) else None


def shared_among(dataset: Dataset, hosts: _view.Hosts) -> Recipe:
    recipe = dataset._recipe
    if recipe.hosts:
        raise ValueError("The dataset is a host's share already; it would be sharded twice.")
    if len(recipe.view.batches) != 1:
        raise ValueError("Batch the dataset once, by the global batch size, before sharing it out.")
    view = dataclasses.replace(recipe.view, epochs=_view.new_token())
    return dataclasses.replace(recipe, view=view, hosts=hosts)


def steady_recipe(dataset: Any) -> Recipe | None:
    """The dataset's recipe, with an epoch counter that plain iteration leaves alone."""
    recipe = recipe_of(dataset)
    return recipe if recipe is None or recipe.hosts else dataset._steady[0]
