"""Fits that are exact to within rounding, which all the signs of a leak rest on."""

from itertools import combinations_with_replacement

import numpy as np

from softgauge_edge.arrays import Floats, Ints

RECENT_ROWS, FITTED_ROWS, FEWEST_ROWS = 6000, 1000, 20
EXACT = 0.003
"""The share of the target's part in a formula that may go unexplained, beyond rounding."""
COARSEST = 0.1
"""The share that rounding may hide. Past it, any related tag would look exact."""


def updates(tag: Floats) -> Ints:
    """Rows at which the tag took a new value, thinned. A slow tag is only right at those."""
    rows = np.flatnonzero(np.abs(np.diff(tag)) > 0) + 1
    return rows[:: len(rows) // FITTED_ROWS + 1]


def correlation(first: Floats, second: Floats) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))


def monomials(Z: Floats, degree: int) -> Floats:
    factors = np.column_stack([np.ones(len(Z)), Z])
    powers = np.array(list(combinations_with_replacement(range(factors.shape[1]), degree)))
    return factors[:, powers].prod(axis=2)


def trimmed_fit(X: Floats, y: Floats) -> tuple[Floats, float]:
    """Least squares without the worst tenth of the rows, and a robust standard deviation of its errors."""
    kept = np.ones(len(y), dtype=bool)
    for _ in range(3):
        part = X[kept]
        weights = np.linalg.solve(part.T @ part + 1e-10 * np.eye(X.shape[1]), y[kept] @ part)
        errors = np.abs(y - X @ weights)
        kept = errors <= np.quantile(errors, 0.9)
    return np.asarray(weights, dtype=float), float(np.quantile(errors, 0.68))
