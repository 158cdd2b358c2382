"""The RBF kernel `exp(-|x - c|² / (2 width²))`, and the weighted sum of it that kernel models come to."""

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor

BLOCK_CELLS = 1 << 18
WIDEST_PRODUCT = 64


def rbf(X: Floats, centres: Floats, width: float) -> Floats:
    """[N, M], computed in place so that it takes no more memory than the result."""
    kernel = _exponents(X, centres, width)
    # Products of smaller values would be subnormal, which slows matrix arithmetic many times over.
    np.clip(kernel, -150.0, 0.0, out=kernel)
    return np.exp(kernel, out=kernel)


def rough_rbf(X: Floats, centres: Floats, width: float) -> NDArray[np.float32]:
    """As `rbf`, to within 1e-7 and in a third of the time."""
    kernel = _exponents(X, centres, width).astype(np.float32)
    np.clip(kernel, -80.0, 0.0, out=kernel)
    return np.exp(kernel, out=kernel)


def nearest_squares(X: Floats, centres: Floats) -> Floats:
    """[N]: the square of each row's distance from its nearest centre."""
    return -2 * _exponents(X, centres, 1.0).max(axis=1)


def _exponents(X: Floats, centres: Floats, width: float) -> Floats:
    """-|x - c|² / 2 is the single product [x, -|x|² / 2, 1] · [c, 1, -|c|² / 2]."""
    origin = centres.mean(axis=0)
    X, centres = (X - origin) / width, (centres - origin) / width
    left = np.column_stack([X, -0.5 * np.vecdot(X, X), np.ones(len(X))])
    right = np.column_stack([centres, np.ones(len(centres)), -0.5 * np.vecdot(centres, centres)])
    return left @ right.T


def usual_width(X: Floats) -> float:
    """The root mean square distance of the rows from their mean."""
    return float(np.sqrt(X.var(axis=0).sum())) or 1.0


class KernelModel(Regressor):
    """A model whose fit leaves `centres_` [M, F], `weights_` [M], `intercept_` and `width_`."""

    centres_: Floats
    weights_: Floats
    intercept_: float
    width_: float

    def _predict(self, X: Floats) -> Floats:
        step = max(BLOCK_CELLS // len(self.centres_), 256)
        blocks = (rbf(X[at : at + step], self.centres_, self.width_) for at in range(0, len(X) or 1, step))
        return np.concatenate([block @ self.weights_ for block in blocks]) + self.intercept_

    def to_graph(self, graph: Graph, x: Value) -> Value:
        # With u = [z, 1], the exponent -|z - c|² / 2 is u · [c, (1 - |c|²) / 2] - |u|² / 2: a single Gemm.
        origin = self.centres_.mean(axis=0)
        z = x.scaled(1 / self.width_, -origin / self.width_)
        centres = (self.centres_ - origin) / self.width_
        matrix = np.vstack([centres.T, (1 - (centres**2).sum(axis=1)) / 2]).astype(graph.dtype)
        u = _with_ones(graph, z, len(origin))
        squares = graph.op("ReduceSumSquare", u, np.array([1], dtype=np.int64))
        # Not Gemm's own beta, with which ONNX Runtime would copy the matrix for a single row.
        halves = graph.op("Mul", squares, np.array(-0.5, dtype=graph.dtype))
        kernel = graph.op("Exp", graph.op("Gemm", u, matrix, halves))
        return Value(kernel, graph.dtype, self.weights_, offset=self.intercept_)


def _with_ones(graph: Graph, z: Value, columns: int) -> str:
    if columns <= WIDEST_PRODUCT:
        # One small product scales, centres and appends the 1, in place of three nodes.
        return graph.working(z.times(np.eye(columns, columns + 1)).scaled(1.0, np.eye(columns + 1)[-1]))
    pads = np.array([0, 0, 0, 1], dtype=np.int64)
    return graph.op("Pad", graph.working(z), pads, np.array(1, dtype=graph.dtype))
