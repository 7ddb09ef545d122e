"""A planned pipeline: what the writer kernel runs, and how it travels and is stored."""

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from npsnap._base import errors
from npsnap._commit.pipeline import Element, PartSample
from npsnap._format import envelope
from npsnap._format.plan import Commit, Plan, source_range
from npsnap._format.snapshot import MARKS, open_snapshot
from npsnap._fs import files
from tfsnap._base import specs, tf_private
from tfsnap._base.shared_code import with_our_errors
from tfsnap._base.tf_private import Spec
from tfsnap._base.variant_dataset import VariantDataset, unoptimized
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, ragged_digest
from tfsnap._graph.nodes import NodeDef
from tfsnap._graph.paths import depends_on_folder, resolve_paths, resolve_serialized
from tfsnap._graph.serialization import deserialize_tensors, serialize_tensors
from tfsnap._graph.skipping import skip_errors
from tfsnap._graph.tables import table_with_contents
from tfsnap._native.library import ops
from tfsnap._write import graph_inputs

RECEIPTS = tf.TensorSpec([None], tf.string)

_SPILL_BYTES = 1 << 20
_GRAPH_BYTES = 2**31 - (64 << 20)


def _is_plain(tensor: tf.Tensor) -> bool:
    return tensor.dtype not in (tf.string, tf.variant, tf.resource)


def _size(tensor: tf.Tensor) -> int:
    if digest := ragged_digest(tensor):
        return digest[1]
    if tensor.dtype == tf.string:
        return int(tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64) + 3))
    return int(tensor.shape.num_elements() * tensor.dtype.size) if _is_plain(tensor) else 0


def _flat_spec(root: str) -> tuple[tf.TensorSpec, ...]:
    snapshot = open_snapshot(root)
    return tuple(tf_private.flat_specs(snapshot and specs.decode(snapshot)))


def _as_arrays(element: Sequence[tf.Tensor]) -> Element:
    tensors = (tf.io.serialize_tensor(t) if t.dtype == tf.variant else t for t in element)
    return [np.asarray(t.numpy(), object if t.dtype == tf.string else None) for t in tensors]


