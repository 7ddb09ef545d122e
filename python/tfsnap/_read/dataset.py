"""`tfsnap.Dataset`: a tf.data.Dataset that records its steps, in order to run them itself."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._base.callers import instruction_of_caller
from npsnap._fs import files
from npsnap._open import about, record_files
from npsnap._open.alignment import check_alignment
from npsnap._plan import compiler, explain, methods, positions, selecting
from npsnap._plan.calling import FunctionStep
from npsnap._plan.explain import Line
from npsnap._plan.fusing import fuse, never
from npsnap._plan.host import LeftToStock
from npsnap._plan.pipeline import Use
from npsnap._plan.step import UNKNOWN, Call, Step
from npsnap._plan.steps import STEPS, Batch, Filter
from npsnap._plan.steps.merging import Choose, Sample
from npsnap._plan.steps.pooling import PackExamples, TokenBatches
from npsnap._plan.steps.read import Read
from tfsnap._base import tf_private
from tfsnap._base.variant_dataset import VariantDataset
from tfsnap._engine.export import Export, can_export
from tfsnap._engine.host import TensorFlowHost
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations.old_forms import old_forms
from tfsnap._read.after_stock import STOCK_STEPS, AfterStock
from tfsnap._read.indexing import Indexer
from tfsnap._read.iterators import NumpyIterator, PlanIterator
from tfsnap._read.pickling import PicklableDataset
from tfsnap._read.plain_values import plan_of_stocks

_POSITIONS_OF_A_SIDE = 2**20  # Far more than a plan has steps.


def _as_it_is_now(value: Any) -> Any:
    """An argument, safe from later changes by the caller."""
    if isinstance(value, tf.data.Options):
        return tf.data.Options().merge(value)
    if isinstance(value, tf.Variable):
        return tf.convert_to_tensor(value)
    if isinstance(value, list | tuple | dict):
        return tf.nest.map_structure(_as_it_is_now, value)
    return value.copy() if isinstance(value, np.ndarray) else value


def _evaluate(before: Step, step: Filter) -> Step:
    with tf.init_scope():
        run = selecting.evaluator(TensorFlowHost(), lambda plan: Pipeline(plan).dataset(Use()))
        return run(before, step)


def _for_stock(pipeline: Pipeline) -> tf.data.Dataset:
    """The dataset that stock's ops get, to run further steps on, or to save."""
    export = Export(pipeline.host).of(pipeline.plan) if can_export(pipeline.plan) else None
    if not tf.executing_eagerly():
        return pipeline.dataset(pipeline.use(), is_alone=False) if export is None else export
    if (
        export is not None
        and isinstance(fuse(pipeline.plan, never), Read)
        and not pipeline.counts_epochs
    ):
        return export  # It is one op already.
    use = pipeline.use()
    return pipeline.dataset(use, is_alone=False, export=export, others=old_forms(pipeline, use))


