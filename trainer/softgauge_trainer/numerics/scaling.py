"""Scaling that bears missing values."""

import numpy as np

from softgauge_edge.arrays import Floats


def standardised(values: Floats) -> Floats:
    """Each column less its mean, over its standard deviation. Zero where a value is missing."""
    known = np.isfinite(values)
    count, scores = np.maximum(known.sum(axis=0), 1), np.where(known, values, 0.0)
    largest = np.maximum(scores.max(axis=0, initial=0), -scores.min(axis=0, initial=0))
    scores -= scores.sum(axis=0) / count
    scores *= known
    spread = np.sqrt((scores**2).sum(axis=0) / count)
    # What rounding leaves of a constant is no signal.
    scores /= np.where(spread > 1e-12 * largest, spread, np.inf)
    return scores


def with_squares(values: Floats) -> Floats:
    """Standardised columns, then their squares, in which a line can see an effect that has an optimum."""
    scores = standardised(values).clip(-5, 5)
    return np.hstack([scores, standardised(scores**2)])
