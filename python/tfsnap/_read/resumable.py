"""`tfsnap.ResumableIterator`."""

from typing import Any

import tensorflow as tf

from tfsnap._base import forks, specs, tf_private
from tfsnap._base.variant_dataset import iterator_on
from tfsnap._graph.serialization import serialize_dataset
from tfsnap._native.library import ops
from tfsnap._read.after_stock import AfterStock
from tfsnap._read.dataset import pipeline_to_resume
from tfsnap._read.serialize import (
    Policy,
    as_policy,
    restore_iterator,
    serialize_iterator,
    unwrap_state,
)
from tfsnap._read.state import (
    State,
    as_start_state,
    build_checkpointable,
    first_dataset,
    is_a_streams,
    parse_state,
    restart_iterator,
    state_of,
)
from tfsnap._read.view import new_key


@tf_private.unconverted
class ResumableIterator(tf.saved_model.experimental.TrackableResource, tf_private.LoopableIterator):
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
            such as a `py_function`: FAIL, WARN or IGNORE. Where the state is only a position, FAIL
            warns too.
    """

    def __init__(self, dataset: tf.data.Dataset, external_state_policy: Any = Policy.FAIL):
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(f"`dataset` must be a tf.data.Dataset; got {type(dataset).__name__}.")
        if not tf.executing_eagerly():
            raise RuntimeError(
                "Make a ResumableIterator eagerly, outside tf.function. In a TF1 graph, use "
                "make_saveable_from_iterator."
            )
        super().__init__(device="CPU:0")
        self._self_setattr_tracking = False  # The dataset is no part of a checkpoint's objects.
        self.external_state_policy = as_policy(external_state_policy)
        self._pipeline = pipeline_to_resume(dataset)
        self._original, self._ended = dataset, False
        self._name = f"tfsnap_{new_key()}"
        self._dataset = (
            first_dataset(self._pipeline, dataset, advance_epoch_at_end=True)
            if self._pipeline
            else dataset
        )
        restart_iterator(self.resource_handle, self._dataset)
        forks.keep_in_child(self.resource_handle)
        self._eager = iterator_on(self.resource_handle, self.element_spec)

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def _plain(self) -> tf.data.Iterator:
        if tf.executing_eagerly():
            return self._eager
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
        self._ended = False
        try:
            return self._plain().get_next()
        except tf.errors.OutOfRangeError:
            self._ended = True
            raise

    def get_next_as_optional(self) -> tf.experimental.Optional:
        """The next element, or an optional with no value at the end."""
        return self._plain().get_next_as_optional()

    def _read_pipeline(self, method: str) -> Any:
        if isinstance(self._original, AfterStock):
            self._original.refuse(method)
        if self._pipeline is None:
            raise TypeError(
                f"`{method}` needs a dataset from tfsnap.load. For any other, use "
                "tfsnap.serialize_iterator."
            )
        return self._pipeline

    def _warn_of_unsaved_state(self) -> None:
        if self._pipeline and self.external_state_policy != Policy.IGNORE:
            self._pipeline.warn_of_unsaved_state()

    def get_state(self) -> State:
        """A small dict that survives JSON. "examples" is the position, counted over all hosts.

        Once the iterator has reported the end of its epoch, the state leads into the next one.
        """
        self._warn_of_unsaved_state()
        return state_of(self, self._read_pipeline("get_state"), ended=self._ended)

    def set_state(self, state: State, strict: bool = True) -> None:
        """Goes on from a state, which may be from another batch size or host count.

        Args:
            state: From `get_state`. Add to its "examples" to step over some.
            strict: If false, a mix may have other weights and sources, and a list of snapshots
                may have more at its end, which the next epoch takes in.

        Raises:
            tf.errors.FailedPreconditionError: The state is from other data, or another order.
        """
        dataset = build_checkpointable(
            self._read_pipeline("set_state"),
            advance_epoch_at_end=True,
            start=as_start_state(state, strict),
        )
        restart_iterator(self.resource_handle, dataset)
        self._restarted, self._ended = dataset, False

    state_dict, load_state_dict = get_state, set_state  # As PyTorch's tools call them.

    def _create_resource(self) -> tf.Tensor:
        attrs = specs.output_attrs(self.element_spec)
        if tf.executing_eagerly():
            return tf.raw_ops.AnonymousIteratorV3(**attrs)
        # A session evaluates this op in each run, so only a name makes it the same iterator.
        return tf.raw_ops.IteratorV2(shared_name=self._name, container="", **attrs)

    def _initialize(self) -> None:
        """Loaders save and restore before they initialise, so those two make the iterator."""

    def _make_once(self) -> list[Any]:
        """In the functions of a SavedModel, the ops that make the iterator if that is not done."""
        if tf.executing_eagerly() or not tf_private.in_save_context():
            return []
        with tf_private.eager_mode():
            encoded = serialize_dataset(tf_private.variant_of(self._dataset))
        graph = tf.compat.v1.GraphDef.FromString(encoded)
        (output,) = (node.input[0] for node in graph.node if node.op == "_Retval")

        def make() -> tf.Tensor:
            dataset = ops.tfsnap_dataset_from_graph(encoded, output, [])
            tf.raw_ops.MakeIterator(dataset=dataset, iterator=self.resource_handle)
            tf.raw_ops.AssignVariableOp(resource=made, value=True)
            return tf.constant(True)

        with tf.device("CPU:0"):
            made = tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name=f"{self._name}_made")
            return [
                tf.cond(
                    tf.raw_ops.VarIsInitializedOp(resource=made), lambda: tf.constant(True), make
                )
            ]

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        self._warn_of_unsaved_state()
        with tf.control_dependencies(self._make_once()):
            return {"state": serialize_iterator(self)}

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        self._ended, pipeline, state = False, self._pipeline, tensors["state"]
        is_keyed_view = pipeline and pipeline.as_view and pipeline.is_keyed
        # Stock's steps would go on from their own state, but with stock's random numbers.
        if not (is_keyed_view and tf.executing_eagerly() and not is_a_streams(unwrap_state(state))):
            try:
                with tf.control_dependencies(self._make_once()):
                    return restore_iterator(self, state)
            except tf.errors.OpError as error:
                # Stock's keys follow its optimisations, which differ between its versions.
                other_keys = (
                    "has no state for" in error.message or error.error_code == tf.errors.NOT_FOUND
                )
                if pipeline is None or not other_keys:
                    raise
        return self.set_state(parse_state(unwrap_state(state)) | {"ended": 0})
