"""`npsnap.Dataset`."""

import contextlib
import functools
import importlib
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from npsnap._base import arguments, errors
from npsnap._base.callers import instruction_of_caller
from npsnap._base.timing import LONGEST_CALL_S
from npsnap._engine import specs
from npsnap._engine.host import NumPyHost
from npsnap._engine.pipeline import Pipeline
from npsnap._open import about, record_files
from npsnap._open.alignment import check_alignment
from npsnap._plan import explain, methods, positions, selecting
from npsnap._plan import schema as schemas
from npsnap._plan.host import LeftToStock
from npsnap._plan.pipeline import Use
from npsnap._plan.step import INFINITE, UNKNOWN, Call, Step
from npsnap._plan.steps import STEPS
from npsnap._plan.steps.listed import Listed
from npsnap._plan.steps.merging import Choose, Sample
from npsnap._plan.steps.pooling import PackExamples, TokenBatches
from npsnap._plan.steps.window import LARGEST_WINDOW, StackedWindows, WindowShape
from npsnap._read.indexing import Indexer
from npsnap._read.iterator import Iterator

if TYPE_CHECKING:
    from npsnap._write.source_dataset import SourceDataset

_MOST = 2**63 - 1


def _functions() -> Any:
    """What runs Python takes a while to import, and many readers have no use for it."""
    return importlib.import_module("npsnap._read.functions")


def _unpickle(pickled: bytes) -> "Dataset":
    return Dataset(pickle.loads(pickled))


