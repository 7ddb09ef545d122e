"""Every use of TensorFlow's private Python API, so that an upgrade has one file to check."""

import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.framework import function_pb2, tensor_pb2
from tensorflow.core.protobuf import snapshot_pb2, status_pb2, struct_pb2
from tensorflow.python.data.experimental.ops import data_service_ops
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.data.util import nest, structure
from tensorflow.python.eager import cancellation, context
from tensorflow.python.framework import composite_tensor, errors_impl, op_def_registry
from tensorflow.python.ops import gen_dataset_ops, gen_ragged_conversion_ops
from tensorflow.python.ops.ragged import row_partition
from tensorflow.python.saved_model import nested_structure_coder, save_context
from tensorflow.python.trackable import base as trackable
from tensorflow.python.types import distribute as distribute_types

_T = TypeVar("_T")
Spec = Any  # A nest of tf.TypeSpec.

FunctionDef = function_pb2.FunctionDef
DistributedSnapshotMetadata = snapshot_pb2.DistributedSnapshotMetadata
SnapshotMetadataRecord = snapshot_pb2.SnapshotMetadataRecord
StatusProto = status_pb2.StatusProto
CancellationManager = cancellation.CancellationManager
CompositeTensor = composite_tensor.CompositeTensor
Trackable = trackable.Trackable
LoopableIterator = distribute_types.Iterator  # AutoGraph turns a `for` over one into a loop.

flat_specs = structure.get_flat_tensor_specs
to_flat = structure.to_tensor_list
from_flat = structure.from_compatible_tensor_list
in_save_context = save_context.in_save_context
eager_mode = context.eager_mode
leaves = nest.flatten
map_leaves = nest.map_structure
error_class = errors_impl.exception_type_from_error_code


def assembler(spec: Spec) -> Callable[[list[tf.Tensor]], Any]:
    """What `from_flat` does for a spec, with all that depends only on the spec done once."""
    if type(spec) is tf.TensorSpec:
        return operator.itemgetter(0)
    if type(spec) is tuple or type(spec) is dict:
        keys = sorted(spec) if isinstance(spec, dict) else range(len(spec))
        ends = list(itertools.accumulate((len(flat_specs(spec[key])) for key in keys), initial=0))
        parts = {key: (assembler(spec[key]), slice(*ends[i : i + 2])) for i, key in enumerate(keys)}
        if isinstance(spec, tuple):
            return lambda flat: tuple(make(flat[at]) for make, at in parts.values())
        named = [(key, *parts[key]) for key in spec]
        return lambda flat: {key: make(flat[at]) for key, make, at in named}
    if type(spec) is tf.RaggedTensorSpec and spec.ragged_rank == 1 and spec.shape[1:2] == [None]:

        def ragged(flat: list[tf.Tensor]) -> tf.RaggedTensor:
            if not tf.executing_eagerly():
                return from_flat(spec, flat)  # It gives the static shapes too.
            (splits,), values = gen_ragged_conversion_ops.ragged_tensor_from_variant(
                flat[0], -1, 1, spec.dtype, spec.row_splits_dtype
            )
            rows = row_partition.RowPartition(
                splits, internal=row_partition._row_partition_factory_key
            )
            return tf.RaggedTensor(values, rows, internal=True)

        return ragged
    return functools.partial(from_flat, spec)


class _Iterator(iterator_ops.OwnedIterator):
    """Stock's iterator, whose Python would take longer for a batch than the reader does."""

    @functools.cached_property
    def _prepared(self) -> tuple[Any, ...]:
        dtypes = [dtype.as_datatype_enum for dtype in self._flat_output_types]
        shapes = [shape.as_list() if shape else None for shape in self._flat_output_shapes]
        return assembler(self._element_spec), dtypes, shapes

    def _next_internal(self) -> Any:
        eager = context.context()
        if not eager.executing_eagerly() or eager.is_async():
            return super()._next_internal()
        assemble, dtypes, shapes = self._prepared
        return assemble(gen_dataset_ops.iterator_get_next(self._iterator_resource, dtypes, shapes))


