"""Models made of other models. Parts may be fitted already; like a Pipeline, `fit` refits them in place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value


class Columns(RegressorMixin, BaseEstimator):
    """Gives `model` some of the columns. The others may hold anything, NaN included."""

    def __init__(self, model: Any, indices: Sequence[int] | Ints) -> None:
        self.model = model
        self.indices = indices

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.model.fit(np.take(X, self.indices, axis=1), y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return self.model.predict(np.take(X, self.indices, axis=1))

    def to_graph(self, graph: Graph, x: Value) -> Value | None:
        indices = np.asarray(self.indices, dtype=np.int64)
        return self.model.to_graph(graph, Value(graph.op("Gather", graph.exact(x), indices, axis=1)))


class Bounded(RegressorMixin, BaseEstimator):
    """Holds the estimate between `low` and `high`, so that inputs which disagree cannot give a wild one."""

    def __init__(self, model: Any, low: float, high: float) -> None:
        self.model = model
        self.low = low
        self.high = high

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.model.fit(X, y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return np.clip(self.model.predict(X), self.low, self.high)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        value = graph.exact(self.model.to_graph(graph, x))
        return Value(graph.op("Clip", value, np.array(float(self.low)), np.array(float(self.high))))


class Blend(RegressorMixin, BaseEstimator):
    """The weighted sum of several models' estimates."""

    def __init__(self, models: Sequence[Any], weights: Sequence[float] | Floats) -> None:
        self.models = models
        self.weights = weights

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        for model in self.models:
            model.fit(X, y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return np.asarray(self.weights) @ np.array([model.predict(X) for model in self.models])

    def to_graph(self, graph: Graph, x: Value) -> Value:
        terms, offset = [], 0.0
        for model, weight in zip(self.models, self.weights, strict=True):
            if (value := model.to_graph(graph, x)) is None:
                raise ValueError("A just-in-time model is finished outside the graph, and cannot be blended")
            offset += weight * value.offset
            terms.append(graph.exact(replace(value.scaled(float(weight)), offset=0.0)))
        return Value(graph.op("Sum", *terms), offset=offset)


class Affine(BaseEstimator):
    """`X @ matrix + offset`, with nothing to learn: [N, K] from a matrix [F, K], or [N] from a vector [F]."""

    def __init__(self, matrix: ArrayLike, offset: ArrayLike) -> None:
        self.matrix = matrix
        self.offset = offset

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return np.asarray(X, dtype=np.float64) @ np.asarray(self.matrix) + np.asarray(self.offset)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        product = x.times(np.asarray(self.matrix, dtype=np.float64))
        return product.scaled(1.0, np.asarray(self.offset, dtype=np.float64))
