"""How the error of a sensor with no references grows after training.

Held-out errors show how far the plant wandered from a model within the history. It will wander further: by
more of the same, over a time as long as the history, and over a year by wear that no short history shows.
"""

import numpy as np

from softgauge_edge.sensor.spec import Ageing, Correction
from softgauge_trainer.numerics.figures import conformal_quantile
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.training.correction import Errors

STRETCHES = 8
FURTHER = 3.0
"""The variance that the plant's wander ends at, over that of the held-out stretches' mean errors."""
WEAR = 0.15
"""Of the target's standard deviation."""
YEAR = 365 * 86400
MOST_PERSISTENT = 0.9


def learn_ageing(
    errors: Errors,
    target_spread: float,
    span: int,
    period: float,
    last: int | None,
    limits: tuple[float, float],
) -> Ageing:
    """`span` is the history's length in ticks, and `last` its last tick if it has times."""
    values, wander, persistent, lasting = errors.values, 0.0, 0.0, 1.0
    if last is not None and len(values) >= 2 * STRETCHES:
        stretches = np.array_split(values, STRETCHES)
        wander = max(
            float(np.mean([part.mean() ** 2 - part.var() / (len(part) - 1) for part in stretches])), 0
        )
        persistent = float(np.clip(np.mean(values[1:] * values[:-1]), 0, MOST_PERSISTENT * errors.square))
        lasting = memory(values) * max(float(np.median(np.diff(errors.ticks))), 1)
    wear = (WEAR * target_spread) ** 2 * (last is not None)
    correction = Correction(
        variances=(wear, FURTHER * wander, persistent),
        time_constants=(YEAR / period, max(span, 1), lasting),
        noise=errors.square - persistent,
        limit=limits[0],
        drift=limits[1],
        quantile=max(conformal_quantile(values / np.sqrt(errors.square + errors.noise)), 1e-6),
    )
    return Ageing(correction=correction, checked=last, weights=2)