class VariantDataset(dataset_ops.DatasetV2):
    """The dataset in a variant tensor. It keeps `inputs` alive, and has their options."""

    def __init__(self, variant: tf.Tensor, spec: Spec, inputs: Sequence[tf.data.Dataset] = ()):
        self.__spec = spec
        self.__inputs = tuple(inputs)
        super().__init__(variant)

    @property
    def element_spec(self) -> Spec:
        return self.__spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return list(self.__inputs)

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            return _Iterator(self)


def variant_of(dataset: tf.data.Dataset) -> tf.Tensor:
    return dataset._variant_tensor


def output_attrs(spec: Spec) -> dict[str, list[Any]]:
    """The attributes that say what a dataset op yields."""
    flat = flat_specs(spec)
    return {"output_types": [s.dtype for s in flat], "output_shapes": [s.shape for s in flat]}


def batch_spec(spec: Spec, size: int | None) -> Spec:
    return map_leaves(lambda leaf: leaf._batch(size), spec)


def unbatch_spec(spec: Spec) -> Spec:
    return map_leaves(lambda leaf: leaf._unbatch(), spec)


def encode_spec(spec: Spec) -> bytes:
    """Raises TypeError if stock TensorFlow has no encoding for `spec`."""
    try:
        return nested_structure_coder.encode_structure(spec).SerializeToString(deterministic=True)
    except nested_structure_coder.NotEncodableError as error:
        raise TypeError(str(error)) from error


def decode_spec(encoded: bytes) -> Spec:
    """Raises ValueError or protobuf's DecodeError for bytes that are no spec."""
    try:
        return nested_structure_coder.decode_proto(struct_pb2.StructuredValue.FromString(encoded))
    except (nested_structure_coder.NotEncodableError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from error


def is_stateful(op: str) -> bool:
    """Whether an op has state, which is assumed of one that is not registered."""
    definition = op_def_registry.get(op)
    return definition is None or definition.is_stateful


def default_cycle_lengths(dataset: tf.data.Dataset) -> list[bool]:
    """For each interleave, depth first from the output: whether its cycle length is left open.

    The dataset's graph cannot tell, since it has this machine's core count in that place.
    """

    def walk(node: tf.data.Dataset) -> Iterator[bool]:
        while isinstance(node, dataset_ops.DatasetV1Adapter):
            node = node._dataset
        if "Interleave" in type(node).__name__ and hasattr(node, "_cycle_length"):
            yield tf.get_static_value(node._cycle_length) == tf.data.AUTOTUNE
        for below in node._inputs():
            yield from walk(below)

    return list(walk(dataset))


def read_from_service(address: str, dataset_id: tf.Tensor, spec: Spec, job: str) -> tf.data.Dataset:
    """Reads a job with dynamic sharding, from many workers at once."""
    return data_service_ops._from_dataset_id(
        tf.data.experimental.service.ShardingPolicy.DYNAMIC,
        f"grpc://{address}",
        dataset_id,
        spec,
        job_name=job,
        # Each is a thread that polls the workers in turn, and that a frozen worker holds up.
        max_outstanding_requests=32,
        task_refresh_interval_hint_ms=50,
        data_transfer_protocol="grpc",
    )


def cancelable(manager: Any, function: Any) -> Callable[..., Any]:
    return manager.get_cancelable_function(function)


def iterator_resource(iterator: Any) -> tf.Tensor | None:
    """The handle of an eager, a TF1 or a NumPy iterator; None for anything else."""
    if isinstance(iterator, dataset_ops.NumpyIterator):
        iterator = iterator._iterator
    return getattr(iterator, "_iterator_resource", None)


def iterator_on(resource: tf.Tensor, spec: Spec) -> tf.data.Iterator:
    return _Iterator(components=(resource,), element_spec=spec)


def iterator_saveable(resource: tf.Tensor, name: str, policy: Any) -> Any:
    return iterator_ops._IteratorSaveable(resource, name, external_state_policy=policy)


def view_as_numpy(tensor: tf.Tensor) -> Any:
    """An eager tensor's values without a copy, which must not be written to."""
    return tensor._numpy()


def anonymous_variable(dtype: tf.DType, shape: list[int]) -> tf.Tensor:
    """The handle of a variable that lives as long as the handle, and that no strategy mirrors."""
    return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=context.anonymous_name())