@tf_private.unconverted
class Dataset(PicklableDataset):
    """A `tf.data.Dataset` over snapshots, as `tfsnap.load` returns it.

    Its methods take stock's arguments and give stock's elements. Most run inside tfsnap's reader,
    and `explain` says which. After any other, the rest of the pipeline is stock's.

    >>> tfsnap.load(numbers).skip(2).batch(3)[1].numpy()
    array([5, 6, 7])
    """

    def __init__(self, plan: Step, built: tf.data.Dataset | None = None, *, is_eager: bool = False):
        self._plan, self._pipeline = plan, Pipeline(plan)
        self._is_eager = is_eager or tf.executing_eagerly()
        # Most datasets are never given to stock. A graph or a remote worker cannot wait to see.
        if built is None and (not self._is_eager or tf_private.has_remote_workers()):
            built = _for_stock(self._pipeline)
        self._built, self._iterated_at = built, (0, 0)
        super().__init__(None, self._pipeline.spec, options=self._pipeline.options)
        if isinstance(plan, Batch):
            tf_private.show_as_batched(self, plan.size)

    def running_variant(self) -> tf.Tensor:
        if self._built is None:
            with tf.init_scope():
                self._built = _for_stock(self._pipeline)
        return tf_private.variant_of(self._built)

    def _pickled_as(self) -> tuple[list[str], Callable[..., Any], tuple[Any, ...]]:
        return self._pipeline.paths + self._pipeline.record_files, Dataset, (self._plan,)

    def cardinality(self) -> tf.Tensor:
        if not tf.executing_eagerly():
            return super().cardinality()
        return tf.constant(self._pipeline.length(), tf.int64)

    def __len__(self) -> int:
        """Unlike `cardinality`, it builds the indexes of TFRecord files."""
        is_asked = tf.executing_eagerly() and instruction_of_caller() != self._iterated_at
        length = self._pipeline.length_by_indexes() if is_asked else UNKNOWN
        return length if length >= 0 else int(super().__len__())

    @property
    def stock_steps(self) -> list[tf.data.Dataset]:
        """What stock has made of its calls, each on an empty dataset."""
        calls = (step.call for step in self._plan.walk())
        return [call.original.value for call in calls if call and call.original]

    def options(self) -> tf.data.Options:
        return self._pipeline.options

    def _by_stock(self, method: str, *args: Any, **keywords: Any) -> tf.data.Dataset:
        plain = VariantDataset(tf_private.variant_of(self), self.element_spec, [self])
        return getattr(plain, method)(*args, **keywords)

    def _left_to_stock(self, dataset: tf.data.Dataset, method: str, why: str) -> AfterStock:
        return AfterStock(dataset, self._pipeline.paths, self._lines, (method, "stock's", why))

    def _then(self, call: Call) -> Any:
        """The dataset after a call of one of stock's methods."""
        host = TensorFlowHost(None if tf.executing_eagerly() else self)
        try:
            plans = {name: _plan_or_same(value) for name, value in call.keywords.items()}
            given = call._replace(keywords=plans)
            plan, step = positions.with_step(self._plan, STEPS[call.method], host, given)
        except LeftToStock as why:
            return self._left_to_stock(
                self._by_stock(call.method, **call.keywords), call.method, str(why)
            )
        if isinstance(step, FunctionStep):
            step.function.note_step()
        if host.is_eager:
            return Dataset(plan)
        # In a graph, only a dataset from outside it can go on counting epochs.
        if self._is_eager and self._pipeline.counts_epochs and not isinstance(step, FunctionStep):
            return Dataset(plan, is_eager=True)
        if isinstance(fuse(plan, never), Read):
            return Dataset(plan)
        assert step.call
        made = step.call.original
        return Dataset(plan, made.value if made else self._by_stock(call.method, **call.keywords))

    def _with_positions(self, method: str, *, in_order: bool = True) -> Step:
        if not self._is_eager:
            return self._plan
        with tf.init_scope():
            return positions.with_positions(
                self._plan, TensorFlowHost(), method, _evaluate, in_order=in_order
            )

    def __iter__(self) -> tf.data.Iterator:
        pipeline, self._iterated_at = self._pipeline, instruction_of_caller()
        if tf.executing_eagerly() and not tf_private.has_remote_workers():
            return PlanIterator(pipeline, pipeline.use())
        if tf.executing_eagerly() or not self._is_eager:
            return super().__iter__()
        with tf.init_scope():
            alone = pipeline.dataset(pipeline.use())
        return iter(alone)

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator of writable arrays, with the methods for a `ResumableIterator`'s state."""
        if not tf.executing_eagerly():
            raise RuntimeError("`as_numpy_iterator` works only eagerly.")
        return self._arrays(self._pipeline.use())

    def _arrays(self, use: Use) -> NumpyIterator:
        return NumpyIterator(PlanIterator(self._pipeline, use, writable=True))

    @property
    def metadata(self) -> Any:
        """The JSON value that was given to the save, or None.

        >>> tfsnap.distributed_save(tfsnap.load(numbers), folder / "m", metadata=["cat"]).wait()
        >>> tfsnap.load(folder / "m").batch(2).metadata
        ['cat']
        """
        return about.metadata(self._pipeline)

    def __repr__(self) -> str:
        try:
            count = int(self.cardinality()) if tf.executing_eagerly() else UNKNOWN
        except (tf.errors.OpError, TypeError):  # A repr is wanted most when something is wrong.
            count = UNKNOWN
        return about.as_text("tfsnap", self._pipeline, count, self.element_spec)

    def explain(self, batches: int = 0) -> str:
        """How each step runs, and why, and how the pipeline resumes.

        With `batches` it runs that many, and adds each step's share of the time, and what to change
        about the slowest. That takes no epoch from your loop.

        >>> print(tfsnap.load(numbers).map(tf.square).batch(4).explain())
        load         in the reader
        map(square)  on batches
        batch(4)     in the reader
        It resumes by a seek, on any number of hosts. Its state is a few integers.
        """
        return explain.explained(self._pipeline, batches, self._pipeline.timed_run)

    def _lines(self) -> list[Line]:
        return explain.lines_of(self._plan, self._pipeline.program)

    def at_epoch(self, epoch: int) -> "Dataset":
        """The same dataset, but that each of its iterators starts that epoch. The first is 0.

        >>> third = tfsnap.load(numbers).global_shuffle(seed=1).at_epoch(2)
        >>> [int(n) for n in third] == [int(n) for n in third]
        True
        """
        return Dataset(methods.at_epoch(self._plan, epoch), is_eager=self._is_eager)

    def global_shuffle(self, seed: Any = None, reshuffle_each_iteration: bool = True) -> "Dataset":
        """Shuffles all the elements, in bounded memory. On an unfinished snapshot it waits.

        >>> shuffled = tfsnap.load(numbers).global_shuffle(seed=1)
        >>> sorted(map(int, shuffled)) == list(range(10))
        True

        Args:
            seed: With the epoch it fixes the order, on every machine and in every release.
                Without one, it draws a seed as `shuffle` does.
            reshuffle_each_iteration: Whether each epoch has an order of its own.
        """
        return Dataset(
            methods.global_shuffle(
                self._pipeline,
                TensorFlowHost(),
                self._with_positions,
                seed,
                reshuffle_each_iteration,
            )
        )

    def split(self, fractions: Iterable[float], seed: int = 0) -> tuple["Dataset", ...]:
        """Disjoint datasets, each drawn from all over this one, and the same in every epoch.

        >>> train, validation = tfsnap.load(numbers).split([0.8, 0.2])
        >>> len(train), len(validation)
        (8, 2)

        Args:
            fractions: One for each result. They add up to 1.
            seed: With a row's position it fixes the row's side, in every release.
        """
        seed = methods.split_seed(seed)
        with tf.init_scope() if self._is_eager else contextlib.nullcontext():
            evaluate = _evaluate if self._is_eager else None
            return tuple(
                map(
                    Dataset,
                    positions.split(self._plan, TensorFlowHost(), fractions, seed, evaluate),
                )
            )

    def select(self, indices: Any) -> "Dataset":
        """The elements at some indices, in that order, or those for which a mask is true.

        >>> [int(n) for n in tfsnap.load(numbers).select([7, 2, -1])]
        [7, 2, 9]
        """
        return Dataset(
            selecting.select(self._with_positions("`select`"), TensorFlowHost(), indices)
        )

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Any:
        """Joins snapshots row by row. It takes stock's arguments, and plain datasets too.

        >>> both = tfsnap.Dataset.zip(tfsnap.load(numbers), tfsnap.load(numbers).map(tf.square))
        >>> [int(n) for n in next(iter(both.skip(3)))]
        [3, 9]

        Raises:
            ValueError: The saves have left out different inputs, under `max_errors`.
        """
        given = datasets if not args else args[0] if len(args) == 1 else args
        leaves = tf_private.leaves(given)
        sides = [side for side in map(pipeline_of, leaves) if side]
        if len(sides) < len(leaves) or not sides or (args and datasets is not None):
            return tf.data.Dataset.zip(*args, datasets=datasets, name=name)
        if tf.executing_eagerly():
            check_alignment(sides)
        outline = tf_private.map_leaves(lambda _: 0, given)
        try:
            return Dataset(
                positions.zipped(outline, [each.plan for each in sides], TensorFlowHost())
            )
        except LeftToStock as reason:
            why = str(reason)
        for n, side in enumerate(sides):
            if n and side.share:  # Its steps must not get the seeds of another side's.
                leaves[n] = Dataset(compiler.from_position(side.plan, n * _POSITIONS_OF_A_SIDE))
        stock = tf.data.Dataset.zip(tf_private.with_leaves(given, leaves), name=name)
        return _stocks(stock, leaves, "zip", why)

    @staticmethod
    def sample_from_datasets(
        datasets: Any,
        weights: Any = None,
        seed: Any = None,
        stop_on_empty_dataset: Any = False,
        rerandomize_each_iteration: Any = None,
    ) -> Any:
        """Stock's, with stock's draws. For exact shares, use `tfsnap.mix`."""
        datasets, rest = list(datasets), (seed, stop_on_empty_dataset, rerandomize_each_iteration)
        try:
            if isinstance(weights, tf.data.Dataset):
                raise LeftToStock("its weights are a dataset")
            plans = [*map(_plan_or_same, datasets)]
            return Dataset(Sample.among(plans, weights, *rest, TensorFlowHost()))
        except LeftToStock as why:
            stock = tf.data.Dataset.sample_from_datasets(datasets, weights, *rest)
            return _stocks(stock, datasets, "sample_from_datasets", str(why))

    @staticmethod
    def choose_from_datasets(
        datasets: Any, choice_dataset: tf.data.Dataset, stop_on_empty_dataset: Any = True
    ) -> Any:
        """Stock's. `choice_dataset` may be one of stock's, such as `range(2).repeat()`."""
        datasets, stops = list(datasets), stop_on_empty_dataset
        try:
            plans, choices = [*map(_plan_or_same, datasets)], plan_of_values(choice_dataset)
            return Dataset(Choose.among(plans, choices, stops, TensorFlowHost()))
        except LeftToStock as why:
            stock = tf.data.Dataset.choose_from_datasets(datasets, choice_dataset, stops)
            return _stocks(stock, datasets, "choose_from_datasets", str(why))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: Any = None, seed: Any = None, name: Any = None
    ) -> Any:
        """Stock's, as a tfsnap dataset. Hosts that share it agree on its order with no seed."""
        patterns = tf.nest.map_structure(_as_pattern, file_pattern)
        if not tf.executing_eagerly():
            return tf.data.Dataset.list_files(patterns, shuffle, seed, name)
        names = tf.data.Dataset.list_files(patterns, shuffle=False)
        found = names.batch(len(names)).get_single_element().numpy()
        return Dataset(record_files.list_files(found, shuffle, seed, TensorFlowHost()))

    def _pooled(self, kind: Any, *arguments: Any) -> "Dataset":
        return Dataset(methods.pooled(kind, self._pipeline, TensorFlowHost(), *arguments))

    def pack_examples(
        self, length: int, too_long: str = "error", *, padding_values: Any = None
    ) -> "Dataset":
        """Packs whole examples into rows of `length` tokens, by best fit.

        Vectors keep their keys, and a scalar is repeated for each token of its example. Within a
        row, `segment_ids` count the examples from 1, and `positions` count from 0 in each. The rest
        is padding. A bare vector gets the key "tokens", and a tuple gets those two in another dict.

        >>> rows = tfsnap.load(sequences).pack_examples(4)  # Of [1, 2, 3], [4, 5], [6].
        >>> sorted(row["tokens"].numpy().tolist() for row in rows)
        [[1, 2, 3, 6], [4, 5, 0, 0]]

        Args:
            length: Of each row.
            too_long: What happens to a longer example: "error", "truncate" or "drop".
            padding_values: What to pad with in place of zeros, such as `{"labels": -100}`.
        """
        return self._pooled(PackExamples, length, too_long, padding_values)

    def batch_by_tokens(
        self, max_tokens: int, too_long: str = "error", *, padding_values: Any = None
    ) -> "Dataset":
        """Padded batches of like lengths, whose rows times width are within a budget.

        >>> batches = tfsnap.load(sequences).batch_by_tokens(4)  # Of [1, 2, 3], [4, 5], [6].
        >>> sorted(batch.numpy().tolist() for batch in batches)
        [[[1, 2, 3]], [[4, 5], [6, 0]]]

        Args:
            max_tokens: The budget, for each column whose length varies.
            too_long: What happens to an example that is over it: "error", "truncate" or "drop".
            padding_values: What to pad with in place of zeros, such as `{"labels": -100}`.
        """
        return self._pooled(TokenBatches, max_tokens, too_long, padding_values)

    def with_index(self) -> "Dataset":
        """Pairs each element with its index in the snapshot and its epoch.

        >>> where, value = tfsnap.load(numbers).repeat().with_index()[13]
        >>> int(where["index"]), int(where["epoch"])
        (3, 1)
        """
        return Dataset(positions.with_index(self._plan, TensorFlowHost()))

    def pack(self, length: int) -> "Dataset":
        """Joins the elements, which are vectors of tokens, and cuts them into rows of `length`.

        Within a row, segment ids count the sequences from 1, and positions count from 0 in each.
        The last row is padded with zeros, under segment id 0.

        >>> row = tfsnap.load(sequences).pack(4)[1]  # Of [1, 2, 3], [4, 5], [6].
        >>> [row[key].numpy().tolist() for key in ("tokens", "segment_ids", "positions")]
        [[5, 6, 0, 0], [1, 2, 0, 0], [0, 0, 0, 0]]
        """
        return Dataset(methods.pack(self._with_positions, length))

    def host_shard(self, index: int, count: int) -> "Dataset":
        """This host's rows of each batch. All hosts take the same steps, some with no rows.

        >>> next(iter(tfsnap.load(numbers).batch(4).host_shard(1, 2))).numpy()
        array([2, 3])

        Args:
            index: Which share to read. Hosts with the same index get the same rows.
            count: How many shares each batch is divided into.
        """
        share = Dataset(methods.host_shard(self._pipeline, index, count), is_eager=self._is_eager)
        with tf.init_scope() if self._is_eager else contextlib.nullcontext():
            share._pipeline.warn_of_sharing()
        return share

    @functools.cached_property
    def _indexer(self) -> Indexer:
        view = positions.stored_view(self._with_positions("Indexing"), "Indexing")
        with tf.init_scope() if self._is_eager else contextlib.nullcontext():
            return Indexer(view.by_itself())

    def __getitem__(self, index: Any) -> Any:
        """The element at an index, or one batch of those at a list of indices, as in epoch 0.

        >>> tfsnap.load(numbers)[[7, 0, -1]].numpy()
        array([7, 0, 9])
        """
        return self._indexer(index)


