"""A kernel model that learns its own distance, on top of linear dynamics."""

import numpy as np
from sklearn.base import clone

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value
from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.gaussian_process import GaussianProcess
from softgauge_trainer.models.kernel import nearest_squares
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.scaled import spread

DIRECTIONS = 8
CARRIED = 0.2
"""The share of the last distance that stays in the next, so that no direction is lost for good."""
WIDTH_DOUBT = 8
"""What a width of a half or of two must gain in evidence, as twice its logarithm."""
EVENNESS = 0.75
"""A direction's extent is its effect to this power: weak ones count for more than their due."""
REACHED = 0.99
"""The share of the training rows that count as near enough to a centre."""
BEND = 0.6
"""Of the curve's standard deviation: its error for each unit of squared distance beyond those."""


class MetricKernel(Regressor):
    """With many lags of many tags, plain distance means little. So distance is measured along the directions
    in which the fitted function changes, and the fit is repeated (a recursive feature machine).

    Far from the data the kernel fades, and the trend of `linear` remains. The final fit is to at most `rows`.
    """

    def __init__(
        self,
        linear: ARDRidge | None = None,
        rows: int = 8000,
        centres: int = 240,
        rounds: int = 2,
        widths: tuple[float, ...] = (0.5, 1.0, 2.0),
        seed: int = 0,
    ) -> None:
        self.linear = linear
        self.rows = rows
        self.centres = centres
        self.widths = widths
        self.rounds = rounds
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        linear = clone(self.linear or ARDRidge()).fit(X, y)
        kept = evenly(len(y), self.rows)
        Z, self.unit_ = X[kept], float(spread(y))
        self.mean_, scale = Z.mean(axis=0), spread(Z)
        Z -= self.mean_
        Z /= scale
        slope, target = linear.coef_ * scale / self.unit_, y[kept] / self.unit_
        some = evenly(len(Z), max(self.rows // 4, 1200))
        sample, metric = Z[some], _first_metric(slope, *linear.layout(len(slope)))
        sampled = sample @ slope, target[some]

        def fit(
            points: Floats, trend: Floats, aim: Floats, centres: int, width: float = 1.0
        ) -> GaussianProcess:
            process = GaussianProcess(width, centres, linear.drift * len(points) / len(y), self.seed)
            return process.learn(points, trend, aim)

        covariance = np.atleast_2d(np.cov(sample.T))
        few = max(self.centres // 2, min(self.centres, 80))
        for _ in range(self.rounds):
            projection = _projection(metric, covariance, 2 * DIRECTIONS)
            points = sample @ projection
            trial = fit(points, *sampled, few)
            gradients = trial.gradients(points) @ projection.T + trial.slope_ * slope
            self.relevance_ = np.sqrt(np.mean(gradients**2, axis=0))
            metric = _unit(gradients.T @ gradients, covariance) + CARRIED * _unit(metric, covariance)

        projection = _projection(metric, covariance, DIRECTIONS)
        points = sample @ projection

        def cost(width: float) -> float:
            process = fit(points, *sampled, few, width)
            return process.cost(trial.repeats_) + WIDTH_DOUBT * np.log2(width) ** 2

        width = min(self.widths, key=cost) if len(self.widths) > 1 else self.widths[0]
        self.process_ = fit(Z @ projection, Z @ slope, target, self.centres, width)
        self.projection_ = projection / scale[:, None]
        self.coef_ = self.process_.slope_ * linear.coef_
        self.intercept_ = self.process_.intercept_ * self.unit_ - self.mean_ @ self.coef_
        self.process_.intercept_ = 0.0
        self._learn_reach(points)

    def _learn_reach(self, points: Floats) -> None:
        self.reach_ = float(np.quantile(nearest_squares(points, self.process_.centres_), REACHED))
        self.bend_ = BEND * self.unit_ * float(self.process_.predict_unchecked(points).std())

    def extrapolation(self, X: Floats) -> Floats:
        """How far off the curve may be for want of data. It is negative where there are enough.

        As the remainder of a Taylor series does, it grows with the square of the distance.
        """
        squares = nearest_squares((X - self.mean_) @ self.projection_, self.process_.centres_)
        return self.bend_ * (squares - self.reach_)

    def _predict(self, X: Floats) -> Floats:
        curve = self.process_.predict_unchecked((X - self.mean_) @ self.projection_)
        return self.unit_ * curve + X @ self.coef_ + self.intercept_

    def to_graph(self, graph: Graph, x: Value) -> Value:
        curve = self.process_.to_graph(graph, x.scaled(1.0, -self.mean_).times(self.projection_))
        both = graph.op("Add", graph.exact(curve.scaled(self.unit_)), graph.exact(x.times(self.coef_)))
        return Value(both, offset=self.intercept_)


def _first_metric(slope: Floats, groups: Ints, delays: Floats) -> Floats:
    """Each input's linear response, and a little of every input for the effects that no line shows."""
    nearness = 1 / (1 + delays) ** 2
    nearness /= np.bincount(groups, nearness)[groups]
    usual = np.mean(np.bincount(groups, slope**2))
    return np.outer(slope, slope) * (groups[:, None] == groups) + np.diag(nearness * (CARRIED * usual + 1e-9))


def _unit(metric: Floats, covariance: Floats) -> Floats:
    return metric / (np.sum(covariance * metric) or 1.0)


def _projection(metric: Floats, covariance: Floats, most: int) -> Floats:
    """Features x directions, such that the rows' mean square distance from their centre is 1."""
    values, vectors = np.linalg.eigh(metric)
    root = (vectors * np.sqrt(np.maximum(values, 0)))[:, -4 * most :]
    variances, turns = np.linalg.eigh(root.T @ covariance @ root)
    variances = np.maximum(variances, 1e-200)
    kept = np.flatnonzero(variances >= 1e-5 * variances[-1])[-most:]
    wanted = variances[kept] ** EVENNESS
    return root @ turns[:, kept] * np.sqrt(wanted / wanted.sum() / variances[kept])
