"""Every call of TensorFlow's private Python API, so that an upgrade has one file to check.

Elsewhere, subclasses only override its hooks.
"""

import contextlib
import ctypes
import functools
import itertools
import random
import sys
import types
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2, dataset_pb2, function_pb2, tensor_pb2
from tensorflow.core.protobuf import service_config_pb2, snapshot_pb2, status_pb2, struct_pb2
from tensorflow.python import _pywrap_tfe
from tensorflow.python.data.experimental.ops import data_service_ops
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.data.util import nest, structure
from tensorflow.python.eager import context
from tensorflow.python.framework import (
    composite_tensor,
    errors_impl,
    func_graph,
    function_def_to_graph,
    op_callbacks,
    op_def_registry,
    random_seed,
)
from tensorflow.python.lib.io import _pywrap_file_io
from tensorflow.python.ops import (
    gen_dataset_ops,
    gen_ragged_conversion_ops,
    gen_sparse_ops,
    script_ops,
)
from tensorflow.python.ops.ragged import row_partition
from tensorflow.python.saved_model import nested_structure_coder, save_context
from tensorflow.python.trackable import base as trackable
from tensorflow.python.types import distribute as distribute_types

from npsnap._base.callers import calls_from

_T = TypeVar("_T")
Spec = Any  # A nest of tf.TypeSpec.

NO_GLOBAL_SEED = random_seed.DEFAULT_GRAPH_SEED  # What stands in its place beside a given seed.
SEED_IS_GIVEN = "_tfsnap_seed_is_given"  # The attribute that `marking_given_seeds` adds.

FunctionDef = function_pb2.FunctionDef
CompressedElement = dataset_pb2.CompressedElement
TensorProto = tensor_pb2.TensorProto
VariantTensorDataProto = tensor_pb2.VariantTensorDataProto
DistributedSnapshotMetadata = snapshot_pb2.DistributedSnapshotMetadata
SnapshotMetadataRecord = snapshot_pb2.SnapshotMetadataRecord
StatusProto = status_pb2.StatusProto
DispatcherConfig = service_config_pb2.DispatcherConfig  # It has more fields than the public one.
CompositeTensor = composite_tensor.CompositeTensor
Trackable = trackable.Trackable
LoopableIterator = distribute_types.Iterator  # AutoGraph turns a `for` over one into a loop.

flat_specs = structure.get_flat_tensor_specs
to_flat = structure.to_tensor_list
from_flat = structure.from_compatible_tensor_list
in_save_context = save_context.in_save_context
eager_mode = context.eager_mode
is_eager_now = context.executing_eagerly  # The public one costs a microsecond more.
global_seed = context.global_seed
leaves = nest.flatten
map_leaves = nest.map_structure
error_class = errors_impl.exception_type_from_error_code
iterator_get_next = gen_dataset_ops.iterator_get_next  # Unlike tf.raw_ops, it takes positions.
from_dataset_id = data_service_ops._from_dataset_id  # The public one lacks the polling interval.


class OwnedIterator(iterator_ops.OwnedIterator):
    """Stock's iterator, with a hook for getting an element in plain eager mode."""

    def next_eagerly(self, resource: tf.Tensor) -> Any:
        raise NotImplementedError

    def _next_internal(self) -> Any:
        eager = context.context()
        # Only stock's way waits for an op that is asynchronous or remote, and so sees the end.
        if not eager.executing_eagerly() or eager.is_async() or eager.get_server_def():
            return super()._next_internal()
        return self.next_eagerly(self._iterator_resource)


def unconverted(target: _T) -> _T:
    """Keeps AutoGraph out of a function, or a class's methods.

    Unlike `do_not_convert`, it leaves AutoGraph on for the user's functions that they trace.
    """
    for member in [target, *(vars(target).values() if isinstance(target, type) else ())]:
        if isinstance(member, types.FunctionType | type):
            member.autograph_info__ = None  # type: ignore[union-attr]
    return target


