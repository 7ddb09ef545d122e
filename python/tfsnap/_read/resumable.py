"""`tfsnap.ResumableIterator`."""

from typing import Any

import tensorflow as tf

from npsnap._plan.seeds import new_key
from tfsnap._base import specs, tf_private
from tfsnap._base.variant_dataset import iterator_on
from tfsnap._graph.serialization import serialize_dataset
from tfsnap._read import checkpoints
from tfsnap._read.after_stock import AfterStock
from tfsnap._read.dataset import pipeline_of
from tfsnap._read.exported_iterator import ExportedIterator
from tfsnap._read.iterators import AroundIterator, Iterator, PlanIterator
from tfsnap._read.serialize import Policy, as_policy, stock_state, wrap_state


def _is_being_exported() -> bool:
    return not tf.executing_eagerly() and tf_private.in_save_context()


@tf_private.unconverted
class ResumableIterator(
    AroundIterator, tf.saved_model.experimental.TrackableResource, tf_private.LoopableIterator
):
    """An iterator that goes into a `tf.train.Checkpoint` or a SavedModel.

    Over a tfsnap dataset its state holds no rows, and a restore is a seek.

    >>> iterator = tfsnap.ResumableIterator(tfsnap.load(numbers).batch(2))
    >>> _ = next(iterator)
    >>> state = iterator.get_state()
    >>> other = tfsnap.ResumableIterator(tfsnap.load(numbers).batch(3))
    >>> other.set_state(state | {"examples": state["examples"] + 1})
    >>> next(other).numpy()
    array([3, 4, 5])

    Args:
        dataset: Any dataset; for a SavedModel, one that can be serialised.
        external_state_policy: What saving does if the pipeline has state that cannot be saved,
            such as a `py_function`: FAIL, WARN or IGNORE. The default is the policy in the
            dataset's options, or else WARN for a tfsnap dataset and FAIL for any other.
        strict: If false, a checkpoint's restore accepts what `set_state` does without `strict`.
    """

    def __init__(
        self, dataset: tf.data.Dataset, external_state_policy: Any = None, *, strict: bool = True
    ):
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
        if not tf.executing_eagerly():
            raise RuntimeError(
                "Make a ResumableIterator eagerly, outside tf.function. In a TF1 graph, use "
                "make_saveable_from_iterator."
            )
        tf.saved_model.experimental.TrackableResource.__init__(self, device="CPU:0")
        self._self_setattr_tracking = False  # The dataset is no part of a checkpoint's objects.
        self._name, policy = f"tfsnap_{new_key()}", as_policy(external_state_policy)
        if pipeline := pipeline_of(dataset):
            self._inner = PlanIterator(
                pipeline, pipeline.use("resumable").but(strict=bool(strict)), policy
            )
        else:
            self._inner = Iterator(
                dataset, policy, dataset.lack if isinstance(dataset, AfterStock) else ""
            )
        _ = self.resource_handle  # It is made at its first use, which must be eager.

    @property
    def element_spec(self) -> Any:
        return self._inner.element_spec

    def _plain(self) -> tf.data.Iterator:
        if tf.executing_eagerly():
            return self._inner
        return iterator_on(self.resource_handle, self.element_spec)

    def __iter__(self) -> "ResumableIterator":
        return self

    def __next__(self) -> Any:
        try:
            return self.get_next()
        except tf.errors.OutOfRangeError:
            raise StopIteration from None

    def get_next(self) -> Any:
        """The next element; raises `tf.errors.OutOfRangeError` at the end."""
        return self._plain().get_next()

    def get_next_as_optional(self) -> tf.experimental.Optional:
        """The next element, or an optional with no value at the end."""
        return self._plain().get_next_as_optional()

    def _create_resource(self) -> tf.Tensor:
        if tf.executing_eagerly():
            return self._inner.resource_handle
        # A session evaluates this op in each run, so only a name makes it the same iterator.
        return tf.raw_ops.IteratorV2(
            shared_name=self._name, container="", **specs.output_attrs(self.element_spec)
        )

    def _initialize(self) -> None:
        """Loaders restore before they initialise, so the restore makes the iterator."""

    def _exported(self) -> ExportedIterator:
        return ExportedIterator(self._name, self.resource_handle, self.element_spec)

    def serialized(self, policy: Policy | None = None) -> tf.Tensor:
        """In a SavedModel, the resource is another than the inner iterator's."""
        return stock_state(self.resource_handle, self._inner.policy_for_stock(policy))

    def tensors_to_save(self) -> checkpoints.Tensors:
        def state() -> tf.Tensor:
            return wrap_state(self.serialized())

        is_exported = _is_being_exported()
        return {checkpoints.RESUMABLE: self._exported().save(state) if is_exported else state()}

    def restore_tensors(self, tensors: checkpoints.Tensors) -> Any:
        if not _is_being_exported():
            return super().restore_tensors(tensors)
        with tf_private.eager_mode():
            encoded = serialize_dataset(tf_private.variant_of(self._inner.dataset_to_export()))
        return self._exported().restore(encoded, tensors[checkpoints.RESUMABLE])
