"""Runs a just-in-time model. Its graph searches the library and gives a kernel; the SVR is solved here."""

from typing import Any

import msgspec
import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.jit.library import LARGEST, Library, LibrarySettings, usable
from softgauge_edge.sensor.jit.svr import solve_svr
from softgauge_edge.sensor.spec import Sensor

SEARCH = ("query", "cluster", "neighbours", "similarity", "kernel", "query_kernel")
"""The graph's outputs for each row: [inputs], [], [k], [k], [k, k] and [k], for k neighbours."""
_REMEMBERED = 32
_SLICE_CELLS = 400_000
"""The graph copies a cluster for each row. Slices of this size stay near the processor's cache."""


class JustInTimeModel:
    """One sensor's model and library. `session` is an `inference.GraphRunner`, and may be shared."""

    def __init__(self, session: Any, spec: Sensor) -> None:
        try:
            settings = msgspec.convert(spec.library, LibrarySettings)
        except msgspec.ValidationError as error:
            raise InputError(f"its just-in-time library is damaged: {error}. Train it again.") from error
        self._session, self._settings, self.library = session, settings, Library(settings)
        self._heads = [head for head in ("fallback", "basis") if head in session.outputs]
        self._queries: dict[bytes, Floats] = {}
        self._outputs = [*SEARCH, *self._heads]
        try:
            shapes = [output.shape for output in self._search(np.zeros((2, len(spec.features))))]
        except Exception as error:  # ONNX Runtime's errors have no narrower base.
            raise InputError(f"its graph cannot search its just-in-time library: {error}") from error
        k = settings.neighbours
        if shapes[: len(SEARCH)] != [(2, len(settings.weights)), (2,), (2, k), (2, k), (2, k, k), (2, k)]:
            raise InputError("its graph does not match its just-in-time library. Train it again.")

    def run(self, features: Floats) -> Floats:
        """Estimates [N] for `features` [N, F]. NaN where an input of the model is not finite."""
        return self.outputs(features)["value"]

    def outputs(self, features: Floats) -> dict[str, Floats]:
        """`value`, and the graph's `fallback` and `basis` if it has them."""
        if not len(features):  # The graph cannot rank the samples of no cluster.
            return {name: one[:0] for name, one in self.outputs(np.zeros((1, features.shape[1]))).items()}
        settings = self._settings
        cells = self.library.members.shape[1] * (len(settings.weights) + 8) + 3 * settings.neighbours**2
        step = max(_SLICE_CELLS // cells, 1)
        values = np.empty(len(features))
        heads: dict[str, list[Floats]] = {name: [] for name in self._heads}
        for start in range(0, len(features), step):
            found = self._search(features[start : start + step])
            for row in range(len(found[0])):
                value = self._solve(*[output[row] for output in found[: len(SEARCH)]])
                values[start + row] = value * settings.target_spread + settings.target_mean
            self._remember(features[start : start + step], found[0])
            for parts, output in zip(heads.values(), found[len(SEARCH) :], strict=True):
                parts.append(output)
        return {"value": values} | {name: np.concatenate(parts) for name, parts in heads.items()}

    def learn(self, features: Floats, value: float, key: int | None = None) -> None:
        """Adds a measured `value` at `features` [F] to the library, in place of any under the same `key`.

        The key is the sampling time in ns. A sample that is not finite is ignored.
        """
        if (query := self._queries.get(features.tobytes())) is None:
            query = self._search(features[None])[0][0]
        self.library.add(query, (value - self._settings.target_mean) / self._settings.target_spread, key)

    def unlearn(self, key: int) -> None:
        """Takes back what was learned under `key`, if anything."""
        self.library.remove(key)

    def snapshot(self) -> bytes:
        return self.library.snapshot()

    def restore(self, data: bytes) -> None:
        self.library.restore(data)

    def _remember(self, features: Floats, queries: Floats) -> None:
        """An analyser's reading is for a row that was estimated just now, and needs no second search."""
        for row, query in zip(features[-_REMEMBERED:], queries[-_REMEMBERED:], strict=True):
            self._queries[row.tobytes()] = query
            if len(self._queries) > _REMEMBERED:
                del self._queries[next(iter(self._queries))]

    def _search(self, features: Floats) -> list[Any]:
        library = self.library
        inputs = {
            "features": np.ascontiguousarray(features, dtype=np.float64),
            "samples": library.samples,
            "lengths": library.member_lengths,
            "centres": library.centres,
            "members": library.members,
            "sizes": library.sizes,
        }
        return self._session.run(self._outputs, inputs)

    def _solve(
        self,
        query: Floats,
        cluster: int,
        neighbours: Any,
        similarity: Floats,
        kernel: Floats,
        towards: Floats,
    ) -> float:
        clusters = self._settings.clusters
        if not (query.dot(query) <= LARGEST**2 and 0 <= cluster < len(clusters)):
            return float("nan")
        own, count = clusters[cluster], usable(similarity)
        targets = self.library.targets.take(neighbours[:count], mode="clip")
        coefficients, bias = solve_svr(kernel[:count, :count], targets, own.C, own.epsilon)
        return float(coefficients.dot(towards[:count]) + bias)
