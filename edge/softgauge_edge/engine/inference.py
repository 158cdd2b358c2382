"""Running a sensor's graph in ONNX Runtime."""

import numpy as np
import onnxruntime

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.local import LocalModel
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


class Model:
    """Maps rows of features to the graph's outputs: `value`, and `fallback` and `basis` if it has them."""

    def __init__(self, session: onnxruntime.InferenceSession, spec: Sensor) -> None:
        self._session, self._spec = session, spec
        self.forget()
        declared = {output.name for output in session.get_outputs()}
        self._outputs = [name for name in ("value", "fallback", "basis") if name in declared]

    def forget(self) -> None:
        """Takes a just-in-time model back to the library in its file."""
        self.local = None if self._spec.library is None else LocalModel(self._session, self._spec)

    def __call__(self, features: Floats) -> dict[str, Floats]:
        if self.local:
            return self.local.outputs(features)
        if len(features) > BATCH:
            parts = [self(features[start : start + BATCH]) for start in range(0, len(features), BATCH)]
            return {name: np.concatenate([part[name] for part in parts]) for name in self._outputs}
        results = self._session.run(self._outputs, {"features": np.ascontiguousarray(features)})
        return dict(zip(self._outputs, results, strict=True))
