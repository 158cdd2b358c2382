"""The simulation's clock, and the signals that every part of the unit is built from."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from softgauge_edge.arrays import Bools, Floats

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

Spans = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Instants:
    """`count` instants, `step` seconds apart.

    Each random signal draws from a stream of its own name. So a longer run continues a shorter one, and
    the disturbances are the same at any step.
    """

    count: int
    step: float
    seed: int

    @cached_property
    def seconds(self) -> Floats:
        return np.arange(self.count, dtype=np.float64) * self.step

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def wander(self, name: str, deviation: float, tau: float) -> Floats:
        """A disturbance about zero that forgets its past with time constant `tau`."""
        spacing, memory = tau / 8, math.exp(-1 / 8)
        shocks = self.random(name).standard_normal(int(self.seconds[-1] / spacing) + 2)
        shocks[1:] *= math.sqrt(1 - memory**2)
        knots = lfilter([deviation], [1, -memory], shocks)
        return np.interp(self.seconds, np.arange(len(knots)) * spacing, knots)

    def moves(self, name: str, size: float, every: float) -> Floats:
        """A setting that an operator moves within ±`size`, on average once in `every` seconds."""
        draws = self.random(name).random((int(self.seconds[-1] / (0.25 * every)) + 1, 2))
        ends = np.cumsum((0.25 + 1.5 * draws[:, 0]) * every)
        return size * (2 * draws[np.searchsorted(ends, self.seconds), 1] - 1)

    def schedule(self, first: float, every: float, length: float) -> Bools:
        return (self.seconds >= first) & ((self.seconds - first) % every < length)

    def during(self, spans: Spans) -> Bools:
        inside = np.zeros(self.count, dtype=np.bool_)
        for start, end in spans:
            inside |= (self.seconds >= start) & (self.seconds < end)
        return inside

    def lag(self, signal: Floats, tau: float) -> Floats:
        """A first-order lag that starts at rest."""
        memory = math.exp(-self.step / tau)
        return signal[0] + lfilter([1 - memory], [1, -memory], signal - signal[0])

    def delay(self, signal: Floats, seconds: float) -> Floats:
        return signal[np.maximum(np.arange(self.count) - self.steps(seconds), 0)]

    def steps(self, seconds: float) -> int:
        return round(seconds / self.step)
