"""The kernel extreme learning machine and the least-squares SVM: kernel ridge without and with a bias."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.models.kernel import KernelModel, rbf, usual_width
from softgauge_trainer.models.nystroem import Nystroem
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.models.ridge import Moments, RidgePath

CHEAP_ROWS = 2000
EXACT_ROWS = 12_000
"""The kernel matrix of this many rows takes 1.2 GB."""
CANDIDATE_ROWS = 25_000
FIRST_CENTRES = 500
MOST_CENTRES = 2000
MOST_WORK = 1e11
"""Rows × centres²."""
SETTLED = 0.03


class KELM(KernelModel):
    """`f(x) = k(x)ᵀ (I/C + K)⁻¹ y`, with an RBF kernel. `width` defaults to the spread of the rows.

    Up to 2,000 rows the solution is exact. Beyond, it is low-rank: the centres double until that moves the
    estimates by less than 3 % of their error. If they never settle, the exact solution is taken where
    memory allows. `centres` fixes their number instead; as many as there are rows is exact.
    """

    _bias = False

    def __init__(
        self, C: float = 10.0, width: float | None = None, centres: int | None = None, seed: int = 0
    ) -> None:
        self.C = C
        self.width = width
        self.centres = centres
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        self.width_ = self.width or usual_width(X)
        if len(X) <= (self.centres or CHEAP_ROWS):
            self._fit_exact(X, y)
            return
        settled = self._fit_low_rank(X, y)
        if not settled and self.centres is None and len(X) <= EXACT_ROWS:
            self._fit_exact(X, y)

    def _fit_exact(self, X: Floats, y: Floats) -> None:
        system = rbf(X, X, self.width_)
        np.fill_diagonal(system, 1 + 1 / self.C)
        try:
            # The transpose is in the order that LAPACK factors in place.
            factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError as error:
            raise InputError(
                f"With C = {self.C:g} and width = {self.width_:g} the kernel's equations cannot be solved. "
                "Lower C, or leave both to be tuned."
            ) from error
        for_y, for_ones = cho_solve(factor, np.column_stack([y, np.ones(len(y))]), check_finite=False).T
        self.intercept_ = float(for_y.sum() / for_ones.sum()) if self._bias else 0.0
        self.centres_, self.weights_ = X.copy(), for_y - self.intercept_ * for_ones

    def _fit_low_rank(self, X: Floats, y: Floats) -> bool:
        most = self.centres or int(np.clip(np.sqrt(MOST_WORK / len(X)), FIRST_CENTRES, MOST_CENTRES))
        candidates = evenly(len(X), max(CANDIDATE_ROWS, most))
        basis = Nystroem(X[candidates], self.width_, most, self.seed)
        count, before = self.centres or FIRST_CENTRES, np.full(len(candidates), np.inf)
        while True:
            basis.grow(count)
            moments = Moments.of(basis.features, y[candidates])
            coefficients, intercept = self._solve(moments, len(candidates) / len(X))
            estimates = basis.features @ coefficients + intercept
            moved, error = np.linalg.norm(estimates - before), np.linalg.norm(estimates - y[candidates])
            settled = basis.complete or bool(moved <= SETTLED * error)
            if settled or count >= most:
                break
            count, before = 2 * count, estimates
        others = np.setdiff1d(np.arange(len(X)), candidates)
        for start in range(0, len(others), 5000):
            rows = others[start : start + 5000]
            moments += Moments.of(basis.transform(X[rows]), y[rows])
        if len(others):
            coefficients, intercept = self._solve(moments, 1.0)
        self.centres_, self.weights_ = basis.centres, basis.kernel_weights(coefficients)
        self.intercept_ = intercept
        return settled

    def _solve(self, moments: Moments, share: float) -> tuple[Floats, float]:
        """On a share of the rows, the same share of the penalty keeps the balance between the two."""
        return RidgePath(moments, self._bias).solve(share / self.C)


class LSSVM(KELM):
    """The least-squares SVM: a KELM with a bias that is not penalised."""

    _bias = True
