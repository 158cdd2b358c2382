"""Low-rank Gaussian process regression, with an RBF kernel and a given trend."""

from typing import Self

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.kernel import KernelModel, rbf
from softgauge_trainer.models.nystroem import Nystroem
from softgauge_trainer.numerics.series import autocorrelation_time, changes

PENALTIES = np.logspace(-5, 4, 37)[:, None]


class GaussianProcess(KernelModel):
    """Its penalty maximises the evidence, with `repeats` rows counting as one. If 0, the errors tell.

    `predict` gives the kernel's part. The trend's is `slope_` times the trend.
    """

    def __init__(self, width: float, centres: int, drift: float, repeats: float, seed: int) -> None:
        self.width = width
        self.centres = centres
        self.drift = drift
        self.repeats = repeats
        self.seed = seed

    def learn(self, Z: Floats, trend: Floats, y: Floats) -> Self:
        basis = Nystroem(Z, self.width, self.centres, self.seed).grow(self.centres)
        design = np.column_stack([basis.features, trend])
        A, target = changes(design, self.drift), changes(y, self.drift)
        values, vectors = np.linalg.eigh(A.T @ A)
        values, link = np.maximum(values, 0), target @ A @ vectors
        misfit = np.maximum(target @ target - (link**2 / (values + PENALTIES)).sum(axis=1), 1e-12)
        complexity = np.log1p(values / PENALTIES).sum(axis=1)
        self.repeats_ = self.repeats or 1.0
        for _ in range(1 if self.repeats else 3):
            costs = len(y) / self.repeats_ * np.log(misfit) + complexity
            weights = vectors @ (link / (values + PENALTIES[costs.argmin()]))
            self.repeats_ = self.repeats or autocorrelation_time(target - A @ weights) ** 0.85
        self.cost_, self.slope_ = float(costs.min()), float(weights[-1])
        self.centres_, self.width_, self.weights_ = (
            basis.centres,
            self.width,
            basis.kernel_weights(weights[:-1]),
        )
        self.intercept_ = float(y.mean() - design.mean(axis=0) @ weights)
        self.n_features_in_ = Z.shape[1]
        return self

    def gradients(self, Z: Floats) -> Floats:
        pulls = rbf(Z, self.centres_, self.width_) * self.weights_
        return (pulls @ self.centres_ - pulls.sum(axis=1)[:, None] * Z) / self.width_**2
