"""The default model's members as one model, whose graph has the same few nodes however many they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value
from softgauge_trainer.models.derived import Derived, with_derived, with_derived_in
from softgauge_trainer.models.metric_kernel import MetricKernel
from softgauge_trainer.models.ridge import Linear
from softgauge_trainer.models.trees import BoostedTrees, add_trees

BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Stacked:
    """A fitted model of some of the columns, plus `offset`."""

    model: Linear | MetricKernel | BoostedTrees
    columns: Ints
    offset: float = 0.0

    def predict(self, X: Floats) -> Floats:
        return self.model.predict_unchecked(X.take(self.columns, axis=1)) + self.offset


class Stack:
    """The weighted mean of `members`, for rows of `width` features. `weights` sum to 1.

    Each member is held between `low` and `high`, so that inputs which disagree cannot give a wild estimate.
    The `derived` are further columns, which members count from the end.
    """

    def __init__(
        self,
        members: Sequence[Stacked],
        weights: Floats,
        width: int,
        low: float,
        high: float,
        derived: Sequence[Derived] = (),
    ) -> None:
        self.members, self.weights, self.width, self.low, self.high = members, weights, width, low, high
        self.derived = derived

    @property
    def disagreement(self) -> "Disagreement":
        return Disagreement(self)

    def estimates(self, X: Floats) -> Floats:
        """Each member's, [N, members]."""
        parts = [np.column_stack([each.predict(block) for each in self.members]) for block in self._blocks(X)]
        return np.concatenate(parts).clip(self.low, self.high)

    def extrapolation(self, X: Floats) -> Floats:
        """[N]: the error that its kernels may share, far from the rows that they were fitted to."""
        parts = []
        for block in self._blocks(X):
            parts.append(np.zeros(len(block)))
            for at, model, columns in self._of(MetricKernel):
                parts[-1] += self.weights[at] * model.extrapolation(block[:, columns])
        return np.concatenate(parts).clip(0, self.high - self.low)

    def predict(self, X: Floats) -> Floats:
        return self.estimates(X) @ self.weights

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return Value(self.estimates_in(graph, x), matrix=self.weights)

    def estimates_in(self, graph: Graph, x: Value) -> str:
        """The tensor of `estimates`, which the graph holds once for all its outputs."""
        if (self, x) not in graph.shared:
            rows = with_derived_in(graph, graph.exact(x), self.derived)
            total = self._trees(graph, rows, self._kernels(graph, x, rows, self._lines(graph, rows)))
            graph.shared[self, x] = graph.op(
                "Clip", total, np.array(float(self.low)), np.array(float(self.high))
            )
        return graph.shared[self, x]

    def extrapolation_in(self, graph: Graph, x: Value) -> str | None:
        """The tensor [N, 1] of `extrapolation`, unless it has no kernel."""
        if not (kernels := self._of(MetricKernel)):
            return None
        self.estimates_in(graph, x)
        bends = np.array([self.weights[at] * model.bend_ for at, model, _ in kernels])
        widths, reaches = np.array([(model.process_.width_, model.reach_) for _, model, _ in kernels]).T
        nearest = graph.op("ReduceMax", graph.shared[self, x, "exponents"], np.array([2]), keepdims=0)
        slopes, intercept = (-2 * widths**2 * bends)[:, None], np.array([-bends @ reaches])
        total = graph.op("Gemm", graph.exact(Value(nearest, graph.dtype)), slopes, intercept, transA=1)
        return graph.op("Clip", total, np.array(0.0), np.array(float(self.high - self.low)))

    def _blocks(self, X: Floats) -> list[Floats]:
        X = with_derived(np.asarray(X, dtype=np.float64), self.derived)
        return np.array_split(X, len(X) // BLOCK_ROWS + 1)

    @property
    def _columns(self) -> int:
        return self.width + len(self.derived)

    def _of(self, *kinds: type) -> list[tuple[int, Any, Ints]]:
        """The place, model and columns of each member of these kinds."""
        return [
            (at, m.model, m.columns % self._columns)
            for at, m in enumerate(self.members)
            if isinstance(m.model, kinds)
        ]

    def _lines(self, graph: Graph, rows: str) -> str:
        slopes = np.zeros((self._columns, len(self.members)))
        for at, model, columns in self._of(Linear, MetricKernel):
            slopes[columns, at] = model.coef_
        return graph.op("Gemm", rows, slopes, np.array([m.model.intercept_ + m.offset for m in self.members]))

    def _kernels(self, graph: Graph, x: Value, rows: str, total: str) -> str:
        """With u = [z, 1] and z in units of √2 widths, a kernel is exp(u · [2c, 1 - |c|²] - |u|²)."""
        if not (kernels := self._of(MetricKernel)):
            return total
        count, directions = np.max([model.process_.centres_.shape for _, model, _ in kernels], axis=0)
        projections = np.zeros((len(kernels), self._columns, directions + 1))
        origins = np.zeros((len(kernels), 1, directions + 1))
        centres = np.zeros((len(kernels), directions + 1, count), graph.dtype)
        weights = np.zeros((len(kernels), count, 1), graph.dtype)
        places = np.zeros((len(kernels), len(self.members)))
        for k, (at, model, columns) in enumerate(kernels):
            process = model.process_
            unit, (own, used) = np.sqrt(2) * process.width_, process.centres_.shape
            projections[k, columns, :used] = model.projection_ / unit
            origins[k, 0, :used], origins[k, 0, -1] = -model.mean_ @ model.projection_ / unit, 1
            padded = np.resize(process.centres_, (count, used))
            centres[k, :used] = 2 * padded.T / unit
            centres[k, -1] = 1 - (padded**2).sum(axis=1) / unit**2
            weights[k, :own, 0], places[k, at] = process.weights_, model.unit_
        last = np.array([2])
        u = graph.working(Value(graph.op("MatMul", rows, projections), offset=origins))
        exponents = graph.op("Sub", graph.op("MatMul", u, centres), graph.op("ReduceSumSquare", u, last))
        graph.shared[self, x, "exponents"] = exponents
        sums = graph.op("Squeeze", graph.op("MatMul", graph.op("Exp", exponents), weights), last)
        return graph.op("Gemm", graph.exact(Value(sums, graph.dtype)), places, total, transA=1)

    def _trees(self, graph: Graph, rows: str, total: str) -> str:
        trees = add_trees(graph, rows, self._of(BoostedTrees), len(self.members))
        return total if trees is None else graph.op("Add", total, trees)


@dataclass(frozen=True)
class Disagreement:
    """The weighted standard deviation of a stack's members, and in quadrature their extrapolation."""

    stack: Stack

    def predict(self, X: Floats) -> Floats:
        return np.hypot(
            disagreement(self.stack.estimates(X), self.stack.weights), self.stack.extrapolation(X)
        )

    def to_graph(self, graph: Graph, x: Value) -> Value:
        apart = graph.op("MatMul", self.stack.estimates_in(graph, x), _deviations(self.stack.weights))
        if far := self.stack.extrapolation_in(graph, x):
            apart = graph.op("Concat", apart, far, axis=1)
        return Value(graph.op("ReduceL2", apart, np.array([1]), keepdims=0))


def disagreement(estimates: Floats, weights: Floats) -> Floats:
    """[N], from each member's estimates [N, members]."""
    return np.linalg.norm(estimates @ _deviations(weights), axis=1)


def _deviations(weights: Floats) -> Floats:
    return (np.eye(len(weights)) - weights[:, None]) * np.sqrt(weights)