def device_iterators(iterator: Any) -> list[Any]:
    """The plain iterators that a strategy's iterator pulls from, one for each replica."""
    workers = getattr(iterator, "_iterators", None)
    if workers is None:
        return [iterator]
    inner = [worker._iterator for worker in workers]
    return [leaf for each in inner for leaf in getattr(each, "_device_iterators", [each])]


def rebind(iterator: Any, distributed: Any) -> object:
    """Restarts a strategy's iterator on another of its datasets, in the resources that it has.

    The result must be kept alive. No pipeline gets a second iterator, which would reshuffle it.
    """
    keep = distributed
    if isinstance(distributed, tf.data.Dataset):
        sources = [distributed]
    elif hasattr(iterator._iterators[0]._iterator, "_device_iterators"):
        keep = iter(distributed)
        sources = [each._dataset for each in device_iterators(keep)]
    else:
        sources = getattr(distributed, "_datasets", None) or distributed._cloned_datasets
    for target, source in zip(device_iterators(iterator), sources, strict=True):
        with tf.device(target._iterator_resource.device):
            tf.raw_ops.MakeIterator(dataset=variant_of(source), iterator=target._iterator_resource)
    return keep


def saved_string(iterator_state: tf.Tensor, ending: bytes) -> bytes | None:
    """From `SerializeIterator`'s result, the only value of the step whose keys have that ending."""
    for step in tf.unstack(iterator_state):
        content = tensor_pb2.TensorProto.FromString(
            tf.io.serialize_tensor(step).numpy()
        ).tensor_content
        after_length = next(i for i, byte in enumerate(content) if byte < 0x80) + 1
        data = tensor_pb2.VariantTensorDataProto.FromString(content[after_length:])
        if data.metadata.endswith(ending):
            compressed = tf.io.parse_tensor(data.tensors[0].SerializeToString(), tf.variant)
            values = tf.raw_ops.UncompressElement(
                compressed=compressed, output_types=[tf.string], output_shapes=[[]]
            )
            return bytes(values[0].numpy())
    return None


def set_first_keras_epoch(model: Any, epoch: int | None) -> None:
    """As Keras's own BackupAndRestore does; a callback has no public way."""
    model._initial_epoch = epoch


def port_of(server: Any) -> int:
    """The port of a dispatcher or a worker."""
    return int(server._server.bound_port())


def unconverted(target: _T) -> _T:
    """Keeps AutoGraph out of a function, or a class's methods.

    Unlike `do_not_convert`, it leaves AutoGraph on for the user's functions that they trace.
    """
    for member in [target, *(vars(target).values() if isinstance(target, type) else ())]:
        if isinstance(member, types.FunctionType | type):
            member.autograph_info__ = None  # type: ignore[union-attr]
    return target


def traced_map(source: tf.data.Dataset, mapped: tf.data.Dataset) -> Callable[..., Any]:
    """The function of `mapped = source.map(...)` as it was traced, to give to another `map`."""
    function, before, after = mapped._map_func.function, source.element_spec, mapped.element_spec

    @unconverted
    def call(*arguments: Any) -> Any:
        element = arguments if type(before) is tuple else arguments[0]
        return from_flat(after, tf.nest.flatten(function(*to_flat(before, element))))

    return call
