"""Carbon in fly ash, as the laboratory reports it."""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.plant.timeline import HOUR, Instants

LAB_TAG, LAB_UNIT = "Fly ash carbon", "%"
LAB_DELAY = 2 * HOUR
REPEATABILITY = 0.03


@dataclass(frozen=True)
class LabResults:
    times: Ints
    """When each composite sample was closed."""
    reported: Ints
    values: Floats


def analyse(clock: Instants, start: int, carbon: Floats, coal: Floats, every: float) -> LabResults:
    """The sampler collects ash all shift, so a result is the shift's mean weighted by the coal burnt.

    A shift that burnt too little coal to fill the sampler has no result.
    """
    ends = every * np.arange(1, int(clock.seconds[-1] / every) + 1)
    edges = np.searchsorted(clock.seconds, np.append(0, ends), side="right") - 1
    ash, unburnt = (np.diff(np.cumsum(flow)[edges]) for flow in (coal, coal * carbon))
    error = clock.random("laboratory").normal(1, REPEATABILITY, len(ends))
    filled = ash > 50 * np.diff(edges)
    times = start + to_ns(every) * (np.flatnonzero(filled) + 1)
    values = (error * unburnt)[filled] / ash[filled]
    return LabResults(times, times + to_ns(LAB_DELAY), values.round(2))
