"""What a tfsnap dataset becomes after a step that only stock can run."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from tfsnap._base import tf_private
from tfsnap._read.explain import as_table
from tfsnap._read.numpy_iterator import WritableIterator
from tfsnap._read.pickling import PicklableDataset, recorded
from tfsnap._read.stream import Note

# The methods that give a dataset. `apply` is left out, since its function calls the others.
STOCK_STEPS = (
    "batch bucket_by_sequence_length cache concatenate enumerate filter flat_map group_by_window "
    "ignore_errors interleave map padded_batch prefetch ragged_batch rebatch rejection_resample "
    "repeat scan shard shuffle skip snapshot sparse_batch take take_while unbatch unique window "
    "with_options"
).split()
OWN_STEPS = (
    "batch_by_tokens global_shuffle host_shard pack pack_examples select split with_index".split()
)


class _NumpyIterator(WritableIterator):
    def __init__(self, dataset: "AfterStock"):
        super().__init__(dataset)
        self._refuse = dataset.refuse

    def get_state(self) -> NoReturn:
        self._refuse("get_state")

    def set_state(self, state: Any, strict: bool = True) -> NoReturn:
        self._refuse("set_state")

    state_dict, load_state_dict = get_state, set_state


@tf_private.unconverted
class AfterStock(PicklableDataset):
    """Stock's dataset, but that tfsnap's methods say which step is in their way."""

    def __init__(self, dataset: tf.data.Dataset, earlier: Callable[[], list[Note]], *steps: Note):
        self._stock, self._earlier, self._steps = dataset, earlier, steps
        super().__init__(tf_private.variant_of(dataset), dataset.element_spec, [dataset])

    def __getattr__(self, name: str) -> Any:
        """Keras, for one, looks for the attributes of stock's classes."""
        if name == "_stock" or name.startswith(("__", "_self_")):
            raise AttributeError(name)
        return getattr(self._stock, name)

    def refuse(self, method: str) -> NoReturn:
        step, _, why = self._steps[0]
        raise TypeError(
            f"`{method}` cannot come after `{step}`, which runs as stock's because {why}. Move "
            "that step into the pipeline that you save, or leave it out. For a checkpoint of this "
            "dataset as it is, use tf.train.Checkpoint or tfsnap.serialize_iterator."
        )

    def __getitem__(self, index: Any) -> NoReturn:
        self.refuse("dataset[index]")

    def as_numpy_iterator(self) -> tf.data.NumpyIterator:
        return _NumpyIterator(self) if tf.executing_eagerly() else self._stock.as_numpy_iterator()

    def explain(self) -> str:
        return as_table(
            [*self._earlier(), *self._steps],
            f"Because of `{self._steps[0].step}`, it has no get_state or host_shard. A checkpoint "
            "holds stock's buffers, and `distribute` resumes it by a replay.",
        )


def _staying_stocks(method: str) -> Callable[..., AfterStock]:
    @tf_private.unconverted
    @functools.wraps(getattr(tf.data.Dataset, method))
    def step(self: AfterStock, *args: Any, **keywords: Any) -> AfterStock:
        note = Note(method, "stock's", "it comes after a step of stock's")
        return AfterStock(
            getattr(self._stock, method)(*args, **keywords), self._earlier, *self._steps, note
        )

    return step


for _method in STOCK_STEPS:
    setattr(AfterStock, _method, recorded(_staying_stocks(_method)))


def _refusing(method: str) -> Callable[..., NoReturn]:
    return lambda self, *_, **__: self.refuse(method)


for _method in OWN_STEPS:
    setattr(AfterStock, _method, _refusing(_method))
