"""`tfsnap.Dataset`: a tf.data.Dataset that fuses what it can into the reader."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfsnap._base import arguments, errors, specs, tf_private
from tfsnap._base.assembly import assembler
from tfsnap._base.variant_dataset import VariantDataset, unoptimized
from tfsnap._native.library import ops
from tfsnap._read.pipeline import ReadPipeline, StockCall, traced_map, with_current_values
from tfsnap._read.split_warning import Reshuffled, note_half
from tfsnap._read.state import NumpyIterator
from tfsnap._read.view import Shares, View, new_key

_LARGEST = 2**61  # Of the reader's positions.
_LONGEST_ROW = 2**28  # Of `pack`. With its segment ids and positions, such a row takes 3 GiB.


@tf_private.unconverted
class Dataset(VariantDataset):
    """A `tf.data.Dataset` over snapshots, as `tfsnap.load` returns it.

    `batch`, `skip`, `take`, `shard` and `repeat` give what stock gives, but inside the reader:
    what they pass over is never read. After any method but those, the ones defined here, `map`,
    `prefetch` and `with_options`, the result is a plain dataset.

    >>> tfsnap.load(numbers).skip(2).batch(3)[1].numpy()
    array([5, 6, 7])
    """

    def __init__(
        self, pipeline: ReadPipeline, built: tf.data.Dataset | None = None, parent: object = None
    ) -> None:
        built = pipeline.build() if built is None else built
        super().__init__(tf_private.variant_of(built), built.element_spec, [built])
        self._pipeline = pipeline
        # The kernels share snapshots and epochs for as long as a dataset holds them.
        self._parent = (parent,)

    @functools.cached_property
    def _with_own_epochs(self) -> tuple[ReadPipeline, tf.data.Dataset]:
        view = dataclasses.replace(self._pipeline.view, epoch_key=new_key())
        return dataclasses.replace(self._pipeline, view=view), view.read()  # Holds the counter.

    def _refined(self, view: View, stock: Callable[[], tf.data.Dataset] | None = None) -> "Dataset":
        pipeline = dataclasses.replace(self._pipeline, view=view)
        fused = pipeline.fully_fused or pipeline.shares or stock is None
        return Dataset(pipeline, None if fused or stock is None else stock(), self)

    def _unmapped_view(self, method: str) -> View:
        if self._pipeline.mapped or self._pipeline.shares:
            raise TypeError(
                f"{method} works on the stored elements. Use it before `map` and `host_shard`."
            )
        return self._pipeline.view

    def _subsequence(
        self, start: int, stride: int, limit: int, stock: Callable[[], tf.data.Dataset]
    ) -> "Dataset":
        start, stride = min(start, _LARGEST), min(stride, _LARGEST)
        return self._refined(
            self._pipeline.view.then("slice", start, stride, max(limit, -1)), stock
        )

    def skip(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.skip(self, count, name)

        number = arguments.constant_integer(count)
        if number is None:
            return stock()
        self._note_half("skip", number)
        return self._subsequence(max(number, 0), 1, 0 if number < 0 else -1, stock)

    def take(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.take(self, count, name)

        number = arguments.constant_integer(count)
        if number is None:
            return stock()
        self._note_half("take", number)
        return self._subsequence(0, 1, number, stock)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.shard(self, num_shards, index, name)

        stride, start = (
            arguments.constant_integer(num_shards, 1),
            arguments.constant_integer(index, 0),
        )
        if stride is None or start is None or start >= stride:
            return stock()
        self._note_half("shard", stride, start)
        return self._subsequence(start, stride, -1, stock)

    def _note_half(self, method: str, *numbers: int) -> None:
        if self._pipeline.view.is_reshuffled():
            note_half(self._pipeline.view.name(), method, *numbers)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> tf.data.Dataset:
        """Stock's `shuffle`. `global_shuffle` is faster, and mixes all the elements."""
        reshuffle = reshuffle_each_iteration is None or reshuffle_each_iteration
        shuffled = super().shuffle(buffer_size, seed, reshuffle, name)
        return (
            Reshuffled(shuffled, (self._pipeline.view.name(), "shuffle")) if reshuffle else shuffled
        )

    def repeat(self, count: Any = None, name: str | None = None) -> tf.data.Dataset:
        def stock() -> tf.data.Dataset:
            return tf.data.Dataset.repeat(self, count, name)

        times = -1 if count is None else arguments.constant_integer(count)
        if times is None:
            return stock()
        return self._refined(self._pipeline.view.then("repeat", max(times, -1)), stock)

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

        size, drop = arguments.constant_integer(batch_size, 1), tf.get_static_value(drop_remainder)
        view = self._pipeline.view
        if size is None or not isinstance(drop, bool | np.bool_):
            return stock()
        if view.batches and not self._pipeline.fully_fused:
            return stock()
        batched = self._refined(view.batched(min(size, _LARGEST), bool(drop)), stock)
        tf_private.show_as_batched(batched, size)
        return batched

    def _followed_by(self, call: StockCall) -> "Dataset":
        built = call.apply(self)
        if call.method == "map":
            traced = self.element_spec, traced_map(self, built)
            call = call._replace(argument=with_current_values(call.argument), traced=traced)
        pipeline = self._pipeline.then(call)
        return Dataset(pipeline, None if pipeline.shares else built, (self, built))

    def map(self, map_func: Callable[..., Any], *args: Any, **keywords: Any) -> "Dataset":
        given = inspect.signature(tf.data.Dataset.map).bind(self, map_func, *args, **keywords)
        return self._followed_by(
            StockCall("map", map_func, dict(list(given.arguments.items())[2:]))
        )

    def prefetch(self, buffer_size: Any, name: str | None = None) -> "Dataset":
        return self._followed_by(StockCall("prefetch", buffer_size, {"name": name}))

    def with_options(self, options: tf.data.Options, name: str | None = None) -> "Dataset":
        return self._followed_by(StockCall("with_options", options, {"name": name}))

    def __iter__(self) -> tf.data.Iterator:
        if self._pipeline.fully_fused and tf.executing_eagerly():
            # There is nothing to tune, and stock's tuner can take seconds to stop.
            return iter(unoptimized(self))
        return super().__iter__()

    def as_numpy_iterator(self) -> NumpyIterator:
        """Stock's iterator of arrays, which also has `get_state` and `set_state`."""
        if not tf.executing_eagerly():
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        return NumpyIterator(self._pipeline, self)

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
        seed = arguments.seed_or_global(seed)
        words = ["shuffle", bool(reshuffle_each_iteration), *([] if seed is None else [seed])]
        return self._refined(self._pipeline.view.then(*words, epoch_key=new_key()))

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
            where = tf_private.batch_spec(where, size if drop_remainder else None)
        epoch_key = view.epoch_key or new_key()
        return self._refined(view.then("index", spec=(where, view.spec), epoch_key=epoch_key))

    def pack(self, length: int) -> "Dataset":
        """Joins the elements, which are vectors of tokens, and cuts them into rows of `length`.

        Within a row, segment ids count the sequences from 1, and positions count from 0 in each.
        The last row is padded with zeros, under segment id 0.

        >>> row = tfsnap.load(sequences).pack(4)[1]  # Of [1, 2, 3], [4, 5], [6].
        >>> [row[key].numpy().tolist() for key in ("tokens", "segment_ids", "positions")]
        [[5, 6, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0]]
        """
        view = self._unmapped_view("`pack`")
        length = arguments.integer("length", length, 1, _LONGEST_ROW)
        if len(view.steps) > 1:
            after = "a shuffle" if view.has("shuffle") else "a mix" if view.has("mix") else "that"
            raise ValueError(
                f"`pack` applies to snapshots as they are stored, and cannot come after {after}. "
                "Call it straight after `load`; the packed rows can be shuffled, sliced and mixed."
            )
        leaf, *others = tf_private.leaves(view.spec)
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
            count: How many shares each batch is divided into.
        """
        count = arguments.integer("count", count, 1, 2**31 - 1)
        shares = Shares(arguments.integer("index", index, 0, count - 1), 1, count)
        return Dataset(shared_among(self, shares), None, self)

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
                spec = tf_private.batch_spec(spec, indices.shape[0])
            flat, assemble = tf_private.flat_specs(spec), assembler(spec)
        reader = self if self._pipeline.fully_fused else view.read()

        def gather() -> list[tf.Tensor]:
            return ops.tfsnap_gather(
                tf_private.variant_of(reader), indices, [s.dtype for s in flat]
            )

        try:
            with tf.device("CPU:0"):
                if isinstance(indices, int) or indices.shape.num_elements():
                    tensors = gather()
                else:  # No stored row gives the shapes of an empty batch, so the spec must.
                    empty = functools.partial(specs.flat_empty_batch, spec)
                    tensors = tf.nest.flatten(tf.cond(tf.size(indices) > 0, gather, empty))
        except tf.errors.OutOfRangeError as error:
            raise IndexError(errors.describe(error)) from None
        if not tf.executing_eagerly():
            for tensor, expected in zip(tensors, flat, strict=True):
                tensor.set_shape(expected.shape)
        return assemble(tensors)

    @functools.cached_property
    def _one_element(self) -> tuple[list[tf.TensorSpec], Callable[[list[tf.Tensor]], Any]]:
        spec = self._pipeline.view.spec
        return tf_private.flat_specs(spec), assembler(spec)


def _as_indices(index: Any) -> tf.Tensor:
    if not any(map(tf.is_tensor, tf.nest.flatten(index))):
        index = np.asarray(index)  # Keeps a boolean mask from being taken for indices.
        index = index if index.size or index.dtype != float else index.astype(np.int64)  # For [].
    indices = tf.convert_to_tensor(index)
    if not indices.dtype.is_integer or indices.shape.rank not in (0, 1):
        raise TypeError(f"An index must be an integer or a list of them; got {index!r}.")
    signed = tf.cast(indices, tf.int64)
    return tf.where(signed < 0, tf.int64.max, signed) if indices.dtype == tf.uint64 else signed


def pipeline_of(dataset: Any) -> ReadPipeline | None:
    return dataset._pipeline if isinstance(dataset, Dataset) else None


def shared_among(dataset: Dataset, shares: Shares) -> ReadPipeline:
    pipeline = dataset._pipeline
    if pipeline.shares:
        raise ValueError("The dataset is a host's share already; it would be sharded twice.")
    if len(pipeline.view.batches) != 1:
        raise ValueError("Batch the dataset once, by the global batch size, before sharing it out.")
    view = dataclasses.replace(pipeline.view, epoch_key=new_key())
    return dataclasses.replace(pipeline, view=view, shares=shares)


def pipeline_with_own_epochs(dataset: Any) -> ReadPipeline | None:
    """The dataset's pipeline, with an epoch counter that plain iteration leaves alone."""
    pipeline = pipeline_of(dataset)
    return pipeline if pipeline is None or pipeline.shares else dataset._with_own_epochs[0]
