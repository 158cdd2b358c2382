"""Scaling that bears missing values."""

import numpy as np

from softgauge_edge.arrays import Floats


def standardised(values: Floats) -> Floats:
    """Each column less its mean, over its standard deviation. Zero where a value is missing."""
    known = np.isfinite(values)
    count = np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, values - np.where(known, values, 0).sum(axis=0) / count, 0)
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    # What rounding leaves of a constant is no signal.
    varies = spread > 1e-12 * np.where(known, np.abs(values), 0).max(axis=0, initial=0)
    return centred * varies / np.where(varies, spread, 1)


def with_squares(values: Floats) -> Floats:
    """Standardised columns, then their squares, in which a line can see an effect that has an optimum."""
    scores = standardised(values).clip(-5, 5)
    return np.hstack([scores, standardised(scores**2)])