@dataclasses.dataclass(frozen=True)
class WritePipeline:
    """Implements `Pipeline`."""

    graph: Graph
    source: str  # The node at which it is cut, or "" if it runs as one part.
    file_list: str  # The node that lists the files that it reads, or "".
    threads: tuple[int, int]  # The least and the most in each writer.
    reseed: bool
    folder: str = dataclasses.field(default_factory=files.working_folder)  # Of relative paths.
    max_errors: int = 0
    # Whether a replay of what helpers compute must give the same values, or only as many elements
    # for each input.
    compares_values: bool = False

    @functools.cached_property
    def needs_folder(self) -> bool:
        """Whether it must run in `folder`, since it may open paths that cannot be resolved."""
        return bool(self.folder) and depends_on_folder(self.graph, self.folder)

    @functools.cached_property
    def resolved(self) -> Graph:
        """The graph to run, in which relative paths start in `folder`."""
        graph = self.graph.copy()
        if self.folder:
            resolve_paths(graph, self.folder)
        if self.max_errors:
            skip_errors(graph, self.source)
        return graph

    @functools.cached_property
    def _own_tables(self) -> dict[str, Any]:
        resources = ((n, t) for n, t in self.graph.captured.items() if t.dtype == tf.resource)
        tables = {name: table_with_contents(handle, self.folder) for name, handle in resources}
        return {name: table for name, table in tables.items() if table is not None}

    @property
    def _sent(self) -> dict[str, tf.Tensor]:
        """The captured tensors, as another process is to get them."""
        return self.graph.captured | {n: t.resource_handle for n, t in self._own_tables.items()}

    @functools.cached_property
    def _opaque(self) -> bytes | tf.errors.OpError:
        """Its variants and resources as a graph, or why they have none."""
        tensors = [t for t in self._sent.values() if t.dtype in (tf.variant, tf.resource)]
        tensors = [t for t in tensors if not ragged_digest(t)]  # Those are only data.
        try:
            return serialize_tensors(tensors) if tensors else b""
        except tf.errors.OpError as error:
            return error.with_traceback(None)

    def size(self, *, spilling: bool = False) -> int:
        """About the bytes of its graph."""
        tensors = [t for t in self.graph.captured.values() if not (spilling and _is_plain(t))]
        opaque = len(self._opaque) if isinstance(self._opaque, bytes) else 0
        return int(self.graph.definition.ByteSize()) + opaque + sum(map(_size, tensors))

    def why_local(self) -> str | None:
        """Why no other process can run it, if that is so."""
        if not isinstance(self._opaque, bytes):
            return f"it has a step that cannot be serialised ({errors.describe(self._opaque)})"
        graphs = [self.graph.definition, tf.compat.v1.GraphDef.FromString(self._opaque)]
        functions = [function for graph in graphs for function in graph.library.function]
        if any(node.op in op_kinds.PYTHON for f in functions for node in f.node_def):
            return "it calls Python, which only from_sequence and from_files can send elsewhere"
        return None

    @functools.cached_property
    def python_nodes(self) -> list[NodeDef]:
        nodes = (node for _, node in self.graph.scoped_nodes(self.graph.upstream()))
        return [node for node in nodes if node.op in {*op_kinds.PYTHON, op_kinds.IN_HELPERS}]

    @property
    def is_cut(self) -> bool:
        return bool(self.source)

    @property
    def has_python(self) -> bool:
        return bool(self.python_nodes)

    @property
    def has_helpers(self) -> bool:
        return any(node.op == op_kinds.IN_HELPERS for node in self.python_nodes)

    @property
    def calls_python_here(self) -> bool:
        return self.why_local() is not None

    def but(self, **changes: Any) -> "WritePipeline":
        return dataclasses.replace(self, **changes)

    def code(self) -> list[str]:
        return [graph_inputs.hashes_of(node) for node in self.python_nodes if "token" in node.attr]

    def source_files(self) -> list[str]:
        roots = graph_inputs.snapshots_read(self.graph)
        return graph_inputs.listed_files(self.graph) + [f"{r}/{m}" for r in roots for m in MARKS]

    def positions_of(self, files: set[str]) -> Iterator[tuple[str, int, int]]:
        with with_our_errors():
            yield from graph_inputs.positions(self.resolved, self.source, self.file_list, files)

    def reads_from(self, root: str) -> bool:
        return graph_inputs.reads_from(self.graph, root)

    def check_size(self, *, spilling: bool) -> None:
        if self.size(spilling=spilling) > _GRAPH_BYTES:
            raise ValueError(
                "The pipeline embeds more than 2 GB of data, which is more than a graph can take "
                "to another process. Read the data from files, or save on threads, with no "
                "address and no `detach`."
            )

    def for_workers(self, staging: str) -> "WritePipeline":
        """The pipeline, in the form in which it travels.

        Its large tensors are in files, which workers read faster than they get a graph. Its lookup
        tables name their files by absolute paths, since each worker fills them again.
        """
        graph = self.graph.copy()
        graph.captured = self._sent
        for number, (name, tensor) in enumerate(self._sent.items()):
            if _is_plain(tensor) and _size(tensor) >= _SPILL_BYTES:
                data = tf_private.view_as_numpy(tensor).reshape(-1).view(np.uint8)
                files.write(f"{staging}/source-{number}", data.data, durable=False)
                graph.node(name).attr["_spilled"].s = f"source-{number}".encode()
                del graph.captured[name]
            elif tensor.dtype == tf.resource and self.folder:
                resolved = resolve_serialized(serialize_tensors([tensor]), self.folder)
                if resolved:
                    (graph.captured[name],) = deserialize_tensors(resolved)
        return dataclasses.replace(self, graph=graph)

    def writer(
        self, staging: str, plan: Plan, job_id: int, tasks: Sequence[Sequence[int]]
    ) -> tf.data.Dataset:
        """The dataset of receipts that does `tasks`."""
        return self._run(staging, plan, job_id, tasks, RECEIPTS, sample=0)

    @with_our_errors()
    def stored(self, root: str, plan: Plan, chunk: Commit, count: int) -> list[Element]:
        flat = _flat_spec(root)
        variant = tf.raw_ops.SnapshotChunkDataset(
            chunk_file=f"{root}/chunks/{chunk.name}",
            compression=plan.compression,
            **specs.output_attrs(flat),
        )
        elements = unoptimized(VariantDataset(variant, flat))
        return [_as_arrays(element) for element in itertools.islice(elements, count)]

    def sample(self, root: str, plan: Plan, parts: list[int], most: int) -> Iterator[PartSample]:
        tasks = [(part, *source_range(plan.choices, part), 0, 0) for part in parts]
        # Each element has the count of the parts before it, and whether its part goes on unseen.
        spec = (tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.bool), *_flat_spec(root))
        with with_our_errors():
            iterator = iter(unoptimized(self._run("", plan, 0, tasks, spec, sample=most)))
            element = None
            for number in range(2 * len(parts)):
                elements, is_whole = [], True
                while is_whole and (element := element or next(iterator, None)):
                    if element[0] != number:
                        break
                    elements.append(_as_arrays(element[2:]))
                    is_whole, element = not element[1], None
                yield PartSample(elements, is_whole)

    def _run(
        self,
        staging: str,
        plan: Plan,
        job_id: int,
        tasks: Sequence[Sequence[int]],
        spec: Spec,
        sample: int,
    ) -> tf.data.Dataset:
        batch = plan.choices.multiple
        with tf.device("CPU:0"):
            variant = ops.tfsnap_write_dataset(
                self.resolved.definition.SerializeToString(),
                staging,
                job_id,
                np.array(tasks, np.uint64).view(np.int64),
                [self.resolved.output, self.source, self.file_list],
                self.threads,
                list(self.graph.captured.values()),
                compression=plan.compression,
                reseed=self.reseed,
                folder=os.fsencode(self.folder if self.needs_folder else ""),
                compares_values=self.compares_values,
                max_errors=self.max_errors,
                group=batch if self.max_errors and batch > 1 else 0,
                sample=sample,
                **specs.output_attrs(spec),
            )
        return VariantDataset(variant, spec)

    def encode(self) -> bytes:
        graph = self.graph.definition.SerializeToString()
        fields = {
            "nodes": [self.graph.output, self.source, self.file_list],
            "threads": self.threads,
            "reseed": self.reseed,
            "captured": list(self.graph.captured),
            "graph_bytes": len(graph),
            "folder": self.folder,
            "max_errors": self.max_errors,
        }
        captured = serialize_tensors(list(self._sent.values()))
        return envelope.wrap(b"PP", json.dumps(fields).encode() + b"\n" + graph + captured)


def read_stored_pipeline(root: str) -> WritePipeline | None:
    """The pipeline that is stored with a save, if there is one."""
    payload = envelope.read(f"{root}/tfsnap/pipeline", b"PP")
    if payload is None:
        return None
    header, _, rest = payload.partition(b"\n")
    fields = json.loads(header)
    definition = tf.compat.v1.GraphDef.FromString(rest[: fields["graph_bytes"]])
    # If the save's folder is not on this machine, the files may have been brought here.
    folder = fields["folder"] if os.path.isdir(fields["folder"]) else files.working_folder()
    captured = rest[fields["graph_bytes"] :]
    tensors = deserialize_tensors(resolve_serialized(captured, folder) or captured)
    output, source, file_list = fields["nodes"]
    graph = Graph(definition, output, dict(zip(fields["captured"], tensors, strict=True)))
    least, most = fields["threads"]
    reseed, max_errors = fields["reseed"], fields.get("max_errors", 0)
    return WritePipeline(graph, source, file_list, (least, most), reseed, folder, max_errors)
