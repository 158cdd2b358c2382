"""Held-out errors as the running sensor would show them, and the blend that they favour."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import nnls

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.numerics.series import level
from softgauge_trainer.preparation.timing import Timing

GAINS = (0.1, 0.3, 0.6, 0.95)
STRETCHES, RESAMPLINGS = 12, 60
DOUBT = 0.3
"""Each model is taken to make this much again of its own error, which no other model can cancel."""
SMALLEST_WEIGHT = 0.035


def after_bias_update(errors: Floats, ticks: Ints, timing: Timing) -> Floats:
    """`errors` is rows x models. With references, what a simple bias update would leave of them.

    It is a cheap proxy for the engine's bias filter, and only ever ranks models.
    """
    left = bias_updates(errors, ticks, timing)
    return min(left, key=lambda rest: np.log(np.mean(rest**2, axis=0) + 1e-300).min())


def bias_updates(errors: Floats, ticks: Ints, timing: Timing) -> Iterable[Floats]:
    """What is left at each of a few gains of that update."""
    if not timing.every:
        return [errors]
    references = np.flatnonzero(timing.on_schedule(ticks))
    known = np.searchsorted(ticks[references] + max(timing.lead + timing.delay, 1), ticks, "right")
    # The level before a reference holds all the earlier ones. A first row of zeros is the untouched model.
    measured = np.pad(errors[references], ((1, 1), (0, 0)))
    return (errors - level(measured, 1 / gain - 1)[known + 1] for gain in GAINS)


def stacking_weights(errors: Floats) -> Floats:
    """Weights that sum to 1, averaged over resamplings of whole stretches, so that no one stretch decides."""
    stretches = np.array([part.T @ part for part in np.array_split(errors, min(STRETCHES, len(errors)))])
    # An upset, or a first fold with little to learn from, is hard for all, and would outvote the rest.
    usual = np.quantile(np.diagonal(stretches, axis1=1, axis2=2), 0.25, axis=1)
    stretches /= np.sqrt(usual + usual.mean() / 3 + 1e-300)[:, None, None]
    sizes = np.diagonal(stretches.sum(axis=0)) + 1e-300
    stretches, doubt = stretches / sizes.min(), np.diag(DOUBT * sizes / sizes.min())
    count, random = errors.shape[1], np.random.default_rng(0)
    weights = np.zeros(count)
    for shares in random.exponential(size=(RESAMPLINGS, len(stretches))):
        root = np.linalg.cholesky(np.tensordot(shares, stretches, 1) + doubt).T
        solution = nnls(np.vstack([root, np.ones(count)]), np.r_[np.zeros(count), 1.0])[0]
        weights += solution / solution.sum()
    weights[weights < min(SMALLEST_WEIGHT * weights.sum(), weights.max() / 3)] = 0
    return weights / weights.sum()
