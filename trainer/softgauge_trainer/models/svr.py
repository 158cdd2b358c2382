"""ε-support vector regression with an RBF kernel."""

import warnings

import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from softgauge_edge.arrays import Floats
from softgauge_export.sensor import parity_bound
from softgauge_trainer.models.kernel import KernelModel, rbf, usual_width
from softgauge_trainer.models.nystroem import Nystroem

PRECOMPUTED_ROWS = 8000
"""The kernel matrix of this many rows takes 0.5 GB."""
MOST_STEPS_PER_ROW = 100
CHEAP_VECTORS = 1000
MOST_KEPT = 2000


class SVR(KernelModel):
    """Solved by libsvm. Errors under `epsilon` cost nothing; `width` defaults to the spread of the rows.

    With `compress`, over 1,000 support vectors give way to at most half as many, if that moves no training
    row's estimate by more than an exported graph may differ from its model.
    """

    def __init__(
        self, C: float = 1.0, width: float | None = None, epsilon: float = 0.1, compress: bool = False
    ) -> None:
        self.C = C
        self.width = width
        self.epsilon = epsilon
        self.compress = compress

    def _fit(self, X: Floats, y: Floats) -> None:
        self.width_ = self.width or usual_width(X)
        solver = svm.SVR(
            C=self.C,
            epsilon=self.epsilon,
            gamma=0.5 / self.width_**2,
            cache_size=500,
            # At a very large C the last digits take hours, and change no estimate that matters.
            max_iter=MOST_STEPS_PER_ROW * max(len(X), 1000),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if len(X) <= PRECOMPUTED_ROWS:
                # One matrix product is much quicker than libsvm's kernel, taken pair by pair.
                solver.set_params(kernel="precomputed").fit(rbf(X, X, self.width_), y)
            else:
                solver.fit(X - X.mean(axis=0), y)
        self.intercept_ = float(solver.intercept_[0])
        if len(solver.support_):
            self.centres_, self.weights_ = X[solver.support_], solver.dual_coef_[0].copy()
        else:
            self.centres_, self.weights_ = X[:1].copy(), np.zeros(1)
        if self.compress and len(self.centres_) > CHEAP_VECTORS:
            self._compress(X, y)

    def _compress(self, X: Floats, y: Floats) -> None:
        """Projects the function onto a few of its vectors. It happens here, so that what is tested runs."""
        whole = self.centres_, self.weights_
        estimates = self._predict(X)
        bound = parity_bound(float(y.std()), float(np.sqrt(np.mean((estimates - y) ** 2))))
        most = min(len(self.centres_) // 2, MOST_KEPT)
        basis = Nystroem(self.centres_, self.width_, most)
        for count in (most // 8, most // 4, most // 2, most):
            basis.grow(count)
            self.centres_, self.weights_ = basis.centres, basis.kernel_weights(whole[1] @ basis.features)
            if np.abs(self._predict(X) - estimates).max() <= bound:
                return
        self.centres_, self.weights_ = whole
