"""`tfsnap.Dataset`: a tf.data.Dataset that records its steps, in order to run them itself."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, tf_private
from tfsnap._base.variant_dataset import VariantDataset, unoptimized
from tfsnap._read import about, explain, view_steps
from tfsnap._read.after_stock import STOCK_STEPS, AfterStock
from tfsnap._read.indexing import Indexer
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.split_warning import note_half
from tfsnap._read.state import NumpyIterator
from tfsnap._read.steps.batch import Batch, PaddedBatch, RaggedBatch
from tfsnap._read.steps.buckets import Buckets
from tfsnap._read.steps.cache import Cache
from tfsnap._read.steps.enumerate import Enumerate
from tfsnap._read.steps.filter import Filter
from tfsnap._read.steps.ignore_errors import IgnoreErrors
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.repeat import Repeat
from tfsnap._read.steps.settings import Setting
from tfsnap._read.steps.shuffle import Shuffle
from tfsnap._read.steps.step import Step
from tfsnap._read.steps.subsequence import Subsequence
from tfsnap._read.steps.unbatch import Unbatch
from tfsnap._read.stream import Note
from tfsnap._read.view import Shares


def _bound(method: str, *args: Any, **keywords: Any) -> dict[str, Any]:
    """The arguments of a call of stock's method by name, with its defaults."""
    given = inspect.signature(getattr(tf.data.Dataset, method)).bind(None, *args, **keywords)
    given.apply_defaults()
    return dict(list(given.arguments.items())[1:])