def _method(name: str) -> Callable[..., Any]:
    stock = getattr(tf.data.Dataset, name)
    signature = inspect.signature(stock)

    @tf_private.unconverted
    @functools.wraps(stock)
    def method(self: Dataset, *args: Any, **keywords: Any) -> Any:
        if name not in STEPS or (name == "rebatch" and tf_private.is_called_by_a_strategy()):
            return self._left_to_stock(
                self._by_stock(name, *args, **keywords), name, "tfsnap has no such step"
            )
        given = signature.bind(self, *args, **keywords)
        given.apply_defaults()
        return self._then(
            Call(
                name,
                {key: _as_it_is_now(value) for key, value in list(given.arguments.items())[1:]},
            )
        )

    return method


for _name in STOCK_STEPS:
    setattr(Dataset, _name, _method(_name))


def pipeline_of(dataset: Any) -> Pipeline | None:
    return dataset._pipeline if isinstance(dataset, Dataset) else None


def _plan_or_same(value: Any) -> Any:
    return value._plan if isinstance(value, Dataset) else value


def plan_of_values(dataset: Any) -> Step:
    """Of a dataset of names or numbers, which may be stock's. It may raise LeftToStock."""
    if isinstance(dataset, Dataset) and not dataset._pipeline.share:
        return dataset._plan
    is_stocks = isinstance(dataset, tf.data.Dataset) and not isinstance(
        dataset, Dataset | AfterStock
    )
    if not (is_stocks and tf.executing_eagerly()):
        raise LeftToStock("of the dataset that it takes")
    return plan_of_stocks(dataset)


def _as_pattern(given: Any) -> Any:
    if isinstance(given, str | bytes) and not files.is_local(os.fsdecode(given)):
        files.as_path(given)  # Provides its file system.
    return os.path.expanduser(given) if isinstance(given, str | os.PathLike) else given


def _stocks(stock: tf.data.Dataset, inputs: list[Any], method: str, why: str) -> tf.data.Dataset:
    """What stock has made of several datasets."""
    if not (sides := [side for side in map(pipeline_of, inputs) if side]):
        return stock
    return AfterStock(
        stock, [path for side in sides for path in side.paths], list, (method, "stock's", why)
    )
