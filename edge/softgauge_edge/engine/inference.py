"""Running a sensor's graph in ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.jit.model import JustInTimeModel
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


class Session:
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

    def __init__(self, session: Session, spec: Sensor) -> None:
        self._session, self._spec = session, spec
        self.forget()
        self._outputs = [name for name in ("value", "fallback", "basis", "spread") if name in session.outputs]
        self._row = np.empty((1, len(spec.features)))
        self._bound: Callable[[], None] | None = None
        self._results: dict[str, Floats] = {}

    def forget(self) -> None:
        """Takes a just-in-time model back to the library in its file."""
        self.jit = None if self._spec.library is None else JustInTimeModel(self._session, self._spec)

    def __call__(self, features: Floats) -> dict[str, Floats]:
        if self.jit:
            return self.jit.outputs(features)
        if len(features) > BATCH:
            parts = [self(features[start : start + BATCH]) for start in range(0, len(features), BATCH)]
            return {name: np.concatenate([part[name] for part in parts]) for name in self._outputs}
        results = self._session.run(self._outputs, {"features": np.ascontiguousarray(features)})
        return dict(zip(self._outputs, results, strict=True))

    def transient(self, features: Floats) -> dict[str, Floats]:
        """As a call, but the next may overwrite the results. That spares a single row a third of its time."""
        if self.jit or len(features) != 1:
            return self(features)
        if self._bound:
            self._row[:] = features
            self._bound()
        else:
            self._results = self(features)
            self._bound = self._session.bind(self._results, {"features": self._row})
        return self._results


class Outputs:
    """What the models give for a block: ticks x sensors, and NaN where an estimate is bad.

    `h` has each sensor's row of the bias filter: ones, and the graph's `basis` up to its place in `sizes`.
    A model in `deferred` is run only as far as `until` asks.
    """

    def __init__(
        self,
        models: Sequence[Model],
        spans: Sequence[slice],
        sizes: Sequence[int],
        features: Floats,
        bad: Bools,
        deferred: Bools,
    ) -> None:
        self._models, self._spans, self._sizes, self._features, self._bad = (
            models,
            spans,
            sizes,
            features,
            bad,
        )
        self._values = np.full((2, *bad.shape), np.nan)
        self.value, self.fallback = self._values
        self.spread, self.h = np.zeros(bad.shape), np.ones((*bad.shape, max(sizes) + 1))
        self._done = dict.fromkeys(np.flatnonzero(deferred).tolist(), 0)
        self._run(np.flatnonzero(~(bad.all(axis=0) | deferred)).tolist(), slice(None))

    def until(self, owner: int, stop: int) -> slice:
        """Returns the rows that are new."""
        if owner not in self._done:
            return slice(stop)
        rows = slice(self._done[owner], stop)
        if rows.start < stop:
            self._done[owner] = stop
            self._run([owner], rows)
        return rows

    def _run(self, owners: Sequence[int], rows: slice) -> None:
        features, values, spread, h = (
            self._features[rows],
            self._values[:, rows],
            self.spread[rows],
            self.h[rows],
        )
        value, fallback = values
        models, spans, sizes = self._models, self._spans, self._sizes
        for owner in owners:
            try:
                results = models[owner].transient(features[:, spans[owner]])
            except Exception:  # ONNX Runtime's errors share no narrower base. The estimate is `model_failed`.
                continue
            value[:, owner] = results["value"]
            if len(results) > 1:
                if "spread" in results:
                    spread[:, owner] = results["spread"]
                if "fallback" in results:
                    fallback[:, owner] = results["fallback"]
                if (basis := results.get("basis")) is not None:
                    h[:, owner, sizes[owner] - basis.shape[1] : sizes[owner]] = basis
        values[self._bad[rows] | ~np.isfinite(values)] = np.nan
        spread[~np.isfinite(spread)] = h[~np.isfinite(h)] = 0
