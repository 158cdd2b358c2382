"""Low-rank Gaussian process regression, with an RBF kernel and a given trend."""

from typing import Self

import numpy as np
from scipy.linalg import lapack

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.kernel import KernelModel, rbf, rough_rbf, usual_width
from softgauge_trainer.numerics.series import autocorrelation_time, changes

PENALTIES = np.logspace(-5, 4, 37)[:, None]
CANDIDATES = 3
"""Rows drawn for each centre. Pivoted Cholesky keeps those that the others describe worst."""


class GaussianProcess(KernelModel):
    """The subset-of-regressors approximation, on up to `centres` rows.

    Its penalty maximises the evidence, counting only as many rows as the errors' autocorrelation leaves.
    Errors slower than `drift` rows are mostly left unexplained.
    """

    def __init__(
        self, width: float | None = None, centres: int = 200, drift: float = 0, seed: int = 0
    ) -> None:
        self.width = width
        self.centres = centres
        self.drift = drift
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        self.learn(X, np.zeros(len(y)), y)

    def learn(self, Z: Floats, trend: Floats, y: Floats) -> Self:
        """`predict` then gives the kernel's part. The trend's is `slope_` times the trend."""
        self.width_, self.n_features_in_ = self.width or usual_width(Z), Z.shape[1]
        whitening = self._choose_centres(Z)
        design = np.vstack([rough_rbf(self.centres_, Z, self.width_), trend]).T
        A, target = changes(design, self.drift), changes(y, self.drift)
        values, vectors = np.linalg.eigh(whitening @ (A.T @ A) @ whitening.T)
        values, vectors = np.maximum(values, 0), whitening.T @ vectors
        link = target @ A @ vectors
        misfit = np.maximum(target @ target - (link**2 / (values + PENALTIES)).sum(axis=1), 1e-12)
        complexity = np.log1p(values / PENALTIES).sum(axis=1)
        repeats = 1.0
        for _ in range(3):
            costs = len(y) / repeats * np.log(misfit) + complexity
            weights = vectors @ (link / (values + PENALTIES[costs.argmin()]))
            repeats = autocorrelation_time(target - A @ weights) ** 0.85
        self.repeats_, self.costs_ = repeats, (len(y) * np.log(misfit), complexity)
        self.slope_, self.weights_ = float(weights[-1]), weights[:-1]
        self.intercept_ = float(y.mean() - design.mean(axis=0) @ weights)
        return self

    def cost(self, repeats: float) -> float:
        """Twice the negative log evidence at the best penalty, if `repeats` rows count as one."""
        misfit, complexity = self.costs_
        return float((misfit / repeats + complexity).min())

    def gradients(self, Z: Floats) -> Floats:
        pulls = rough_rbf(Z, self.centres_, self.width_) * self.weights_
        return (pulls @ self.centres_ - pulls.sum(axis=1)[:, None] * Z) / self.width_**2

    def _choose_centres(self, Z: Floats) -> Floats:
        """Returns the matrix that gives their weights, and the trend's, a standard normal prior."""
        drawn = Z[np.random.default_rng(self.seed).permutation(len(Z))[: CANDIDATES * self.centres]]
        triangle, order, rank, _ = lapack.dpstrf(rbf(drawn, drawn, self.width_).T, tol=1e-6, lower=1)
        count = min(rank, self.centres)
        self.centres_, whitening = drawn[order[:count] - 1], np.eye(count + 1)
        whitening[:-1, :-1] = lapack.dtrtri(np.tril(triangle[:count, :count]), lower=1)[0]
        return whitening
