"""Mutual information from Gaussian kernel density estimates.

`I = mean(log(p(x, y) / (p(x) p(y))))`, with Mahalanobis distance and the Gaussian reference bandwidth.
Densities are taken on a grid, so the cost is linear in the rows.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from softgauge_edge.arrays import Floats, Ints

FEWEST_PAIRS = 8
_CELLS, _REACH = 80, 5.0
_WIDTH = 2 * _REACH / _CELLS


def normal_scores(values: Floats) -> Floats:
    """The standard normal quantile of each value's rank; NaN where it is not finite.

    Mutual information is the same after this, but spikes no longer set the bandwidth.
    """
    known = np.isfinite(values)
    scores = np.full(len(values), np.nan)
    scores[known] = ndtri(rankdata(values[known]) / (known.sum() + 1))
    return scores


def mutual_information(x: Floats, y: Floats) -> float:
    """In nats, over the rows where both are known."""
    return score_information(normal_scores(x), normal_scores(y))


def score_information(x: Floats, y: Floats) -> float:
    """`mutual_information` of values that are normal scores already."""
    known = np.isfinite(x + y)
    if not known.all():
        x, y = x[known], y[known]
    rows = len(x)
    if rows < FEWEST_PAIRS:
        return 0.0
    x, y = x - x.mean(), y - y.mean()
    spread_x, spread_y = np.sqrt(x @ x / rows), np.sqrt(y @ y / rows)
    if min(spread_x, spread_y) < 1e-9:
        return 0.0
    x, y = x / spread_x, y / spread_y
    # Mahalanobis distance is Euclidean in x and the part of y that is uncorrelated with it.
    correlation = x @ y / rows
    rest = np.sqrt(max(1 - correlation**2, 1e-6))
    kernel = _kernel(rows)
    joint = np.bincount(_cells(x) * _CELLS + _cells((y - correlation * x) / rest), minlength=_CELLS**2)
    counts_xy = joint.reshape(_CELLS, _CELLS) / rows
    counts_x, counts_y = counts_xy.sum(axis=1), np.bincount(_cells(y), minlength=_CELLS) / rows
    information = (
        _mean_log(counts_xy, kernel @ counts_xy @ kernel)
        - np.log(rest)
        - _mean_log(counts_x, kernel @ counts_x)
        - _mean_log(counts_y, kernel @ counts_y)
    )
    return max(float(information), 0.0)


def spread_rows(rows: Ints, most: int) -> Ints:
    """At most `most` of the rows, in order, one from each of that many equal stretches.

    The place within a stretch follows the golden ratio, so that no plant cycle is met at one phase only.
    """
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[edges[:-1] + (np.arange(most) * 0.6180339887 % 1 * np.diff(edges)).astype(np.int64)]


def _cells(values: Floats) -> Ints:
    return np.clip((values + _REACH) / _WIDTH, 0, _CELLS - 1).astype(np.int64)


@lru_cache(maxsize=16)
def _kernel(rows: int) -> Floats:
    bandwidth = rows ** (-1 / 6)  # (4 / (d + 2) / n) ** (1 / (d + 4)) at d = 2
    centres = np.arange(_CELLS) * _WIDTH / bandwidth
    # The cap keeps products of far cells out of the slow subnormal range.
    squares = np.minimum((centres[:, None] - centres) ** 2, 400)
    return np.exp(-squares / 2) / (bandwidth * np.sqrt(2 * np.pi))


def _mean_log(shares: Floats, density: Floats) -> float:
    occupied = shares > 0
    return float(shares[occupied] @ np.log(density[occupied]))
