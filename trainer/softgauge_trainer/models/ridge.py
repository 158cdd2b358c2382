"""Linear regression with a penalty on the weights, and the sums from which it is solved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor


@dataclass(frozen=True)
class Moments:
    """Sums over rows. They add and subtract, so folds and long histories need only one pass."""

    count: int
    x: Floats
    y: float
    xx: Floats
    xy: Floats

    @classmethod
    def of(cls, X: Floats, y: Floats) -> Self:
        return cls(len(y), X.sum(axis=0), float(y.sum()), X.T @ X, X.T @ y)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*(mine - vars(other)[name] for name, mine in vars(self).items()))

    def centred(self) -> tuple[Floats, Floats]:
        """`xx` and `xy` about the means."""
        mean = self.x / self.count
        return self.xx - np.outer(self.x, mean), self.xy - self.y * mean


class RidgePath:
    """The ridge solution for any penalty, from one eigendecomposition."""

    def __init__(self, moments: Moments, intercept: bool = True) -> None:
        xx, xy = moments.centred() if intercept else (moments.xx, moments.xy)
        values, vectors = np.linalg.eigh(xx)
        # Directions in which the inputs never moved, as between duplicate tags, get no weight.
        moved = values > 1e-14 * len(values) * values[-1]
        self._values, self._vectors = values[moved], vectors[:, moved]
        self._projected = xy @ self._vectors
        self._moments = moments if intercept else None

    def solve(self, alpha: float) -> tuple[Floats, float]:
        """The weights and the intercept."""
        weights = self._vectors @ (self._projected / (self._values + alpha))
        if (sums := self._moments) is None:
            return weights, 0.0
        return weights, float(sums.y - sums.x @ weights) / sums.count


class Linear(Regressor):
    """A model whose fit leaves `coef_` [F] and `intercept_`."""

    coef_: Floats
    intercept_: float

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.intercept_

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return x.times(self.coef_).scaled(1.0, self.intercept_)


class Mean(Linear):
    """The mean of the target, whatever the inputs."""

    def _fit(self, X: Floats, y: Floats) -> None:
        self.coef_, self.intercept_ = np.zeros(X.shape[1]), float(y.mean())


class Ridge(Linear):
    """Minimises `|y - X w - b|² + alpha |w|²`."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _fit(self, X: Floats, y: Floats) -> None:
        mean = X.mean(axis=0)
        self.coef_, _ = RidgePath(Moments.of(X - mean, y - y.mean())).solve(self.alpha)
        self.intercept_ = float(y.mean() - mean @ self.coef_)
