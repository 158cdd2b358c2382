"""Running a sensor's graph in ONNX Runtime."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.jit.model import JustInTimeModel
from softgauge_edge.sensor.spec import Sensor

BATCH = 256
"""Rows to a call: few enough that a kernel matrix stays in the processor's cache."""


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


Tensors = Mapping[str, NDArray[Any]]


class GraphRunner:
    """One sensor's graph: an ONNX Runtime session, which others may share, and the weights to feed it."""

    def __init__(self, runtime: onnxruntime.InferenceSession, weights: Tensors) -> None:
        self._runtime, self._weights = runtime, weights
        self.outputs = {output.name for output in runtime.get_outputs()}

    def run(self, outputs: Sequence[str], inputs: Tensors) -> list[Any]:
        return self._runtime.run(outputs, {**self._weights, **inputs})

    def bind(self, outputs: Tensors, inputs: Tensors) -> Callable[[], None]:
        """A call that reads and writes these very arrays, which the caller must keep."""
        binding = self._runtime.io_binding()
        for attach, tensors in (
            (binding.bind_input, {**self._weights, **inputs}),
            (binding.bind_output, outputs),
        ):
            for name, array in tensors.items():
                attach(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return partial(self._runtime.run_with_iobinding, binding)


class Model:
    """Maps rows of features to the graph's outputs: `value`, and those of the others that it has."""

    def __init__(self, session: GraphRunner, spec: Sensor) -> None:
        self.session, self._spec = session, spec
        self.forget()
        self._outputs = [name for name in ("value", "fallback", "basis", "spread") if name in session.outputs]

    def forget(self) -> None:
        """Takes a just-in-time model back to the library in its file."""
        self.jit = None if self._spec.library is None else JustInTimeModel(self.session, self._spec)

    @cached_property
    def untaught(self) -> "Model":
        """The model as it is in the file, whatever a just-in-time library has learned since."""
        return Model(self.session, self._spec) if self.jit else self

    def __call__(self, features: Floats, only: Collection[str] | None = None) -> dict[str, Floats]:
        if self.jit:
            return self.jit.outputs(features)
        names = self._outputs if only is None else [name for name in self._outputs if name in only]
        if len(features) > BATCH:
            parts = [self(features[start : start + BATCH], only) for start in range(0, len(features), BATCH)]
            return {name: np.concatenate([part[name] for part in parts]) for name in names}
        results = self.session.run(names, {"features": np.ascontiguousarray(features)})
        return dict(zip(names, results, strict=True))
