"""A low-rank stand-in for the kernel matrix, built on a few rows chosen as centres."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.kernel import rbf

BATCH = 100
NEGLIGIBLE = 1e-9


class Nystroem:
    """A randomly pivoted Cholesky factor of the kernel matrix of `X`: `K ≈ features @ features.T`.

    Each row is drawn in proportion to how poorly the centres so far describe it, so a rare operating point
    gets a centre of its own, and a long steady stretch few.
    """

    def __init__(self, X: Floats, width: float, most: int, seed: int = 0) -> None:
        self._rows, self._width = X, width
        self._factor = np.empty((min(most, len(X)), len(X)))
        self._unexplained = np.ones(len(X))
        self._random = np.random.default_rng(seed)
        self._chosen: list[int] = []

    @property
    def centres(self) -> Floats:
        return self._rows[self._chosen]

    @property
    def features(self) -> Floats:
        """[N, M], for the rows of `X`."""
        return self._factor[: len(self._chosen)].T

    @property
    def complete(self) -> bool:
        """Whether the factor gives the kernel matrix but for rounding."""
        return not self._unexplained.any()

    def grow(self, count: int) -> "Nystroem":
        """Adds centres until there are `count`, or no more are of use."""
        count = min(count, len(self._factor))
        while (rank := len(self._chosen)) < count and not self.complete:
            odds = self._unexplained / self._unexplained.sum()
            drawn = self._random.choice(len(odds), min(BATCH, int(np.count_nonzero(odds))), False, odds)
            known = self._factor[:rank]
            rest = rbf(self._rows[drawn], self._rows, self._width) - known[:, drawn].T @ known
            # Equal but for rounding. With this, every batch yields a centre, however narrow the kernel.
            rest[np.arange(len(drawn)), drawn] = self._unexplained[drawn]
            # Rows drawn together may describe each other. Pivoting puts those last, and they are left out.
            triangle, order, useful, _ = lapack.dpstrf(rest[:, drawn], tol=NEGLIGIBLE, lower=1)
            useful = min(useful, count - rank)
            kept = order[:useful] - 1
            added = solve_triangular(triangle[:useful, :useful], np.eye(useful), lower=True) @ rest[kept]
            self._factor[rank : rank + useful] = added
            self._chosen += drawn[kept].tolist()
            self._unexplained -= np.einsum("ij,ij->j", added, added)
            self._unexplained[self._unexplained < 10 * NEGLIGIBLE] = 0.0
        return self

    def transform(self, X: Floats) -> Floats:
        """The features [N, M] of any rows."""
        kernel = rbf(X, self.centres, self._width)
        return solve_triangular(self.features[self._chosen], kernel.T, lower=True, check_finite=False).T

    def kernel_weights(self, coefficients: Floats) -> Floats:
        """The weights on the centres' kernels that equal these coefficients on the features."""
        return solve_triangular(self.features[self._chosen], coefficients, lower=True, trans="T")
