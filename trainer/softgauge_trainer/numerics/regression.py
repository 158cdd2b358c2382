"""Least squares as a test of significance, for errors that may be alike from row to row."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.numerics.series import autocorrelation_time

ROWS_PER_SLOPE = 4


def slopes_and_evidence(X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Least squares on as many of the columns as the rows can bear: each one's slope, and its χ²."""
    Z, y, scales = standardised(X), y - y.mean(), X.std(axis=0)
    used = np.argsort(-np.abs(y @ Z), kind="stable")[: len(y) // ROWS_PER_SLOPE]
    used = used[Z[:, used].any(axis=0)]
    inverse = np.linalg.inv(Z[:, used].T @ Z[:, used] + 1e-6 * np.eye(len(used)))
    weights = inverse @ (y @ Z[:, used])
    left = y - Z[:, used] @ weights
    noise = left @ left / (len(y) - len(used) - 1) * autocorrelation_time(left)
    slopes, evidence = np.zeros((2, X.shape[1]))
    slopes[used], evidence[used] = weights / scales[used], weights**2 / (np.diag(inverse) * noise + 1e-300)
    return slopes, evidence
