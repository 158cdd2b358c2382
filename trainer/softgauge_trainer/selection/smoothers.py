"""Estimates of `m(S) = E[y | S]` on standardised inputs.

Each row is estimated without itself and without the `gap` rows on either side. Rows close in time are
alike in every slow tag, so with them in the fit any slow tag would seem to explain the target.
"""

from collections.abc import Iterator

import numpy as np

from softgauge_edge.arrays import Floats

_BLOCK = 128
_PRIOR_ROWS = 1.0


def reference_bandwidth(rows: int, inputs: int) -> float:
    return float((4 / (inputs + 2) / rows) ** (1 / (inputs + 4)))


def kernel_mean(X: Floats, Y: Floats, gap: int) -> Floats:
    """The kernel conditional expectation of each column of `Y` [rows, columns], which may hold NaN."""
    known = np.isfinite(Y)
    terms = np.hstack([np.where(known, Y, 0), known])
    sums = _kernel_sums(_whiten(X) / reference_bandwidth(*X.shape), terms, gap)
    sums += 1e-9 * terms.mean(axis=0)  # A row with no neighbours gets the mean.
    totals, weights = np.hsplit(sums, 2)
    return totals / np.maximum(weights, 1e-300)


def distant_taylor(X: Floats, y: Floats, gap: int) -> Floats:
    """First-order Taylor steps from the rows nearby, each with a slope taken from all other rows.

    A row's slope is the least-squares plane through it. That weights each secant by its squared length,
    so distant rows count most.
    """
    X, mean = _whiten(X), y.mean()
    y = y - mean
    normal = np.eye(X.shape[1]) + X[:, :, None] * X[:, None, :]
    slopes = np.linalg.solve(normal, (X.T @ y / len(y) + X * y[:, None])[..., None])[..., 0]
    planes = kernel_mean(X, np.column_stack([y - (slopes * X).sum(axis=1), slopes]), gap)
    return mean + planes[:, 0] + (planes[:, 1:] * X).sum(axis=1)


def local_taylor(X: Floats, y: Floats, gap: int, bandwidths: Floats) -> Floats:
    """Local linear fits. An input with an infinite bandwidth has the same slope all along its range."""
    design = np.column_stack([np.ones(len(X)), X])
    size = design.shape[1]
    left, right = np.triu_indices(size)
    terms = np.hstack([design[:, left] * design[:, right], design * y[:, None]])
    running = np.vstack([np.zeros(terms.shape[1]), terms.cumsum(axis=0)])
    rows = np.arange(len(X))
    sums = running[-1] - running[np.minimum(rows + gap + 1, len(X))] + running[np.maximum(rows - gap, 0)]
    curved = np.isfinite(bandwidths)
    if curved.any():
        # A little of every row joins each fit, so where rows are scarce it tends to the global plane.
        sums *= _PRIOR_ROWS * size / len(X)
        sums += _kernel_sums(X[:, curved] / bandwidths[curved], terms, gap)
    place = np.empty((size, size), dtype=np.int64)
    place[left, right] = place[right, left] = np.arange(len(left))
    normal = sums[:, place] + 1e-9 * sums[:, :1, None] * np.eye(size)
    planes = np.linalg.solve(normal, sums[:, len(left) :, None])[..., 0]
    margin = np.ptp(y) / 2
    return np.clip((planes * design).sum(axis=1), y.min() - margin, y.max() + margin)


def _whiten(X: Floats) -> Floats:
    centred = X - X.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(X))
    return centred @ axes / np.sqrt(np.maximum(variances, 1e-9))


def _kernel_sums(points: Floats, terms: Floats, gap: int) -> Floats:
    return np.vstack([weights @ terms for weights in _weights(points, gap)])


def _weights(points: Floats, gap: int) -> Iterator[Floats]:
    """Gaussian weights of unit bandwidth, in blocks of rows that fit the processor's cache."""
    half, ones = (points**2).sum(axis=1) / 2, np.ones(len(points))
    left = np.column_stack([points, -half, ones]).astype(np.float32)
    right = np.vstack([points.T, ones, -half]).astype(np.float32)
    for start in range(0, len(points), _BLOCK):
        weights = np.exp(np.maximum(left[start : start + _BLOCK] @ right, -60)).astype(float)
        for row, line in enumerate(weights, start):
            line[max(row - gap, 0) : row + gap + 1] = 0
        yield weights