class Dataset:
    """A sequence of elements from snapshots, as `npsnap.load` returns it.

    Each method gives a new dataset, and takes the arguments of the one in tf.data or in tfsnap.
    Each `iter` is one epoch.

    >>> npsnap.load(numbers).skip(2).batch(3)[1]
    array([5, 6, 7])
    """

    def __init__(self, plan: Step):
        self._plan, self._pipeline = plan, Pipeline(plan)
        self._iterated_at: object = None

    def __iter__(self) -> Iterator:
        self._iterated_at = instruction_of_caller()
        return self._arrays(self._pipeline.use())

    def _arrays(self, use: Use) -> Iterator:
        return Iterator(self._pipeline, use)

    @functools.cached_property
    def _indexer(self) -> Indexer:
        view = positions.stored_view(self._with_positions("Indexing"), "Indexing")
        return Indexer(view.by_itself())

    def __getitem__(self, index: Any) -> Any:
        """The element at an index, or one batch of those at a list of indices, as in epoch 0.

        >>> npsnap.load(numbers)[[7, 0, -1]]
        array([7, 0, 9])
        """
        return self._indexer(index)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """PyTorch's `DataLoader` asks for a batch's elements by this."""
        if not self._pipeline.is_stored or self._pipeline.counts_epochs:
            raise TypeError(
                "A DataLoader takes elements by their indices. So it would give a shuffled dataset "
                "in one order in every epoch, and cannot run a map or a share. Leave it out, and "
                "iterate over `dataset.batch(n)`, which reads ahead by itself."
            )
        return [self[index] for index in indices]

    def cardinality(self) -> int:
        """How many elements it has: -1 if they are endless, and -2 if that is not known.

        Unlike `len`, it builds no index of TFRecord files.
        """
        return self._pipeline.length()

    def __len__(self) -> int:
        length = self.cardinality()
        if length == UNKNOWN and instruction_of_caller() != self._iterated_at:
            length = self._pipeline.length_by_indexes()
        if length >= 0:
            return length
        why = "is endless" if length == INFINITE else "has a filter, a pool or an unfinished save"
        raise TypeError(f"The dataset has no length, since it {why}.")

    def __bool__(self) -> bool:
        return True

    @property
    def element_spec(self) -> Any:
        """An element's dicts and tuples, with a `Column` in place of each array."""
        return self._plan.schema

    @property
    def metadata(self) -> Any:
        """The JSON value that was given to the save, or None."""
        return about.metadata(self._pipeline)

    def explain(self, batches: int = 0) -> str:
        """How each step runs, and why, and how the pipeline resumes.

        With `batches` it runs that many, and adds each step's share of the time.

        >>> print(npsnap.load(numbers).batch(4).explain())
        load      in the reader
        batch(4)  in the reader
        It resumes by a seek, on any number of hosts. Its state is a few integers.
        """
        return explain.explained(self._pipeline, batches, self._pipeline.timed_run)

    def __repr__(self) -> str:
        count, spec = UNKNOWN, "unknown"
        # A repr is wanted most when something is wrong.
        with contextlib.suppress(errors.Error, TypeError, ValueError):
            count, spec = self.cardinality(), self.element_spec
        return about.as_text("npsnap", self._pipeline, count, spec)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # The classes of named tuples may have no module.

        return _unpickle, (cloudpickle.dumps(self._plan),)

    def __copy__(self) -> "Dataset":
        """A dataset never changes, so it is its own copy."""
        return self

    def __deepcopy__(self, memo: Any) -> "Dataset":
        return self

    def _then(self, method: str, **keywords: Any) -> "Dataset":
        """After one of the steps that stock has too."""
        call = Call(method, keywords)
        try:
            return Dataset(
                positions.with_step(self._plan, STEPS[method], self._pipeline.host, call)[0]
            )
        except LeftToStock as why:
            if self._pipeline.share and not STEPS[method].one_for_one:
                raise TypeError(
                    f"`{method}` cannot run, because {why}. Put it before that."
                ) from None
            raise ValueError(f"`{method}` cannot run, because {why}.") from None

    def _evaluate(self) -> positions.Evaluate:
        return selecting.evaluator(self._pipeline.host, lambda plan: Pipeline(plan).elements())

    def _with_positions(self, method: str, *, in_order: bool = True) -> Step:
        host, evaluate = self._pipeline.host, self._evaluate()
        return positions.with_positions(self._plan, host, method, evaluate, in_order=in_order)

    # Functions.

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        *,
        seed: int | None = None,
        output_signature: Any = None,
        timeout: float | None = LONGEST_CALL_S,
    ) -> "Dataset":
        """Applies a Python function to each element, in a helper process on each core.

        `random`, NumPy's global generator and PyTorch's are seeded for each element.

        >>> next(iter(npsnap.load(numbers).map(lambda n: {"square": n * n}).batch(4)))
        {'square': array([0, 1, 4, 9])}

        Args:
            map_func: Takes an element, or the parts of a tuple. It returns arrays, numbers or
                strings, in any dicts and tuples. It may give any object to a `map` right after it.
            num_parallel_calls: The most helpers. None gives one a core.
            seed: With the epoch and the element it fixes the random numbers.
            output_signature: The result's spec. Without it, the first elements show that.
            timeout: The seconds after which a call counts as hung. None is no bound.
        """
        layout = None if output_signature is None else specs.as_schema(output_signature)
        return Dataset(
            _functions().mapped(self._pipeline, map_func, num_parallel_calls, seed, layout, timeout)
        )

    def filter(
        self, predicate: Callable[..., Any], *, timeout: float | None = LONGEST_CALL_S
    ) -> "Dataset":
        """Keeps the elements for which a Python function returns True. It runs as a `map` does.

        >>> [int(n) for n in npsnap.load(numbers).filter(lambda n: n % 4 == 0)]
        [0, 4, 8]
        """
        return self._then(
            "filter", predicate=_functions().predicate(self._plan, predicate, timeout)
        )

    def take_while(
        self, predicate: Callable[..., Any], *, timeout: float | None = LONGEST_CALL_S
    ) -> "Dataset":
        """The elements before the first for which a Python function returns False."""
        return self._then(
            "take_while", predicate=_functions().predicate(self._plan, predicate, timeout)
        )

    def ignore_errors(self, log_warning: bool = False) -> "Dataset":
        """Leaves out the elements for which an earlier function raises, or that are damaged."""
        return self._then("ignore_errors", log_warning=log_warning)

    # Order.

    def global_shuffle(
        self, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> "Dataset":
        """Shuffles all the elements, in bounded memory. On an unfinished snapshot it waits.

        >>> sorted(map(int, npsnap.load(numbers).global_shuffle(seed=1))) == list(range(10))
        True

        Args:
            seed: With the epoch it fixes the order, on every machine and in every release.
            reshuffle_each_iteration: Whether each epoch has an order of its own.
        """
        pipeline, reshuffles = self._pipeline, reshuffle_each_iteration
        return Dataset(
            methods.global_shuffle(pipeline, pipeline.host, self._with_positions, seed, reshuffles)
        )

    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> "Dataset":
        """Shuffles through a buffer, in tf.data's order. It can follow an unfinished snapshot."""
        size = buffer_size if buffer_size == UNKNOWN else _count("buffer_size", buffer_size, 1)
        return self._then(
            "shuffle",
            buffer_size=size,
            seed=arguments.seed(seed),
            reshuffle_each_iteration=reshuffle_each_iteration,
        )

    def repeat(self, count: int | None = None) -> "Dataset":
        """The elements `count` times over, or for ever. Each time has its own order and draws."""
        return self._then("repeat", count=None if count is None else _count("count", count, -1))

    def at_epoch(self, epoch: int) -> "Dataset":
        """The same dataset, but that each of its iterators starts that epoch. The first is 0."""
        return Dataset(methods.at_epoch(self._plan, epoch))

    def cache(self) -> "Dataset":
        """Keeps the elements in memory once they are computed, with their order and draws."""
        return self._then("cache", filename="")

    def prefetch(self, buffer_size: int | None = None) -> "Dataset":
        """Changes nothing, since an iterator works ahead by itself."""
        return self._then("prefetch", buffer_size=buffer_size)

    # Some of the elements.

    def take(self, count: int) -> "Dataset":
        """The first `count` elements."""
        return self._then("take", count=_count("count", count, -1))

    def skip(self, count: int) -> "Dataset":
        """All but the first `count` elements."""
        return self._then("skip", count=_count("count", count, -1))

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """One element in `num_shards`. To train on several hosts, use `host_shard`."""
        num_shards = _count("num_shards", num_shards, 1)
        index = arguments.integer("index", index, 0, num_shards - 1)
        return self._then("shard", num_shards=num_shards, index=index)

    def split(self, fractions: Iterable[float], seed: int = 0) -> tuple["Dataset", ...]:
        """Disjoint datasets, each drawn from all over this one, and the same in every epoch.

        >>> train, validation = npsnap.load(numbers).split([0.8, 0.2])
        >>> len(train), len(validation)
        (8, 2)

        Args:
            fractions: One for each result. They add up to 1.
            seed: With a row's position it fixes the row's side, in every release.
        """
        host, seed = self._pipeline.host, methods.split_seed(seed)
        return tuple(
            map(Dataset, positions.split(self._plan, host, fractions, seed, self._evaluate()))
        )

    def select(self, indices: Any) -> "Dataset":
        """The elements at some indices, in that order, or those for which a mask is true."""
        return Dataset(
            selecting.select(self._with_positions("`select`"), self._pipeline.host, indices)
        )

    def host_shard(self, index: int, count: int) -> "Dataset":
        """This host's rows of each batch. All hosts take the same steps, some with no rows.

        >>> next(iter(npsnap.load(numbers).batch(4).host_shard(1, 2)))
        array([2, 3])

        Args:
            index: Which share to read. Hosts with the same index get the same rows.
            count: How many shares each batch is divided into.
        """
        share = Dataset(methods.host_shard(self._pipeline, index, count))
        share._pipeline.warn_of_sharing()
        return share

    # More columns.

    def with_index(self) -> "Dataset":
        """Pairs each element with a dict of its "index" in the snapshot and its "epoch"."""
        return Dataset(positions.with_index(self._plan, self._pipeline.host))

    def enumerate(self, start: int = 0) -> "Dataset":
        """Pairs each element with its number in this dataset, from `start`."""
        return self._then("enumerate", start=arguments.integer("start", start, -(2**60), 2**60))

    @staticmethod
    def zip(*args: Any, datasets: Any = None) -> "Dataset":
        """Joins snapshots row by row. It takes datasets, or dicts and tuples of them.

        >>> both = npsnap.Dataset.zip(npsnap.load(numbers).take(9), npsnap.load(numbers).skip(1))
        >>> [int(n) for n in both[3]]
        [3, 4]

        Raises:
            ValueError: The saves have left out different inputs, under `max_errors`.
        """
        given = datasets if not args else args[0] if len(args) == 1 else args
        given = tuple(given) if isinstance(given, list) else given
        leaves = schemas.leaves(given)
        if not leaves or not all(isinstance(leaf, Dataset) for leaf in leaves):
            raise TypeError(f"`zip` takes datasets from npsnap.load; got {given!r}.")
        check_alignment([leaf._pipeline for leaf in leaves])
        outline = schemas.map_leaves(lambda _: 0, given)
        return Dataset(positions.zipped(outline, _plans(leaves, "zip"), NumPyHost()))

    # Several datasets, one after another or in turns.

    def concatenate(self, dataset: "Dataset") -> "Dataset":
        """This dataset's elements, and then the other's."""
        return self._then("concatenate", dataset=_plans([dataset], "concatenate")[0])

    @staticmethod
    def sample_from_datasets(
        datasets: Iterable["Dataset"],
        weights: Sequence[float] | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> "Dataset":
        """Draws each element's dataset at random, as tf.data does. `mix` keeps exact shares."""
        plans, seed = _plans(datasets, "sample_from_datasets"), arguments.seed(seed)
        stops, anew = stop_on_empty_dataset, rerandomize_each_iteration
        return Dataset(Sample.among(plans, weights, seed, stops, anew, NumPyHost()))

    @staticmethod
    def choose_from_datasets(
        datasets: Iterable["Dataset"],
        choice_dataset: "Dataset | Sequence[int]",
        stop_on_empty_dataset: bool = True,
    ) -> "Dataset":
        """Takes the next element of the dataset that each number of `choice_dataset` names.

        >>> both = [npsnap.load(numbers), npsnap.load(numbers).skip(5)]
        >>> [int(n) for n in npsnap.Dataset.choose_from_datasets(both, [0, 1, 1, 0])]
        [0, 5, 6, 1]
        """
        if not isinstance(choice_dataset, Dataset):
            numbers = [arguments.integer("each choice", n, 0, _MOST) for n in choice_dataset]
            choice_dataset = Dataset(Listed(values=np.array(numbers, np.int64)))
        *plans, choices = _plans([*datasets, choice_dataset], "choose_from_datasets")
        return Dataset(Choose.among(plans, choices, stop_on_empty_dataset, NumPyHost()))

    # Other sources.

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: int | None = None
    ) -> "Dataset":
        """The paths that match a pattern, or any of a list of them, for `TFRecordDataset`.

        They are shuffled in each epoch, unless `shuffle` is False.
        """
        names = record_files.matching(file_pattern)
        return Dataset(record_files.list_files(names, shuffle, arguments.seed(seed), NumPyHost()))

    @staticmethod
    def from_tensor_slices(tensors: Any) -> "SourceDataset":
        """A copy of some arrays, to be saved. Each element has one row of each.

        >>> rows = npsnap.Dataset.from_tensor_slices({"x": [1, 2], "name": ["a", "b"]})
        >>> npsnap.save(rows, folder / "slices").wait()
        >>> npsnap.load(folder / "slices")[1]["name"]
        b'b'

        Args:
            tensors: An array, a list or a `Ragged`, or dicts and tuples of those.
        """
        made: SourceDataset = importlib.import_module("npsnap._write.in_memory").Slices(tensors)
        return made

    # Batches.

    def batch(self, batch_size: int, drop_remainder: bool = False) -> "Dataset":
        """Stacks each `batch_size` elements. Rows of a ragged array give a `Ragged`."""
        size = _count("batch_size", batch_size, 1)
        return self._then("batch", batch_size=size, drop_remainder=drop_remainder)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Batches of arrays that differ in size, padded to the largest or to `padded_shapes`.

        >>> next(iter(npsnap.load(sequences).padded_batch(2, padding_values=-1))).tolist()
        [[1, 2, 3], [4, 5, -1]]
        """
        return self._with_dense_rows()._then(
            "padded_batch",
            batch_size=_count("batch_size", batch_size, 1),
            padded_shapes=padded_shapes,
            padding_values=padding_values,
            drop_remainder=drop_remainder,
        )

    def _with_dense_rows(self) -> "Dataset":
        if self._pipeline.share:
            return self
        return Dataset(positions.with_dense_vectors(self._plan, self._pipeline.host))

    def ragged_batch(
        self, batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = np.int64
    ) -> "Dataset":
        """Batches in which each column whose size varies is a `Ragged`.

        >>> next(iter(npsnap.load(sequences).ragged_batch(2))).to_list()
        [[1, 2, 3], [4, 5]]
        """
        return self._then(
            "ragged_batch",
            batch_size=_count("batch_size", batch_size, 1),
            drop_remainder=drop_remainder,
            row_splits_dtype=np.dtype(row_splits_dtype),
        )

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Padded batches of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("`bucket_batch_sizes` needs one entry more than `bucket_boundaries`.")
        rows = self if no_padding else self._with_dense_rows()
        return rows._then(
            "bucket_by_sequence_length",
            element_length_func=_functions().length(
                rows._plan, element_length_func, LONGEST_CALL_S
            ),
            bucket_boundaries=list(bucket_boundaries),
            bucket_batch_sizes=list(bucket_batch_sizes),
            padded_shapes=padded_shapes,
            padding_values=padding_values,
            pad_to_bucket_boundary=pad_to_bucket_boundary,
            no_padding=no_padding,
            drop_remainder=drop_remainder,
        )

    def rebatch(self, batch_size: int | Sequence[int], drop_remainder: bool = False) -> "Dataset":
        """The rows of the batches, in batches of another size, or of several sizes in turn."""
        return self._then("rebatch", batch_size=batch_size, drop_remainder=drop_remainder)

    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False
    ) -> "Dataset":
        """The windows of tf.data's `window`, each with its rows stacked. A window is one example.

        >>> npsnap.load(numbers).window(3, shift=1, drop_remainder=True)[2]
        array([2, 3, 4])
        """
        if self._pipeline.share:
            raise positions.in_the_way("`window`", self._pipeline.share)
        given = {"size": size, "shift": size if shift is None else shift, "stride": stride}
        size, shift, stride = (
            arguments.integer(*each, 1, LARGEST_WINDOW) for each in given.items()
        )
        windows = schemas.batched(self._plan.schema, size if drop_remainder else None)
        sliding = WindowShape(size, shift, stride, bool(drop_remainder))
        return Dataset(StackedWindows(inputs=(self._plan,), sliding=sliding, windows=windows))

    def unbatch(self) -> "Dataset":
        """The rows of each batch, one by one."""
        return self._then("unbatch")

    def pack(self, length: int) -> "Dataset":
        """Joins the elements, which are vectors of tokens, and cuts them into rows of `length`.

        Within a row, segment ids count the sequences from 1, and positions count from 0 in each.
        The last row is padded with zeros, under segment id 0.

        >>> npsnap.load(sequences).pack(4)[1]["tokens"].tolist()  # Of [1, 2, 3], [4, 5], [6].
        [5, 6, 0, 0]
        """
        return Dataset(methods.pack(self._with_positions, length))

    def _pooled(self, kind: Any, *given: Any) -> "Dataset":
        return Dataset(methods.pooled(kind, self._pipeline, self._pipeline.host, *given))

    def pack_examples(
        self, length: int, too_long: str = "error", *, padding_values: Any = None
    ) -> "Dataset":
        """Packs whole examples into rows of `length` tokens, by best fit.

        It adds `segment_ids` and `positions`, as `pack` has them. A bare vector gets the key
        "tokens".

        >>> rows = npsnap.load(sequences).pack_examples(4)  # Of [1, 2, 3], [4, 5], [6].
        >>> sorted(row["tokens"].tolist() for row in rows)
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
        """Padded batches of like lengths, whose rows times width are within `max_tokens`.

        The other arguments are those of `pack_examples`.
        """
        return self._pooled(TokenBatches, max_tokens, too_long, padding_values)


def _count(name: str, value: Any, least: int) -> int:
    return arguments.integer(name, value, least, _MOST)


def _plans(datasets: Iterable[Any], method: str) -> list[Step]:
    plans = []
    for dataset in datasets:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"`{method}` takes npsnap's datasets; got {type(dataset).__name__}.")
        if dataset._pipeline.share:
            raise TypeError(f"`{method}` cannot take a host's share. Use `host_shard` after it.")
        plans.append(dataset._plan)
    return plans


def pipeline_of(dataset: Dataset) -> Pipeline:
    return dataset._pipeline
