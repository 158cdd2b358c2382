"""Held-out errors as the running sensor would show them."""

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.auto.drift import level
from softgauge_trainer.preparation.timing import Timing

GAINS = (0.1, 0.3, 0.6, 0.95)


def as_running(errors: Floats, ticks: Ints, timing: Timing) -> Floats:
    """`errors` is rows x models. With references, what a simple bias update would leave of them."""
    if not timing.every:
        return errors
    references = np.flatnonzero(timing.on_schedule(ticks))
    known = np.searchsorted(ticks[references] + max(timing.lead + timing.delay, 1), ticks, "right")
    # The level before a reference holds all the earlier ones. A first row of zeros is the untouched model.
    measured = np.pad(errors[references], ((1, 1), (0, 0)))
    left = (errors - level(measured, 1 / gain - 1)[known + 1] for gain in GAINS)
    return min(left, key=lambda rest: np.log(np.mean(rest**2, axis=0) + 1e-300).min())
