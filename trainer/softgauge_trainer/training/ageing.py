"""How a model's error grows with time since training, and with distance from the training data.

Held-out errors that keep to one side for long show a plant that wanders from its model. It will wander
further, in level and in gain. White errors show no such thing, and leave only wear, which a short history
cannot show. A drift that ran steadily through the history is taken to go on.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import linregress

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Ageing, Correction
from softgauge_trainer.numerics.figures import conformal_quantile
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.training.correction import Errors

STRETCHES = 8
LEVEL, GAIN, REMOTE = 0.7, 0.25, 2.0
"""The variances that the level and the gain end at, and that of a changed plant, in units of `Wander`."""
PACE = 0.6
"""Their time constant, as a share of the time that the held-out errors span."""
WEAR = 0.15
"""Of the target's standard deviation, over a year."""
TREND = 0.8
"""The standard deviation that a steady drift adds, as a share of the way that it would go."""
YEAR = 365 * 86400
MOST_PERSISTENT = 0.9
STEADY = 5.0
"""Standard errors by which the slope through the stretches' mean residuals must differ from zero."""


class Wander(NamedTuple):
    """Variances, in the target's unit."""

    persistent: float
    """Of the errors' part that lasts from one row to the next."""
    level: float
    """As much of that as also shows in the means of long stretches."""
    reach: float
    """The same share of the target's own variance, though of no more than twice the error, squared."""


def find_wander(errors: Errors, target_spread: float, timed: bool) -> Wander:
    values = errors.values
    if not timed or len(values) < 2 * STRETCHES:
        return Wander(0.0, 0.0, 0.0)
    persistent = float(np.clip(np.mean(values[1:] * values[:-1]), 0, MOST_PERSISTENT * errors.square))
    slow = np.mean(
        [part.mean() ** 2 - part.var() / (len(part) - 1) for part in np.array_split(values, STRETCHES)]
    )
    level = float(np.clip(4 * slow, 0, persistent))
    return Wander(persistent, level, level * min(target_spread**2 / errors.square, 4))


def find_trend(ticks: Ints, residuals: Floats) -> float:
    """How fast the plant left a model of all its history, for each tick. Zero unless it did so steadily."""
    if len(ticks) < 2 * STRETCHES:
        return 0.0
    times, means = ([part.mean() for part in np.array_split(each, STRETCHES)] for each in (ticks, residuals))
    line = linregress(times, means)
    return abs(float(line.slope)) if abs(line.slope) > STEADY * line.stderr else 0.0


def learn_ageing(
    errors: Errors,
    wander: Wander,
    gain: Floats,
    target_spread: float,
    period: float,
    last: int | None,
    limits: tuple[float, float],
    trend: float,
) -> Ageing:
    """`gain` is the basis: one column, or none. `last` is the history's last tick, if it has times."""
    span = max(int(np.ptp(errors.ticks)), 1)
    lasting = memory(errors.values) * max(float(np.median(np.diff(errors.ticks))), 1) if span > 1 else 1
    persistent = wander.persistent * errors.constant / errors.square
    gains = (GAIN * wander.reach / np.maximum(np.mean(gain**2, axis=0), 1e-12)).tolist()
    correction = Correction(
        variances=(
            (WEAR * target_spread) ** 2 * (last is not None),
            LEVEL * wander.level,
            persistent,
            *gains,
        ),
        time_constants=(YEAR / period, PACE * span, lasting, *[PACE * span] * len(gains)),
        noise=errors.constant - persistent,
        limit=limits[0],
        drift=limits[1],
        trend=TREND * trend,
        quantile=max(conformal_quantile(errors.values / np.sqrt(errors.constant + errors.noise)), 1e-6),
    )
    return Ageing(correction=correction, checked=last, weights=(0, 1, *[3] * len(gains)))
