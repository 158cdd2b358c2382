"""What in a loop's history may be no doing of the process.

A valve that sticks or a pump that trips is part of how a loop does, so the target counts whenever it was
measured. Only a unit that is down and an analyser on span gas are left out.
"""

import numpy as np
from scipy.ndimage import find_objects, label

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.core import Estimates
from softgauge_edge.sensor.spec import Sensor
from softgauge_trainer.gains.record import Gains
from softgauge_trainer.history import History
from softgauge_trainer.numerics.noise import noise_floor
from softgauge_trainer.preparation.ranges import believable, widened
from softgauge_trainer.preparation.signals import Signals

OFF = 0.05
"""Under this share of its usual reading, a tag reads about zero."""
LEAP = 0.1
"""The share of the target's range in training by which a leap passes it."""
LEVEL, LEVEL_SHARE = 0.05, 1 / 3
"""Span gas holds a reading within this share of its leap, for this share of the time out of range."""


def flows(spec: Sensor, history: History, moved: str) -> list[str]:
    """The other tags that stayed well above zero in training."""
    above = [tag.name for tag in spec.tags if (tag.low or 0) > 2 * OFF * abs(tag.mean or 0)]
    return [name for name in above if name not in (moved, spec.target) and history.find(name)]


def is_down(spec: Sensor, flows: Signals) -> Bools:
    down = np.zeros(len(flows.values), dtype=bool)
    for flow, values in zip(flows.inputs, flows.values.T, strict=True):
        down |= is_off(spec, flow.name, values)
    return down


def leaps(spec: Sensor, estimates: Estimates, reading: Floats, idle: Bools) -> tuple[Bools, Bools]:
    """Where the reading left its range for no cause that shows. Then where it also stood still out there."""
    trained, known = Gains.of(spec), np.isfinite(reading)
    low, high = widened(trained.low, trained.high, LEAP)
    alone = estimates.flagged({"reference_disagrees", f"drift:{spec.target}", f"jumped:{spec.target}"})
    alone[known] |= ~believable(reading[known])
    alone &= (reading < low) | (reading > high)
    beyond, noise = np.maximum(trained.low - reading, reading - trained.high), noise_floor(reading)
    leaping, still = np.zeros((2, len(reading)), dtype=bool)
    for (rows,) in find_objects(label(beyond > 0)[0]):
        if alone[rows].any() and not idle[rows].any():
            level = np.quantile(beyond[rows], 0.75, method="higher")
            near = np.abs(beyond[rows] - level) <= LEVEL * level + 2 * noise
            leaping[rows], still[rows] = True, near.mean() >= LEVEL_SHARE
    return leaping, still


def is_off(spec: Sensor, name: str, values: Floats) -> Bools:
    usual = next((tag.mean for tag in spec.tags if tag.name == name), None) or 0.0
    return np.abs(values) < OFF * abs(usual)