@unconverted
class Checkpointed(trackable.Trackable):
    """An object that can be restored from tensors with other names than those that it saves."""

    _LEGACY_SAVEABLE_NAME = None  # That of stock's iterator would go before each name.

    def tensors_to_save(self) -> dict[str, tf.Tensor]:
        raise NotImplementedError

    def tensors_like(self, names: list[str]) -> dict[str, tf.Tensor]:
        """Tensors with the types that those names have in a checkpoint."""
        raise NotImplementedError

    def restore_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        raise NotImplementedError

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        names = _names_being_restored()
        if names is None:
            return self.tensors_to_save()
        return self.tensors_like([{"ITERATOR": "ITERATOR_STATE"}.get(name, name) for name in names])

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        return self.restore_tensors(tensors)

    def _copy_trackable_to_cpu(self, object_map: Any) -> None:
        """An asynchronous save writes the copy, after the call has returned."""
        tensors = self.tensors_to_save()
        if self not in object_map:
            object_map[self] = _SavedTensors(tensors)
        object_map[self].assign(tensors)


class _SavedTensors(trackable.Trackable):
    """They are kept in variables, since all copies but the first are made in a tf.function."""

    def __init__(self, like: dict[str, tf.Tensor]):
        with tf.device("CPU:0"):
            self._held = {
                name: (anonymous_variable(tensor.dtype, None), tensor.dtype)
                for name, tensor in like.items()
            }

    def assign(self, tensors: dict[str, tf.Tensor]) -> None:
        with tf.device("CPU:0"):
            for name, (handle, _) in self._held.items():
                tf.raw_ops.AssignVariableOp(resource=handle, value=tensors[name])

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        with tf.device("CPU:0"):
            return {
                name: tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
                for name, (handle, dtype) in self._held.items()
            }


class WrappedDataset(dataset_ops.DatasetV2):
    """What a subclass of `tf.data.Dataset` must define, for a variant tensor and its spec."""

    def __init__(
        self,
        variant: tf.Tensor | None,
        spec: Spec,
        inputs: Sequence[tf.data.Dataset] = (),
        options: tf.data.Options | None = None,
    ):
        self.__spec = spec
        self.__inputs = tuple(inputs)
        super().__init__(variant)
        if options is not None:
            self._options_attr = options

    @property
    def element_spec(self) -> Spec:
        return self.__spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return list(self.__inputs)

    def running_variant(self) -> tf.Tensor:
        """The variant that ops get, if that is not the one that it was made with."""
        return self._variant_tensor_attr

    @property
    def _variant_tensor(self) -> tf.Tensor:
        return self.running_variant()


