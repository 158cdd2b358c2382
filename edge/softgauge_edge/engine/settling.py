"""How much of the past an estimate depends on."""

import math

from softgauge_edge.engine.stillness import SPAN
from softgauge_edge.sensor.spec import Sensor

TAUS = 8
"""After so many time constants, a three-thousandth of a filter's start is left in it."""
LONGEST = 200_000


def settling_ticks(spec: Sensor) -> int:
    """After running so many ticks, a fresh engine has the features of one that has always run."""
    dynamics = max(feature.lag + math.ceil(TAUS * feature.tau) for feature in spec.features)
    cleaning = max(
        input.median + max(spec.hold, input.ride_through or 0) + probe.settle + (probe.frozen or 0)
        for input in spec.inputs
        for probe in input.probes
    )
    return min(dynamics + cleaning, LONGEST)


def longest_lag(spec: Sensor) -> int:
    return max(feature.lag for feature in spec.features)


def watching_ticks(spec: Sensor) -> int:
    """After so many more, it also knows of a tag that has stuck with its noise on, or that has strayed."""
    lags = [scale.lag for input in spec.inputs if input.doubt for scale in input.doubt.scales]
    memories = [spec.recent, SPAN * max(lags, default=0), spec.secondary.memory if spec.secondary else 0]
    return min(math.ceil(TAUS * max(memories)), LONGEST)
