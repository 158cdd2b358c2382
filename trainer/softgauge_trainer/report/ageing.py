"""Whether a sensor's errors have grown since its training.

Median errors are compared, since a few faulty measurements, then or now, would decide an RMSE.
"""

import math
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.signed_off import AGED, could_be_chance, figures_of, median_error
from softgauge_edge.sensor.spec import Sensor

FEWEST_LATELY = 30


class Growth(NamedTuple):
    then: float
    now: float
    lately: bool
    """Only the last third of the errors shows it."""
    certain: bool


def error_growth(spec: Sensor, errors: Floats) -> Growth | None:
    """None unless the median error is `AGED` times what it was. `errors` are in time order."""
    sizes, then = np.abs(errors[np.isfinite(errors)]), median_error(figures_of(spec))
    if not then:
        return None
    found = []
    for part in [sizes, sizes[-math.ceil(len(sizes) / 3) :]][: 1 + (len(sizes) >= 3 * FEWEST_LATELY)]:
        if (now := float(np.median(part))) > AGED * then:
            certain = not could_be_chance(now / then, len(part), spec.figures)
            found.append(Growth(then, now, part is not sizes, certain))
    return max(found, key=lambda growth: growth.certain, default=None)
