"""Least squares with autoregressive errors: the prediction-error method for a linear model."""

import numpy as np
from scipy.linalg import convolution_matrix
from scipy.ndimage import uniform_filter1d

from softgauge_edge.arrays import Floats, Ints

WINDOWS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24, 40, 72, 128)
"""An error is predicted from the sums of so many errors before it."""
FILTERED_ROWS = 64
AFTER_GAP, LOCAL_ROWS, BLOCKS, OUTLIER = 4, 41, 20, 6.0


class NoiseModel:
    """Of the errors at `ticks`. Rows weigh less where the errors are large, as on a ramp."""

    def __init__(self, ticks: Ints, timed: bool) -> None:
        self._windows = np.array([width for width in WINDOWS if timed and 30 * width < len(ticks)], dtype=int)
        self._kernel = np.array([1.0, -0.9] if len(self._windows) else [1.0])
        gaps = np.r_[True, np.diff(ticks) > 1.5 * np.median(np.diff(ticks))]
        self._usable = np.convolve(gaps, np.ones(AFTER_GAP))[: len(ticks)] == 0
        if self._usable.mean() < 0.5 or not timed:
            self._usable = np.arange(len(ticks)) >= timed
        self._weights = self._usable.astype(float)
        self.past = np.zeros((len(ticks), 0))
        """The noise model's own regressors, to stand beside whitened ones."""

    def whiten(self, X: Floats) -> Floats:
        """What is left of each column [rows, columns] when it is predicted as the errors are."""
        left = _filtered(X, self._kernel)
        left *= self._weights[:, None]
        return left

    def adjoint(self, Q: Floats) -> Floats:
        """`adjoint(Q).T @ X` is `Q.T @ whiten(X)`, which saves whitening a wide X."""
        return _filtered((Q * self._weights[:, None])[::-1], self._kernel)[::-1]

    def fit(self, errors: Floats) -> None:
        errors = errors - errors.mean()
        sums, rows = np.r_[0.0, errors.cumsum()], np.arange(len(errors))[:, None]
        past = sums[rows] - sums[np.maximum(rows - self._windows, 0)]
        weights = np.linalg.lstsq(past * self._weights[:, None], errors * self._weights)[0]
        lags = np.arange(self._windows.max(initial=0))[:, None]
        self._kernel = np.r_[1.0, -((lags < self._windows) @ weights)]
        self._weigh((errors - past @ weights) ** 2)
        self.past = past * self._weights[:, None]

    def _weigh(self, squares: Floats) -> None:
        kept = self._usable & (squares <= OUTLIER**2 * squares[self._usable].mean())
        local = uniform_filter1d(squares * kept, LOCAL_ROWS) / uniform_filter1d(kept + 1e-9, LOCAL_ROWS)
        usual = max(float(np.median(local[kept])), 1e-300)
        self._weights = kept * np.sqrt(usual / np.maximum(local, usual))


def _filtered(X: Floats, kernel: Floats) -> Floats:
    """Each column's causal convolution, by overlap and add. For a wide X, matrix products beat an FFT."""
    spill, total = len(kernel) - 1, np.zeros((len(X) + len(kernel), X.shape[1]))
    matrix = convolution_matrix(kernel, FILTERED_ROWS)
    for start in range(0, len(X), FILTERED_ROWS):
        block = X[start : start + FILTERED_ROWS]
        reach = len(block) + spill
        total[start : start + reach] += matrix[:reach, : len(block)] @ block
    return total[: len(X)]


def solve(X: Floats, Y: Floats, gram: Floats | None = None) -> Floats:
    """Least-squares weights, with just enough ridge for columns that repeat each other. `gram` is XᵀX."""
    gram = X.T @ X if gram is None else gram
    return np.asarray(np.linalg.solve(gram + np.diag(1e-8 * gram.diagonal() + 1e-200), X.T @ Y), float)


def standard_errors(X: Floats, errors: Floats, sums: Floats) -> Floats:
    """Of the weights' `sums` [columns, sums]: the larger of the plain and the block-robust estimates."""
    gram = X.T @ X
    influence = X @ np.linalg.solve(gram + np.diag(1e-12 * gram.diagonal() + 1e-200), sums)
    blocks = np.array([part.sum(axis=0) for part in np.array_split(influence * errors[:, None], BLOCKS)])
    plain = (influence**2).sum(axis=0) * np.mean(errors**2)
    return np.sqrt(np.maximum((blocks**2).sum(axis=0), plain) * len(X) / max(len(X) - X.shape[1], 1))
