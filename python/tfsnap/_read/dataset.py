"""`tfsnap.Dataset`: a tf.data.Dataset that records its steps, in order to run them itself."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfsnap._base import arguments, forks, tf_private
from tfsnap._base.variant_dataset import VariantDataset, unoptimized
from tfsnap._read import about, explain, subsets, view_steps
from tfsnap._read import zip as zipping
from tfsnap._read.after_stock import OWN_STEPS, STOCK_STEPS, AfterStock
from tfsnap._read.indexing import Indexer
from tfsnap._read.numpy_iterator import NumpyIterator
from tfsnap._read.pickling import PicklableDataset, recorded, recorded_function
from tfsnap._read.pipeline import ReadPipeline
from tfsnap._read.split_warning import note_half
from tfsnap._read.steps.batch import Batch, PaddedBatch, RaggedBatch
from tfsnap._read.steps.buckets import Buckets
from tfsnap._read.steps.cache import Cache
from tfsnap._read.steps.enumerate import Enumerate
from tfsnap._read.steps.filter import Filter
from tfsnap._read.steps.ignore_errors import IgnoreErrors
from tfsnap._read.steps.map import Map
from tfsnap._read.steps.pooling import PackExamples, Pooling, TokenBatches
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
class Dataset(PicklableDataset):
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
        if self._pipeline.has_functions:
            forks.warn_if_forked()
        if self._pipeline.fully_fused and tf.executing_eagerly():
            # There is nothing to tune, and stock's tuner can take seconds to stop.
            return iter(unoptimized(self._like))
        return super().__iter__()

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator of writable arrays, with the methods for a `ResumableIterator`'s state."""
        if not tf.executing_eagerly():
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        pipeline = self._pipeline
        if pipeline.has_functions:
            forks.warn_if_forked()
        if pipeline.is_keyed and pipeline.as_view and not pipeline.as_view.view.epoch_key:
            pipeline = self._with_own_epochs[0]  # Its keys need an epoch, if nothing else does.
        return NumpyIterator(pipeline, self)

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
        pipeline = subsets.with_positions(self._pipeline, "`global_shuffle`")
        return Dataset(view_steps.global_shuffle(pipeline, seed, reshuffle), None, self)

    def split(self, fractions: Iterable[float], seed: int = 0) -> tuple["Dataset", ...]:
        """Disjoint datasets, each drawn from all over this one, and the same in every epoch.

        >>> train, validation = tfsnap.load(numbers).split([0.8, 0.2])
        >>> len(train), len(validation)
        (8, 2)

        Args:
            fractions: One for each result. They add up to 1.
            seed: With a row's position it fixes the row's side, in every release.
        """
        seed = arguments.integer("seed", seed, -(2**63), 2**63 - 1)
        sides = subsets.split(self._pipeline, fractions, seed)
        return tuple(Dataset(side, None, self) for side in sides)

    def select(self, indices: Any) -> "Dataset":
        """The elements at some indices, in that order, or those for which a mask is true.

        >>> [int(n) for n in tfsnap.load(numbers).select([7, 2, -1])]
        [7, 2, 9]
        """
        return Dataset(subsets.select(self._pipeline, indices), None, self)

    @staticmethod
    @recorded_function
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Any:
        """Joins snapshots row by row. It takes stock's arguments, and plain datasets too.

        >>> both = tfsnap.Dataset.zip(tfsnap.load(numbers), tfsnap.load(numbers).map(tf.square))
        >>> [int(n) for n in next(iter(both.skip(3)))]
        [3, 9]

        Raises:
            ValueError: The saves have left out different inputs, under `max_errors`.
        """
        stock = tf.data.Dataset.zip(*args, datasets=datasets, name=name)
        given = datasets if not args else args[0] if len(args) == 1 else args
        leaves = tf_private.leaves(given)
        sides = [side for side in map(pipeline_of, leaves) if side]
        if len(sides) < len(leaves) or not sides:
            return stock
        zipping.check_alignment(sides)
        if all(map(zipping.can_join, sides)):
            return Dataset(zipping.join(given, sides), None, leaves)
        why = "one of its datasets has a filter, a buffer, batches, `pack` or `with_index`"
        return AfterStock(stock, list, Note("zip", "stock's", why))

    def _pooled(self, kind: type[Pooling], name: str, limit: int, too_long: str) -> "Dataset":
        limit = arguments.integer(name, limit, 1, view_steps.LONGEST_ROW)
        if self._pipeline.shares or not self._pipeline.streams:
            blocker = next((s.name for s in self._pipeline.steps if not s.streams), "host_shard")
            raise view_steps.in_the_way(f"`{kind.method}`", blocker)
        pipeline = view_steps.with_dense_vectors(self._pipeline)
        dense = self if pipeline is self._pipeline else Dataset(pipeline, None, self)
        computed, levels = pipeline.plan().computed, pipeline.batch_levels
        added = 1 if kind is TokenBatches else -levels
        return dense._then(lambda before: kind(before, limit, too_long, computed), added)

    def pack_examples(self, length: int, too_long: str = "error") -> "Dataset":
        """Packs whole examples into rows of `length` tokens, by best fit.

        Vectors keep their keys, and a scalar is repeated for each token of its example. Within a
        row, `segment_ids` count the examples from 1, and `positions` count from 0 in each. The rest
        is zeros. A bare vector gets the key "tokens", and a tuple gets those two in one more dict.

        >>> rows = tfsnap.load(sequences).pack_examples(4)  # Of [1, 2, 3], [4, 5], [6].
        >>> sorted(row["tokens"].numpy().tolist() for row in rows)
        [[1, 2, 3, 6], [4, 5, 0, 0]]

        Args:
            length: Of each row.
            too_long: What happens to a longer example: "error", "truncate" or "drop".
        """
        return self._pooled(PackExamples, "length", length, too_long)

    def batch_by_tokens(self, max_tokens: int, too_long: str = "error") -> "Dataset":
        """Batches of like lengths, padded with zeros, whose rows times width are within a budget.

        >>> batches = tfsnap.load(sequences).batch_by_tokens(4)  # Of [1, 2, 3], [4, 5], [6].
        >>> sorted(batch.numpy().tolist() for batch in batches)
        [[[1, 2, 3]], [[4, 5], [6, 0]]]

        Args:
            max_tokens: The budget, for each column whose length varies.
            too_long: What happens to an example that is over it: "error", "truncate" or "drop".
        """
        return self._pooled(TokenBatches, "max_tokens", max_tokens, too_long)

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
        return Dataset(
            view_steps.pack(subsets.with_positions(self._pipeline, "`pack`"), length), None, self
        )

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
        view = view_steps.stored_view(
            subsets.with_positions(self._pipeline, "Indexing"), "Indexing"
        )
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
for _method in STOCK_STEPS + OWN_STEPS:
    setattr(Dataset, _method, recorded(vars(Dataset)[_method]))


def pipeline_of(dataset: Any) -> ReadPipeline | None:
    return dataset._pipeline if isinstance(dataset, Dataset) else None


def pipeline_to_resume(dataset: Any) -> ReadPipeline | None:
    """The pipeline for a `ResumableIterator`. A view's counts epochs apart from plain iteration."""
    pipeline = pipeline_of(dataset)
    if pipeline is None or pipeline.shares or not pipeline.as_view:
        return pipeline
    return dataset._with_own_epochs[0]