def inputs_of(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return list(dataset._inputs())


def map_function(mapped: tf.data.Dataset) -> Any:
    """The concrete function of a `map`, which takes and gives flat tensors."""
    return mapped._map_func.function


def filter_function(filtered: tf.data.Dataset) -> Any:
    return filtered._predicate.function


def options_from(all_options: Iterable[tf.data.Options]) -> tf.data.Options:
    """Their merger, which cannot be changed."""
    merged = functools.reduce(tf.data.Options.merge, all_options, tf.data.Options())
    merged._set_mutable(False)
    return merged


def encode_options(options: tf.data.Options) -> bytes:
    return options._to_proto().SerializeToString()


def op_seeds(seed: int | None) -> tuple[int, int] | None:
    """The two seeds that stock makes of a given one and the global one, if there is either."""
    seeds = random_seed.get_seed(seed)
    return None if seeds[0] is None else (int(seeds[0]), int(seeds[1]))


def next_draw_number() -> int:
    """Counts from 0 after each `set_seed`, or in each graph. It leaves stock's own count alone."""
    owner = (
        context.context()._rng if context.executing_eagerly() else tf.compat.v1.get_default_graph()
    )
    return next(vars(owner).setdefault("_tfsnap_draws", itertools.count()))


def seed_is_from_global(second: int) -> bool:
    """Whether an eager op was given no seed, and has drawn this second one from the global."""
    drawn = random.Random(context.global_seed())
    return any(drawn.randint(0, 2**31 - 1) % (2**31 - 1) == second for _ in range(1 << 16))


@contextlib.contextmanager
def marking_given_seeds() -> Iterator[None]:
    """Under a global seed, the random ops traced meanwhile say whether they were given one."""
    counts: weakref.WeakKeyDictionary[tf.Graph, int] = weakref.WeakKeyDictionary()

    def mark(
        op_type: str, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None or graph.seed is None or not outputs or "seed2" not in attrs[::2]:
            return
        count, op = random_seed._graph_to_seed_dict.get(graph, 0), outputs[0].op
        is_numbered = (
            count > counts.get(graph, 0) and op.get_attr("seed2") % (2**31 - 1) == count - 1
        )
        counts[graph] = count
        op._set_attr(SEED_IS_GIVEN, attr_value_pb2.AttrValue(b=not is_numbered))

    if tf.compat.v1.get_default_graph().seed is None and context.global_seed() is None:
        yield
        return
    op_callbacks.add_op_callback(mark)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(mark)


def _names_being_restored() -> list[str] | None:
    """The names in a checkpoint, if it asks for an object's tensors only to restore them."""
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_code.co_name == "_create_serialize_to_tensor_saveable":
            return [
                each.checkpoint_key.rpartition("/")[2]
                for each in frame.f_locals["self"].object_proto.attributes
            ]
    return None


def padding_of(padded: tf.data.Dataset) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """A `padded_batch`'s shapes and values, one of each for each tensor."""
    return leaves(padded._padded_shapes), leaves(padded._padding_values)


def new_graph() -> tf.Graph:
    """For ops that are only looked at. Its branches are ops, as within a tf.function."""
    return func_graph.FuncGraph("ops")


def copy_function(name: str, source: tf.Graph) -> None:
    """Adds a function of one graph, with those that it calls, to the graph that is being built."""
    tf.compat.v1.get_default_graph()._add_function_recursive(source._get_function(name))


def called_graph(call: tf.Operation, attr: str, arguments: Sequence[tf.Tensor]) -> tf.Graph:
    """The body of a function that an op names."""
    with call.graph.as_default():
        function = call.graph._get_function(call.get_attr(attr).name)
        shapes = [tensor.shape for tensor in arguments]
        return function_def_to_graph.function_def_to_graph(
            function.cached_definition, input_shapes=shapes
        )


def register_function(function: Any, owner: object) -> None:
    """Lets ops find a FunctionDef by its name, for as long as `owner` lives."""
    context.context().add_function_def(function)
    weakref.finalize(owner, context.remove_function, function.signature.name).atexit = False


def to_flat_rows(spec: tf.TypeSpec, value: Any) -> list[tf.Tensor]:
    """A batch as tensors whose first dimension is its rows, even if it is ragged or sparse."""
    return spec._to_batched_tensor_list(value)


def describe_interleave(dataset: tf.data.Dataset) -> tuple[str, bool] | None:
    """An interleave's function name, and whether it has no `cycle_length`; else None."""
    while isinstance(dataset, dataset_ops.DatasetV1Adapter):
        dataset = dataset._dataset
    if "Interleave" not in type(dataset).__name__ or not hasattr(dataset, "_cycle_length"):
        return None
    is_default = tf.get_static_value(dataset._cycle_length) == tf.data.AUTOTUNE
    return tf.compat.as_str(map_function(dataset).name), bool(is_default)


def last_choosing_step(
    dataset: tf.data.Dataset,
) -> tuple[str, dict[str, Any], tf.data.Dataset] | None:
    """If a shuffle, a repeat or a slice has made it: that method, its arguments and its input."""
    while type(dataset).__name__ in ("DatasetV1Adapter", "_OptionsDataset", "_PrefetchDataset"):
        (dataset,) = [dataset._dataset] if hasattr(dataset, "_dataset") else dataset._inputs()
    method = type(dataset).__name__.removeprefix("_").removesuffix("Dataset").lower()
    names = {"shard": ["num_shards", "index"], "shuffle": ["buffer_size"]}
    names |= {name: ["count"] for name in ("repeat", "skip", "take")}
    if method not in names:
        return None
    keywords: dict[str, Any] = {name: int(getattr(dataset, f"_{name}")) for name in names[method]}
    if method == "shuffle":
        keywords["seeds"] = int(dataset._seed), int(dataset._seed2)
        keywords["reshuffle_each_iteration"] = dataset._reshuffle_each_iteration is not False
    return method, keywords, dataset._input_dataset


def show_as_batched(dataset: tf.data.Dataset, batch_size: Any) -> None:
    """Sets the attribute by which Keras knows the result of `batch`."""
    dataset._batch_size = tf.convert_to_tensor(batch_size, tf.int64)


def decode_ragged_rows(variant: tf.Tensor, spec: tf.RaggedTensorSpec) -> tf.RaggedTensor:
    """An eager ragged tensor of ragged rank 1, without the checks of the public constructors."""
    (splits,), values = gen_ragged_conversion_ops.ragged_tensor_from_variant(
        variant, -1, 1, spec.dtype, spec.row_splits_dtype
    )
    rows = row_partition.RowPartition(splits, internal=row_partition._row_partition_factory_key)
    return tf.RaggedTensor(values, rows, internal=True)


def decode_sparse(variant: tf.Tensor, dtype: tf.DType) -> tf.SparseTensor:
    """An eager sparse tensor, without the constructor's checks, which cost more than a batch."""
    sparse = object.__new__(tf.SparseTensor)
    parts = gen_sparse_ops.deserialize_sparse(variant, dtype)
    sparse._indices, sparse._values, sparse._dense_shape = parts
    sparse._dense_shape_default = tf.TensorShape(view_as_numpy(parts[2]).tolist())
    return sparse


def variant_of(dataset: tf.data.Dataset) -> tf.Tensor:
    return dataset._variant_tensor


def restart_iterator(resource: tf.Tensor, dataset: tf.data.Dataset) -> None:
    """Points an iterator's resource at a dataset, also for functions that have captured it."""
    with tf.device(resource.device):
        gen_dataset_ops.make_iterator(variant_of(dataset), resource)


def is_eager(dataset: tf.data.Dataset) -> bool:
    return not tf.is_symbolic_tensor(variant_of(dataset))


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


def takes_strings(op: str) -> bool:
    definition = op_def_registry.get(op)
    string = tf.string.as_datatype_enum
    return definition is None or any(arg.type == string for arg in definition.input_arg)


def named_inputs(node: Any) -> list[tuple[str, str]]:
    """A node's inputs, each after the name that its op has for it."""
    definition, names = op_def_registry.get(node.op), []
    for arg in definition.input_arg if definition else ():
        count = len(node.attr[arg.type_list_attr].list.type) if arg.type_list_attr else 1
        names += [arg.name] * (node.attr[arg.number_attr].i if arg.number_attr else count)
    return list(zip(names, node.input, strict=False))


def input_types(node: Any) -> list[tf.DType]:
    """Of a node whose op takes no list."""
    return [
        tf.as_dtype(arg.type or node.attr[arg.type_attr].type)
        for arg in op_def_registry.get(node.op).input_arg
    ]


def outputs_of(node: Any) -> dict[str, tf.DType]:
    """Of such a node, by their names."""
    outputs = op_def_registry.get(node.op).output_arg
    return {arg.name: tf.as_dtype(arg.type or node.attr[arg.type_attr].type) for arg in outputs}


def takes_lists(op: str) -> bool:
    """Or gives one, or uses a resource."""
    definition = op_def_registry.get(op)
    return definition is None or any(
        arg.number_attr
        or arg.type_list_attr
        or arg.is_ref
        or arg.type == tf.resource.as_datatype_enum
        for arg in (*definition.input_arg, *definition.output_arg)
    )


def add_default_attrs(node: Any) -> None:
    for attr in op_def_registry.get(node.op).attr:
        if attr.name not in node.attr and attr.HasField("default_value"):
            node.attr[attr.name].CopyFrom(attr.default_value)


def add_python_callback(function: Any) -> str:
    """Its token, which holds for as long as the function lives."""
    return script_ops._py_funcs.insert(function)


def python_callback(token: str) -> Any:
    """What a PyFunc node with that token calls, or None."""
    return script_ops._py_funcs._funcs.get(token)


def tensor_makers() -> tuple[Any, Any] | None:
    """The C++ functions that make an eager tensor's handle, and its Python object from that."""
    wrapper = ctypes.CDLL(_pywrap_tfe.__file__)
    handle = getattr(wrapper, "_Z19TFE_NewTensorHandleRKN10tensorflow6TensorEP10TSL_Status", None)
    tensor = getattr(wrapper, "_Z21EagerTensorFromHandleP16TFE_TensorHandleb", None)
    return (handle, tensor) if handle and tensor else None


def has_started_threads() -> bool:
    """Whether TensorFlow has made its thread pools, which it does for the first op."""
    eager = context.context_safe()
    return eager is not None and eager._context_handle is not None


def iterator_resource(iterator: Any) -> tf.Tensor | None:
    """The handle of an eager, a TF1 or a NumPy iterator; None for anything else."""
    if isinstance(iterator, dataset_ops.NumpyIterator):
        iterator = iterator._iterator
    return getattr(iterator, "_iterator_resource", None)


def dataset_behind(iterator: tf.data.Iterator) -> tf.data.Dataset:
    return iterator._dataset


def iterator_saveable(resource: tf.Tensor, name: str, policy: Any) -> Any:
    return iterator_ops._IteratorSaveable(resource, name, external_state_policy=policy)


def view_as_numpy(tensor: tf.Tensor) -> Any:
    """An eager tensor's values without a copy. Writing to them changes the tensor."""
    return tensor._numpy()


def anonymous_variable(dtype: tf.DType, shape: list[int] | None) -> tf.Tensor:
    """The handle of a variable that lives as long as the handle, and that no strategy mirrors."""
    return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=context.anonymous_name())


def device_iterators(iterator: Any) -> list[Any]:
    """The plain iterators that a strategy's iterator pulls from, one for each replica."""
    workers = getattr(iterator, "_iterators", None)
    if workers is None:
        return [iterator]
    inner = [worker._iterator for worker in workers]
    return [leaf for each in inner for leaf in getattr(each, "_device_iterators", [each])]


def replica_datasets(iterator: Any, distributed: Any) -> tuple[list[tf.data.Dataset], object]:
    """From a strategy's dataset, one for each of `device_iterators`, and what keeps them alive."""
    if isinstance(distributed, tf.data.Dataset):
        return [distributed], distributed
    if hasattr(iterator._iterators[0]._iterator, "_device_iterators"):
        fresh = iter(distributed)
        return [each._dataset for each in device_iterators(fresh)], fresh
    return getattr(distributed, "_datasets", None) or distributed._cloned_datasets, distributed


def has_remote_workers() -> bool:
    """Whether this process is the one client of a cluster."""
    return context.context().get_server_def() is not None


@contextlib.contextmanager
def global_seed_as(seed: int | None) -> Iterator[None]:
    """Unlike `tf.random.set_seed`, it leaves the running sequences of random numbers alone."""
    eager = context.context()
    before = eager._seed, getattr(eager, "_rng", None)
    eager._seed, eager._rng = seed, random.Random(seed)
    try:
        yield
    finally:
        eager._seed, eager._rng = before


def names_in(folder: str) -> list[str]:
    """`tf.io.gfile.listdir` first asks whether it is a folder, and takes any error for a no."""
    return list(map(tf.compat.as_str_any, _pywrap_file_io.GetChildren(folder.encode())))


def port_of(server: Any) -> int:
    """The port of a dispatcher or a worker."""
    return int(server._server.bound_port())


def with_leaves(like: Any, values: Iterable[Any]) -> Any:
    """A nest of the same shape, whose leaves are the values."""
    return nest.pack_sequence_as(like, list(values))


def leaves_up_to(shallow: Any, whole: Any) -> list[Any]:
    """The parts of a nest that stand where a shallower one has its leaves."""
    return list(nest.flatten_up_to(shallow, whole))


def is_called_by_a_strategy() -> bool:
    """A strategy adds a `rebatch` that it rewrites later, and so must find in the graph."""
    return any(calls_from("tensorflow.python.distribute.input_lib"))
