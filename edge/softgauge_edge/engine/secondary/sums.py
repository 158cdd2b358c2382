"""From a secondary measurement and the model's value to the shift of that value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Previous, Recurrence, Since
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.secondary.trust import TRUSTED, Trust
from softgauge_edge.sensor.spec import NORMAL_90, Mirror, Secondary

FLOOR = 0.15
"""Of the tag's usual level. It is added before the logarithm, since a reading near zero is all noise."""
STEEPEST = 5.0
"""The most by which an implied reading's logarithm differs from the usual."""
LIMIT = 4.0
"""In standard deviations of the sum."""


class Heard(NamedTuple):
    shifts: Floats
    """What to add to the models' values."""
    doubts: Floats
    """The half-width to add to their intervals, in quadrature."""
    failed: Bools
    """The tag is lost, or references have refuted it."""


class Innovations:
    """Arrays are ticks x mirrors."""

    def __init__(self, memory: Memory, owners: Ints, mirrors: Sequence[Mirror]) -> None:
        table = np.array([(m.level, m.centre, m.slope, m.tau) for m in mirrors]).reshape(-1, 4)
        self._levels, self._centres, self._slopes, taus = table.T
        self._keep = np.exp(-1 / taus)
        self._implied = Recurrence(memory, "implied reading", owners)
        self._last_value = Previous(memory, "mirrored value", owners)
        self._last = Previous(memory, "innovation", owners)

    def steps(self, readings: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Of the innovation and of the model's value, since the tick before. NaN marks a gap."""
        value_steps = values - self._last_value(values)
        exponents = np.fmin(np.fmax(self._slopes * (values - self._centres), -STEEPEST), STEEPEST)
        keep = self._keep * (value_steps == value_steps)
        implied = self._implied(keep, (1 - keep) * np.exp(exponents))
        innovations = np.log((np.maximum(readings / self._levels, 0) + FLOOR) / (implied + FLOOR))
        return innovations - self._last(innovations), value_steps


class Secondaries:
    """Arrays are ticks x the `owners`, which are the sensors that have one."""

    def __init__(self, memory: Memory, owners: Ints, parts: Sequence[Secondary], waits: Ints) -> None:
        self._innovations = Innovations(memory, owners, [part.mirror for part in parts])
        self.trust = Trust(memory, owners, parts, waits)
        bands = [(at, band) for at, part in enumerate(parts) for band in part.bands]
        self._parts = indices([at for at, _ in bands])
        self._starts = np.unique(self._parts, return_index=True)[1]
        self._keep = np.exp(-1 / np.array([[band.tau for _, band in bands]]))
        self._of_innovation = self._keep * [band.innovation for _, band in bands]
        self._of_value = self._keep * [band.value for _, band in bands]
        self._slopes = np.maximum(np.abs([part.mirror.slope for part in parts]), 1e-300)
        self._since_reference, self._waits = Since(memory, "secondary unchecked", owners), waits.sum(axis=0)
        self._gap = Recurrence(memory, "secondary unsettled", owners)
        self._usual = np.array([part.variance for part in parts])
        self._limits = LIMIT * np.sqrt(self._usual)
        self._bands = Recurrence(memory, "secondary bands", owners[self._parts])

    def __call__(
        self, readings: Floats, values: Floats, references: Floats, timely: Bools | bool = True
    ) -> Heard:
        """References that are not `timely` say nothing against the tag."""
        steps = self._innovations.steps(readings, values)
        innovation, value = (each.take(self._parts, axis=1) for each in steps)
        news = self._of_innovation * innovation + self._of_value * value
        gaps = ~np.isfinite(news)
        news[gaps] = 0
        sums = np.add.reduceat(self._bands(self._keep, news), self._starts, axis=1)
        # A wild sum would be remembered for too long.
        sums = np.minimum(np.maximum(sums, -2 * self._limits), 2 * self._limits)

        fresh = ~gaps.take(self._starts, axis=1)
        gain, worth, refuted = self.trust(
            np.where(timely, references, np.nan), values, np.where(fresh, sums, np.nan)
        )
        shifts = np.minimum(np.maximum(gain * sums, -self._limits), self._limits)
        wanting = np.maximum(1 - fresh * worth / TRUSTED, 0)
        # A small shift is as a rule true. At the limit the interval reaches back over all of it.
        reach = shifts * shifts / self._limits
        reach = np.hypot(reach, gain * self._unsettled(np.where(fresh, steps[0], 0), references))
        doubts = np.hypot(reach, NORMAL_90 * np.sqrt(wanting * self._usual))
        return Heard(shifts, doubts, (refuted & timely) | (readings != readings))

    def _unsettled(self, steps: Floats, references: Floats) -> Floats:
        """How far the tag says that the model's error has moved, where no reference has come to take over."""
        silence = self._since_reference(references == references)
        moved = self._gap(np.where(silence > 0, 1.0, 0.0), steps * (silence > 0))
        return np.abs(moved) / self._slopes * (silence > self._waits)
