"""A kernel model that learns its own distance, on top of linear dynamics."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.auto.drift import changes, redundancy
from softgauge_trainer.auto.dynamic import DynamicRidge
from softgauge_trainer.models import Affine, Blend
from softgauge_trainer.models.kernel import KernelModel, rbf
from softgauge_trainer.models.nystroem import Nystroem
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.scaled import spread

METRIC_ROUNDS = 3
METRIC_ROWS, METRIC_CENTRES = 2500, 150
MOST_ROWS, MOST_CENTRES = 8000, 400
MOST_DIRECTIONS = 24
WIDTHS = (0.5, 1.0, 2.0)
ROUND = 0.1
TEMPER = 1.0
LINEAR = 1.0
POWER = 0.5


class _Expansion(KernelModel):
    """Gaussian process regression with an RBF kernel and a linear term, its noise chosen by the evidence."""

    def __init__(self, width: float, centres: int, drift: float, seed: int) -> None:
        self.width = width
        self.centres = centres
        self.drift = drift
        self.seed = seed

    def learn(self, Z: Floats, linear: Floats, y: Floats, repeats: float | None = None) -> "_Expansion":
        basis = Nystroem(Z, self.width, self.centres, self.seed).grow(self.centres)
        design = np.column_stack([basis.features, linear])
        A, target = changes(design, self.drift), changes(y, self.drift)
        values, vectors = np.linalg.eigh(A.T @ A)
        values, link = np.maximum(values, 0), target @ A @ vectors
        penalties = np.logspace(-5, 4, 37)[:, None]
        misfit = np.maximum(target @ target - (link**2 / (values + penalties)).sum(axis=1), 1e-12)
        complexity = np.log1p(values / penalties).sum(axis=1)
        self.repeats_ = repeats or 1.0
        for _ in range(1 if repeats else 3):
            costs = len(y) / self.repeats_ * np.log(misfit) + complexity
            weights = vectors @ (link / (values + penalties[costs.argmin()]))
            self.repeats_ = repeats or redundancy(target - A @ weights) ** TEMPER
        self.cost_ = float(costs.min())
        rank = basis.features.shape[1]
        self.centres_, self.width_ = basis.centres, self.width
        self.weights_, self.slopes_ = basis.kernel_weights(weights[:rank]), weights[rank:]
        self.intercept_ = float(y.mean() - design.mean(axis=0) @ weights)
        self.n_features_in_ = Z.shape[1]
        return self

    def gradients(self, Z: Floats) -> Floats:
        pulls = rbf(Z, self.centres_, self.width_) * self.weights_
        return (pulls @ self.centres_ - pulls.sum(axis=1)[:, None] * Z) / self.width_**2


class MetricKernel(Regressor):
    """With many lags of many tags, plain distance means little. So distance is measured along the directions
    in which the fitted function changes, and the fit is repeated (a recursive feature machine).

    `linear` is fitted to the same rows already. Far from the data the kernel fades, and that trend remains.
    """

    def __init__(self, linear: DynamicRidge, seed: int = 0) -> None:
        self.linear = linear
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        mean, scale, unit = X.mean(axis=0), spread(X), float(spread(y))
        slope = self.linear.coef_ * scale / unit
        size = np.bincount(self.linear.groups, slope**2)[self.linear.groups]
        nearness = 1 / (1 + self.linear.delays) ** 2
        nearness /= np.bincount(self.linear.groups, nearness)[self.linear.groups]
        # To start: each input's linear response, and a little of every input for effects that no line shows.
        same = self.linear.groups[:, None] == self.linear.groups
        metric = np.outer(slope, slope) * same + np.diag(nearness * (size.mean() * ROUND + 1e-9))

        def sample(most: int) -> tuple[Floats, Floats, float]:
            rows = evenly(len(y), most)
            return (X[rows] - mean) / scale, y[rows] / unit, self.linear.drift * len(rows) / len(y)

        Z, target, drift = sample(METRIC_ROWS)
        for _ in range(METRIC_ROUNDS):
            projection = _projection(metric, Z)
            P = Z @ projection
            fit = _Expansion(1.0, METRIC_CENTRES, drift, self.seed).learn(
                P, LINEAR * Z @ slope[:, None], target
            )
            gradients = fit.gradients(P) @ projection.T + LINEAR * slope * fit.slopes_
            self.relevance_ = np.sqrt(np.mean(gradients**2, axis=0))
            learned = gradients.T @ gradients
            metric = _unit(learned, Z) + ROUND * _unit(metric, Z)

        projection = _projection(metric, Z)
        trend = LINEAR * Z @ slope[:, None]
        costs = [
            _Expansion(width, METRIC_CENTRES, drift, self.seed)
            .learn(Z @ projection, trend, target, fit.repeats_)
            .cost_
            for width in WIDTHS
        ]
        Z, target, drift = sample(MOST_ROWS)
        self.kernel_ = _Expansion(WIDTHS[int(np.argmin(costs))], MOST_CENTRES, drift, self.seed)
        self.kernel_.learn(Z @ projection, LINEAR * Z @ slope[:, None], target)
        self.unit_ = unit
        self.projection_ = Affine(projection / scale[:, None], -(mean / scale) @ projection)
        trend_slope = LINEAR * self.kernel_.slopes_[0] * slope / scale * unit
        self.trend_ = Affine(trend_slope, -mean @ trend_slope)

    def _parts(self) -> Blend:
        return Blend([_Projected(self.projection_, self.kernel_), self.trend_], [self.unit_, 1.0])

    def _predict(self, X: Floats) -> Floats:
        return self._parts().predict(X)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return self._parts().to_graph(graph, x)


class _Projected:
    def __init__(self, projection: Affine, kernel: KernelModel) -> None:
        self._projection, self._kernel = projection, kernel

    def predict(self, X: Floats) -> Floats:
        return self._kernel._predict(self._projection.predict(X))

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return self._kernel.to_graph(graph, self._projection.to_graph(graph, x))


def _unit(metric: Floats, Z: Floats) -> Floats:
    return metric / (np.sum((Z.T @ Z) * metric) / len(Z) or 1.0)


def _projection(metric: Floats, Z: Floats) -> Floats:
    """Features x directions, such that the rows' mean square distance from their centre is 1."""
    values, vectors = np.linalg.eigh(metric)
    root = vectors * np.sqrt(np.maximum(values, 0))
    variances, turns = np.linalg.eigh(root.T @ (Z.T @ Z / len(Z)) @ root)
    kept = np.flatnonzero(variances >= 1e-5 * variances[-1])[-MOST_DIRECTIONS:]
    variances = np.maximum(variances[kept], 1e-300)
    wanted = variances**POWER
    return root @ turns[:, kept] * np.sqrt(wanted / wanted.sum() / variances)
