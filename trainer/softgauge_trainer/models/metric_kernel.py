"""A kernel model that learns its own distance, on top of linear dynamics."""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models import Affine, Blend
from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.gaussian_process import GaussianProcess
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.scaled import spread

MOST_DIRECTIONS = 12
CARRIED = 0.2
"""The share of the last distance that stays in the next, so that no direction is lost for good."""
EVENNESS = 0.75
"""A direction's extent is its effect to this power: weak ones count for more than their due."""


@dataclass(frozen=True)
class Effort:
    rounds: int
    widths: tuple[float, ...]
    trial_rows: int
    trial_centres: int
    rows: int
    centres: int


QUICK = Effort(1, (0.8,), 1500, 80, 2500, 120)
FULL = Effort(2, (0.4, 0.7, 1.2, 2.2), 2500, 150, 12_000, 400)


class MetricKernel(Regressor):
    """With many lags of many tags, plain distance means little. So distance is measured along the directions
    in which the fitted function changes, and the fit is repeated (a recursive feature machine).

    `linear` is fitted to the same rows already. Far from the data the kernel fades, and that trend remains.
    """

    def __init__(self, linear: ARDRidge, effort: Effort = FULL, seed: int = 0) -> None:
        self.linear = linear
        self.effort = effort
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        effort, mean, scale, unit = self.effort, X.mean(axis=0), spread(X), float(spread(y))
        slope = self.linear.coef_ * scale / unit

        def fit(
            count: int, projection: Floats, width: float, centres: int, repeats: float = 0
        ) -> GaussianProcess:
            rows = evenly(len(y), count)
            Z, drift = (X[rows] - mean) / scale, self.linear.drift * len(rows) / len(y)
            process = GaussianProcess(width, centres, drift, repeats, self.seed)
            return process.learn(Z @ projection, Z @ slope, y[rows] / unit)

        Z = (X[evenly(len(y), effort.trial_rows)] - mean) / scale
        covariance, metric = Z.T @ Z / len(Z), self._first_metric(slope)
        for _ in range(effort.rounds):
            projection = _projection(metric, covariance, 2 * MOST_DIRECTIONS)
            trial = fit(effort.trial_rows, projection, 1.0, effort.trial_centres)
            gradients = trial.gradients(Z @ projection) @ projection.T + trial.slope_ * slope
            self.relevance_ = np.sqrt(np.mean(gradients**2, axis=0))
            metric = _unit(gradients.T @ gradients, covariance) + CARRIED * _unit(metric, covariance)

        projection = _projection(metric, covariance, MOST_DIRECTIONS)

        def cost(width: float) -> float:
            return fit(effort.trial_rows, projection, width, effort.trial_centres, trial.repeats_).cost_

        width = min(effort.widths, key=cost) if len(effort.widths) > 1 else effort.widths[0]
        process = fit(effort.rows, projection, width, effort.centres)
        curve = _Projected(Affine(projection / scale[:, None], -(mean / scale) @ projection), process)
        trend = process.slope_ * slope / scale
        self._sum = Blend([curve, Affine(trend, -mean @ trend)], [unit, unit])

    def _first_metric(self, slope: Floats) -> Floats:
        """Each input's linear response, and a little of every input for the effects that no line shows."""
        groups = self.linear.groups
        nearness = 1 / (1 + self.linear.delays) ** 2
        nearness /= np.bincount(groups, nearness)[groups]
        usual = np.mean(np.bincount(groups, slope**2))
        return np.outer(slope, slope) * (groups[:, None] == groups) + np.diag(
            nearness * (CARRIED * usual + 1e-9)
        )

    def _predict(self, X: Floats) -> Floats:
        return self._sum.predict(X)

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return self._sum.to_graph(graph, x)


@dataclass(frozen=True)
class _Projected:
    projection: Affine
    process: GaussianProcess

    def predict(self, X: Floats) -> Floats:
        return self.process.predict(self.projection.predict(X))

    def to_graph(self, graph: Graph, x: Value) -> Value:
        return self.process.to_graph(graph, self.projection.to_graph(graph, x))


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
