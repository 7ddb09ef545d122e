"""What a tfsnap dataset becomes after a step that only stock can run."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from npsnap._plan.explain import Line, as_table, count_of, speed_of
from tfsnap._base import tf_private
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset, unshared
from tfsnap._graph.portable import pack_dataset, unpack_dataset
from tfsnap._read.iterators import Iterator, NumpyIterator
from tfsnap._read.pickling import PicklableDataset

# The methods that give a dataset. `apply` is left out, since its function calls the others.
STOCK_STEPS = (
    "batch bucket_by_sequence_length cache concatenate enumerate filter flat_map group_by_window "
    "ignore_errors interleave map padded_batch prefetch ragged_batch rebatch rejection_resample "
    "repeat scan shard shuffle skip snapshot sparse_batch take take_while unbatch unique window "
    "with_options"
).split()
OWN_STEPS = (
    "at_epoch batch_by_tokens global_shuffle host_shard pack pack_examples select split with_index"
).split()


@tf_private.unconverted
class AfterStock(PicklableDataset):
    """Stock's dataset, but that tfsnap's methods say which step is in their way."""

    def __init__(
        self,
        dataset: tf.data.Dataset,
        paths: list[str],
        earlier: Callable[[], list[Line]],
        *steps: Line,
    ):
        self._stock, self._paths, self._earlier, self._steps = dataset, paths, earlier, steps
        super().__init__(tf_private.variant_of(dataset), dataset.element_spec, [dataset])

    def _pickled_as(self) -> tuple[list[str], Callable[..., Any], tuple[Any, ...]]:
        packed = pack_dataset(tf_private.variant_of(self))
        return (
            self._paths,
            _unpacked,
            (packed, self.element_spec, self._paths, self._earlier(), self._steps),
        )

    def __getattr__(self, name: str) -> Any:
        """Keras, for one, looks for the attributes of stock's classes."""
        if name == "_stock" or name.startswith(("__", "_self_")):
            raise AttributeError(name)
        return getattr(self._stock, name)

    @property
    def lack(self) -> str:
        """Why a method of tfsnap's cannot be used, to go after its name."""
        step, _, why = self._steps[0]
        return (
            f"cannot come after `{step}`, which runs as stock's because {why}. Move that step into "
            "the pipeline that you save, or leave it out. For a checkpoint of this dataset as it "
            "is, use tf.train.Checkpoint or tfsnap.serialize_iterator."
        )

    def refuse(self, method: str) -> NoReturn:
        raise TypeError(f"`{method}` {self.lack}")

    def __iter__(self) -> tf.data.Iterator:
        return Iterator(self, lack=self.lack) if tf.executing_eagerly() else super().__iter__()

    def __getitem__(self, index: Any) -> NoReturn:
        self.refuse("dataset[index]")

    def as_numpy_iterator(self) -> tf.data.NumpyIterator:
        if not tf.executing_eagerly():
            return self._stock.as_numpy_iterator()
        return NumpyIterator(Iterator(unshared(self), lack=self.lack))

    def explain(self, batches: int = 0) -> str:
        """Only the whole is timed, by an iterator that takes an epoch as any other does."""
        count = count_of(batches)
        return as_table(
            [*self._earlier(), *self._steps],
            f"Because of `{self._steps[0][0]}`, it has no get_state or host_shard. A checkpoint "
            "holds stock's buffers, and `distribute` resumes it by a replay.",
            *([speed_of(iter(self), count)] if count else []),
        )


def _unpacked(
    packed: Any, spec: Spec, paths: list[str], earlier: list[Line], steps: tuple[Line, ...]
) -> AfterStock:
    variant, holds = unpack_dataset(packed)
    dataset = VariantDataset(variant, spec)
    dataset.holds = holds
    return AfterStock(dataset, paths, earlier.copy, *steps)


def _staying_stocks(method: str) -> Callable[..., AfterStock]:
    @tf_private.unconverted
    @functools.wraps(getattr(tf.data.Dataset, method))
    def step(self: AfterStock, *args: Any, **keywords: Any) -> AfterStock:
        note = method, "stock's", "it comes after a step of stock's"
        return AfterStock(
            getattr(self._stock, method)(*args, **keywords),
            self._paths,
            self._earlier,
            *self._steps,
            note,
        )

    return step


for _method in STOCK_STEPS:
    setattr(AfterStock, _method, _staying_stocks(_method))


def _refusing(method: str) -> Callable[..., NoReturn]:
    return lambda self, *_, **__: self.refuse(method)


for _method in OWN_STEPS:
    setattr(AfterStock, _method, _refusing(_method))
