"""How features follow a step of their input, or a wave."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.filters import Dynamics
from softgauge_edge.engine.memory import Memory
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.gains.record import Gain, Shape

Waves = NDArray[np.complex128]

CURVE_POINTS = 60


def kept(tap: Feature) -> float:
    """The share of a first-order filter's state that lasts a tick."""
    return math.exp(-1 / tap.tau) if tap.tau else 0.0


def frequency_response(lag: int, keep: float, delay: Waves) -> Waves:
    """Of a dead time and a first-order filter. `delay` is that of one tick, at each frequency."""
    return np.asarray(delay**lag * (1 - keep) / (1 - keep * delay))


def step_shapes(features: Sequence[Feature]) -> tuple[Floats, Floats]:
    """Ticks after a unit step, and ticks x features: how far each has followed. At the last, all have."""
    taps = [(0, feature.lag, feature.tau) for feature in features]
    end = int(max(lag + 6 * tau for _, lag, tau in taps)) + 1
    edges = [tick for _, lag, _ in taps[:: len(taps) // CURVE_POINTS + 1] for tick in (max(lag - 1, 0), lag)]
    ticks = np.unique([*edges, *(np.linspace(0, end**0.5, CURVE_POINTS) ** 2).astype(int)])
    step = np.r_[0.0, np.ones(end + 1)][:, None]
    shapes = Dynamics(Memory(), np.zeros(1, dtype=np.int64), taps)(step, np.arange(len(step))[:, None])
    return np.append(ticks, end + 1.0), np.vstack([shapes[ticks + 1], np.ones(len(taps))])


def step_response(shape: Gain | Shape, ticks: Floats) -> Floats:
    """The target's change at these ticks after a unit step, at the centre of the gain's schedule."""
    known, shapes = step_shapes(shape.features)
    return np.interp(ticks, known, shapes @ np.array(shape.weights))


def step_band(gain: Gain, ticks: Floats) -> Floats:
    """Two rows that bound that response: by the gain's interval, and by the shapes that fit as well."""
    ends = np.outer([gain.lower, gain.upper], step_response(gain, ticks) / gain.value)
    curves = np.vstack([ends, *(step_response(other, ticks) for other in gain.others)])
    within_interval = curves.clip(min(gain.lower, 0), max(gain.upper, 0))
    return np.array([within_interval.min(axis=0), within_interval.max(axis=0)])
