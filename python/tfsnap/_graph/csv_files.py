"""Lets a save share out the files of a CsvDataset."""

import tensorflow as tf

from tfsnap._base.tf_private import FunctionDef
from tfsnap._graph import op_kinds
from tfsnap._graph.graph import Graph, Scope
from tfsnap._graph.nodes import become


def split_csv_by_file(graph: Graph) -> None:
    """Turns CsvDataset(files) into a flat_map over the files, as the other readers are."""
    top = graph.top
    for node in graph.upstream():
        if node.op not in op_kinds.CSV_READERS:
            continue
        sources = [top.input(node, i) for i in range(len(node.input))]
        if any(source is None or source.op != "Const" for source in sources):
            continue
        function = graph.add_function(FunctionDef(signature={"name": "read_csv"}))
        function.signature.input_arg.add(name="file", type=tf.string.as_datatype_enum)
        function.signature.output_arg.add(name="rows", type=tf.variant.as_datatype_enum)
        function.signature.is_stateful = True
        inner = Scope(function.node_def, in_function=True)
        constants = [inner.add("Const") for _ in sources[1:]]
        reader = inner.add(node.op, ["file", *map(inner.output, constants)])
        for copy, original in zip([*constants, reader], [*sources[1:], node], strict=True):
            for name, value in original.attr.items():  # type: ignore[union-attr]
                copy.attr[name].CopyFrom(value)
        function.ret["rows"] = inner.output(reader, "handle")

        files = top.add(
            "TensorSliceDataset",
            [top.add_constant(top.constant(node, 0).reshape(-1), tf.string)],
            Toutput_types={"list": {"type": [tf.string.as_datatype_enum]}},
            output_shapes={"list": {"shape": [{}]}},
        )
        become(node, "FlatMapDataset", len(node.input), ())
        node.input.append(files.name)
        node.attr["f"].func.name = function.signature.name
        node.attr["Targuments"].list.SetInParent()
