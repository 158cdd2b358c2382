"""White measurement noise, told from the process by the nugget of the variogram.

White noise of variance σ² gives neighbouring steps of a series a covariance of −σ². The process's own share
of that covariance is extrapolated from the next lag, and taken away.
"""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats

FEWEST_STEPS = 100
MOST_NOISE = 0.25
"""Of a series' variance. Where more of it is white, the process itself is faster than the rows."""


class Nugget(NamedTuple):
    variance: float
    error: float
    """Its standard error."""

    @property
    def least(self) -> float:
        return max(self.variance - 3 * self.error, 0.0)


def steps(values: Floats) -> Floats:
    """Row-to-row changes, winsorised so that no spike decides. Zero where either row is missing."""
    changes = np.nan_to_num(np.diff(values, axis=0), nan=0.0, posinf=0.0, neginf=0.0)
    limit = np.quantile(np.abs(changes), 0.99, axis=0)
    return changes.clip(-limit, limit)


def nugget(first: Floats, second: Floats) -> Nugget:
    """The covariance of the white noise in two series, from their `steps`."""
    if len(first) < FEWEST_STEPS:
        return Nugget(0.0, np.inf)
    near, far = (
        (first[2:] * second[2 - lag : -lag] + second[2:] * first[2 - lag : -lag]) / 2 for lag in (1, 2)
    )
    # A quick first-order process mimics noise at lag 1, and gives itself away at lag 2.
    terms = far * (1 if far.mean() > 0 else 2) - near
    return Nugget(float(terms.mean()), float(terms.std() / len(terms) ** 0.5))


def noise_floor(values: Floats) -> float:
    """The least that the standard deviation of the white noise on `values` can be. 0 if none shows.

    >>> wave = 20 * np.sin(np.arange(5000) / 50)
    >>> noise_floor(wave), round(noise_floor(wave + np.random.default_rng(0).normal(0, 1, 5000)), 1)
    (0.0, 0.9)
    """
    if np.isfinite(values).sum() <= FEWEST_STEPS or is_white(values):
        return 0.0
    changes = steps(values)
    return nugget(changes, changes).least ** 0.5


def resolution(values: Floats) -> float:
    """The least gap between two of the values."""
    return float(np.diff(np.unique(values)).min(initial=np.ptp(values)))


def is_white(values: Floats) -> bool:
    """Whether each row tells little about the next."""
    return bool(np.mean(steps(values) ** 2) / 2 > MOST_NOISE * np.nanvar(values))
