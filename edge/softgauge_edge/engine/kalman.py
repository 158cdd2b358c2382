"""The algebra of the correction filter. Leading axes are a batch, so the trainer can try many at once.

The model's error is `h . w + noise`, and each weight in `w` is an Ornstein-Uhlenbeck process about zero.
"""

import numpy as np

from softgauge_edge.arrays import Floats

ROBUST = 3.0
"""An error beyond this many standard deviations moves the weights no further than one at it."""


def carry(weights: Floats, covariance: Floats, variances: Floats, decay: Floats) -> tuple[Floats, Floats]:
    """The weights and their covariance after a time in which each has kept the share `decay`."""
    wander = (variances * (1 - decay**2))[..., None] * np.eye(weights.shape[-1])
    return weights * decay, covariance * (decay[..., :, None] * decay[..., None, :]) + wander


def expect(weights: Floats, covariance: Floats, h: Floats, noise: Floats | float) -> tuple[Floats, Floats]:
    """The expected error and its variance."""
    return (weights * h).sum(axis=-1), np.einsum("...i,...ij,...j->...", h, covariance, h) + noise


def absorb(
    weights: Floats, covariance: Floats, h: Floats, surprise: Floats, variance: Floats, scale: float = 1.0
) -> tuple[Floats, Floats]:
    """Learn from an error that was `surprise` above the expected one, whose variance was `variance`."""
    link = np.einsum("...ij,...j->...i", covariance, h)
    gain = link / np.maximum(variance, np.abs(surprise) * np.sqrt(variance) / (ROBUST * scale))[..., None]
    return weights + gain * surprise[..., None], covariance - gain[..., :, None] * link[..., None, :]