@tf_private.unconverted
class Dataset(VariantDataset):
    """A `tf.data.Dataset` over snapshots, as `tfsnap.load` returns it.

    Its methods take stock's arguments and give stock's elements. Most run inside tfsnap's reader,
    and `explain` says which. After any other, the rest of the pipeline is stock's.

    >>> tfsnap.load(numbers).skip(2).batch(3)[1].numpy()
    array([5, 6, 7])
    """

    def __init__(
        self, pipeline: ReadPipeline, built: tf.data.Dataset | None = None, parent: object = None
    ) -> None:
        if built is None and (pipeline.shares or not tf.executing_eagerly()):
            built = pipeline.for_plain_iteration() if pipeline.shares else pipeline.stock
        # Most datasets are only a step on the way to another, so one is built when it is used.
        self._built, self._like = built, pipeline.stock if built is None else built
        super().__init__(tf_private.variant_of(self._like), self._like.element_spec, [self._like])
        self._pipeline = pipeline
        # The kernels share snapshots and epochs for as long as a dataset holds them.
        self._parent = (parent,)
        if size := pipeline.batch_size:
            tf_private.show_as_batched(self, size)

    def running_variant(self) -> tf.Tensor:
        if self._built is None:
            with tf.init_scope():
                self._built = self._pipeline.for_plain_iteration()
        return tf_private.variant_of(self._built)

    def cardinality(self) -> tf.Tensor:
        return self._like.cardinality()

    def options(self) -> tf.data.Options:
        return self._like.options()

    @functools.cached_property
    def _with_own_epochs(self) -> tuple[ReadPipeline, tf.data.Dataset]:
        pipeline = self._pipeline.with_own_epochs()
        assert pipeline.as_view
        return pipeline, pipeline.as_view.view.read()  # Which holds the counter.

    def _as_stock(self) -> tf.data.Dataset:
        """The same dataset, with none of these methods."""
        return VariantDataset(tf_private.variant_of(self), self.element_spec, [self])

    def _left_to_stock(self, dataset: tf.data.Dataset, step: str, why: str) -> AfterStock:
        return AfterStock(
            dataset, lambda: explain.notes_of(self._pipeline), Note(step, "stock's", why)
        )

    def _then(self, make: Callable[[tf.data.Dataset], Step], levels: int = 0) -> Any:
        """The dataset after the step that `make` makes on stock's dataset before it."""
        old = self._pipeline
        if old.shares:
            return self._then_on_share(make)
        step = make(old.stock)
        new = old.then(step, levels)
        is_plain = old.is_plainly_stocks or not old.streams
        if not new.as_view and not new.streams:
            blocker = next(each for each in new.steps if not each.streams)
            why = (
                "of its arguments, or of being in a tf.function"
                if blocker is step
                else f"of `{blocker.name}`"
            )
            return self._left_to_stock(
                step.stock if is_plain else make(self._as_stock()).stock, step.name, why
            )
        if tf.executing_eagerly() or new.fully_fused:
            return Dataset(new, None, self)
        # In a graph the new step is stock's, on top of whatever runs the steps so far.
        is_stocks = is_plain or self._built is old.stock
        return Dataset(new, step.stock if is_stocks else step.again(self._as_stock()).stock, self)

    def _then_on_share(self, make: Callable[[tf.data.Dataset], Step]) -> Any:
        old, step = self._pipeline, make(self._as_stock())
        if step.one_for_one:
            return Dataset(dataclasses.replace(old, on_shares=(*old.on_shares, step)), None, self)
        if isinstance(step, Subsequence | Repeat) and step.streams:
            return Dataset(old.then(step.again(old.stock)), None, self)
        return self._left_to_stock(step.stock, step.name, "it comes after `host_shard`")

    def _subsequence(self, method: str, *given: Any, name: str | None) -> Any:
        if method == "take" and self._pipeline.caches_a_new_order and not self._pipeline.shares:
            why = "it ends each pass before `cache` is full, so each pass is shuffled anew"
            return self._left_to_stock(self._pipeline.stock.take(*given, name), method, why)
        numbers = [n for n in map(arguments.constant_integer, given) if n is not None]
        if len(numbers) == len(given):
            note_half(self._pipeline, method, *numbers)
        return self._then(lambda before: Subsequence(before, method, *given, name=name))

    def _batch(self, kind: type[Batch], *args: Any, **keywords: Any) -> "Dataset":
        last, given = self._pipeline.steps[-1], _bound(kind.method, *args, **keywords)
        fixed = (
            isinstance(last, Map)
            and given.get("num_parallel_calls") is None
            and last.fuses_with_batch
        )
        return self._then(lambda before: kind(before, fixed=fixed, **given), levels=1)

    def batch(self, *args: Any, **keywords: Any) -> "Dataset":
        return self._batch(Batch, *args, **keywords)

    def bucket_by_sequence_length(self, *args: Any, **keywords: Any) -> "Dataset":
        given = _bound("bucket_by_sequence_length", *args, **keywords)
        length = given.pop("element_length_func")
        return self._then(lambda before: Buckets(before, length, **given), levels=1)

    def cache(self, filename: Any = "", name: str | None = None) -> "Dataset":
        return self._then(lambda before: Cache(before, filename, name))

    def enumerate(self, start: Any = 0, name: str | None = None) -> "Dataset":
        return self._then(lambda before: Enumerate(before, start, name))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> "Dataset":
        return self._then(lambda before: Filter(before, predicate, name))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> "Dataset":
        return self._then(lambda before: IgnoreErrors(before, log_warning, name))

    def map(self, *args: Any, **keywords: Any) -> "Dataset":
        given, of_batches = _bound("map", *args, **keywords), self._pipeline.batch_levels > 0
        function = given.pop("map_func")
        return self._then(lambda before: Map(before, function, given, of_batches=of_batches))

    def padded_batch(self, *args: Any, **keywords: Any) -> "Dataset":
        return self._batch(PaddedBatch, *args, **keywords)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> "Dataset":
        return self._then(lambda before: Setting(before, "prefetch", buffer_size, name))

    def ragged_batch(self, *args: Any, **keywords: Any) -> "Dataset":
        return self._batch(RaggedBatch, *args, **keywords)

    def repeat(self, count: Any = None, name: str | None = None) -> "Dataset":
        return self._then(lambda before: Repeat(before, count, name))

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> "Dataset":
        return self._subsequence("shard", num_shards, index, name=name)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> "Dataset":
        reshuffle = reshuffle_each_iteration is None or reshuffle_each_iteration
        return self._then(lambda before: Shuffle(before, buffer_size, seed, reshuffle, name))

    def skip(self, count: Any, name: str | None = None) -> "Dataset":
        return self._subsequence("skip", count, name=name)

    def take(self, count: Any, name: str | None = None) -> "Dataset":
        return self._subsequence("take", count, name=name)

    def unbatch(self, name: str | None = None) -> "Dataset":
        return self._then(lambda before: Unbatch(before, name), levels=-1)

    def with_options(self, options: tf.data.Options, name: str | None = None) -> "Dataset":
        return self._then(lambda before: Setting(before, "with_options", options, name))

    def __iter__(self) -> tf.data.Iterator:
        if self._pipeline.fully_fused and tf.executing_eagerly():
            # There is nothing to tune, and stock's tuner can take seconds to stop.
            return iter(unoptimized(self._like))
        return super().__iter__()

    def as_numpy_iterator(self) -> NumpyIterator:
        """Stock's iterator of arrays, which also has `get_state` and `set_state`."""
        if not tf.executing_eagerly():
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        return NumpyIterator(self._pipeline, self)

    @property
    def metadata(self) -> Any:
        """The JSON value that was given to the save, or None.

        >>> tfsnap.distributed_save(tfsnap.load(numbers), folder / "m", metadata=["cat"]).wait()
        >>> tfsnap.load(folder / "m").batch(2).metadata
        ['cat']
        """
        return about.metadata(self._pipeline)

    def __repr__(self) -> str:
        return about.as_text(self._pipeline, self)

    def explain(self) -> str:
        """How each step runs, and why, and how the pipeline resumes.

        >>> print(tfsnap.load(numbers).map(tf.square).batch(4).explain())
        load         in the reader
        map(square)  on batches
        batch(4)     in the reader
        It resumes by a seek, on any number of hosts. Its state is a few integers.
        """
        return explain.as_table(
            explain.notes_of(self._pipeline), explain.how_it_resumes(self._pipeline)
        )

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
        if tf.executing_eagerly() and self._pipeline.is_endless:
            raise ValueError("`global_shuffle` needs a finite dataset. Call it before `repeat`.")
        seed, reshuffle = arguments.seed_or_global(seed), bool(reshuffle_each_iteration)
        return Dataset(view_steps.global_shuffle(self._pipeline, seed, reshuffle), None, self)

    def with_index(self) -> "Dataset":
        """Pairs each element with its index in the snapshot and its epoch.

        >>> where, value = tfsnap.load(numbers).repeat().with_index()[13]
        >>> int(where["index"]), int(where["epoch"])
        (3, 1)
        """
        return Dataset(view_steps.with_index(self._pipeline), None, self)

    def pack(self, length: int) -> "Dataset":
        """Joins the elements, which are vectors of tokens, and cuts them into rows of `length`.

        Within a row, segment ids count the sequences from 1, and positions count from 0 in each.
        The last row is padded with zeros, under segment id 0.

        >>> row = tfsnap.load(sequences).pack(4)[1]  # Of [1, 2, 3], [4, 5], [6].
        >>> [row[key].numpy().tolist() for key in ("tokens", "segment_ids", "positions")]
        [[5, 6, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0]]
        """
        return Dataset(view_steps.pack(self._pipeline, length), None, self)

    def host_shard(self, index: int, count: int) -> "Dataset":
        """This host's rows of each batch. All hosts take the same steps, some with no rows.

        >>> next(iter(tfsnap.load(numbers).batch(4).host_shard(1, 2))).numpy()
        array([2, 3])

        Args:
            index: Which share to read. Hosts with the same index get the same rows.
            count: How many shares each batch is divided into.
        """
        count = arguments.integer("count", count, 1, 2**31 - 1)
        shares = Shares(arguments.integer("index", index, 0, count - 1), 1, count)
        return Dataset(self._pipeline.shared_among(shares), None, self)

    @functools.cached_property
    def _indexer(self) -> Indexer:
        view = view_steps.stored_view(self._pipeline, "Indexing")
        with tf.init_scope() if tf_private.is_eager(self._like) else contextlib.nullcontext():
            return Indexer(view, self._like if self._pipeline.fully_fused else view.read())

    def __getitem__(self, index: Any) -> Any:
        """The element at an index, or one batch of those at a list of indices, as in epoch 0.

        >>> tfsnap.load(numbers)[[7, 0, -1]].numpy()
        array([7, 0, 9])
        """
        return self._indexer(index)


def _stocks_own(method: str) -> Callable[..., AfterStock]:
    @tf_private.unconverted
    @functools.wraps(getattr(tf.data.Dataset, method))
    def step(self: Dataset, *args: Any, **keywords: Any) -> AfterStock:
        dataset = getattr(self._as_stock(), method)(*args, **keywords)
        return self._left_to_stock(dataset, method, "tfsnap has no such step")

    return step


for _method in set(STOCK_STEPS) - vars(Dataset).keys():
    setattr(Dataset, _method, _stocks_own(_method))


def pipeline_of(dataset: Any) -> ReadPipeline | None:
    return dataset._pipeline if isinstance(dataset, Dataset) else None


def pipeline_to_resume(dataset: Any) -> ReadPipeline | None:
    """The pipeline for a `ResumableIterator`. A view's counts epochs apart from plain iteration."""
    pipeline = pipeline_of(dataset)
    if pipeline is None or pipeline.shares or not pipeline.as_view:
        return pipeline
    return dataset._with_own_epochs[0]
