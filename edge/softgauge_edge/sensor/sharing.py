"""Sensors whose graphs differ only in their weights share one ONNX Runtime session.

A session takes about 300 kB beside its weights, and a tick would find each one gone from the processor's
cache. So the weights leave the graph and become its inputs, of any size.
"""

import hashlib
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from softgauge_edge.sensor.inference import GraphRunner, open_session
from softgauge_edge.sensor.onnx_schema import DOUBLE, FLOAT, INT64, ModelProto

_DTYPES = {FLOAT: "<f4", DOUBLE: "<f8", INT64: "<i8"}
_open: WeakValueDictionary[bytes, onnxruntime.InferenceSession] = WeakValueDictionary()


def share_session(data: bytes) -> GraphRunner:
    """`data` is an ONNX file that has passed inspection."""
    model = ModelProto.FromString(data)
    graph = model.graph
    del model.metadata[:], graph.annotations[:]
    weights = _lift_weights(graph)
    for value in (*graph.inputs, *graph.outputs):
        for dimension in value.type.tensor.shape.dims:
            dimension.Clear()
    skeleton = model.SerializeToString()
    key = hashlib.sha256(skeleton).digest()
    runtime = _open[key] = _open.get(key) or open_session(skeleton)
    return GraphRunner(runtime, weights)


def _lift_weights(graph: Any) -> dict[str, NDArray[Any]]:
    """Integers are axes and shapes, which ONNX Runtime plans by, unless they pick columns."""
    columns = {name for node in graph.nodes if node.operator == "Gather" for name in node.inputs[1:]}
    weights = {}
    for at, tensor in reversed(list(enumerate(graph.initializers))):
        raw, kind = tensor.raw, tensor.data_type
        if raw and (kind in (FLOAT, DOUBLE) or (kind == INT64 and tensor.name in columns)):
            weights[tensor.name] = np.frombuffer(raw, _DTYPES[kind]).reshape(tensor.dims)
            shape: dict[str, Any] = {"dims": [{} for _ in tensor.dims]}
            graph.inputs.add(name=tensor.name, type={"tensor": {"element": kind, "shape": shape}})
            del graph.initializers[at]
    return weights
