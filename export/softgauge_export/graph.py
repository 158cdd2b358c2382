"""Builds ONNX graphs from standard operators.

For one row, a node costs about as much as the arithmetic of a small model. So scaling and other linear
steps stay pending in a `Value`, and are multiplied out into the weights of the next node that needs them.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from softgauge_edge.arrays import Floats

# ONNX Runtime refuses versions newer than itself. These load in the oldest one that the gateway allows.
IR_VERSION = 10
OPSETS = {"": 21, "ai.onnx.ml": 5}

LONG_VECTOR = 64

Shape = Sequence[int | str]
Precision = type[np.float32] | type[np.float64]


@dataclass(frozen=True, eq=False)
class Value:
    """`(tensor @ matrix) * scale + offset`, where only the tensor `name` is in the graph yet."""

    name: str
    dtype: Precision = np.float64
    matrix: Floats | None = None
    scale: Floats | float = 1.0
    offset: Floats | float = 0.0

    def scaled(self, scale: Floats | float, offset: Floats | float = 0.0) -> Self:
        return replace(self, scale=self.scale * scale, offset=self.offset * scale + offset)

    def times(self, matrix: Floats) -> Self:
        """The product with an [F, K] matrix, or with an [F] vector, which leaves one value for each row."""
        folded = (matrix.T * self.scale).T
        return replace(
            self,
            matrix=folded if self.matrix is None else self.matrix @ folded,
            scale=1.0,
            offset=np.broadcast_to(self.offset, len(matrix)) @ matrix,
        )


class Graph:
    """A graph under construction. Heavy arithmetic is done in `dtype`, and scaling always in float64."""

    def __init__(self, dtype: Precision) -> None:
        self.dtype = dtype
        self.library: dict[str, Any] | None = None
        """Set by a just-in-time model: what the engine needs to finish its work."""
        self.shared: dict[Hashable, str] = {}
        """Tensors that several outputs use, under keys of their models' choosing."""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def add_input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._inputs.append(_declare(name, dtype, shape))
        return name

    def add_output(self, name: str, tensor: str, dtype: DTypeLike, shape: Shape) -> None:
        # ONNX Runtime removes the Identity when it loads the graph.
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_declare(name, dtype, shape))

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Adds a node and names its result. An array among the inputs becomes a constant of its own type."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: str | NDArray[Any], **attributes: Any) -> list[str]:
        """As `op`, for an operator with several results."""
        results = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def exact(self, value: Value) -> str:
        """The value as a float64 tensor."""
        tensor, scale, offset = value.name, np.asarray(value.scale), np.asarray(value.offset)
        if value.matrix is not None:
            matrix = (value.matrix * scale).astype(value.dtype)
            if matrix.ndim == 2 and value.dtype is np.float64:
                return self.op("Gemm", tensor, matrix, np.broadcast_to(offset, matrix.shape[1]))
            if matrix.ndim == 1 and len(matrix) > LONG_VECTOR:
                # ONNX Runtime fuses these two, into a product many times as fast as `tensor @ vector`.
                tensor = self.op("MatMul", matrix, self.op("Transpose", tensor, perm=[1, 0]))
            else:
                tensor = self.op("MatMul", tensor, matrix)
            scale = np.asarray(1.0)
        if value.dtype is not np.float64:
            tensor = self.cast(tensor, np.float64)
        if np.any(scale != 1):
            tensor = self.op("Mul", tensor, scale)
        return self.op("Add", tensor, offset) if np.any(offset) else tensor

    def working(self, value: Value) -> str:
        """The value as a tensor of `dtype`. It is centred first: 1013.2 ± 0.5 would lose its digits."""
        tensor = self.exact(value)
        return tensor if self.dtype is np.float64 else self.cast(tensor, self.dtype)

    def embed(self, model: onnx.ModelProto, tensor: str) -> str:
        """Applies another exporter's graph, of one input and one output, to the tensor."""
        inner = onnx.compose.add_prefix(model, f"part_{len(self._nodes)}/").graph
        self._nodes.append(helper.make_node("Identity", [tensor], [inner.input[0].name]))
        for node in inner.node:
            # torch notes stack traces here, with the paths of the machine that trained.
            del node.metadata_props[:]
            node.doc_string = ""
        self._nodes.extend(inner.node)
        self._constants.extend(inner.initializer)
        return inner.output[0].name

    def model(self) -> onnx.ModelProto:
        domains = sorted({""} | {node.domain for node in self._nodes})
        return helper.make_model(
            helper.make_graph(self._nodes, "sensor", self._inputs, self._outputs, self._constants),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
            producer_name="softgauge",
        )

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name


class Exportable(Protocol):
    """A fitted model that can write itself into a graph."""

    def predict(self, X: Floats) -> Floats: ...

    def to_graph(self, graph: Graph, x: Value) -> Value | None:
        """What `predict` gives for `x`, or None from a model that leaves its last step to the engine."""


def build_graph(heads: Mapping[str, Exportable], width: int, dtype: Precision) -> Graph:
    """A graph from `features` [N, width] to one output for each head: `basis` [N, K], any other [N]."""
    graph = Graph(dtype)
    features = Value(graph.add_input("features", np.float64, ["N", width]))
    for name, head in heads.items():
        if (value := head.to_graph(graph, features)) is not None:
            graph.add_output(name, graph.exact(value), np.float64, ["N", "K"] if name == "basis" else ["N"])
    return graph


def _declare(name: str, dtype: DTypeLike, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
