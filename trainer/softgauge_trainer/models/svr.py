"""ε-support vector regression with an RBF kernel."""

import warnings

import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from softgauge_edge.arrays import Floats
from softgauge_trainer.models.kernel import KernelModel, rbf, usual_width

PRECOMPUTED_ROWS = 8000
"""The kernel matrix of this many rows takes 0.5 GB."""
MOST_STEPS_PER_ROW = 100


class SVR(KernelModel):
    """Solved by libsvm. Errors under `epsilon` cost nothing; `width` defaults to the spread of the rows."""

    def __init__(self, C: float = 1.0, width: float | None = None, epsilon: float = 0.1) -> None:
        self.C = C
        self.width = width
        self.epsilon = epsilon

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
