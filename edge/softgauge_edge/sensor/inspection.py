"""What a sensor file may hold, checked before ONNX Runtime sees it.

A graph may compute with standard operators on the numbers inside the file. It may not read other files,
call other code or loop without end.
"""

import math
from typing import Any

from google.protobuf.message import DecodeError

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.onnx_schema import INT64, ModelProto

MAX_NODES = 20_000
MAX_ITERATIONS = 100_000
STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}

_NOT_ONNX = "It is not an ONNX file, or it is damaged. Copy it again, or train the sensor again."


def inspect_graph(data: bytes) -> dict[str, str]:
    """The file's metadata. The message of an InputError leaves naming the file to the caller."""
    # With this mark ONNX Runtime reads the bytes as its own format, whatever they mean as protobuf.
    if data[4:8] == b"ORTM":
        raise InputError(_NOT_ONNX)
    try:
        model = ModelProto.FromString(data)
    except DecodeError as error:
        raise InputError(_NOT_ONNX) from error
    metadata = {entry.key: entry.value for entry in model.metadata}
    # protobuf hands over a string as bytes when it is not UTF-8.
    if not model.graph.nodes or any(isinstance(text, bytes) for pair in metadata.items() for text in pair):
        raise InputError(_NOT_ONNX)
    if model.functions:
        raise _forbidden("defines its own functions")
    _check_graphs(model.graph, len(data))
    return metadata


def _check_graphs(main: Any, file_size: int) -> None:
    pending, nodes = [(main, 1.0)], 0
    while pending:
        graph, runs = pending.pop()
        nodes += len(graph.nodes)
        if nodes > MAX_NODES:
            raise _forbidden(f"has more than {MAX_NODES:,} nodes")
        if graph.sparse:
            raise _forbidden("holds a sparse tensor")
        for tensor in graph.initializers:
            _check_tensor(tensor, file_size)
        for node in graph.nodes:
            if node.domain not in STANDARD_DOMAINS:
                raise _forbidden(f"uses the custom operator {node.operator[:60]!r} of {node.domain[:60]!r}")
            for attribute in node.attributes:
                if attribute.sparse_tensor or attribute.sparse_tensors:
                    raise _forbidden("holds a sparse tensor")
                for tensor in (attribute.tensor, *attribute.tensors):
                    _check_tensor(tensor, file_size)
                if attribute.HasField("graph") or attribute.graphs:
                    inner_runs = runs * _iterations(node, graph)
                    if inner_runs > MAX_ITERATIONS:
                        raise _forbidden(f"has a loop without a fixed count of at most {MAX_ITERATIONS:,}")
                    pending += [(inner, inner_runs) for inner in (attribute.graph, *attribute.graphs)]


def _check_tensor(tensor: Any, file_size: int) -> None:
    if tensor.external or tensor.location:
        raise _forbidden("refers to data in another file")
    # Every number takes at least a byte, so a larger shape would only be a request for memory.
    if len(tensor.dims) > 32 or math.prod(tensor.dims) > file_size:
        raise _forbidden("declares a tensor larger than the file")


def _iterations(node: Any, graph: Any) -> float:
    """How often a node can run its subgraph. A loop's count must be a constant of the graph it stands in."""
    if node.operator == "If":
        return 1
    name = node.inputs[0] if node.operator == "Loop" and node.inputs else ""
    if not name or any(value.name == name for value in graph.inputs):
        return math.inf
    sources = [tensor for tensor in graph.initializers if tensor.name == name]
    for producer in graph.nodes:
        if name in producer.outputs:
            if producer.operator != "Constant":
                return math.inf
            sources += [attribute.tensor for attribute in producer.attributes]
    if len(sources) != 1 or sources[0].data_type != INT64:
        return math.inf
    return max(1, int.from_bytes(sources[0].raw[:8], "little"), *sources[0].integers)


def _forbidden(what: str) -> InputError:
    return InputError(f"Its graph {what}, which a sensor may not. Use a file written by `softgauge train`.")
